"""Records in Parquet. A column is read in pieces, so pictures never fill the memory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow.parquet import ParquetFile

from vqa_cl.errors import UserError
from vqa_cl.files import reading
from vqa_cl.formats.tables.table import Table

ROWS_AT_ONCE = 256


class Parquet(Table):
    """A Parquet file as a table."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._features = {}
        with _opened(path) as file:
            self._size = file.metadata.num_rows
            schema = file.schema_arrow
        self.names = schema.names
        self._schema = schema
        with suppress(KeyError, TypeError, ValueError):
            self._features = dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])

    def __len__(self) -> int:
        return self._size

    def column(self, name: str) -> Iterator[Any]:
        """Read a column in pieces, with Hugging Face's class numbers turned into names."""
        with _opened(self.path) as file:
            for batch in file.iter_batches(ROWS_AT_ONCE, columns=[name]):
                yield from (_named(v, self._features.get(name)) for v in _values(batch.column(0)))

    def keys_in(self, name: str) -> list[str]:
        """The fields inside a column, from the schema where it lists them."""
        kind = self._schema.types[self.names.index(name)]
        if pyarrow.types.is_struct(kind):
            return [inner.name for inner in kind]
        return super().keys_in(name) if pyarrow.types.is_map(kind) else []

    def place(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"


def _named(value: Any, feature: Any) -> Any:
    """Replace the numbers of a Hugging Face `ClassLabel` by the names in its `feature`."""
    feature = feature[0] if feature and isinstance(feature, list) else feature
    if not isinstance(feature, dict) or "dtype" in feature:
        return value
    feature = feature.get("feature", feature) if "names" not in feature else feature
    if isinstance(value, list):
        return [_named(inner, feature) for inner in value]
    if isinstance(value, dict):
        return {key: _named(inner, feature.get(key)) for key, inner in value.items()}
    names = feature.get("names")
    if type(value) is int and isinstance(names, list):
        return names[value] if 0 <= value < len(names) else None
    return value


def _values(column: Any) -> list[Any]:
    rows: list[Any] = column.to_pylist()
    if pyarrow.types.is_map(column.type):
        return [dict(row) if row else row for row in rows]
    if pyarrow.types.is_float32(column.type):  # Or 2.1 would be 2.0999999046325684.
        return [float(str(np.float32(row))) if row else row for row in rows]
    return rows


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with reading(path), path.open("rb") as stream, ParquetFile(stream) as file:
            yield file
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from error
