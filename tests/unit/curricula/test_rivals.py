"""Paced, RHO-LOSS and TPCL. The expected values came from their official code, on these inputs."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import epoch_of

from vqa_cl import api
from vqa_cl.curricula.base import Scores
from vqa_cl.curricula.paced import interleaved
from vqa_cl.curricula.tpcl import difficulty, histograms, stage_of


class Pool(SimpleNamespace):
    targets = kind = None

    def __len__(self):
        return self.size


@pytest.mark.parametrize(
    ("pacing", "counts"),
    {
        "linear": [1000, 1500, 3250, 4500, 5000],
        "quadratic": [1000, 1062, 2265, 4062, 5000],
        "root": [1000, 2414, 4000, 4741, 5000],
        "exponential": [1000, 1000, 1050, 2145, 5000],
        "logarithmic": [1000, 4168, 4769, 4946, 5000],
        "step": [1000, 1000, 1000, 1000, 5000],
    }.items(),
)
def test_pacing_functions(pacing, counts):
    paced = api.Paced(pacing, start=0.2, ramp=0.8)
    assert [paced.admitted(step / 1000, 5000) for step in (0, 100, 450, 700, 900)] == counts


def test_classes_are_interleaved():
    classes = np.array([0, 2, 1, 1, 2, 2, 0, 0, 0, 1, 2, 1])
    order = np.array([10, 9, 5, 4, 2, 7, 6, 1, 3, 11, 8, 0])
    assert interleaved(order, classes).tolist() == [10, 9, 7, 5, 2, 6, 4, 3, 8, 1, 11, 0]
    uneven = np.arange(1000) >= 900
    assert uneven[interleaved(np.arange(1000), uneven)[:100]].sum() == 10


def test_orders():
    def first_two(order):
        sampler = api.CurriculumSampler(
            api.Paced(start=0.3, ramp=1, order=order), 1000, 7, reference=np.arange(1000)
        )
        return [set(sampler) for _ in range(2)]

    assert first_two("easy") == [set(range(300)), set(range(400))]
    assert first_two("hard") == [set(range(700, 1000)), set(range(600, 1000))]
    first, second = first_two("random")
    assert first < second
    assert 400 < np.mean([*first]) < 600


def test_reducible_keeps_the_official_samples():
    rng = np.random.default_rng(0)
    logits, labels = torch.tensor(rng.normal(size=(40, 5))), torch.tensor(rng.integers(5, size=40))
    sampler = api.CurriculumSampler(
        api.Reducible(keep=0.1, among=40),
        40,
        1,
        score=lambda: api.judge_answers(logits, labels).loss,
        reference=rng.random(40) * 3,
    )
    assert sorted(sampler) == [8, 15, 25, 31]


def test_under_a_budget_reducible_scores_only_its_candidates():
    asked = []

    def score(rows):
        asked.append(rows)
        return rows.astype(float)

    curriculum, given = api.Reducible(keep=0.25, every=1), {"reference": np.zeros(1000)}
    sampler = api.CurriculumSampler(curriculum, 1000, steps=3, batch_size=8, score=score, **given)
    for _ in sampler.epochs():
        assert sorted(sampler) == asked[-1][-8:].tolist()
    assert [record["scored"] for record in sampler.records] == [32, 32, 32]


def test_tpcl_ranks_and_admits_the_official_types():
    rng, types = np.random.default_rng(0), np.arange(600) % 12
    losses = rng.gamma(2, rng.uniform(1, 6, (5, 12))[:, types]).astype("f4")
    official = [5.1136, 5.8333, 4.3603, 5.192, 2.8032, 3.4473]
    found = difficulty(np.array([histograms(one, types) for one in losses]))
    assert (found * math.sqrt(2))[:6] == pytest.approx(official, abs=1e-4)  # It is on a diagonal.
    tpcl, taken = api.TPCL(), []
    for number in range(1, 36):
        scores = Scores(losses[(number - 2) % 5], None)  # Those after the epoch before.
        epoch = epoch_of(number, 35, Pool(size=600, question_type=types))
        plan = tpcl.plan(replace(epoch, score=lambda scores=scores: scores))
        taken.append([*dict.fromkeys(types[plan.order].tolist())])
    ranking = [11, 1, 3, 0, 9, 2, 6, 5, 4, 8, 7, 10]
    assert taken[:5] == [[*range(12)]] * 5
    assert taken[5:] == [ranking[:count] for count in (2, 4, 7, 9, 11, 12) for _ in range(5)]


@pytest.mark.parametrize(
    ("curriculum", "epochs", "message"),
    [(api.Paced, 7, "reference="), (api.TPCL, 7, "types=")],
)
def test_what_is_missing_is_named(curriculum, epochs, message):
    with pytest.raises(api.UserError, match=message):
        list(api.CurriculumSampler(curriculum(), 10, epochs))


def test_a_short_run_of_tpcl_still_ends_on_every_type():
    assert [stage_of(number, 4) for number in range(5)] == [-2, 0, 2, 4, 6]


@pytest.mark.parametrize("scale", [0.01, 1, 50])
def test_tpcl_finds_the_type_whose_loss_changes_at_any_scale(scale):
    types, done = np.array(["how", "what", "why"] * 20), 0

    def losses():
        return scale * np.where(types == "why", 0.9 - 0.16 * done, 0.1)

    sampler = api.CurriculumSampler(
        api.TPCL(), len(types), epochs=35, score=losses, types=types.tolist()
    )
    for number, _ in zip(range(6), sampler.epochs(), strict=False):
        done = number
        rows = [*sampler]
        sampler.update(torch.tensor(losses()[rows]))
        sampler.end_epoch()
    assert done == 5 and {*types[rows]} == {"why"}
