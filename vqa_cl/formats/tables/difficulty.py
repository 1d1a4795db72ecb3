"""A user's own difficulty for each question: a column of numbers in any table."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.conventions import QuestionId
from vqa_cl.data.questions import require_unique
from vqa_cl.errors import UserError, some
from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.tables.fields import Fields, question_ids
from vqa_cl.formats.tables.table import is_filled


def read_difficulty(
    paths: Sequence[Path], column: str, ids: Sequence[QuestionId], naming: Naming
) -> NDArray[np.float32]:
    """Read the difficulty of each of `ids`, from the files that have the column."""
    naming = Naming({"difficulty": column, **naming.columns}, naming.benchmark)
    tables = [Fields([path], "questions", naming) for path in paths]
    having = [fields for fields in tables if fields.table.spelled(column)]
    if not having:
        names = some([name for fields in tables for name in fields.table.names], 20)
        raise UserError(
            f"curriculum.difficulty={column} is not reference, length, or a column of "
            f"{some([*map(str, paths)])}, which has {names}. For a column of another file, add "
            "curriculum.table=FILE."
        )
    keys = [key for fields in having for key in question_ids(fields)]
    require_unique(keys, having[0].table.path)
    cells: list[tuple[object, str]] = []
    for fields in having:
        name = fields.table.spelled(column) or column
        cells += zip(fields.table.cells(name), fields.places(), strict=True)
    given = dict(zip(keys, cells, strict=True))
    filled = {key: given[key] for key in ids if key in given and is_filled(given[key][0])}
    _require_clear_commas([*filled.values()], column)
    values = {key: _number(*pair, column) for key, pair in filled.items()}
    missing = [key for key in ids if key not in values]
    if missing:
        lack = (
            f"{having[0].table.path} has no '{column}' for {len(missing):,} of the {len(ids):,} "
            f"training questions: {some(missing)}."
        )
        if len(missing) > len(values):
            raise UserError(f"{lack} Rows are matched by question id.")
        console.warn(f"{lack} They get the median.")
    median = np.median([*values.values()])
    return np.array([values.get(key, median) for key in ids], np.float32)


def _require_clear_commas(cells: Sequence[tuple[object, str]], column: str) -> None:
    """Refuse numbers whose commas could all group thousands. Others are decimal commas."""
    found = [(str(cell).strip(), where) for cell, where in cells if "," in str(cell)]
    if found and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) for text, _ in found):
        raise UserError(
            f"{found[0][1]}: the comma of '{column}' in {found[0][0]} may be a decimal one or "
            "group thousands. Save the numbers without commas."
        )


def _number(cell: object, where: str, column: str) -> float:
    try:
        value = float(str(cell).replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{where}: '{column}' should be a number, not {cell!r:.40}.")
    return value
