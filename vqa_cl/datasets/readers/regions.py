"""Region features in any layout, as one stream of images."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.store import ImageRegions, no_labels
from vqa_cl.datasets.readers.feature_files import EXPECTED, HDF5_KINDS, Member, Stored, open_members
from vqa_cl.datasets.readers.region_arrays import hdf5_file, image_file
from vqa_cl.datasets.readers.region_tsv import tsv_file
from vqa_cl.errors import UserError
from vqa_cl.files import reading

FIRST_FEW = 3


def read_region_files(paths: Sequence[Path], damaged: dict[str, str]) -> Iterator[ImageRegions]:
    """Each image once, from its first intact copy.

    `damaged` receives the place and fault of each image that has none.
    """
    seen: dict[str, tuple[str, NDArray[np.float32]]] = {}  # Each image's place and signature.
    with ExitStack() as stack:
        members = list(open_members(paths, stack))
        indexes = {member.name: member for member in members if member.kind == "pkl"}
        width = _usual_width(members, indexes)
        total = sum(member.size for member in members) / 1e6
        advance = stack.enter_context(console.progress("Importing features", total, "MB"))
        for member in members:
            with reading(Path(member.name)):
                for stored in _contents(member, indexes):
                    advance(stored.size / 1e6)
                    try:
                        image = _of_width(stored.read(), width)
                    except ValueError as error:
                        if stored.key not in seen:
                            damaged.setdefault(stored.key, f"{stored.where}: {error}")
                        continue
                    if stored.key in seen:
                        _require_copy(image, stored.where, *seen[stored.key])
                        continue
                    seen[stored.key] = stored.where, _signature(image)
                    damaged.pop(stored.key, None)
                    width = width or image.features.shape[1]
                    yield image
    if not seen:
        problem = next(iter(damaged.values()), f"{paths[0]} holds no image")
        raise UserError(f"{problem}. {EXPECTED}")


def _usual_width(members: Sequence[Member], indexes: dict[str, Member]) -> int:
    """The widest of the first few images, since a row cut short can pass for a narrower one."""
    widths = [0]
    for member in members:
        with reading(Path(member.name)):
            for stored in _contents(member, indexes):
                with suppress(ValueError):
                    if len(features := stored.read().features):
                        widths.append(features.shape[1])
                if len(widths) > FIRST_FEW:
                    return max(widths)
    return max(widths)


def _contents(member: Member, indexes: dict[str, Member]) -> Iterator[Stored]:
    if member.kind == "tsv":
        yield from tsv_file(member)
    elif member.kind in HDF5_KINDS:
        yield from hdf5_file(member, indexes)
    elif member.kind != "pkl":
        yield from image_file(member)


def _signature(image: ImageRegions) -> NDArray[np.float32]:
    return image.features[:, :32].mean(axis=0)


def _require_copy(image: ImageRegions, where: str, first: str, known: NDArray[np.float32]) -> None:
    """Copies may differ by rounding; more than that, and two images share an id."""
    if np.linalg.norm(_signature(image) - known) > 0.01 * np.linalg.norm(known):
        raise UserError(
            f"Image {image.key} has different features in {first} and {where}. Use one "
            "extractor's files, and give every image an id of its own across all splits."
        )


def _of_width(image: ImageRegions, width: int) -> ImageRegions:
    """An image in which nothing was found gets one empty region."""
    if not len(image.features):
        if not width:
            raise ValueError("it has no region, and no other image has one")
        features, boxes = np.zeros((1, width), np.float32), np.zeros((1, 4), np.float32)
        return ImageRegions(image.key, image.size, features, boxes, image.labels and no_labels(1))
    if width and image.features.shape[1] != width:
        raise ValueError(
            f"the features have width {image.features.shape[1]} and the others {width}"
        )
    return image
