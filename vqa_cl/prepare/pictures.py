"""A split's pictures: resized once for a network that reads pixels, and compared for leaks."""

import base64
import hashlib
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.image_keys import MissingImages
from vqa_cl.data.questions import Questions
from vqa_cl.data.written import NO_PICTURE
from vqa_cl.errors import UserError, require_number
from vqa_cl.formats.pictures import find_pictures, is_deep, load_picture, open_picture
from vqa_cl.storage.cache import StageCache

VERSION = 1
FILE_NAME = "pixels.bin"
BLOCK, THUMBNAIL = 64, 160
MOST_NAMED, FAULTS_FILE = 50, "bad_pictures.txt"
_HASHED = re.compile(r"p[0-9a-f]{20}")  # How a picture that a table holds is named.
_SPLIT_WORD = re.compile(r"train|val|test|dev")
Folder = Path | Callable[[], Path]  # A function makes it when it is first needed.


@dataclass
class Pictures:
    """A split's pictures at any size. They are found and resized only when first asked for."""

    folder: Folder
    questions: Questions
    cache: StageCache
    keys: dict[str, str]  # Receives the pictures' fingerprint, under `split`.
    split: str
    _by_side: dict[int, NDArray[np.uint8]] = field(default_factory=dict)

    def __call__(self, side: int) -> NDArray[np.uint8]:
        """(images, side, side, 3), by memory map."""
        if side not in self._by_side:
            require_number("The network's picture_side", side, 1, 2048, whole=True)
            paths = [self.files[image] for image in self.images]
            inputs = {"version": VERSION, "pictures": self.keys[self.split], "side": side}
            entry = self.cache.entry("pixels", inputs, partial(_write, paths, side))
            shape = len(paths), side, side, 3
            self._by_side[side] = np.memmap(entry.path / FILE_NAME, np.uint8, "r", shape=shape)
        return self._by_side[side]

    open = staticmethod(open_picture)

    @property
    def images(self) -> list[str]:
        return self.questions.image.names

    @cached_property
    def shown(self) -> list[str]:
        """The keys of all its pictures. A row may have several, or none."""
        written = self.questions.as_written
        firsts = [image for image in self.images if not image.startswith(NO_PICTURE)]
        return list(dict.fromkeys([*firsts, *(written.picture_keys if written else ())]))

    @cached_property
    def files(self) -> dict[str, Path]:
        paths = find_pictures(_opened(self.folder), self.shown)
        self.keys[self.split] = pictures_key(paths, self.cache)
        return dict(zip(self.shown, paths, strict=True))

    @cached_property
    def sizes(self) -> dict[str, Any]:
        """Every picture is decoded once. One that cannot be has the reason in place of a size."""
        paths = [*self.files.values()]
        found = self.cache.fact({"sizes": self.keys[self.split]}, lambda: _sizes(paths))
        return dict(zip(self.files, found, strict=True))


def require_sound(splits: Sequence[Pictures]) -> None:
    faults: dict[str, str] = {}
    for pictures in splits:
        try:
            files, sizes = pictures.files, pictures.sizes
        except MissingImages as error:
            if len(error.keys) == len(pictures.shown):  # It is the wrong folder.
                raise
            folder, missing = _opened(pictures.folder), set(error.keys)
            faults |= dict.fromkeys(error.keys, f"not in {folder}")
            present = [key for key in pictures.shown if key not in missing]
            files = dict(zip(present, find_pictures(folder, present), strict=True))
            sizes = dict(zip(present, _sizes([*files.values()]), strict=True))
        faults |= {str(files[key]): size for key, size in sizes.items() if isinstance(size, str)}
    if not faults:
        return
    lines = [f"{name}: {fault}" for name, fault in faults.items()]
    if len(lines) > MOST_NAMED:
        path = splits[0].cache.root / FAULTS_FILE
        path.write_text("\n".join(lines), encoding="utf-8", errors="backslashreplace")
        lines = [*lines[:MOST_NAMED], f"All are listed in {path}."]
    advice = f"{len(faults):,} pictures cannot be used. Replace them, or remove their rows."
    raise UserError("\n  ".join([advice, *lines]))


