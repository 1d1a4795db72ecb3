import math

import numpy as np
import pytest
import torch
from helpers import epoch_of
from hypothesis import given
from hypothesis import strategies as st

from vqa_cl.curricula.base import Scores, paced_count
from vqa_cl.curricula.ecl import ECL, sigmoid_entropy, softmax_entropy
from vqa_cl.curricula.none import Everything
from vqa_cl.curricula.random import RandomSubset

# Few distinct values, so that ties are common.
scores = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=60)
percents, epochs = st.integers(0, 100), st.integers(1, 12)


def plan(curriculum, number, rows):
    given = Scores(*np.array(rows, dtype=np.float32).T)
    return curriculum.plan(epoch_of(number, 12, rows, score=lambda _: given))


def kept(curriculum, number, rows):
    return sorted(plan(curriculum, number, rows).order.tolist())


def count(percent, epoch, samples):
    """Eq. 2 and 4 in whole numbers."""
    return -(-min(percent * epoch, 100) * samples // 100)


def test_worked_example():
    #  sample   0    1    2    3    4    5    6    7    8    9
    loss = [0.9, 0.1, 0.5, 0.3, 0.8, 0.3, 0.2, 0.7, 1.0, 0.6]
    entropy = [0.05, 0.1, 0.9, 0.8, 0.3, 0.7, 0.6, 0.4, 1.0, 0.5]
    # By loss: 1 6 3 5 2 9 7 4 0 8, with 3 before 5 by index. By entropy: 0 1 4 7 9 6 5 3 2 8.
    rows, ecl = list(zip(loss, entropy, strict=True)), ECL(0.25, 0.15, "softmax")
    assert kept(ecl, 1, rows) == [3, 6]  # P = 3 admits 1 6 3; Q = 2 drops 0 1.
    assert kept(ecl, 2, rows) == [2, 3, 5, 6]  # P = 5, Q = 3.
    assert kept(ecl, 3, rows) == [2, 3, 5, 6]  # P = 8 adds 9 7 4, and Q = 5 drops just those.
    assert kept(ecl, 4, rows) == [2, 3, 5, 8]  # P = 10, Q = 6.
    assert plan(ecl, 3, rows).notes == {"too_hard": 2, "low_value": 4}


def test_counts_are_exact_where_floats_are_not():
    assert math.ceil(0.1 * 3 * 1000) == 301
    assert paced_count(0.1, 3, 1000) == 300


@given(percents, epochs, st.integers(0, 10**7))
def test_counts_follow_the_equations(percent, epoch, samples):
    assert paced_count(percent / 100, epoch, samples) == count(percent, epoch, samples)


@given(scores, percents, percents, epochs)
def test_ecl_is_the_p_easiest_less_the_q_surest_with_ties_by_index(rows, p, q, epoch):
    by_loss, by_entropy = (
        sorted(range(len(rows)), key=lambda n: (rows[n][at], n)) for at in (0, 1)
    )
    easy, sure = by_loss[: count(p, epoch, len(rows))], by_entropy[: count(q, epoch, len(rows))]
    chosen = plan(ECL(p / 100, q / 100, "softmax"), epoch, rows)
    assert sorted(chosen.order) == sorted(set(easy) - set(sure))
    assert len(chosen.order) + sum(chosen.notes.values()) == len(rows)


@given(scores, percents, epochs)
def test_q_of_zero_is_cl_and_ignores_entropy(rows, p, epoch):
    cl = ECL(p / 100, 0, "softmax")
    assert kept(cl, epoch, rows) == kept(cl, epoch, [(loss, -entropy) for loss, entropy in rows])
    assert len(kept(cl, epoch, rows)) == count(p, epoch, len(rows))


@given(scores, st.integers(1, 100), st.integers(10, 12))
def test_nothing_is_left_once_q_t_reaches_one(rows, p, epoch):
    chosen = plan(ECL(p / 100, 0.1, "softmax"), epoch, rows)
    assert len(chosen.order) == 0
    assert "lower curriculum.q" in chosen.why_empty


def test_entropies():
    logits = torch.tensor([[0.0, 0.0, 0.0, 0.0], [200.0, -200.0, -200.0, -200.0]])
    assert softmax_entropy(logits).tolist() == pytest.approx([math.log(4), 0])
    assert sigmoid_entropy(logits).tolist() == pytest.approx([4 * 0.5 * math.log(2), 0])


@given(scores, percents, epochs)
def test_random_draws_as_many_distinct_samples_as_cl(rows, p, epoch):
    drawn = kept(RandomSubset(p / 100), epoch, rows)
    assert len(drawn) == len(set(drawn)) == count(p, epoch, len(rows))


def test_random_takes_given_counts_and_draws_anew_each_epoch():
    rows = [(0, 0)] * 100
    assert [len(kept(RandomSubset(0.1, [3, 7]), epoch, rows)) for epoch in (1, 2, 3)] == [3, 7, 7]
    assert kept(RandomSubset(0.1, 9), 1, rows) != kept(RandomSubset(0.1, 9), 2, rows)


@pytest.mark.parametrize("curriculum", [Everything(), ECL(1, 0, "softmax"), RandomSubset(1)])
def test_a_full_epoch_is_shuffled(curriculum):
    order = plan(curriculum, 1, [(n, n) for n in range(50)]).order.tolist()
    assert order != sorted(order) == list(range(50))
