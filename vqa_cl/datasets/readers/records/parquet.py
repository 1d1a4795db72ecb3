"""Records in Parquet shards. A column is read in pieces, so pictures never fill the memory."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow.parquet import ParquetFile

from vqa_cl.datasets.readers.records.table import Table
from vqa_cl.errors import UserError
from vqa_cl.files import reading

ROWS_AT_ONCE = 256


class Shards(Table):
    def __init__(self, paths: Sequence[Path]) -> None:
        self.path = paths[0]
        self._sizes: dict[Path, int] = {}
        self._names: dict[Path, list[str]] = {}
        for path in paths:
            with _opened(path) as file:
                self._sizes[path] = file.metadata.num_rows
                self._names[path] = file.schema_arrow.names
        self.names = list(dict.fromkeys(name for names in self._names.values() for name in names))

    def __len__(self) -> int:
        return sum(self._sizes.values())

    def column(self, name: str) -> Iterator[Any]:
        for path, size in self._sizes.items():
            if name not in self._names[path]:
                yield from [None] * size
                continue
            with _opened(path) as file:
                classes = _class_names(file, name)
                for batch in file.iter_batches(ROWS_AT_ONCE, columns=[name]):
                    yield from _values(batch.column(0), classes)

    def place(self, row: int) -> str:
        for path, size in self._sizes.items():
            if row < size:
                return f"{path}, row {row + 1}"
            row -= size
        raise IndexError(row)


def _class_names(file: Any, name: str) -> dict[int, str]:
    """Hugging Face stores a `ClassLabel` as a number, and the names in the file's metadata."""
    with suppress(KeyError, TypeError, ValueError):
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return dict(enumerate(features[name]["names"]))
    return {}


def _values(column: Any, classes: dict[int, str]) -> list[Any]:
    rows: list[Any] = column.to_pylist()
    if pyarrow.types.is_map(column.type):
        return [row and dict(row) for row in rows]
    if pyarrow.types.is_float32(column.type):  # Or 2.1 would be 2.0999999046325684.
        return [row and float(str(np.float32(row))) for row in rows]
    is_class = classes and pyarrow.types.is_integer(column.type)
    return [classes.get(row) for row in rows] if is_class else rows


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with reading(path), path.open("rb") as stream, ParquetFile(stream) as file:
            yield file
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from error
