"""Each split's questions: from files through the cache, or from a reader of the user's."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vqa_cl import console
from vqa_cl.data.conventions import Conventions, metric_for
from vqa_cl.data.questions import WRITTEN_FILE, Questions
from vqa_cl.datasets.former_keys import are_as_at_first
from vqa_cl.datasets.own_tables import Notes, cached_reading
from vqa_cl.datasets.readers.layouts import Layout, SplitFiles, layout_for
from vqa_cl.datasets.readers.own import Reader, checked_records
from vqa_cl.datasets.readers.records.fields import NONE
from vqa_cl.datasets.readers.records.finding import unread_tables
from vqa_cl.datasets.readers.records.table import squashed
from vqa_cl.datasets.readers.split_names import TRAIN, evaluation_splits, training_split
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.errors import UserError, require_choice, some
from vqa_cl.files import digest
from vqa_cl.plugins import build_plugin
from vqa_cl.storage.cache import StageCache

VERSION = 1


class QuestionTable(NamedTuple):
    questions: Questions
    key: str  # A hash of what it was read from.
    cached: bool
    source: str  # What the data calls the split.
    files: SplitFiles | None = None
    notes: Notes | None = None  # For a user's own files.


def read_tables(
    settings: DatasetSettings,
    cache: StageCache,
    splits: Sequence[str] | None,
    *,
    with_train: bool,
    written: bool,
    programs: bool = False,
    generated: bool = False,
) -> dict[str, QuestionTable]:
    """The training split is returned as `train`, whatever its files are called."""
    asked = [*filter(None, [settings.train_split]), *(splits or settings.eval_splits or ())]
    naming = settings.naming
    root, layout = settings.root, layout_for(settings.layout, naming, asked)
    reader = build_plugin("dataset.reader", settings.reader, Reader) if settings.reader else None
    expected = "See the reader's `splits` and `read`." if reader else layout.expected
    sources = _sources(settings, layout, reader, splits, with_train)
    if not sources:
        raise UserError(f"{root} has no split to evaluate on. {expected}")
    if reader:
        tables = {name: _from_reader(reader, root, source) for name, source in sources.items()}
    else:
        files = layout.split_files(root, list(sources.values()))
        if generated:
            files = {name: replace(found, naming=None) for name, found in files.items()}
        tables = {
            name: _from_files(source, files[source], cache, written, programs)
            for name, source in sources.items()
        }
        if not any(found.naming for found in files.values()):
            console.say(f"Fields: {layout.fields}")
    _check_columns(naming.columns, tables, with_train)
    bare = [table.source for table in tables.values() if not table.questions.has_programs]
    if programs and bare and with_train and tables[TRAIN].questions.has_programs:
        raise UserError(
            f"The model needs questions with programs, and split {bare[0]} has none. Add them, or "
            "name the other splits in dataset.eval_splits=[NAME,NAME]."
        )
    if with_train and not (splits or settings.eval_splits):
        _warn_of_odd_files([*tables.values()])
    if with_train and list(sources) == [TRAIN]:
        console.warn(f"{root} has no split but {sources[TRAIN]}, so nothing is evaluated.")
    if with_train and not tables[TRAIN].questions.annotated:
        origin = f"Split {sources[TRAIN]}" if reader else files[sources[TRAIN]].paths[0]
        if notes := tables[TRAIN].notes:
            expected = (
                f"It has {notes.listed}. Name the field of the answers with "
                "dataset.columns.answer=NAME, or put <split>_annotations.json beside "
                "<split>_questions.json."
            )
        raise UserError(f"{origin} comes with no answers. {expected}")
    return tables


def _check_columns(
    named: Mapping[str, str], tables: Mapping[str, QuestionTable], with_train: bool
) -> None:
    """A name may be absent from some files, as the answers are from a test split, but not all."""
    notes = [table.notes for table in tables.values() if table.notes]
    if named and not notes:
        console.warn("dataset.columns counts only for the files of dataset=custom.")
    used = {(f, squashed(n)) for one in notes for taken in one.taken for f, n in taken.items()}
    for field, name in named.items() if notes else ():
        if (
            (field, squashed(name)) not in used
            and field not in ("prediction", "program", "split")
            and name.lower() != NONE
        ):
            message = f"No split has dataset.columns.{field}={name}. There are {notes[0].listed}."
            if with_train:
                raise UserError(message)
            console.warn(message)


def _warn_of_odd_files(tables: Sequence[QuestionTable]) -> None:
    own = [(table.files, table.notes) for table in tables if table.files and table.notes]
    if not own or not (naming := own[0][0].naming):
        return
    read = {path for files, _ in own for path in files.paths}
    if unread := unread_tables(own[0][0].paths[0].parent, naming, read):
        console.say(f"Not taken for splits: {some(unread)}. dataset.eval_splits=[NAME] names them.")
    names = {squashed(notes.taken[-1].get("answer", "")).removesuffix("s") for _, notes in own}
    if len(names := names - {""}) > 1:
        console.warn(
            f"The splits' answers come from fields of different names: {some(sorted(names))}. If "
            "one of them holds something else, rename it."
        )


def _sources(
    settings: DatasetSettings,
    layout: Layout,
    reader: Reader | None,
    splits: Sequence[str] | None,
    with_train: bool,
) -> dict[str, str]:
    """From what a run calls each split to what the data calls it."""
    names = reader.splits if reader else layout.names(settings.root)
    trained_on = settings.train_split or training_split(names)
    usual = None if reader else layout.evaluation_splits
    named = splits or settings.eval_splits
    if not with_train:
        scored = named or evaluation_splits(names, settings.train_split or TRAIN, usual)
        return {
            name: trained_on if name == TRAIN and name not in names else name for name in scored
        }
    scored = named or evaluation_splits(names, trained_on, usual)
    if clash := [name for name in scored if name.lower() in (TRAIN, trained_on.lower())]:
        raise UserError(
            f"Split {clash[0]} cannot be scored in a run that trains on {trained_on}. Name others "
            "in dataset.eval_splits=[NAME,NAME]."
        )
    if trained_on != TRAIN:
        console.say(f"The training split is {trained_on}")
    return {TRAIN: trained_on} | {name: name for name in scored}


def _from_files(
    name: str, files: SplitFiles, cache: StageCache, written: bool, programs: bool
) -> QuestionTable:
    def build(folder: Path) -> None:
        console.say(f"Reading {' and '.join(path.name for path in files.paths)}")
        files.read().save(folder)

    inputs: dict[str, object] = {
        "version": VERSION,
        "split": name.lower(),
        "reader": files.reader.__name__,
        "files": cache.fingerprint(files.paths),
    }
    if files.naming:
        inputs |= {"programs": True} if programs else {}
        entry, key, notes = cached_reading(files, inputs, programs, cache)
        return QuestionTable(Questions.load(entry.path), key, entry.cached, name, files, notes)
    entry = source = cache.entry("questions", inputs, build)
    # An entry that lacks what this run needs keeps its key, since later stages are cached under it.
    if written and not (entry.path / WRITTEN_FILE).exists():
        source = cache.entry("questions", inputs | {"written": True}, build)
    return QuestionTable(Questions.load(source.path), entry.key, source.cached, name)


def _from_reader(reader: Reader, root: Path | None, name: str) -> QuestionTable:
    """It is not known which files it opens, so it reads every time, and its records are hashed."""
    require_choice("split", name, reader.splits)
    if root is None:
        raise UserError("Set dataset.root, which the reader is given.")
    source = f"{type(reader).__name__}.read for split {name}"
    records = checked_records(reader.read(root, name), source)
    metric = metric_for([record.answers for record in records])
    rules = Conventions(
        metric, official=False, text_ids=any(isinstance(r.id, str) for r in records)
    )
    changed = "own answers" * (not are_as_at_first(records, rules)) + metric.removeprefix("vqa")
    key = digest(json.dumps(records) + changed)
    return QuestionTable(Questions.from_records(records, source, rules), key, False, name)
