"""GloVe word vectors (Pennington et al., 2014): a text file, or the zip or folder that holds it."""

import io
import zipfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl.errors import UserError
from vqa_cl.files import reading

EXPECTED_GLOVE = (
    "Expected glove.6B.300d.txt or glove.6B.zip, from https://nlp.stanford.edu/data/glove.6B.zip "
    "or huggingface.co/stanfordnlp/glove."
)


def find_glove(source: Path, width: int) -> Path:
    """The GloVe file that `model.glove` names, itself or by its folder."""
    names = [f"glove.6B.{width}d.txt", "glove.6B.zip"]
    for path in (source, *(source / name for name in names)):
        if path.is_file():
            return path
    raise UserError(f"model.glove={source} is not a GloVe file or its folder. {EXPECTED_GLOVE}")


def read_glove(path: Path, words: Collection[str], width: int) -> dict[str, NDArray[np.float32]]:
    """The vectors of those `words` that the file has."""
    with reading(path):
        return dict(_vectors(_lines(path, width), words, width, path))


def _lines(path: Path, width: int) -> Iterator[str]:
    if path.suffix.lower() != ".zip":
        with path.open(encoding="utf-8-sig") as file:
            yield from file
        return
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(f".{width}d.txt")]
        if not members:
            raise UserError(f"{path} has no vectors of model.word_dim={width}. {EXPECTED_GLOVE}")
        yield from io.TextIOWrapper(archive.open(members[0]), encoding="utf-8-sig")


def _vectors(
    lines: Iterable[str], words: Collection[str], width: int, path: Path
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for number, line in enumerate(lines, start=1):
        word, _, rest = line.partition(" ")
        if word not in words:
            continue
        try:
            vector = np.array(rest.split(), dtype=np.float32)
        except ValueError:
            continue  # GloVe 840B has entries of several words, such as "at name@domain.com".
        if len(vector) != width or not np.isfinite(vector).all():
            raise UserError(
                f"{path}, line {number}: '{word}' has {np.isfinite(vector).sum()} numbers, and "
                f"model.word_dim={width}. Set model.word_dim to the file's width, or download "
                "the file again if it is cut short."
            )
        yield word, vector
