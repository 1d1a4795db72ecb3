"""Which library opens a file of records."""

from collections.abc import Sequence
from pathlib import Path

from vqa_cl.datasets.readers.records.json_files import read_json
from vqa_cl.datasets.readers.records.sheets import read_delimited, read_workbook
from vqa_cl.datasets.readers.records.table import Joined, Recognise, Table
from vqa_cl.errors import UserError
from vqa_cl.files import read_text

KINDS = ("json", "jsonl", "ndjson", "csv", "tsv", "parquet", "xlsx", "txt")
_OTHER_KINDS = ("xls", "ods", "numbers", "arrow", "feather", "pkl", "pickle", "zip", "xml", "h5")


def kind_of(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def open_table(
    paths: Sequence[Path], holds: str, recognise: Recognise, headers: Sequence[Sequence[str]] = ()
) -> Table:
    """A file of no known kind is JSON. `headers` are those that a text file may have left out."""
    if len(paths) > 1:
        return Joined([open_table([path], holds, recognise, headers) for path in paths])
    path, kind = paths[0], kind_of(paths[0])
    if kind == "parquet":
        from vqa_cl.datasets.readers.records.parquet import Parquet  # PyArrow is slow to import.

        return Parquet(path)
    if kind in _OTHER_KINDS:
        raise UserError(f"{path}: {holds} are not read from .{kind}, but from {', '.join(KINDS)}.")
    if kind == "xlsx":
        return read_workbook(path, recognise)
    if kind in ("csv", "tsv", "txt") and not (
        kind == "txt" and read_text(path).lstrip().startswith(("[", "{"))
    ):
        return read_delimited(path, recognise, headers)
    return read_json(path, holds, recognise)
