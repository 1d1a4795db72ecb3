"""A split's pictures for a network that reads pixels: resized once, and kept in the cache."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.datasets.readers.pictures import find_pictures, is_deep, load_picture
from vqa_cl.errors import require_number
from vqa_cl.storage.cache import StageCache

VERSION = 1
FILE_NAME = "pixels.bin"
BLOCK = 64


@dataclass
class Pictures:
    """Nothing is done until it is called."""

    folder: Path | Callable[[], Path]
    images: Sequence[str]
    cache: StageCache
    keys: dict[str, str]  # Receives the pictures' fingerprint, under `split`.
    split: str
    _by_side: dict[int, NDArray[np.uint8]] = field(default_factory=dict)

    def __call__(self, side: int) -> NDArray[np.uint8]:
        """(images, side, side, 3), by memory map."""
        if side not in self._by_side:
            require_number("The network's picture_side", side, 1, 2048, whole=True)
            paths = find_pictures(
                self.folder() if callable(self.folder) else self.folder, self.images
            )
            self.keys[self.split] = pictures_key(paths, self.cache)
            inputs = {"version": VERSION, "pictures": self.keys[self.split], "side": side}
            entry = self.cache.entry("pixels", inputs, partial(_write, paths, side))
            shape = len(paths), side, side, 3
            self._by_side[side] = np.memmap(entry.path / FILE_NAME, np.uint8, "r", shape=shape)
        return self._by_side[side]


def pictures_key(paths: Sequence[Path], cache: StageCache) -> str:
    """Their fingerprint. Earlier releases clipped pictures of over 8 bits, so those get another."""
    key = cache.fingerprint(paths)
    may_be = [path for path in paths if path.suffix.lower() not in (".jpg", ".jpeg")]
    return key + " deep" * bool(
        may_be and cache.fact({"deep": key}, lambda: any(map(is_deep, may_be)))
    )


def _write(paths: Sequence[Path], side: int, folder: Path) -> None:
    with (
        console.progress("Resizing pictures", len(paths), "pictures") as advance,
        ThreadPoolExecutor() as threads,
        (folder / FILE_NAME).open("wb") as file,
    ):
        for start in range(0, len(paths), BLOCK):
            block = paths[start : start + BLOCK]
            for pixels, _ in threads.map(partial(load_picture, size=side), block):
                file.write(pixels.tobytes())
            advance(len(block))