def _sizes(paths: Sequence[Path]) -> list[Any]:
    def size_of(path: Path) -> Any:
        try:
            return open_picture(path).size
        except UserError as error:
            return str(error.__cause__).replace(str(path), "it")

    found = []
    with (
        console.progress("Checking pictures", len(paths), "pictures") as advance,
        ThreadPoolExecutor() as threads,
    ):
        for start in range(0, len(paths), BLOCK):
            block = paths[start : start + BLOCK]
            found += [*threads.map(size_of, block)]
            advance(len(block))
    return found


@dataclass
class OnePicture:
    """For `vqa-cl predict`. It is looked for only if the network asks."""

    find: Callable[[], Path]
    cache: StageCache
    open = staticmethod(open_picture)

    @property
    def images(self) -> list[str]:
        return ["given"]

    @property
    def files(self) -> dict[str, Path]:
        return {"given": self.find()}

    @cached_property
    def sizes(self) -> dict[str, Any]:
        return {"given": open_picture(self.find()).size}

    def __call__(self, side: int) -> NDArray[np.uint8]:
        return load_picture(self.find(), side)[0][None]


def _opened(folder: Folder) -> Path:
    return folder() if callable(folder) else folder


def thumbnails(folder: Folder, images: Sequence[str]) -> list[str]:
    """Small JPEGs in base64. There are none if the pictures cannot be read."""
    found = []
    with suppress(UserError):  # A run whose network reads no pictures must not fail over them.
        for picture in map(open_picture, find_pictures(_opened(folder), images)):
            picture.thumbnail((THUMBNAIL, THUMBNAIL))
            picture.save(content := io.BytesIO(), "JPEG")
            found.append(base64.b64encode(content.getvalue()).decode())
    return found


def pictures_key(paths: Sequence[Path], cache: StageCache) -> str:
    """Their fingerprint, marked if any has over 8 bits: unmarked entries have those clipped."""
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


def twins_of(ours: Sequence[str], theirs: Sequence[str], folder: Path | None) -> dict[str, str]:
    """For each of our images that is one of theirs under another name, that name.

    It goes by the pictures' bytes if they are in `folder`, and otherwise by what the names tell.
    """
    ours = sorted(name for name in {*ours} - {*theirs} if not name.startswith(NO_PICTURE))
    theirs = [name for name in theirs if not name.startswith(NO_PICTURE)]
    mine, other = _by_name(ours), _by_name(theirs)
    with suppress(UserError):  # A blind model runs without its pictures.
        if folder and ours:
            mine, other = _by_bytes(
                *(dict(zip(s, find_pictures(folder, s), strict=True)) for s in (ours, theirs))
            )
    known = {mark: name for name, mark in other.items()}
    return {name: known[mark] for name, mark in mine.items() if mark in known}


def _by_name(names: Sequence[str]) -> dict[str, str]:
    """The file's name, if it tells a split's images apart. Each split's folder may count anew."""
    files = Counter(name.rpartition("/")[2] for name in names)
    marks = {}
    for name in names:
        folders, _, file = name.rpartition("/")
        if hashed := _HASHED.match(name):
            marks[name] = hashed[0]
        elif len(files) == len(names) > 1:
            marks[name] = f"{_SPLIT_WORD.findall(folders)} {file}"
    return marks


def _by_bytes(*sides: dict[str, Path]) -> list[dict[str, str]]:
    """Only a file whose size the other side has too is read."""
    sizes = [{path: path.stat().st_size for path in side.values()} for side in sides]
    shared = {*sizes[0].values()} & {*sizes[1].values()}
    return [
        {
            n: hashlib.sha256(p.read_bytes()).hexdigest()
            for n, p in side.items()
            if size[p] in shared
        }
        for side, size in zip(sides, sizes, strict=True)
    ]
