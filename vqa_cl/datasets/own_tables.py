"""A user's own files in the cache: their questions, and any pictures that they hold."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.conventions import Conventions
from vqa_cl.data.image_keys import image_key
from vqa_cl.data.questions import Record
from vqa_cl.data.text import answer_class, trim_answer, without_spreadsheet_zero
from vqa_cl.datasets.readers.layouts import SplitFiles
from vqa_cl.datasets.readers.pictures import INDEX_FILE
from vqa_cl.datasets.readers.records import embedded
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.fields import Fields, describe
from vqa_cl.datasets.readers.records.finding import require_all_shards
from vqa_cl.datasets.readers.records.questions import Reading, image_names, read_questions
from vqa_cl.datasets.readers.records.table import squashed
from vqa_cl.errors import UserError, some
from vqa_cl.storage.cache import Entry, StageCache

VERSION = 4
NOTES_FILE = "reading.json"
# The only names that version 1 read.
_PLAIN_NAMES = {"image", "imageid", "question", "answer", "answers", "questionid", "program"}
_PLAIN_NAMES |= {"questiontype", "answertype"}


@dataclass(frozen=True)
class Notes:
    """How a split was read."""

    taken: list[dict[str, str]]  # For each file, the column of each field.
    listed: str  # All the fields of the last file.
    has_pictures: bool
    as_in_version_1: bool  # Then the split keeps its key, and what was cached under it.
    parts: list[str]  # The splits that its rows name, if it was read whole.

    @classmethod
    def load(cls, folder: Path) -> "Notes":
        return cls(**json.loads((folder / NOTES_FILE).read_bytes()))


def cached_reading(
    files: SplitFiles, inputs: Mapping[str, object], programs: bool, cache: StageCache
) -> tuple[Entry, Notes]:
    def build(folder: Path) -> None:
        console.say(f"Reading {' and '.join(path.name for path in files.paths[:2])}")
        reading = read_questions(files.paths, files.columns, programs, files.part)
        reading.questions.save(folder)
        taken, first = [fields.taken for fields in reading.files], reading.files[0]
        cells = first.head(first.pictures) if first.pictures else ()
        has_pictures = any(map(embedded.content_of, cells, first.places()))
        column = None if files.part else first.spelled("split")
        parts = sorted({*map(str, first.table.cells(column))}) if column else []
        listed, is_old = reading.files[-1].listed, _is_as_in_version_1(reading)
        notes = Notes(taken, listed, has_pictures, is_old, parts[:10])
        (folder / NOTES_FILE).write_text(json.dumps(asdict(notes)), encoding="utf-8")

    require_all_shards(files.paths)
    entry = cache.entry("questions", {**inputs, **_how_read(files)}, build)
    notes = Notes.load(entry.path)
    for path, taken in zip(files.paths, notes.taken, strict=False):
        console.say(describe(path, taken))
    if len(notes.parts) > 1:
        console.warn(
            f"The rows of {files.paths[0].name} name the splits {some(notes.parts)}, and are read "
            "as one. A table is divided only if it has a name such as `all`, and no file is "
            "named for training."
        )
    return entry, notes


def unpacked_pictures(splits: Sequence[SplitFiles], cache: StageCache) -> Path:
    """A folder that `find_pictures` reads. Its files are numbered, whatever the images' names."""
    tables = list({files.paths: files for files in splits}.values())

    def build(folder: Path) -> None:
        hashes: dict[str, bytes] = {}
        for files in tables:
            fields = Fields(files.paths, "questions", files.columns)
            cells = fields.table.cells(fields.pictures or "")
            with console.progress("Unpacking pictures", len(fields.table), "rows") as advance:
                for name, cell, at in zip(image_names(fields), cells, fields.places(), strict=True):
                    advance(1)
                    if not (content := embedded.content_of(cell, at)):
                        continue
                    key, found = image_key(name), hashlib.sha256(content).digest()
                    if key not in hashes:
                        (folder / f"{len(hashes)}.picture").write_bytes(content)
                    if hashes.setdefault(key, found) != found:
                        raise UserError(
                            f"{at} has another picture for image {name} than an earlier row. To "
                            f"go by pictures alone, set dataset.columns.image={fields.pictures}."
                        )
        (folder / INDEX_FILE).write_text(json.dumps(list(hashes)), encoding="utf-8")

    inputs = [{"files": cache.fingerprint(files.paths), **_how_read(files)} for files in tables]
    return cache.entry("pictures", {"tables": inputs}, build).path


def are_as_in_version_1(records: Sequence[Record], rules: Conventions) -> bool:
    """It took zeros from ids and from "5.00", and signs from any data's answers."""
    answers = {answer for record in records for answer in (*record.answers, record.majority)}
    return not any(isinstance(r.id, str) and r.id.isdecimal() for r in records) and (
        rules.official or all(_are_kept(answers, rules))
    )


def _are_kept(answers: Iterable[str], rules: Conventions) -> Iterable[bool]:
    return (
        rules.written(answer) == trim_answer(without_spreadsheet_zero(answer))
        and rules.answer_class(answer) == answer_class(answer)
        for answer in answers
    )


def _is_as_in_version_1(reading: Reading) -> bool:
    names = {squashed(name) for fields in reading.files for name in fields.taken.values()}
    kind, records = kind_of(reading.files[0].table.path), reading.records
    if len(reading.files) == 2:
        plain = names <= (_PLAIN_NAMES - {"answer"}) | {"multiplechoiceanswer"}
    else:
        most = {"csv": 1, "jsonl": len(max((r.answers for r in records), key=len))}.get(kind, 0)
        plain = names <= _PLAIN_NAMES and all(len(record.answers) <= most for record in records)
        plain = plain and not _has_other_answers_now(reading)
    named = any(fields.named for fields in reading.files)
    simple = not (named or reading.scores or reading.conventions.benchmark)
    return plain and simple and are_as_in_version_1(records, reading.conventions)


def _has_other_answers_now(reading: Reading) -> bool:
    """Version 1 took a text for one answer, and did not choose between `answer` and `answers`."""
    fields = reading.files[0]
    taken = squashed(fields.taken.get("answer", ""))
    return bool(taken == "answers" and fields.spelled("answer")) or any(
        isinstance(cell, str) and [*record.answers] != [without_spreadsheet_zero(cell.strip())]
        for cell, record in zip(fields.cells("answer"), reading.records, strict=True)
        if record.answers
    )


def _how_read(files: SplitFiles) -> dict[str, object]:
    named = files.columns.named if files.columns else {}
    return {
        "reading": VERSION,
        "kind": kind_of(files.paths[0]),
        "columns": named,
        "part": files.part,
    }
