"""Region features stored as arrays: one .pth, .npz or .bin file per image, or HDF5 files."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from vqa_cl.data.image_keys import image_key
from vqa_cl.data.store import MAX_REGIONS, ImageRegions, Labels
from vqa_cl.datasets.readers.feature_files import Member, Stored
from vqa_cl.datasets.readers.pickles import load_pickle, load_torch
from vqa_cl.errors import UserError

BIN_SHAPE = (36, 2048)
MAX_FILE_BYTES = 256 * 2**20


def image_file(member: Member) -> Iterator[Stored]:
    key = image_key(member.name.rpartition("/")[2].rpartition(".")[0])

    def read() -> ImageRegions:
        if member.size > MAX_FILE_BYTES:
            raise ValueError(f"the limit for one image is {MAX_FILE_BYTES >> 20} MiB")
        with member.open() as file:
            content = file.read()
        try:
            return _PARSERS[member.kind](key, content)
        except ValueError:
            raise
        except Exception as error:  # What a damaged file raises depends on the damage.
            raise ValueError(f"it cannot be read in any known layout ({error!r})") from error

    yield Stored(key, member.name, member.size, read)


def hdf5_file(member: Member, indexes: Mapping[str, Member]) -> Iterator[Stored]:
    """hengyuan-hu's layout, SCR's with labels, and BAN's with a varying number of regions."""
    rows = _read_index(member, indexes)
    with member.open() as stream:
        try:
            file = h5py.File(stream, "r")
            features = file["image_features"]
        except (OSError, KeyError) as error:
            raise UserError(
                f"{member.name} cannot be read as HDF5 with 'image_features': {error}"
            ) from error
        with file:
            # Read first, so that a zipped file is then read front to back.
            names = ("image_bb", "cls_score", "attr_score", "pos_boxes")
            side = {name: file[name][:] for name in names if name in file}

            def read(key: str, row: int) -> ImageRegions:
                spans = side.get("pos_boxes")
                if not 0 <= row < len(features if spans is None else spans):
                    raise ValueError(f"its index names row {row}, which the file lacks")
                at = row if spans is None else slice(*spans[row])
                parts = (side[name][at] if name in side else None for name in names[:3])
                return _regions(key, features[at], *parts)

            for row, key in sorted((row, key) for key, row in rows.items()):
                where = f"{member.name}, row {row}"
                yield Stored(key, where, member.size / len(rows), partial(read, key, row))


def _read_index(member: Member, indexes: Mapping[str, Member]) -> dict[str, int]:
    names = [f"{member.name.rpartition('.')[0]}_imgid2{end}.pkl" for end in ("idx", "img")]
    beside = [indexes[name] for name in names if name in indexes]
    endings = tuple(f"/{Path(name).name}" for name in names)
    elsewhere = [index for name, index in indexes.items() if name.endswith(endings)]
    index = next(iter(beside or (elsewhere if len(elsewhere) == 1 else [])), None)
    if index is None:
        raise UserError(f"{member.name} needs its index of images, {names[0]}.")
    try:
        with index.open() as file:
            return {image_key(str(key)): int(row) for key, row in load_pickle(file).items()}
    except (ValueError, AttributeError, TypeError) as error:
        raise UserError(f"{index.name} is not a map from image ids to rows: {error}.") from error


def _pth(key: str, content: bytes) -> ImageRegions:
    stored = load_torch(content)
    if "pooled_feat" in stored:  # block and RUBi
        return _regions(key, stored["pooled_feat"], stored.get("rois"))
    parts = (stored.get(name) for name in ("spatial_feature", "cls_score", "attr_score"))
    return _regions(key, stored["image_feature"], *parts)


def _npz(key: str, content: bytes) -> ImageRegions:
    with zipfile.ZipFile(io.BytesIO(content)), np.load(io.BytesIO(content)) as stored:
        features, boxes = stored["x"], stored["bbox"]
    # OpenVQA has a column for each region, and MILVLG's extractor a row.
    return _regions(key, features.T if features.shape[1] == len(boxes) else features, boxes)


def _bin(key: str, content: bytes) -> ImageRegions:
    if len(content) != (expected := 4 * BIN_SHAPE[0] * BIN_SHAPE[1]):
        raise ValueError(f"it has {len(content):,} bytes, and its layout needs {expected:,}")
    return _regions(key, np.frombuffer(content, "<f4").reshape(BIN_SHAPE))


_PARSERS = {"pth": _pth, "npz": _npz, "bin": _bin}


def _regions(
    key: str,
    features: ArrayLike,
    boxes: ArrayLike | None = None,
    objects: ArrayLike | None = None,
    attributes: ArrayLike | None = None,
) -> ImageRegions:
    """Labels are rows of (id from 1, confidence). These layouts do not give the image's size."""
    values = np.asarray(features, np.float32)
    if values.ndim != 2 or len(values) > MAX_REGIONS:
        raise ValueError(f"features of shape {values.shape} are not 1 to {MAX_REGIONS:,} regions")

    def columns(array: ArrayLike | None, count: int) -> Any:
        found = np.zeros((len(values), count), "f4") if array is None else np.asarray(array, "f4")
        if found.ndim != 2 or len(found) != len(values) or found.shape[1] < count:
            raise ValueError(f"an array of shape {found.shape} does not fit {len(values)} regions")
        return found[:, :count].copy()

    labels = None
    if objects is not None:
        (names, sure), (traits, traits_sure) = columns(objects, 2).T, columns(attributes, 2).T
        labels = Labels(names.astype(np.int32) - 1, sure, traits.astype(np.int32) - 1, traits_sure)
    return ImageRegions(key, (0, 0), values, columns(boxes, 4), labels)
