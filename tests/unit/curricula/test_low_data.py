"""Worked examples for Length-CL, AnswerH-CL, HardEx-CL and the regularizers."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import engine_and_samples, epoch_of

from vqa_cl.curricula.answerh import AnswerHierarchy, least_step
from vqa_cl.curricula.base import Plan, Scores
from vqa_cl.curricula.hardex import HardExamples, draw
from vqa_cl.curricula.length import Length
from vqa_cl.data.columns import Column
from vqa_cl.data.samples import Samples
from vqa_cl.data.targets import Targets
from vqa_cl.errors import UserError
from vqa_cl.models.criteria import bce, coarsened, cross_entropy
from vqa_cl.objectives.plain import Plain
from vqa_cl.runtime.device import Runtime
from vqa_cl.training.optimiser import Optimiser
from vqa_cl.training.settings import RegularizerSettings, TrainSettings
from vqa_cl.training.steps import Stepper

ANSWERS = ["0", "1", "2", "7", "blue", "no", "red", "small", "yes"]


def pool_of(true, text=None, program=None):
    targets = Targets(np.array(true)[:, None], np.ones((len(true), 1)))
    return Samples(np.zeros(len(true)), None, None, targets, None, None, text, program)


@pytest.mark.parametrize("written", ["text", "program"])
def test_length_worked_example(written):
    lengths = [5, 2, 9, 3, 3, 7, 2, 3]  # Sorted: 2 2 3 3 3 5 7 9.
    columns = {"text": Column.of(["same"] * 8), written: Column.of("x " * n for n in lengths)}
    plans = [Length(0.5).plan(epoch_of(n, 8, pool_of(lengths, **columns))) for n in range(1, 6)]
    # Four steps reach the 2nd, 4th, 6th and 8th shortest, each with all of its length.
    assert [plan.notes["length"] for plan in plans] == [2, 3, 5, 9, 9]
    assert [sorted(plan.order) for plan in plans[:2]] == [[1, 6], [1, 3, 4, 6, 7]]
    assert [len(plan.order) for plan in plans[2:]] == [6, 8, 8]


def test_the_coarse_loss_is_minus_the_log_of_the_groups_probability():
    logits = torch.tensor([[0.1, 0.2, 0.3, 0.4]]).log() + 500
    targets, groups = torch.tensor([[0.0, 0, 1, 0]]), torch.tensor([0, 1, 0, 1])
    assert coarsened(cross_entropy, groups, 2)(logits, targets) == pytest.approx(
        -math.log(0.4), abs=1e-4
    )
    # Under sigmoids the odds add up: 1 + 2 for the true group, and 1/2 + 1/2 for the other.
    odds = torch.tensor([[1, 0.5, 2, 0.5]]).log()
    assert coarsened(bce, groups, 2)(odds, targets) == pytest.approx(-math.log(3 / 4 * 1 / 2))
    assert coarsened(bce, torch.arange(4), 4)(odds, targets) == pytest.approx(bce(odds, targets))


def answerh_plans(right, last=100, answers=ANSWERS):
    """All 100 answers are "red"; after epoch t, `right[t - 1]` are given, and the rest "yes"."""
    curriculum, red = AnswerHierarchy(None, 0.05, 3, 0.5), answers.index("red")
    for number, count in enumerate([0, *right], start=1):
        given = Scores(None, np.where(np.arange(100) < count, red, answers.index("yes")))
        yield curriculum.plan(
            epoch_of(number, last, pool_of([red] * 100), lambda _, s=given: s, None, answers)
        )
        resumed = AnswerHierarchy(None, 0.05, 3, 0.5)
        resumed.load_state_dict(curriculum.state_dict())
        curriculum = resumed


def partition(plan, answers=ANSWERS):
    named = np.array(answers)
    return sorted(" ".join(named[plan.groups == group]) for group in set(plan.groups))


def test_answerh_worked_example():
    # 50 -> 60 is a change of 20%; then three epochs under 5% use up the patience; then 10%.
    plans = list(answerh_plans([50, 60, 61, 62, 63, 70, 60, 60]))
    assert [plan.notes["round"] for plan in plans] == [0, 0, 1, 1, 1, 2, 3, 4, 4]
    assert partition(plans[0]) == ["0 1 2 7", "blue red", "no yes", "small"]
    assert partition(plans[2]) == ["0", "1", "2 7", "blue red", "no", "small", "yes"]
    assert plans[2].notes["open_nodes"] == ["yes/no", "number"]
    assert plans[-1].groups is None


def test_other_answers_get_a_tree_of_their_types():
    answers = [*ANSWERS, "tennis"]
    plans = list(answerh_plans([50] * 4, last=5, answers=answers))
    assert partition(plans[0], answers) == ["0 1 2 7", "blue red small tennis", "no yes"]
    assert [plan.notes["round"] for plan in plans] == [0, 1, 3, 3, 3]  # Leaves by epoch 3.


def test_the_leaves_are_always_reached():
    assert [least_step(number, 7, 4) for number in range(1, 9)] == [0, 0, 0, 1, 2, 3, 4, 4]
    assert [least_step(1, 1, 4), least_step(1, 2, 4), least_step(2, 2, 4)] == [4, 0, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- yes\n- no", "lacks 1 of the training set's answers: 2"),
        ("- Yes\n- yes", "twice"),
        ("- {name: a, opens: 2, children: [{name: b, opens: 1, children: [2]}]}", "from 2, not 1"),
        ("- {name: a, children: [2]}", "has no round"),
        ("&a [{name: a, opens: 1, children: *a}]", "recursive"),
        ("yes: no", "should be a list"),
        ("- [", "not valid YAML"),
    ],
)
def test_a_users_tree_is_checked(tmp_path, text, message):
    (tmp_path / "tree.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        AnswerHierarchy(tmp_path / "tree.yaml", 0.05, 3, 0.5).check(["2", "no", "yes"], 9)


def hardex(**changes):
    settings = {"warmup": 2, "cycle": 2, "gamma": 0.5, "exploration": 0.1, "shrink": 0.5}
    settings |= {"min_share": 0.2, "diversity": 0, "diversity_decay": 0.8, "favour": "rare"}
    return HardExamples(**settings | {"min_lr": 0, "schedule": "even", "tau": None} | changes)


def test_hardex_worked_example():
    curriculum = hardex()
    curriculum.plan(epoch_of(1, 9, range(4)))
    curriculum.observe(Plan(np.arange(4)), np.float32([1, 3, 1, 5]))  # H = 1 2 1 3
    curriculum.observe(Plan(np.array([3, 0, 1])), np.float32([0, 1, 2]))  # r = 5 for 3, 0, 1
    assert curriculum.hardness.tolist() == [0.5, 1.5, 1, 4]
    bounds = np.array([0.5, 1.5, 1, 4]) + 0.1 * np.sqrt(math.log(9) / np.array([2, 2, 1, 2]))
    assert curriculum.weights(9, 0) == pytest.approx(bounds / bounds.sum())
    # The 95th percentile is 3.625, so the thirds end at 1.54 and 2.58.
    curriculum.shrink = 1
    notes = curriculum.plan(epoch_of(3, 9, range(4))).notes
    assert notes == {"cycle": 1, "easy": 0.75, "medium": 0, "hard": 0, "very_hard": 0.25}


def test_hardex_shrinks_and_anneals_by_cycle():
    curriculum = hardex()
    plans = [curriculum.plan(epoch_of(number, 9, range(100))) for number in range(1, 10)]
    assert [len(set(plan.order)) for plan in plans] == [100, 100, 50, 50, 25, 25, 20, 20, 20]
    ends = [(plan.lr_factors[0], plan.lr_factors[-1]) for plan in plans]
    np.testing.assert_allclose(ends, [(1, 0.5), (0.5, 0)] * 4 + [(1, 0)], atol=1e-9)


def test_hardex_has_the_schedule_of_dihcl():
    curriculum, starts = HardExamples(diversity=0), []

    def score():
        starts.append(number - 1)
        return Scores(np.ones(1000, np.float32), None)

    sizes = {}
    for number in range(1, 301):
        sizes[number - 1] = len(curriculum.plan(epoch_of(number, 300, range(1000), score)).order)
    assert starts == [5, 10, 15, 20, 30, 40, 60, 90, 140, 210]
    assert [sizes[start] for start in (4, 5, 10, 299)] == [1000, 900, 810, 349]


def test_the_draw_of_dihcl_is_a_softmax():
    rng, weights = np.random.default_rng(0), np.array([0.9, 1, 1.1])
    first = np.bincount([draw(weights, 1, rng, tau=10)[0] for _ in range(4000)]) / 4000
    assert first == pytest.approx([0.090, 0.245, 0.665], abs=0.02)


def test_draws_follow_the_weights():
    rng, weights = np.random.default_rng(0), np.array([0.1, 0.2, 0.7])
    left_out = [3 - draw(weights, 2, rng).sum() for _ in range(4000)]
    # Sample 2 is left out if 0 then 1, or 1 then 0, are drawn: 0.1 * 2/9 + 0.2 * 1/8.
    assert np.bincount(left_out) / 4000 == pytest.approx([0.642, 0.311, 0.047], abs=0.02)


def test_diversity_favours_samples_unlike_the_rest():
    """Of 3,000 equally hard samples, 2,700 are near copies."""
    features = np.random.default_rng(0).normal(size=(3000, 64)).astype(np.float32)
    features[300:] = features[300] + 0.05 * features[300:]

    def unusual(**settings):
        curriculum = hardex(warmup=0, shrink=0.2, **settings)
        return (
            curriculum.plan(epoch_of(1, 9, features, embed=lambda _: features)).order < 300
        ).sum()

    assert unusual(diversity=1) > 3 * unusual() > 3 * unusual(diversity=1, favour="similar")


def test_hardex_goes_on_from_its_state():
    features = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    curriculum, resumed = hardex(diversity=1), hardex(diversity=1)
    for number in (1, 2, 3):
        plan = curriculum.plan(epoch_of(number, 9, features, embed=lambda _: features))
        curriculum.observe(plan, np.abs(features[plan.order, number]))
    resumed.load_state_dict(curriculum.state_dict())
    first, second = (c.plan(epoch_of(4, 9, features)) for c in (curriculum, resumed))
    assert (first.order.tolist(), first.notes) == (second.order.tolist(), second.notes)


def test_the_loop_follows_a_plans_groups_and_learning_rate(tmp_path):
    network, samples = engine_and_samples(tmp_path)
    feed, rates = network.feed(samples, Runtime.choose("cpu", "fp32")), []
    stepper = Stepper(network, Plain(), feed, TrainSettings(batch_size=10))
    stepper.optimiser = SimpleNamespace(step=lambda _, factor: rates.append(factor))
    plan = Plan(np.arange(40), groups=np.zeros(9, np.int64), lr_factors=[1, 0.5, 0.25])
    assert not stepper.train_on(plan, "").any()  # One group cannot be missed.
    assert rates == [1, 0.75, 0.5, 0.375]


@pytest.mark.parametrize("optimiser", ["adam", "adamax"])
@pytest.mark.parametrize(
    ("regularizer", "penalty"),
    [({"l1": 0.3}, lambda w: 0.3 * w.abs().sum()), ({"l2": 0.3}, lambda w: 0.15 * w @ w)],
)
def test_a_regularizer_equals_its_penalty_in_the_loss(optimiser, regularizer, penalty):
    found, settings = [], TrainSettings(lr=0.1, max_grad_norm=None, optimiser=optimiser)
    for explicit in (False, True):
        used, unused = (torch.nn.Parameter(torch.tensor([0.5, -2.0])) for _ in range(2))
        chosen = RegularizerSettings(**({} if explicit else regularizer))
        stepper = Optimiser([used, unused], settings, chosen)
        for _ in range(9):
            stepper.step(
                (used - 1).square().sum() + explicit * (penalty(used) + penalty(unused)), 0.5
            )
        found.append([used, unused])
    torch.testing.assert_close(*found)
