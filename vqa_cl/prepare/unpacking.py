"""Pictures that tables hold, unpacked into the cache."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.image_keys import image_key
from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.layouts import SplitFiles
from vqa_cl.formats.pictures import INDEX_FILE, picture_bytes
from vqa_cl.formats.tables.fields import Fields
from vqa_cl.formats.tables.finding import without_annotations
from vqa_cl.formats.tables.images import held_pictures
from vqa_cl.formats.tables.parquet import Parquet
from vqa_cl.prepare.questions import how_read
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache


def unpacked_pictures(splits: Sequence[SplitFiles], cache: StageCache) -> Path:
    """Unpack the tables' pictures into a folder of numbered files, for `find_pictures`."""
    tables = list({files.paths: files for files in splits}.values())

    def build(folder: Path) -> None:
        hashes: dict[str, bytes] = {}
        for files in tables:
            fields = Fields(without_annotations(files.paths), "questions", files.naming)
            console.say(f"Unpacking the pictures of {files.paths[0].name}")
            for name, content, where in held_pictures(fields):
                key = image_key(name)
                found = hashlib.sha256(content).digest()
                if key not in hashes:
                    (folder / f"{len(hashes)}.picture").write_bytes(content)
                if hashes.setdefault(key, found) != found:
                    raise UserError(
                        f"{where} has another picture for image {name} than an earlier row. To go "
                        f"by pictures alone, set dataset.columns.image={fields.pictures}."
                    )
        (folder / INDEX_FILE).write_text(json.dumps(list(hashes)), encoding="utf-8")

    inputs = [{"files": cache.fingerprint(files.paths), **how_read(files)} for files in tables]
    return cache.entry("pictures", {"tables": inputs}, build).path


def with_pictures_unpacked(settings: DatasetSettings, cache: StageCache) -> DatasetSettings:
    """Unpack `dataset.images` if it holds Parquet files of pictures, as GQA's on the Hub does."""
    paths = sorted(settings.images.glob("*.parquet")) if settings.images else []
    tables = [table for table in map(Parquet, paths) if {*table.names} == {"id", "image"}]
    if not tables:
        return settings

    def build(folder: Path) -> None:
        console.say(f"Unpacking the pictures of {settings.images}")
        numbers: dict[str, int] = {}
        for table in tables:
            cells = zip(table.cells("id"), table.cells("image"), strict=True)
            for row, (name, cell) in enumerate(cells):
                number = numbers.setdefault(image_key(str(name)), len(numbers))
                (folder / f"{number}.picture").write_bytes(picture_bytes(cell, table.place(row)))
        (folder / INDEX_FILE).write_text(json.dumps([*numbers]), encoding="utf-8")

    inputs = {"picture_tables": cache.fingerprint([table.path for table in tables])}
    return replace(settings, images=cache.entry("pictures", inputs, build).path)
