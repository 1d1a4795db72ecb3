"""s-CLEVR: a share of the training questions, with the answer distribution of all of them."""

import math
from fractions import Fraction

import numpy as np

from vqa_cl.data.questions import Questions


def stratified_subset(questions: Questions, share: float, seed: int) -> Questions:
    """Under one seed, a smaller subset lies within every larger one.

    Each answer's questions are shuffled and spread evenly from 0 to 1; the lowest are taken.
    """
    shuffled = np.random.default_rng(seed).permutation(len(questions))
    answers = questions.majority.codes[shuffled]
    place = np.empty(len(questions))
    counts = np.bincount(answers)
    spread = [(np.arange(count) + 0.5) / count for count in counts]
    place[np.argsort(answers, kind="stable")] = np.concatenate(spread)
    size = math.ceil(Fraction(str(share)) * len(questions))
    return questions.select(np.sort(shuffled[np.argsort(place, kind="stable")[:size]]))
