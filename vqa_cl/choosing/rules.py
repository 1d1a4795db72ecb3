"""The methods of `vqa-cl select`. Each puts all rows in order, those to keep first."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.paced import interleaved
from vqa_cl.data.questions import Questions
from vqa_cl.models.base import Assessment
from vqa_cl.models.batches import rank_among_equal_neighbours

Rows = NDArray[np.int64]
RIGHT = 0.8  # The judge answers a row right if it earns more than this.
# Under `gaps`, the chosen rows grow through these shares of the number that is wanted.
GROWTH = (0.2, 0.28, 0.4, 0.55, 0.75)
LAST = 4  # No two gaps differ by more.
ROWS_PER_CLUSTER = 30
MOST_CLUSTERS = 1000
CLUSTERED_AT_ONCE = 50_000  # The centres are fitted to so many rows at most.


def learnable(judged: Assessment, rng: np.random.Generator) -> Rows:
    """The rows that the judge answers right, the least sure first. Then the others, easy first."""
    is_right = judged.earned > RIGHT
    doubt = np.where(is_right, judged.expected, -judged.expected)
    return np.lexsort((rng.random(len(doubt)), doubt, ~is_right))


def balanced(judged: Assessment, questions: Questions, rng: np.random.Generator) -> Rows:
    """The same share of each pair of question type and answer, the judge's surest first.

    The share is rounded up, so that rare pairs have a row too. Those with only one come last.
    """
    order = _falling(judged.expected, rng)
    types = questions.question_type.codes.astype(np.int64)
    pairs = (types * len(questions.majority.names) + questions.majority.codes)[order]
    by_pair = np.argsort(pairs, kind="stable")
    _, sizes = np.unique(pairs, return_counts=True)
    size = sizes.repeat(sizes)
    ahead = rank_among_equal_neighbours(pairs[by_pair])
    share_ahead = np.empty(len(order))  # Of the rows of its pair.
    share_ahead[by_pair] = np.where(size > 1, ahead / size, 1)
    return order[np.argsort(share_ahead, kind="stable")]


def clusters(judged: Assessment, rng: np.random.Generator) -> Rows:
    """The centre of each cluster of the judge's features, and then the same share of each."""
    from scipy.cluster.vq import kmeans2, vq  # Every run imports this module, and few need it.

    features = judged.features - judged.features.mean(axis=0)
    features /= np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-9)
    size = len(features)
    shuffled = rng.permutation(size)
    count = min(math.ceil(size / ROWS_PER_CLUSTER), MOST_CLUSTERS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An empty cluster does no harm.
        sample = features[shuffled[:CLUSTERED_AT_ONCE]]
        centres, _ = kmeans2(sample, sample[:count], minit="matrix")
    blocks = np.array_split(features, math.ceil(size / CLUSTERED_AT_ONCE))
    found = [vq(block, centres) for block in blocks]
    cluster, distance = (np.concatenate(parts) for parts in zip(*found, strict=True))
    by_distance = np.argsort(distance, kind="stable")
    central = by_distance[np.unique(cluster[by_distance], return_index=True)[1]]
    others = shuffled[~np.isin(shuffled, central)]
    return np.concatenate([rng.permutation(central), interleaved(others, cluster)])


def gaps(
    judged: Assessment,
    wanted: int,
    learn: Callable[[Rows], Assessment],
    rng: np.random.Generator,
) -> Rows:
    """Grow the choice by the rows that can be learnt, and that it does not teach yet.

    `learn` trains a network on the chosen rows alone. A row's gap is how much better the judge,
    which had far more rows, answers it than that network does: by its best answer, and by
    its beliefs.
    """
    is_right = judged.earned > RIGHT
    order = _falling(is_right.astype(np.float32), rng)
    for share in GROWTH:
        chosen = order[: math.ceil(share * wanted)]
        learnt = learn(chosen)
        gap = (judged.earned - learnt.earned) + (judged.expected - learnt.expected)
        gap[judged.earned == 0] -= LAST  # Its answer may be wrong, or beyond learning.
        others = order[len(chosen) :]
        order = np.concatenate([chosen, others[_falling(gap[others], rng)]])
    return order


def as_ranks(order: Rows) -> NDArray[np.float64]:
    """For each row, its place in the order, as a share from 0 up to 1."""
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order)) / len(order)
    return ranks


def means_by(groups: NDArray[np.integer], values: NDArray[np.floating]) -> NDArray[np.float64]:
    """The mean of each group's values, in the order of the groups' numbers."""
    codes = np.unique(groups, return_inverse=True)[1]
    return np.bincount(codes, values) / np.bincount(codes)


def _falling(values: NDArray[np.float32], rng: np.random.Generator) -> Rows:
    """From the highest value down, with ties at random."""
    return np.lexsort((rng.random(len(values)), -values))
