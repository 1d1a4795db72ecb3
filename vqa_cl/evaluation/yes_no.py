"""POPE's figures (Li et al., 2023), for which "yes" is the positive class."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.conventions import NO_PREDICTION
from vqa_cl.data.questions import Questions
from vqa_cl.evaluation.replies import final_answer
from vqa_cl.evaluation.scorers import yes_or_no


def true_and_heard(questions: Questions, replies: Sequence[str]) -> NDArray[np.object_]:
    """(2, rows): the answer in lower case, and "yes" or "no" for a reply that is not empty."""
    true = [questions.answers.names[code].lower() for code in questions.answers.codes[:, 0]]
    said = (questions.conventions.written(final_answer(reply)) for reply in replies)
    heard = [yes_or_no(text) if text.strip(NO_PREDICTION) else "" for text in said]
    return np.array([true, heard], dtype=object)


def yes_figures(pairs: NDArray[np.object_]) -> dict[str, float]:
    """F1, precision, recall and the share of yes, in percent, from `true_and_heard`.

    A figure with nothing to divide by is 0.
    """
    is_yes, says_yes = pairs == "yes"
    hits = int((is_yes & says_yes).sum())
    true = int(is_yes.sum())
    said = int(says_yes.sum())
    return {
        "f1": _percent(2 * hits, true + said),
        "precision": _percent(hits, said),
        "recall": _percent(hits, true),
        "yes_share": _percent(said, len(says_yes)),
    }


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
