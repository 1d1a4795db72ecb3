"""Images that are one picture under two names."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vqa_cl.datasets.readers.pictures import find_pictures
from vqa_cl.errors import UserError

_HASHED = re.compile(r"p[0-9a-f]{20}")  # How a picture that a table holds is named.
_SPLIT_WORD = re.compile(r"train|val|test|dev")


def twins_of(ours: Sequence[str], theirs: Sequence[str], folder: Path | None) -> dict[str, str]:
    """For each of our images that is one of theirs under another name, that name.

    It goes by the pictures' bytes if they are in `folder`, and otherwise by what the names tell.
    """
    ours = sorted({*ours} - {*theirs})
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
