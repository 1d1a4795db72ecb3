"""Each split's questions: from files through the cache, or from a reader of the user's."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vqa_cl import console
from vqa_cl.data.questions import WRITTEN_FILE, Questions
from vqa_cl.datasets.readers.layouts import LAYOUTS, TRAIN, SplitFiles
from vqa_cl.datasets.readers.own import Reader, checked_records
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.errors import UserError, require_choice
from vqa_cl.files import digest
from vqa_cl.plugins import build_plugin
from vqa_cl.storage.cache import StageCache

VERSION = 1


class QuestionTable(NamedTuple):
    questions: Questions
    key: str  # A hash of what it was read from.
    cached: bool


def read_tables(
    settings: DatasetSettings,
    cache: StageCache,
    splits: Sequence[str] | None,
    *,
    with_train: bool,
    written: bool,
) -> dict[str, QuestionTable]:
    root, layout = settings.root, LAYOUTS[settings.layout]
    reader = build_plugin("dataset.reader", settings.reader, Reader) if settings.reader else None
    expected = "See the reader's `splits` and `read`." if reader else layout.expected
    if not splits:
        splits = [n for n in reader.splits if n != TRAIN] if reader else layout.default_splits(root)
    if not (names := [TRAIN] * with_train + list(splits)):
        raise UserError(f"{root} has no split to evaluate on. {expected}")
    if reader:
        tables = {name: _from_reader(reader, root, name) for name in names}
    else:
        files = layout.split_files(root, names)
        tables = {name: _from_files(name, files[name], cache, written) for name in names}
    if with_train and names == [TRAIN]:
        console.warn(f"{root} has no split but train, so nothing is evaluated.")
    if with_train and not tables[TRAIN].questions.annotated:
        source = f"Split {TRAIN}" if reader else files[TRAIN].paths[0]
        raise UserError(f"{source} comes with no answers. {expected}")
    return tables


def _from_files(name: str, files: SplitFiles, cache: StageCache, written: bool) -> QuestionTable:
    def build(folder: Path) -> None:
        console.say(f"Reading {' and '.join(path.name for path in files.paths)}")
        files.read().save(folder)

    inputs = {
        "version": VERSION,
        "split": name,
        "reader": files.reader.__name__,
        "files": cache.fingerprint(files.paths),
    }
    entry = source = cache.entry("questions", inputs, build)
    if written and not (entry.path / WRITTEN_FILE).exists():
        # The older entry keeps its key, since later stages are cached under it.
        source = cache.entry("questions", inputs | {"written": True}, build)
    return QuestionTable(Questions.load(source.path), entry.key, source.cached)


def _from_reader(reader: Reader, root: Path | None, name: str) -> QuestionTable:
    """It is not known which files it opens, so it reads every time, and its records are hashed."""
    require_choice("split", name, reader.splits)
    if root is None:
        raise UserError("Set dataset.root, which the reader is given.")
    source = f"{type(reader).__name__}.read for split {name}"
    records = checked_records(reader.read(root, name), source)
    return QuestionTable(
        Questions.from_records(records, source), digest(json.dumps(records)), False
    )
