"""COCO's `instances_*.json` as region features: one region for each annotated object."""

import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vqa_cl.data.image_keys import image_key
from vqa_cl.data.store import ImageRegions, Labels
from vqa_cl.errors import UserError
from vqa_cl.files import files_below, parse_json, read_text, reading
from vqa_cl.formats import values
from vqa_cl.formats.features.files import SCENES_NAME, feature_kind, named_paths

COCO_NOTICE = (
    "The regions are COCO's true objects, not a detector's features, so these accuracies cannot be "
    "compared with the papers'."
)
MOST_OBJECTS = 36  # The largest are kept.
_NAME = re.compile(r"instances[^/]*\.json(\.gz)?", re.IGNORECASE)


def instance_files(source: Path | None) -> list[Path]:
    """The COCO files that `source` names, or none if it holds features of another layout."""
    found = []
    for path in named_paths(source):
        if path.is_dir():
            below = files_below(path)
            if not any(feature_kind(file.name) for file in below):
                plain = [file for file in below if _NAME.fullmatch(file.name)]
                found += plain or [file for file in below if _members(file)]
        elif not SCENES_NAME.fullmatch(path.name):
            is_json = path.name.lower().endswith((".json", ".json.gz"))
            if is_json or _members(path):
                found.append(path)
    return found


def read_instances(paths: Sequence[Path], names: list[str]) -> Iterator[ImageRegions]:
    """Each image's annotated objects as regions.

    `names` receives the classes. An image without objects gets one empty region.
    """
    seen: set[str] = set()
    for document, where in _documents(paths):
        try:
            classes = sorted(document["categories"], key=lambda category: float(category["id"]))
            listed = [values.text_value(c["name"], "category name", where).lower() for c in classes]
            if names and listed != names:
                raise UserError(f"{where} has other categories than {paths[0]}. Use one of them.")
            names[:] = listed
            number = {float(category["id"]): at for at, category in enumerate(classes)}
            objects: dict[str, list[list[float]]] = {
                _key(i["id"], where): [] for i in document["images"]
            }
            for found in document["annotations"]:
                row = [*found["bbox"], number[float(found["category_id"])], found.get("iscrowd", 0)]
                objects[_key(found["image_id"], where)].append(row)
            for image in document["images"]:
                key = _key(image["id"], where)
                if key in seen:
                    raise UserError(f"{where} has image {key} again. Use one year's files.")
                seen.add(key)
                size = int(float(image["width"])), int(float(image["height"]))
                yield _regions(key, size, objects[key], len(names))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            problem = f"it has no entry for {error}" if isinstance(error, KeyError) else error
            raise UserError(
                f"{where} is not laid out as COCO's instances are: {problem}."
            ) from error


def ids_by_file_name(paths: Sequence[Path]) -> dict[str, str]:
    """Map file names to image ids, in files that `read_instances` has already checked.

    An image without a file name goes by its id.
    """
    return {
        _key(image.get("file_name") or image["id"], where): _key(image["id"], where)
        for document, where in _documents(paths)
        for image in document["images"]
    }


def _regions(
    key: str, size: tuple[int, int], rows: list[list[float]], classes: int
) -> ImageRegions:
    """One image's regions, from rows of x, y, width, height, class and crowd.

    A region's features are its class, its box, the root of its area, and whether it is a crowd.
    """
    if min(size) < 1:
        raise ValueError(f"image {key} has size {size}")
    table = np.array(rows or [[0, 0, 0, 0, -1, 0]], np.float32).reshape(max(len(rows), 1), 6)
    table = table[np.argsort(-table[:, 2] * table[:, 3], kind="stable")[:MOST_OBJECTS]]
    boxes = np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]])
    objects = table[:, 4].astype(np.int32)
    crowd = table[:, 5]
    side = np.sqrt((table[:, 2] * table[:, 3]).clip(min=0) / math.prod(size))
    is_class = objects[:, None] == np.arange(classes)
    features = np.column_stack([is_class, boxes / (size * 2), side, crowd]).astype(np.float32)
    # A crowd is not one object, so no rule may count it as one.
    labels = Labels(objects, 1 - crowd, np.full_like(objects, -1), np.zeros_like(crowd))
    return ImageRegions(key, size, features, boxes, labels)


def _key(image: object, where: str) -> str:
    return (
        str(image) if type(image) is int else image_key(values.text_value(image, "image id", where))
    )


def _members(path: Path) -> list[str]:
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return []
    with reading(path), zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if _NAME.fullmatch(name.rpartition("/")[2])]


def _documents(paths: Sequence[Path]) -> Iterator[tuple[Any, str]]:
    for path in paths:
        members = _members(path)
        if not members:
            yield parse_json(read_text(path), str(path), _without_outline), str(path)
        for name in members:
            with reading(path), zipfile.ZipFile(path) as archive:
                text = archive.read(name).decode("utf-8-sig")
            yield parse_json(text, f"{path}/{name}", _without_outline), f"{path}/{name}"


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop an object's outline while parsing, since outlines are most of the file."""
    entry.pop("segmentation", None)
    return entry
