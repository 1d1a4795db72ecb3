"""Feature maps for CLEVR: made from its scene files, or read from clevr-iep's HDF5 files."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vqa_cl import console
from vqa_cl.data.image_keys import image_key
from vqa_cl.data.programs import ATTRIBUTES
from vqa_cl.data.store import MAX_REGIONS, ImageRegions, grid_regions
from vqa_cl.errors import UserError, some
from vqa_cl.files import files_below
from vqa_cl.formats import values
from vqa_cl.formats.benchmarks.clevr import image_of
from vqa_cl.formats.features.files import SCENES_NAME, feature_kind, named_paths, opened_hdf5

SCENES_NOTICE = (
    "The features are made from the scenes' true objects, so the accuracy is not comparable with "
    "that of a model that sees pictures."
)
# A cell's channels: one for each value of an attribute, and a last one for any object.
CHANNELS = [(name, value) for name, found in ATTRIBUTES.items() for value in found]
MAX_OBJECTS = math.isqrt(MAX_REGIONS)
FEATURES = "features"


class Placed(NamedTuple):
    """An object's cell on the grid, and the channels of its attributes."""

    row: int
    column: int
    channels: list[int]


def scene_files(source: Path | None) -> list[Path]:
    """The `*_scenes.json` files that `source` names, but none beside other features."""
    found = []
    for path in named_paths(source):
        below = files_below(path) if path.is_dir() else [path]
        if not any(
            feature_kind(f.name) and not f.name.lower().endswith("_questions.h5") for f in below
        ):
            found += [file for file in below if SCENES_NAME.fullmatch(file.name)]
    return found


def read_scenes(paths: Sequence[Path]) -> Iterator[ImageRegions]:
    """Each scene on the smallest grid that holds any of them and that 2 x 2 pooling covers."""
    scenes: dict[str, list[Placed]] = {}
    for path in paths:
        for entry, where in values.json_entries(path, "scenes", _without_coordinates):
            key = image_key(image_of(entry, path, where))
            found = placed(entry, where)
            if scenes.setdefault(key, found) != found:
                raise UserError(f"{where} is a second, different scene of {key}. Keep one.")
    reach = max((max(thing[:2]) for found in scenes.values() for thing in found), default=0)
    side = reach // 2 * 2 + 2
    for key, found in scenes.items():
        grid = np.zeros((side, side, len(CHANNELS) + 1), np.float32)
        for row, column, channels in found:
            grid[row, column, [*channels, -1]] = 1
        yield replace(grid_regions(key, (1, 1), grid), size=(0, 0))  # There is no picture.


def placed(scene: dict[str, Any], where: str) -> list[Placed]:
    """Put a scene's objects on a grid: rows from back to front, and columns from left to right.

    No row or column is left empty.

    Only the order is kept, so every relation can be read from the grid however close objects are.
    """
    objects = scene.get("objects")
    if not isinstance(objects, list):
        raise UserError(f"{where} has no list of objects.")
    if len(objects) > MAX_OBJECTS:
        raise UserError(f"{where} has {len(objects):,} objects; the limit is {MAX_OBJECTS}.")
    relations = values.tidy_keys(scene.get("relationships", {}), f"{where}: 'relationships'")
    rows, columns = (_ranks(relations, side, len(objects), where) for side in ("behind", "left"))
    if len({*zip(rows, columns, strict=True)}) < len(objects):
        raise UserError(f"{where} has two objects that its relationships put in the same place.")
    return [*map(Placed, rows, columns, (_channels(thing, where) for thing in objects))]


def _ranks(relations: dict[str, Any], side: str, objects: int, where: str) -> list[int]:
    listed = relations.get(side)
    if not (isinstance(listed, list) and [*map(type, listed)] == [list] * objects):
        raise UserError(
            f"{where} needs, under relationships.{side}, a list for each of its {objects} objects."
        )
    steps = sorted({*map(len, listed)})
    return [steps.index(len(others)) for others in listed]


def _channels(thing: object, where: str) -> list[int]:
    given = values.tidy_keys(thing, f"{where}: an object")
    found = [(name, str(given.get(name, "")).strip().lower()) for name in ATTRIBUTES]
    for name, value in found:
        if value not in ATTRIBUTES[name]:
            has = f"the {name} '{value:.40}'" if value else f"no {name}"
            raise UserError(
                f"{where} has an object with {has}. Scenes need one of CLEVR's: "
                f"{', '.join(ATTRIBUTES[name])}."
            )
    return [CHANNELS.index(pair) for pair in found]


def _without_coordinates(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop the coordinates, which are most of a file. The relationships say enough."""
    unread = ("3d_coords", "pixel_coords", "rotation", "directions", "mask")
    return {key: value for key, value in entry.items() if key not in unread}


def grid_files(paths: Sequence[Path]) -> list[Path]:
    """Those of `paths` that hold clevr-iep's features."""
    found = []
    for path in paths:
        if path.suffix.lower() in (".h5", ".hdf5"):
            with opened_hdf5(path) as file:
                if getattr(file.get(FEATURES), "ndim", 0) == 4:
                    found.append(path)
    return found


def grid_file_of(split: str, paths: Sequence[Path]) -> Path:
    """The one feature file of a split.

    Rows are image indices, which restart in each split, so the name must say which it is.
    """
    named = files_of_split(split, paths)
    if len(named) != 1:
        raise UserError(
            f"Split {split} needs one feature file with '{split}' in its name, such as "
            f"{split}_features.h5, and there are {len(named)} among "
            f"{some([path.name for path in paths])}. Set dataset.features=[FILE,FILE]."
        )
    return named[0]


def files_of_split(split: str, paths: Sequence[Path]) -> list[Path]:
    """The files that have the split as a whole word in their name."""
    whole_word = re.compile(rf"(?<![a-z]){re.escape(split.lower())}(?![a-z])")
    return [path for path in paths if whole_word.search(path.stem.lower())]


def read_grids(path: Path, keys: Sequence[str]) -> Iterator[ImageRegions]:
    """Read images from a feature file of clevr-iep's. Each key ends in its image's row."""
    rows = {}
    for key in keys:
        number = re.search(r"\d+$", key)
        rows[key] = int(number[0]) if number else -1
    with (
        opened_hdf5(path) as file,
        console.progress(f"Reading {path.name}", len(keys), "images") as go,
    ):
        features = file[FEATURES]
        missing = [key for key, row in rows.items() if not 0 <= row < len(features)]
        if missing:
            raise UserError(
                f"{len(missing):,} of {len(keys):,} images are not among the {len(features):,} "
                f"rows of {path}: {some(missing)}. Extract the features of the whole split."
            )
        for key in sorted(keys, key=rows.__getitem__):
            grid = np.asarray(features[rows[key]], np.float32).transpose(1, 2, 0)
            if not grid.any():
                raise UserError(
                    f"Row {rows[key]} of {path} is all zeros, as after an extraction that was cut "
                    "short. Extract the features again."
                )
            yield replace(grid_regions(key, (1, 1), grid), size=(0, 0))  # The size is unknown.
            go(1)
