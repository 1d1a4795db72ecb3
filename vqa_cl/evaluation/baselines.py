"""What a score is worth: the accuracy of guessing from the question type, and the most possible."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import harmonic_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.questions import Questions
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.evaluation.circular import worst_of_copies
from vqa_cl.evaluation.metric import mean_accuracy, question_accuracy, without_reply_rules

ANY_TYPE = ""
# A split counts as shifted from this distance, if another split has at most half of it.
LEAST_SHIFT = 0.12
PRIOR_WEIGHT = 0.1  # With 0, the one other answer of a lopsided type would decide its score.
Priors = dict[str, list[str]]  # By question type: its two commonest training answers.


def priors_of(train: Questions) -> Priors:
    """The two commonest training answers, overall and for each question type."""
    counts: dict[str, Counter[str]] = {ANY_TYPE: Counter(train.majority[:].tolist())}
    for kind, answer in zip(train.question_type[:], train.majority[:], strict=True):
        counts.setdefault(kind, Counter())[answer] += 1
    return {kind: [answer for answer, _ in found.most_common(2)] for kind, found in counts.items()}


def _guesses(questions: Questions, priors: Priors, place: int) -> list[str]:
    """A guess for each question: its type's commonest answer (place 0) or second (place -1)."""
    by_type = [priors.get(name, priors[ANY_TYPE])[place] for name in questions.question_type.names]
    return [by_type[code] for code in questions.question_type.codes]


def baselines(questions: Questions, priors: Priors, vocabulary: Vocabulary) -> dict[str, float]:
    """The accuracy, in percent, of guessing by question type, and the vocabulary's ceiling.

    Without `priors` there is only the ceiling.
    """
    found = {}
    spelled = vocabulary.spellings
    questions = without_reply_rules(questions)
    if priors:
        for name, place in (("prior", 0), ("inverted_prior", -1)):
            guesses = [spelled.get(answer, answer) for answer in _guesses(questions, priors, place)]
            found[name] = mean_accuracy(questions, guesses)
    each = [question_accuracy(questions, said) for said in vocabulary.best_answers(questions)]
    if not each:
        return found
    best = worst_of_copies(questions, np.max(each, axis=0))
    return found | {"vocabulary_ceiling": 100 * float(best.mean())}


def prior_shift(train: Questions, split: Questions, priors: Priors) -> float:
    """From 0 to 1: the share of `split` that would need another answer to have `train`'s priors.

    Within each question type it tells apart the two commonest training answers and the rest. What
    chance alone would give a split of this size is taken off.
    """

    def table(questions: Questions) -> Counter[tuple[str, int]]:
        first, second = _is_guess(questions, priors)
        places = np.where(first, 0, np.where(second, 1, 2)).tolist()
        return Counter(zip(questions.question_type[:].tolist(), places, strict=True))

    ours = table(train)
    theirs = table(split)
    moved = 0.0
    for kind in split.question_type.names:
        trained = np.array([ours[kind, place] for place in range(3)])
        asked = np.array([theirs[kind, place] for place in range(3)])
        if trained.any():
            shares = trained / trained.sum()
            size = asked.sum()
            # The mean distance between two samples of these sizes that have the same priors.
            chance = np.sqrt(2 / np.pi * shares * (1 - shares) * size * (1 + size / trained.sum()))
            moved += (np.abs(asked - size * shares) - chance).sum() / 2
    return max(float(moved / len(split)), 0.0)


def shifted_pair(shifts: Mapping[str, float]) -> list[str]:
    """The split with changed priors and the one without; nothing unless there are both."""
    ordered = sorted(shifts, key=shifts.__getitem__, reverse=True)
    if len(ordered) < 2 or shifts[ordered[0]] < max(LEAST_SHIFT, 2 * shifts[ordered[-1]]):
        return []
    return [ordered[0], ordered[-1]]


def harmonic(metrics: Mapping[str, Mapping[str, Any]], pair: Sequence[str]) -> float | None:
    """The harmonic mean of two splits' accuracies. None unless both were scored."""
    if not pair or any(split not in metrics for split in pair):
        return None
    return float(harmonic_mean([metrics[split]["all"] for split in pair]))


def shifted_weights(asked: Questions, priors: Priors) -> NDArray[np.float64]:
    """A weight for each question, under which its type's commonest training answer is rare.

    Each question type keeps its whole weight.
    """
    is_commonest, _ = _is_guess(asked, priors)
    weights = np.where(is_commonest, PRIOR_WEIGHT, 1)
    types = asked.question_type.codes
    return weights / (np.bincount(types, weights) / np.bincount(types))[types]


def _is_guess(questions: Questions, priors: Priors) -> list[NDArray[np.bool_]]:
    """Where the answer is its question type's commonest in training, and where its second."""
    return [questions.majority == np.array(_guesses(questions, priors, p), object) for p in (0, -1)]
