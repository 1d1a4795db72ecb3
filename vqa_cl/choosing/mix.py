"""How a chosen part of a training set differs from the whole."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.columns import Column
from vqa_cl.data.questions import Questions
from vqa_cl.data.written import NO_PICTURE

SOURCE_COLUMNS = ("source", "data_source", "dataset", "origin")
MOST_SOURCES = 100  # With more, the pictures' folders stand for something else.
MOST_VALUES = 8


class Mix(NamedTuple):
    """The mix of one column. All figures are in percent."""

    distance: float  # The share of the chosen rows that would need another value to match.
    values: list[tuple[str, float, float]]  # Those that moved most: of all rows, and of the chosen.


def mixes(questions: Questions, chosen: NDArray[np.bool_], by: Sequence[str]) -> dict[str, Mix]:
    """The mix of sources, question types and answers, and of the user's columns `by`."""
    written = questions.as_written
    assert written
    named = {name.lower() for name in (*SOURCE_COLUMNS, *by)}
    columns = {}
    for name in written.other_names:
        if name.lower() in named:
            columns[name] = Column.of(str(cell or "") for cell in written.other(name))
    if not any(name.lower() in SOURCE_COLUMNS for name in columns):
        folders = Column.of(map(_folder, questions.image.names))
        if len(folders.names) <= MOST_SOURCES:
            columns["source"] = Column(folders.codes[questions.image.codes], folders.names)
    columns |= {"question type": questions.question_type, "answer": questions.majority}
    return {name: _mix(column, chosen) for name, column in columns.items() if len(column.names) > 1}


def _folder(image: str) -> str:
    """The first folder of a picture, which names its source in a mix such as LLaVA's."""
    if image.startswith(NO_PICTURE):
        return NO_PICTURE.strip()
    return image.partition("/")[0] if "/" in image else "."


def _mix(column: Column, chosen: NDArray[np.bool_]) -> Mix:
    count = len(column.names)
    whole = 100 * np.bincount(column.codes, minlength=count) / len(column)
    part = 100 * np.bincount(column.codes[chosen], minlength=count) / chosen.sum()
    moved = np.abs(part - whole)
    most = np.argsort(-moved, kind="stable")[:MOST_VALUES]
    values = [(column.names[at], float(whole[at]), float(part[at])) for at in most]
    return Mix(float(moved.sum() / 2), values)
