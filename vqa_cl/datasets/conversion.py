"""Feature stores in the cache, from feature files or from pictures."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from vqa_cl import console
from vqa_cl.data.image_keys import locate_images
from vqa_cl.data.store import ImageRegions, LabelNames, write_store
from vqa_cl.datasets.pixels import pictures_key
from vqa_cl.datasets.readers.clevr import split_of_images
from vqa_cl.datasets.readers.clevr_iep import read_grids
from vqa_cl.datasets.readers.clevr_scenes import read_scenes, scene_files
from vqa_cl.datasets.readers.coco import ids_by_file_name, instance_files, read_instances
from vqa_cl.datasets.readers.detection import Detector, DetectorSettings, detector_labels
from vqa_cl.datasets.readers.feature_files import find_feature_files, kind_of
from vqa_cl.datasets.readers.label_names import FILE_NAMES
from vqa_cl.datasets.readers.pictures import Extractor, ExtractorSettings
from vqa_cl.datasets.readers.regions import read_region_files
from vqa_cl.errors import UserError, some
from vqa_cl.files import digest, read_text
from vqa_cl.storage.cache import Entry, StageCache
from vqa_cl.storage.writing import is_intact_zip, whole_file

VERSION = 1
STORE_FILE, DAMAGED_FILE = "features.h5", "damaged.json"
MARKS_FILE = "marks.json"  # What each batch of an unfinished extraction is made from.
PICTURES_PER_BATCH = 32
CHANNELS_LAST = re.compile(r"swin|mambaout|sequencer", re.IGNORECASE)


def import_features(source: Path, cache: StageCache) -> Entry:
    """Every image in the files, so that all splits and data sets share one store."""
    if instances := instance_files(source):
        return _import_objects(instances, cache)
    if scenes := scene_files(source):
        return _import_scenes(scenes, cache)
    paths = find_feature_files(source)

    def build(folder: Path) -> None:
        damaged: dict[str, str] = {}
        write_store(folder / STORE_FILE, read_region_files(paths, damaged), str(source))
        (folder / DAMAGED_FILE).write_text(json.dumps(damaged), encoding="utf-8")

    names = [path.name for path in paths if kind_of(path.name) != "tsv"]  # They can be image ids.
    inputs = {
        "version": VERSION,
        "files": cache.fingerprint(paths),
        "names": digest(json.dumps(names)),
    }
    return cache.entry("features", inputs, build)


def _import_objects(paths: Sequence[Path], cache: StageCache) -> Entry:
    """The entry also has the lists of label names, as a detector's features have beside them."""

    def build(folder: Path) -> None:
        console.say(f"Reading {' and '.join(path.name for path in paths)}")
        names: list[str] = []
        write_store(folder / STORE_FILE, read_instances(paths, names), str(paths[0]))
        (folder / DAMAGED_FILE).write_text("{}", encoding="utf-8")
        _write_label_names(folder, LabelNames(names, []))

    inputs = {"version": VERSION, "objects": cache.fingerprint(paths)}
    return cache.entry("features", inputs, build)


def keys_in_store(
    source: Path | None, names: list[str], are_files: bool, cache: StageCache
) -> list[str]:
    """A COCO file's images are stored by id, and questions may give their `file_name` instead.

    `are_files` says that they do for certain, which matters for a name such as 3.jpg.
    """
    paths = instance_files(source)
    if not paths or not (are_files or not all(map(str.isdecimal, names))):
        return names
    ids = cache.fact({"file_names": cache.fingerprint(paths)}, lambda: ids_by_file_name(paths))
    if all(name == key for name, key in ids.items()):
        return names
    return [
        *map(
            [*ids.values()].__getitem__, locate_images(names, [*ids], f"the file_names of {source}")
        )
    ]


def _write_label_names(folder: Path, names: LabelNames) -> None:
    for file, labels in zip(FILE_NAMES, names, strict=True):
        (folder / file).write_text("\n".join(labels), encoding="utf-8")


def _import_scenes(paths: Sequence[Path], cache: StageCache) -> Entry:
    def build(folder: Path) -> None:
        console.say(f"Reading {' and '.join(path.name for path in paths)}")
        write_store(folder / STORE_FILE, read_scenes(paths), some(paths))
        (folder / DAMAGED_FILE).write_text("{}", encoding="utf-8")

    names = [split_of_images(path) for path in paths]  # They name the images that have no name.
    inputs = {"version": VERSION, "scenes": cache.fingerprint(paths), "splits": names}
    return cache.entry("features", inputs, build)


def report_damage(entry: Entry, needed: set[str]) -> None:
    """An image without an intact copy is an error if a question needs it, else a warning."""
    damaged = json.loads((entry.path / DAMAGED_FILE).read_bytes())
    if lost := [key for key in damaged if key in needed]:
        raise UserError(
            f"{damaged[lost[0]]}. No file has an intact copy of {len(lost):,} images "
            f"({some(lost)}). Add a file that has them, or remove their questions."
        )
    if damaged:
        console.warn(
            f"{len(damaged):,} images that no question needs could not be read, such as "
            f"{next(iter(damaged.values()))}."
        )


