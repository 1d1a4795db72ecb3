"""Copies some records of a user's file into a new file of the same format.

Records are numbered from 0, as `Record.place` has them.
"""

import gzip
import json
from collections.abc import Collection, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile, ParquetWriter

from vqa_cl.data.conventions import QuestionId, matched
from vqa_cl.files import parse_json, read_joined_text
from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.tables.fields import Fields, headers_for, question_ids, recogniser
from vqa_cl.formats.tables.opening import find_records, is_delimited, json_lines, kind_of
from vqa_cl.formats.tables.parquet import ROWS_AT_ONCE
from vqa_cl.formats.tables.sheets import Sheet, read_delimited, read_workbook


def copy_records(
    source: Path, target: Path, wanted: Collection[int], holds: str, naming: Naming
) -> int:
    """Write the `wanted` records, and all that stands around them. Returns how many it had."""
    if kind_of(source) == "parquet":
        return _copy_parquet(source, target, wanted)
    if kind_of(source) == "xlsx":
        return _copy_sheet(read_workbook(source, recogniser(naming)), target, wanted)
    if is_delimited(source):
        sheet = read_delimited(source, recogniser(naming), headers_for(source, holds, naming))
        return _copy_lines(source, target, sheet.lines, wanted)
    text = read_joined_text(source)
    starts = list(json_lines(text))
    if starts:
        return _copy_lines(source, target, starts, wanted)
    document = parse_json(text, str(source))
    rows, holders = find_records(document, text, source, holds, recogniser(naming))
    size = len(rows)
    if not holders:  # The whole file is one record.
        return _copy_lines(source, target, [1], wanted)
    _keep_entries(holders, wanted)
    # Half of an emoji cannot be UTF-8, and so becomes an escape again.
    content = json.dumps(document, ensure_ascii=False).encode(errors="backslashreplace")
    _write_like(source, target, content)
    return size


def annotations_of(ids: Collection[QuestionId], path: Path, naming: Naming) -> set[int]:
    """The records of a file of annotations that answer those questions."""
    fields = Fields([path], "annotations", naming)
    theirs = question_ids(fields)
    wanted = set(matched(ids, set(theirs)).values())
    return {
        place for key, place in zip(theirs, fields.spread.records, strict=True) if key in wanted
    }


def _keep_entries(holders: Sequence[Any], wanted: Collection[int]) -> None:
    """Take the other records out of a JSON document's lists or objects, in place."""
    keys = None
    for holder in holders:
        if isinstance(holder, list):
            holder[:] = [entry for at, entry in enumerate(holder) if at in wanted]
            continue
        if keys is None:  # The first object gives the records' order.
            keys = [key for at, key in enumerate(holder) if at not in wanted]
        for key in keys:
            del holder[key]


def _copy_lines(source: Path, target: Path, starts: Sequence[int], wanted: Collection[int]) -> int:
    """Copy byte for byte. A record runs from its own first line to that of the next."""
    content = source.read_bytes()
    if _is_packed(source):
        content = gzip.decompress(content)
    lines = content.splitlines(keepends=True)
    edges = [*(start - 1 for start in starts), len(lines)]
    kept = lines[: edges[0]]
    for record, (start, end) in enumerate(pairwise(edges)):
        if record in wanted:
            kept += lines[start:end]
    _write_like(source, target, b"".join(kept))
    return len(starts)


def _copy_parquet(source: Path, target: Path, wanted: Collection[int]) -> int:
    start = 0
    with ParquetFile(source) as file, ParquetWriter(target, file.schema_arrow) as writer:
        for batch in file.iter_batches(ROWS_AT_ONCE):
            mask = [start + row in wanted for row in range(len(batch))]
            if any(mask):
                writer.write_batch(batch.filter(pyarrow.array(mask)))
            start += len(batch)
    return start


def _copy_sheet(sheet: Sheet, target: Path, wanted: Collection[int]) -> int:
    """Copy the cells' values, since a formula would point to other rows now."""
    from openpyxl import Workbook, load_workbook
    from openpyxl.cell import WriteOnlyCell

    kept = {line for record, line in enumerate(sheet.lines) if record in wanted}
    book = Workbook(write_only=True)
    new = book.create_sheet(sheet.title)

    def copied(cell: Any) -> Any:
        made = WriteOnlyCell(new, cell.value)
        if cell.value is not None:
            made.number_format = cell.number_format
        if cell.data_type == "s":  # A text that starts with = stays text.
            made.data_type = "s"
        return made

    with closing(load_workbook(sheet.path, read_only=True, data_only=True)) as old:
        own = old[sheet.title]
        own.reset_dimensions()
        for line, cells in enumerate(own.rows, start=1):
            if line < sheet.lines[0] or line in kept:
                new.append([copied(cell) for cell in cells])
    book.save(target)
    return len(sheet)


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _write_like(source: Path, target: Path, content: bytes) -> None:
    target.write_bytes(gzip.compress(content, mtime=0) if _is_packed(source) else content)
