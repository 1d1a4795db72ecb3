"""Records in Parquet shards. A column is read in pieces, so pictures never fill the memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
                for batch in file.iter_batches(ROWS_AT_ONCE, columns=[name]):
                    column = batch.column(0)
                    rows = column.to_pylist()
                    is_map = pyarrow.types.is_map(column.type)
                    yield from (row and dict(row) for row in rows) if is_map else rows

    def place(self, row: int) -> str:
        for path, size in self._sizes.items():
            if row < size:
                return f"{path}, row {row + 1}"
            row -= size
        raise IndexError(row)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with reading(path), path.open("rb") as stream, ParquetFile(stream) as file:
            yield file
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from error