def import_grids(files: Mapping[Path, Sequence[str]], cache: StageCache) -> Entry:
    """Only the listed images of each of clevr-iep's files."""

    def build(folder: Path) -> None:
        images = (image for path, keys in files.items() for image in read_grids(path, keys))
        write_store(folder / STORE_FILE, images, some(list(files)))

    inputs = {
        "version": VERSION,
        "grids": cache.fingerprint(list(files)),
        "keys": digest(json.dumps([key for keys in files.values() for key in keys])),
    }
    return cache.entry("features", inputs, build)


def extract_store(
    keys: Sequence[str],
    paths: Sequence[Path],
    settings: ExtractorSettings,
    cache: StageCache,
    device: torch.device,
    detector: DetectorSettings | None = None,
) -> Entry:
    """Each batch is kept on disk until the store is whole, so an extraction can be resumed.

    The regions are the objects that `detector` finds, or else the cells of a feature map.
    """
    grid = asdict(settings) | {"backbone": cache.model_key(settings.backbone)}
    inputs = {
        "version": VERSION,
        "pictures": pictures_key(paths, cache),
        "keys": digest(json.dumps(keys)),
        "extractor": [cache.model_key(detector.name), detector.side] if detector else grid,
    }
    if not detector and CHANNELS_LAST.search(_described(settings.backbone)):
        inputs["channels_last"] = True  # Release 0.1 stored these backbones' maps scrambled.

    def build(folder: Path) -> None:
        work = folder.with_suffix(".batches")
        work.mkdir(exist_ok=True)
        batches = {
            start: work / f"{start}.npz" for start in range(0, len(keys), PICTURES_PER_BATCH)
        }
        _adopt_batches(work, paths, inputs["extractor"], batches)
        if missing := {start: file for start, file in batches.items() if not is_intact_zip(file)}:
            if done := len(batches) - len(missing):
                console.say(f"Resuming the extraction after {done:,} of {len(batches):,} batches")
            _extract_batches(picture_reader(settings, detector, device), paths, missing)
        images = _read_batches(Detector if detector else Extractor, keys, batches)
        write_store(
            folder / STORE_FILE,
            images,
            f"the output of {detector.name if detector else settings.backbone}",
        )
        if detector:
            _write_label_names(folder, detector_labels(detector.name))
        shutil.rmtree(work)

    return cache.entry("features", inputs, build)


def picture_reader(
    settings: ExtractorSettings, detector: DetectorSettings | None, device: torch.device
) -> Detector | Extractor:
    return Detector(*detector, device) if detector else Extractor(settings, device)


def _adopt_batches(
    work: Path, paths: Sequence[Path], extractor: object, batches: Mapping[int, Path]
) -> None:
    """Mending a picture changes the store's key, so take over the batches that it left alone."""
    marks = {}
    for start, file in batches.items():
        pictures = {path: path.stat() for path in paths[start : start + PICTURES_PER_BATCH]}
        states = [(str(p.absolute()), s.st_size, s.st_ctime_ns) for p, s in pictures.items()]
        marks[digest(json.dumps([extractor, states]))] = file
    for listing in work.parent.glob(f"*.batches/{MARKS_FILE}"):
        if (other := listing.parent) == work:
            continue
        with suppress(Timeout, FileNotFoundError), FileLock(other.with_suffix(".lock"), timeout=0):
            theirs = json.loads(listing.read_bytes())
            same = [mark for mark in marks if mark in theirs and (other / theirs[mark]).exists()]
            for mark in same:
                (other / theirs[mark]).replace(marks[mark])
            if same and len(theirs) == len(marks):  # The rest is of pictures that have changed.
                shutil.rmtree(other)
    with whole_file(work / MARKS_FILE) as partial:
        partial.write_text(json.dumps({mark: file.name for mark, file in marks.items()}), "utf-8")


def _described(backbone: str) -> str:
    """Text that names its architecture: its name, or the settings in its folder."""
    settings = Path(backbone.removeprefix("local-dir:"), "config.json")
    return read_text(settings) if settings.is_file() else backbone


def _extract_batches(
    reader: Detector | Extractor, paths: Sequence[Path], files: Mapping[int, Path]
) -> None:
    batches = {file: paths[start : start + PICTURES_PER_BATCH] for start, file in files.items()}
    total = sum(map(len, batches.values()))
    with console.progress("Extracting features", total, "pictures") as advance:
        for file, batch in batches.items():
            arrays: dict[str, Any] = reader.arrays(batch)
            with whole_file(file) as partial, partial.open("wb") as stream:
                np.savez(stream, **arrays)
            advance(len(batch))


def _read_batches(
    kind: type[Detector] | type[Extractor], keys: Sequence[str], files: Mapping[int, Path]
) -> Iterator[ImageRegions]:
    with console.progress("Storing features", len(keys), "pictures") as advance:
        for start, file in files.items():
            with np.load(file) as batch:
                arrays = dict(batch)
            for at, key in enumerate(keys[start : start + PICTURES_PER_BATCH]):
                yield kind.regions(key, {name: rows[at] for name, rows in arrays.items()})
                advance(1)
