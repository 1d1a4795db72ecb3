"""MMBench's circular rule (Liu et al., 2024).

A question is asked again with its options turned, and counts only if every copy is right.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.conventions import QuestionId
from vqa_cl.data.questions import Questions, Record

COPY_STEP = 1_000_000  # A copy's id is its original's plus a multiple of this.


def original_id(key: QuestionId) -> QuestionId:
    """The id of the question that this one is a copy of, or else its own."""
    return key % COPY_STEP if isinstance(key, int) else key


def has_turned_copies(records: Sequence[Record]) -> bool:
    """Whether some ids are those of copies, and all of these have their originals' options."""
    copies = [record for record in records if original_id(record.id) != record.id]
    if not copies:
        return False
    options = {record.id: sorted(record.options) for record in records}
    return all(
        copy.options and options.get(original_id(copy.id)) == options[copy.id] for copy in copies
    )


def original_rows(questions: Questions) -> NDArray[np.int64]:
    """For each row, the row of the question that it is a copy of, or else the row itself."""
    if not questions.conventions.circular:
        return np.arange(len(questions))
    first: dict[QuestionId, int] = {}
    rows = [first.setdefault(original_id(key), row) for row, key in enumerate(questions.ids)]
    return np.array(rows, np.int64)


def originals(questions: Questions) -> NDArray[np.int64]:
    """One row for each question that counts, in rising order."""
    return np.flatnonzero(original_rows(questions) == np.arange(len(questions)))


def has_copies(questions: Questions) -> bool:
    """Whether any row is a copy of another with its options turned."""
    return len(originals(questions)) < len(questions)


def worst_of_copies(questions: Questions, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Reduce a score for each row to one for each of `originals`: the lowest of its copies."""
    if not questions.conventions.circular:
        return scores
    worst = scores.copy()
    np.minimum.at(worst, original_rows(questions), scores)
    return worst[originals(questions)]


def with_copies(questions: Questions, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Widen a mask of rows to every copy of the questions that it marks."""
    rows = original_rows(questions)
    return np.isin(rows, rows[marked])


def warn_of_missing_copies(questions: Questions, source: str) -> None:
    """Warn if the circular rule applies and some questions have no copies."""
    if not questions.conventions.circular:
        return
    copies = np.bincount(original_rows(questions))
    single = np.count_nonzero(copies == 1)
    if single:
        console.warn(
            f"{single:,} of the {np.count_nonzero(copies):,} questions of {source} come without "
            "turned copies. They are easier to get right than under the circular rule, so this is "
            "not the figure that others publish.",
            "copies_missing",
        )
