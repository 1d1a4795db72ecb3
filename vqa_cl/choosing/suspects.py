"""How likely each answer is to be wrong, and how well that finds errors that are known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from vqa_cl.data.columns import NO_ANSWER
from vqa_cl.data.questions import Questions
from vqa_cl.models.base import Assessment

# The belief that a judge may owe to an answer that it has met just once, for lack of examples.
DOUBT = 0.001
FIRST = (100, 300, 1000)


def suspicion(judged: Assessment, questions: Questions) -> NDArray[np.float64]:
    """For each question, the judge's surprise at its answer, in nats.

    A classifier is surprised by every rare answer, which is no sign of an error. So its belief
    gets a benefit of the doubt, which shrinks as the answer is given more often.
    """
    if (judged.best == NO_ANSWER).all():  # It writes its answers, and needs no examples of them.
        return judged.loss.astype(np.float64)
    codes = questions.majority.codes
    belief = judged.expected + DOUBT / np.sqrt(np.bincount(codes)[codes])
    return np.log(1 / belief.clip(max=1))


class Trust(NamedTuple):
    """How a list of suspects ranks the errors that were planted among its rows."""

    rows: int
    planted: int
    auroc: float  # The chance that a planted error ranks above a row that has none.
    half_within: int  # So many suspects hold half of the planted errors.
    among_first: dict[int, int]  # By a number of suspects, the planted errors among them.


def trust_in(scores: NDArray[np.float64], is_planted: NDArray[np.bool_]) -> Trust:
    """Measure the scores on rows of which some, but not all, are known to be wrong."""
    planted = int(is_planted.sum())
    found = is_planted[np.argsort(-scores, kind="stable")].cumsum()
    # Past the number that was planted, even a perfect list would look bad.
    sizes = [size for size in FIRST if size <= planted] or [planted]
    return Trust(
        rows=len(scores),
        planted=planted,
        auroc=auroc(scores, is_planted),
        half_within=int(found.searchsorted(planted / 2)) + 1,
        among_first={size: int(found[size - 1]) for size in sizes},
    )


def auroc(scores: NDArray[np.floating], is_wrong: NDArray[np.bool_]) -> float:
    """The area under the ROC curve, from the ranks of the wrong rows. Ties count half."""
    wrong = is_wrong.sum()
    return float((rankdata(scores)[is_wrong].mean() - (wrong + 1) / 2) / (len(scores) - wrong))
