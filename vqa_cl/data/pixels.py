"""The pictures of a set of samples, for a network that reads them itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vqa_cl.errors import UserError


class PictureSource(Protocol):
    """The pictures of a split's images."""

    cache: Any  # The stage cache, for what a network makes of them.

    @property
    def paths(self) -> list[Path]: ...

    def __call__(self, side: int) -> NDArray[np.uint8]:
        """(images, side, side, 3)."""

    def open(self, path: Path) -> Any:
        """As an RGB image of Pillow's."""


@dataclass(frozen=True, eq=False)
class Pixels:
    """Its methods take images as `Samples.image` numbers them. `rows` are those of `source`."""

    source: PictureSource | None
    rows: NDArray[np.int64]

    def __call__(self, images: NDArray[np.int64], side: int) -> NDArray[np.uint8]:
        return self._pictures(side)[self._places(images)]

    def paths(self, images: NDArray[np.int64]) -> list[Path]:
        paths = self._pictures.paths
        return [paths[place] for place in self._places(images)]

    def opened(self, paths: Sequence[Path]) -> list[Any]:
        found = {path: self._pictures.open(path) for path in {*paths}}
        return [found[path] for path in paths]

    @property
    def cache(self) -> Any:
        return self._pictures.cache

    @property
    def _pictures(self) -> PictureSource:
        if self.source is None:
            raise UserError(
                "The network reads pixels. Set dataset.images to the folder of pictures."
            )
        return self.source

    def _places(self, images: NDArray[np.int64]) -> list[int]:
        if missing := set(images.tolist()) - self._place_of.keys():
            raise UserError(f"{len(missing):,} images of a batch have no picture in their split.")
        return [self._place_of[image] for image in images.tolist()]

    @cached_property
    def _place_of(self) -> dict[int, int]:
        return {row: place for place, row in enumerate(self.rows.tolist())}
