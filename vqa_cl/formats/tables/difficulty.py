"""A user's own difficulty for each question: a column of numbers in any table."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.conventions import QuestionId
from vqa_cl.data.questions import require_unique
from vqa_cl.errors import UserError, some
from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.tables.fields import Fields, question_ids


def read_difficulty(
    paths: Sequence[Path], column: str, ids: Sequence[QuestionId], naming: Naming
) -> NDArray[np.float32]:
    """The values for `ids`, from the files that have the column."""
    naming = Naming({"difficulty": column, **naming.columns}, naming.benchmark)
    tables = [Fields([path], "questions", naming) for path in paths]
    if not (having := [fields for fields in tables if fields.table.spelled(column)]):
        names = some([name for fields in tables for name in fields.table.names], 20)
        raise UserError(
            f"curriculum.difficulty={column} is not reference, length, or a column of "
            f"{some([*map(str, paths)])}, which has {names}. For a column of another file, add "
            "curriculum.table=FILE."
        )
    keys = [key for fields in having for key in question_ids(fields)]
    require_unique(keys, having[0].table.path)
    cells = (
        pair
        for fields in having
        for pair in zip(
            fields.table.cells(fields.table.spelled(column) or column), fields.places(), strict=True
        )
    )
    given = dict(zip(keys, cells, strict=True))
    if missing := [key for key in ids if key not in given]:
        raise UserError(
            f"{having[0].table.path} has no row for {len(missing):,} training questions: "
            f"{some(missing)}. Rows are matched by question id."
        )
    return np.array([_number(*given[key], column) for key in ids], np.float32)


def _number(cell: object, where: str, column: str) -> float:
    try:
        value = float(str(cell).replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{where}: '{column}' should be a number, not {cell!r:.40}.")
    return value
