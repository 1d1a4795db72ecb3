"""The list of a cache entry's files, by which damage is found."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path

from vqa_cl.storage.writing import flush

FORMAT = 1
FILE_NAME = "manifest.json"
BLOCK_BYTES = 2**22
# A larger file is read again only if its date has changed.
ALWAYS_CHECKED_BYTES = 2**28


def write_manifest(folder: Path) -> None:
    files = {}
    for path in sorted(folder.iterdir()):
        flush(path)
        stat = path.stat()
        files[path.name] = [stat.st_size, stat.st_mtime_ns, _checksum(path)]
    (folder / FILE_NAME).write_text(json.dumps({"format": FORMAT, "files": files}), "utf-8")


def is_whole(folder: Path) -> bool:
    try:
        files = json.loads((folder / FILE_NAME).read_bytes())["files"]
        return all(_matches(folder / name, *noted) for name, noted in files.items())
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


def _matches(path: Path, size: int, modified: int, checksum: int) -> bool:
    stat = path.stat()
    if stat.st_size == size > ALWAYS_CHECKED_BYTES and stat.st_mtime_ns == modified:
        return True
    if stat.st_size != size or _checksum(path) != checksum:
        return False
    if stat.st_mtime_ns != modified:  # As in a copied cache, which then need not be read again.
        with suppress(OSError):
            os.utime(path, ns=(stat.st_atime_ns, modified))
    return True


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
