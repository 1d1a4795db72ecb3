"""New splits from given ones: a share of the questions, a hold-out, and changed priors."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError

# Within a question type, answers in order of frequency go to `test` with these chances in turn.
TEST_CHANCES = (0.07, 0.65)
VAL_SHARE = 0.12  # Of the questions that do not go to `test`.
SHIFTED_SPLITS = ("train", "val", "test")
AUTO_SHARE = 0.1  # The share of the training set that `holdout=auto` takes.
MOST_HELD_OUT = 2500  # In questions.
LEAST_TO_HOLD_OUT = 50  # A set with fewer distinct questions gets no hold-out.
SMALL_SET = 10_000
MANY_SHARED_IMAGES = 0.1
LEAST_IMAGES = 10


def stratified_subset(questions: Questions, share: float, seed: int) -> Questions:
    """A share of the questions with the same distribution of answers, as in s-CLEVR.

    Under one seed, a smaller subset lies within every larger one.

    Each answer's questions are shuffled and spread evenly from 0 to 1; the lowest are taken.
    """
    shuffled = np.random.default_rng(seed).permutation(questions.training_rows)
    answers = questions.majority.codes[shuffled]
    place = np.empty(len(shuffled))
    counts = np.bincount(answers)
    spread = [(np.arange(count) + 0.5) / count for count in counts]
    place[np.argsort(answers, kind="stable")] = np.concatenate(spread)
    size = math.ceil(Fraction(str(share)) * len(shuffled))
    lowest = shuffled[np.argsort(place, kind="stable")[:size]]
    return questions.select(questions.in_chats_of(lowest))


def random_subset(questions: Questions, most: int, seed: int) -> Questions:
    """At most that many random questions, in whole chats. At least one chat is taken."""
    shuffled = np.random.default_rng(seed).permutation(questions.training_rows)
    totals = np.bincount(questions.first_of_chat)[shuffled].cumsum()
    count = max(np.count_nonzero(totals <= most), 1)
    return questions.select(questions.in_chats_of(shuffled[:count]))


def auto_share(train: Questions) -> float:
    """The share of `holdout=auto`. It is 0 for a set that is too small to judge anything by."""
    enough = len({*zip(train.image.codes, train.text.codes, strict=True)}) >= LEAST_TO_HOLD_OUT
    return min(AUTO_SHARE, MOST_HELD_OUT / len(train)) if enough else 0


def is_small(train: Questions) -> bool:
    """Whether a training set is so small that it would miss what `holdout=auto` takes."""
    return len(train) <= SMALL_SET


def unit_to_hold_out(train: Questions, evaluation: Iterable[Questions]) -> str:
    """Whether to hold out `questions` or `images`, so that the hold-out is like evaluation.

    It is `questions` if evaluation also asks about training images, or if images are few.
    """
    known = set(train.image.names)
    shared = [np.array([n in known for n in q.image.names])[q.image.codes] for q in evaluation]
    is_shared = bool(shared) and np.concatenate(shared).mean() > MANY_SHARED_IMAGES
    return "questions" if is_shared or len(known) < LEAST_IMAGES else "images"


def held_out(train: Questions, share: float, unit: str) -> NDArray[np.bool_]:
    """A mask of that `share` of the images or questions. Every `seed` gets the same ones.

    The repeats of a question on one image stay together, and so do the questions of a chat.
    """
    groups = train.image.codes.astype(np.int64)
    if unit == "questions":
        asked = groups * len(train) + train.text.codes
        groups = np.unique(asked[train.first_of_chat], return_inverse=True)[1]
    size = int(groups.max()) + 1
    count = round(share * size)
    if not 0 < count < size:
        raise UserError(
            f"holdout={share} of the {size:,} training {unit} leaves one side with none."
        )
    return np.isin(groups, np.random.default_rng(0).permutation(size)[:count])


def shift_priors(splits: Mapping[str, Questions], seed: int) -> dict[str, Questions]:
    """All answered questions, split anew so that `val` has the priors of `train` and `test` others.

    As in VQA-CP, an image may be in several splits.
    """
    named = []
    for name, split in splits.items():
        if split.annotated:
            named += [(name, record) for record in split.records()]
    given = [scores for split in splits.values() for scores in split.answer_scores().values()]
    if len({record.id for _, record in named}) < len(named):  # Each split numbered its own.
        named = [(name, record._replace(id=f"{name}-{record.id}")) for name, record in named]
    places: dict[tuple[str, int], int] = {}  # Each split's file counts its records anew.
    records = [
        r._replace(place=places.setdefault((name, r.place), len(places))) for name, r in named
    ]
    scores = None
    if len(given) == len(records):
        scores = {record.id: own for record, own in zip(records, given, strict=True)}
    rules = replace(next(iter(splits.values())).conventions, unscored=[])
    every = Questions.from_records(records, "dataset.shift", rules, scores)
    types = every.question_type.codes
    answers = every.majority.codes
    pairs = types.astype(np.int64) * len(every.majority.names) + answers
    _, firsts, group, counts = np.unique(pairs, True, True, True)
    by_count = np.lexsort((-counts, types[firsts]))
    rank = np.empty_like(by_count)
    rank[by_count] = np.arange(len(firsts)) - types[firsts].searchsorted(types[firsts][by_count])
    to_test, to_val = np.random.default_rng(seed).random((2, len(every)))
    test = to_test < np.array(TEST_CHANCES)[rank[group] % 2]
    parts = np.where(test, 2, to_val < VAL_SHARE)[every.first_of_chat]
    if len(np.unique(parts)) < len(SHIFTED_SPLITS):
        raise UserError(f"{len(every):,} questions are too few for dataset.shift=priors.")
    return {n: every.select(np.flatnonzero(parts == at)) for at, n in enumerate(SHIFTED_SPLITS)}
