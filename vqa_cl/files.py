"""Opening files, with a message that names any that cannot be read."""

import gzip
import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError, require_format

CACHE_TAG = "CACHEDIR.TAG"  # Marks a cache, for backup tools too.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever stops `path` from being read into a message that names it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} is not UTF-8 text (byte {error.start:,}). Save it as UTF-8; "
            "in a spreadsheet, choose 'CSV UTF-8'."
        ) from error
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(
            f"{path} is not a whole archive ({error}). Check its size against its source, and "
            "that it is of the kind that its name says."
        ) from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, gzipped if its name says so, with every line ending as \\n."""
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig") as file:
        return file.read()


def read_joined_text(path: Path) -> str:
    """As `read_text`, without the byte order marks that joining files leaves inside."""
    return read_text(path).replace("\n\ufeff", "\n")


def parse_json(
    text: str, where: str, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """Parse JSON, with an error that names `where` it came from."""
    try:
        return json.loads(text, object_hook=object_hook)
    except ValueError as error:
        at_the_end = getattr(error, "pos", 0) >= len(text.rstrip()) > 0
        is_cut = at_the_end or str(error).startswith("Unterminated")
        cut = " It is cut short." if is_cut else ""
        raise UserError(f"{where} is not valid JSON: {error}.{cut}") from error
    except RecursionError as error:
        raise UserError(f"{where} is nested too deeply to be question data.") from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read one of vqa-cl's own JSON files, and refuse a format newer than `newest`."""
    document = parse_json(read_text(path), str(path))
    require_format(
        document.get("format") if isinstance(document, dict) else None, newest, str(path)
    )
    return document


def files_by_name(folder: Path) -> dict[str, Path]:
    """The files in `folder` under their lower-case names; none if there is no such folder."""
    if not folder.is_dir():
        return {}
    with reading(folder):
        return {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_file()}


def files_below(folder: Path) -> list[Path]:
    """Every file under `folder`, sorted, but for those in hidden folders and caches."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or Path(parent, name, CACHE_TAG).exists())
        ]
        found += [Path(parent, name) for name in names]
    return sorted(found, key=str)


def digest(text: str) -> str:
    """A short hash. Cache entries and sweep folders are named by it."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def flattened(settings: Mapping[str, Any], above: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    found: dict[str, Any] = {}
    for name, value in settings.items():
        key = f"{above}{name}"
        found |= flattened(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return found


def blocks_of(path: Path) -> Iterator[bytes]:
    """The file's bytes, a few megabytes at a time."""
    with path.open("rb") as file:
        yield from iter(lambda: file.read(2**22), b"")
