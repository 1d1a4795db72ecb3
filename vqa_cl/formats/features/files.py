"""Finding feature files, inside zips too, and telling their layouts apart."""

import glob
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import h5py

from vqa_cl.data.store import ImageRegions
from vqa_cl.errors import UserError
from vqa_cl.files import files_below, reading

EXPECTED_FEATURES = (
    "Expected region features as TSV files (*.tsv, *.tsv.0), HDF5 files with their "
    "*_imgid2idx.pkl, or one .pth, .npz or .bin file per image, zipped or not; or COCO's "
    "instances_*.json, or CLEVR's *_scenes.json. Those with detector "
    "labels are linked in the READMEs of github.com/airsplay/lxmert (train2014_obj36.zip and "
    "val2014_obj36.zip) and github.com/yanxinzju/CSS-VQA."
)
HDF5_KINDS = ("hdf5", "h5")
SCENES_NAME = re.compile(r"(?:[^.].*_)?scenes\.json(?:\.gz)?", re.IGNORECASE)
_NAME = re.compile(r"[^.].*(?:\.(tsv)(?:\.\d+)?|\.(hdf5|h5|pth|npz|bin)|_imgid2(?:idx|img)\.(pkl))")


@dataclass(frozen=True)
class Member:
    """A feature file on disk or inside a zip."""

    name: str
    kind: str  # Its suffix.
    size: int
    open: Callable[[], IO[bytes]]


class Stored(NamedTuple):
    """One image in a feature file. `read` raises ValueError if it is damaged."""

    key: str
    where: str
    size: float  # In bytes.
    read: Callable[[], ImageRegions]


def feature_kind(name: str) -> str | None:
    """The suffix of a feature file, such as `tsv` or `npz`. None for any other file."""
    match = _NAME.fullmatch(name.rpartition("/")[2].lower())
    return match[match.lastindex or 0] if match else None


def listed_sources(source: Path) -> list[Path]:
    """Split `[a,b]` into several files, folders or patterns, unless something has that name."""
    text = str(source)
    if source.exists() or not (text.startswith("[") and text.endswith("]")):
        return [source]
    return [Path(part.strip(" '\"")).expanduser() for part in text[1:-1].split(",")]


def named_paths(source: Path | None) -> Iterator[Path]:
    """The files and folders that `source` names and that exist."""
    if source is None:
        return
    for listed in listed_sources(source):
        yield from [listed] if listed.exists() else sorted(listed.parent.glob(listed.name))


def find_feature_files(source: Path) -> list[Path]:
    """The files that `source` names. A zip whose contents lie unzipped beside it is left out."""
    found = []
    for listed in listed_sources(source):
        matches = [listed] if listed.exists() else sorted(map(Path, glob.glob(str(listed))))  # noqa: PTH207
        if not matches:
            raise UserError(f"dataset.features: {listed} does not exist. {EXPECTED_FEATURES}")
        for path in matches:
            found += _in_folder(path) if path.is_dir() else [path, *_beside(path)]
    if not found:
        raise UserError(f"dataset.features={source} holds no feature files. {EXPECTED_FEATURES}")
    return list(dict.fromkeys(found))


def open_members(paths: Sequence[Path], stack: ExitStack) -> Iterator[Member]:
    """The feature files among `paths`, and those inside any zips.

    Zips stay open until `stack` closes. A file of no known suffix is taken for a TSV.
    """
    for path in paths:
        with reading(path):
            if path.suffix.lower() != ".zip":
                opener = partial(_plain, path)
                yield Member(
                    str(path), feature_kind(path.name) or "tsv", path.stat().st_size, opener
                )
                continue
            archive = stack.enter_context(zipfile.ZipFile(path))
            for entry in archive.infolist():
                kind = feature_kind(entry.filename)
                if kind:
                    name = f"{path}/{entry.filename}"
                    yield Member(name, kind, entry.file_size, partial(_buffered, archive, entry))


def _plain(path: Path) -> IO[bytes]:
    return path.open("rb", 2**20)


def _buffered(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return io.BufferedReader(archive.open(entry), 2**20)  # type: ignore[type-var]
    except RuntimeError as error:  # Such as Deflate64, or a password.
        raise UserError(f"Cannot read {archive.filename}: {error}. Unzip it first.") from error


def _in_folder(folder: Path) -> list[Path]:
    files = [path for path in files_below(folder) if path.name.lower() != "model.pth"]
    plain = [path for path in files if feature_kind(path.name) and not _is_other_hdf5(path)]
    names = {path.name for path in plain}
    zips = [
        path for path in files if path.suffix.lower() == ".zip" and not path.name.startswith(".")
    ]
    return plain + [path for path in zips if not names or _adds_to(names, path)]


def _is_other_hdf5(path: Path) -> bool:
    if feature_kind(path.name) not in HDF5_KINDS or not h5py.is_hdf5(path):
        return False
    with reading(path), h5py.File(path, "r", locking=False) as file:
        return not {"image_features", "features"} & file.keys()


def _adds_to(unzipped: set[str], path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with reading(path), zipfile.ZipFile(path) as archive:
        held = {name.rpartition("/")[2] for name in archive.namelist() if feature_kind(name)}
    return not held <= unzipped


def _beside(path: Path) -> list[Path]:
    """The index files that lie beside an HDF5 file."""
    if feature_kind(path.name) not in HDF5_KINDS:
        return []
    return sorted(path.parent.glob(f"{glob.escape(path.stem)}_imgid2*.pkl"))


@contextmanager
def opened_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file for reading, with errors that name it."""
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise UserError(f"{path} cannot be read as HDF5: {error}") from error
    with reading(path), file:
        yield file
