"""The pictures of a set of samples, for a network that reads them itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.columns import Column
from vqa_cl.errors import UserError


class PictureSource(Protocol):
    """The pictures of a split's images."""

    @property
    def images(self) -> Sequence[str]:
        """The keys of the images."""

    @property
    def files(self) -> Mapping[str, Path]:
        """Each picture's file, by key. A row's further pictures are here too."""

    @property
    def sizes(self) -> Mapping[str, Sequence[int]]:
        """Each picture's width and height, by key."""

    def __call__(self, side: int) -> NDArray[np.uint8]:
        """All the pictures, resized: (images, side, side, 3)."""

    def open(self, path: Path) -> Any:
        """Open a picture as an RGB image of Pillow's."""


@dataclass(frozen=True, eq=False)
class Pixels:
    """Gives a network the pictures of a batch.

    Its methods take images as `Samples.image` numbers them. `rows` has that number for each image
    of `source`.
    """

    source: PictureSource | None
    rows: NDArray[np.int64]
    cache: Any = None  # The stage cache, for what a network makes of the pictures and the rows.

    def __call__(self, images: NDArray[np.int64], side: int) -> NDArray[np.uint8]:
        return self.pictures(side)[self._places(images)]

    def keys(self, images: NDArray[np.int64]) -> Column:
        """The keys of those images."""
        return Column(np.array(self._places(images), np.int32), [*self.pictures.images])

    @property
    def pictures(self) -> PictureSource:
        """The source of the pictures. Raises UserError if there is none."""
        if self.source is None:
            raise UserError(
                "The network reads pixels. Set dataset.images to the folder of pictures."
            )
        return self.source

    def _places(self, images: NDArray[np.int64]) -> list[int]:
        missing = set(images.tolist()) - self._place_of.keys()
        if missing:
            raise UserError(f"{len(missing):,} images of a batch have no picture in their split.")
        return [self._place_of[image] for image in images.tolist()]

    @cached_property
    def _place_of(self) -> dict[int, int]:
        return {row: place for place, row in enumerate(self.rows.tolist())}
