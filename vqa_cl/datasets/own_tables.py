"""A user's own files in the cache: their questions, and any pictures that they hold."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.image_keys import image_key
from vqa_cl.datasets.former_keys import first_to_read_alike, former_keys
from vqa_cl.datasets.readers.layouts import SplitFiles
from vqa_cl.datasets.readers.pictures import INDEX_FILE
from vqa_cl.datasets.readers.records import embedded
from vqa_cl.datasets.readers.records.benchmarks import Naming
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.fields import Fields, describe
from vqa_cl.datasets.readers.records.finding import require_all_shards, without_annotations
from vqa_cl.datasets.readers.records.questions import image_names
from vqa_cl.errors import UserError
from vqa_cl.storage.cache import Entry, StageCache

VERSION = 5
NOTES_FILE = "reading.json"


@dataclass(frozen=True)
class Notes:
    """How a split was read."""

    taken: list[dict[str, str]]  # For each file, the column of each field.
    listed: str  # All the fields of the last file.
    has_pictures: bool
    benchmark: str
    warnings: list[str]
    read_alike: int | None  # See `former_keys`.


def cached_reading(
    files: SplitFiles, inputs: Mapping[str, object], programs: bool, cache: StageCache
) -> tuple[Entry, str, Notes]:
    """The entry, the split's key, and how it was read."""

    def build(folder: Path) -> None:
        console.say(f"Reading {' and '.join(path.name for path in files.paths[:2])}")
        reading = files.reading(programs)
        reading.questions.save(folder)
        taken, first = [fields.taken for fields in reading.files], reading.files[0]
        cells = first.head(first.pictures) if first.pictures else ()
        has_pictures = any(map(embedded.content_of, cells, first.places()))
        about = reading.conventions.benchmark, reading.warnings, first_to_read_alike(reading)
        notes = Notes(taken, reading.files[-1].listed, has_pictures, *about)
        (folder / NOTES_FILE).write_text(json.dumps(asdict(notes)), encoding="utf-8")

    require_all_shards(files.paths)
    entry = cache.entry("questions", {**inputs, **_how_read(files)}, build)
    notes = Notes(**json.loads((entry.path / NOTES_FILE).read_bytes()))
    for path, taken in zip((files.paths[0], files.paths[-1]), notes.taken, strict=False):
        console.say(describe(path, notes.benchmark, taken))
    for warning in notes.warnings:
        console.warn(warning)
    key = entry.key if notes.read_alike is None else former_keys(files, inputs)[notes.read_alike]
    return entry, key, notes


def unpacked_pictures(splits: Sequence[SplitFiles], cache: StageCache) -> Path:
    """A folder that `find_pictures` reads. Its files are numbered, whatever the images' names."""
    tables = list({files.paths: files for files in splits}.values())

    def build(folder: Path) -> None:
        hashes: dict[str, bytes] = {}
        for files in tables:
            fields = Fields(without_annotations(files.paths), "questions", files.naming)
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


def _how_read(files: SplitFiles) -> dict[str, object]:
    naming = asdict(replace(files.naming or Naming(), train_split=None))
    return {"reading": VERSION, "kind": kind_of(files.paths[0]), "part": files.part, **naming}
