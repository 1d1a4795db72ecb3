"""How likely each answer is to be wrong, and how well that finds errors that are known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from vqa_cl.data.columns import NO_ANSWER
from vqa_cl.data.questions import Questions
from vqa_cl.models.base import Assessment

# An answer that is given n times gets DOUBT / (FEW + n) more belief than the judge has in it.
DOUBT = 0.003
FEW = 4
RARITY = 0.3  # The weight of an answer's own rarity, beside the judge's surprise.
OFTEN = 500  # An answer that is given so many times is not rare at all.
FIRST = (100, 300, 1000)


def suspicion(judged: Assessment, questions: Questions) -> NDArray[np.float64]:
    """For each question, how surprising its answer is, in nats.

    A classifier cannot have learnt a rare answer, so that gets a benefit of the doubt, and never
    leads the list. Below the clear errors, rarity counts a little: people's slips are often odd.
    """
    if (judged.best == NO_ANSWER).all():  # It writes its answers, and needs no examples of them.
        return judged.loss.astype(np.float64)
    codes = questions.majority.codes
    times = np.bincount(codes)[codes]
    belief = (judged.expected + DOUBT / (FEW + times)).clip(max=1)
    return np.log(1 / belief) + RARITY * np.log(OFTEN / times.clip(max=OFTEN))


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
