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
    """For each row, that of the question of which it is a copy; or else the row itself."""
    if not questions.conventions.circular:
        return np.arange(len(questions))
    first: dict[QuestionId, int] = {}
    rows = [first.setdefault(original_id(key), row) for row, key in enumerate(questions.ids)]
    return np.array(rows, np.int64)


def originals(questions: Questions) -> NDArray[np.int64]:
    """One row for each question that counts, in rising order."""
    return np.flatnonzero(original_rows(questions) == np.arange(len(questions)))


def has_copies(questions: Questions) -> bool:
    return len(originals(questions)) < len(questions)


def worst_of_copies(questions: Questions, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """From a score for each row to one for each of `originals`."""
    if not questions.conventions.circular:
        return scores
    worst = scores.copy()
    np.minimum.at(worst, original_rows(questions), scores)
    return worst[originals(questions)]


def with_copies(questions: Questions, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A mask of rows, widened to whole questions."""
    rows = original_rows(questions)
    return np.isin(rows, rows[marked])


def warn_of_missing_copies(questions: Questions, source: str) -> None:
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
