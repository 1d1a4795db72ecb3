"""A log in which another tool has scored each prediction."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.evaluation.metric import question_accuracy, without_reply_rules
from vqa_cl.evaluation.results import Predictions
from vqa_cl.formats.tables.fields import Fields
from vqa_cl.formats.tables.names import last_part

_METRIC = re.compile(r"relaxed.*|(anls|exactmatch|vqa)(score|acc|accuracy)?")
_VERDICT = re.compile(r"(is)?correct|hit|acc|accuracy")  # These do not say how they were judged.
_CANDIDATES = ("vqa", "vqa_normalised", "accepted", "exact", "relaxed", "anls")
_AS_NUMBERS = {"true": "1", "false": "0", "none": "nan", "": "nan"}
TOLERANCE = 0.01


def agreeing_with_file(
    found: Predictions, fields: Fields, order: Sequence[int | None], may_choose: bool
) -> Predictions:
    """Compare our scores with the file's own, and switch to the metric that gives those.

    The metric changes only with `may_choose`.

    `order` has the file's row for each question. Scores that still differ get a warning.
    """
    name, theirs = _own_scores(fields, order)
    if not name or _agrees(found, theirs):
        return found
    questions = found.questions
    plain = without_reply_rules(found.questions)
    ways = (one.scored_by(metric) for one in (questions, plain) for metric in _CANDIDATES)
    rescored = (replace(found, questions=way) for way in ways)
    fitting = next((one for one in rescored if _agrees(one, theirs)), None)
    metric = fitting.questions.conventions.metric if fitting else ""
    if fitting and may_choose and _METRIC.fullmatch(last_part(name)):
        console.say(f"The file's own scores, in {name}, are those of metric={metric}")
        return fitting
    ours = question_accuracy(questions, found.answers)
    differing = np.count_nonzero(np.abs(ours - theirs) > TOLERANCE)
    advice = ""
    if metric not in ("", questions.conventions.metric):
        advice = f" metric={metric} gives them."
    console.warn(
        f"The file's own scores, in {name}, have a mean of {100 * np.nanmean(theirs):.2f}, and "
        f"differ from ours in {differing:,} rows.{advice}",
        "own_scores",
    )
    return found


def _own_scores(fields: Fields, order: Sequence[int | None]) -> tuple[str, NDArray[np.float64]]:
    """The first column of scores, and each question's from 0 to 1. NaN where it has none."""
    for pattern in (_METRIC, _VERDICT):
        for name in fields.names:
            scores = _scores_in(fields, name) if pattern.fullmatch(last_part(name)) else None
            if scores is not None:
                return name, np.array([np.nan if row is None else scores[row] for row in order])
    return "", np.zeros(0)


def _scores_in(fields: Fields, name: str) -> NDArray[np.float64] | None:
    """A column's scores from 0 to 1. None unless it holds shares or percentages."""
    texts = [str(cell).lower() for cell in fields.table.cells(name)]
    try:
        scores = np.array([float(_AS_NUMBERS.get(text, text)) for text in texts])
    except ValueError:
        return None
    given = scores[~np.isnan(scores)]
    if not len(given) or given.min() < 0 or given.max() > 100:
        return None
    return scores / 100 if given.max() > 1 else scores


def _agrees(found: Predictions, theirs: NDArray[np.float64]) -> bool:
    ours = question_accuracy(found.questions, found.answers)
    return not (np.abs(ours - theirs) > TOLERANCE).any()
