"""Each stage's own objective, curriculum, optimiser and schedule; and loss weights."""

import math
import re
from copy import deepcopy
from importlib.resources import files

import numpy as np
import pytest
import torch
import yaml
from helpers import (
    NO_DROPOUT,
    TINY,
    architecture,
    assert_same_run,
    epoch_of,
    losses_of,
    random_samples,
    results_in,
    split_of,
)
from own_classes import SEEN
from scipy.special import lambertw

from vqa_cl.curricula.base import Plan, settings_of
from vqa_cl.curricula.infobatch import InfoBatch
from vqa_cl.curricula.registry import CURRICULA
from vqa_cl.curricula.superloss import SuperLoss, lambert_w
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.models.registry import build_network
from vqa_cl.objectives.plain import Plain
from vqa_cl.plugins import plugin_of
from vqa_cl.reporting.comparisons import compare
from vqa_cl.reporting.finished import find_runs
from vqa_cl.reporting.groups import group_runs
from vqa_cl.training.feed import Feed
from vqa_cl.training.optimiser import Optimiser, TrainSettings
from vqa_cl.training.runtime import Runtime
from vqa_cl.training.steps import Trainer

SCALED, WEIGHTED = "_target_=own_classes.Scaled", "curriculum._target_=own_classes.Weighted"
PLAIN = (*TINY, "curriculum=none")


def test_each_stage_has_its_own_objective(cli):
    still = (*PLAIN, "finetune.lr=0", *NO_DROPOUT)
    plain = cli("train", *still)
    run = cli("train", *still, f"finetune.objective.{SCALED}", "+finetune.objective.factor=3")
    assert losses_of(run, "train") == losses_of(plain, "train")
    assert losses_of(run, "finetune") == pytest.approx(
        [3 * x for x in losses_of(plain, "finetune")]
    )
    # The objective's task describes the pool, row for row.
    task, batch = SEEN["task"], SEEN["batch"]
    tops = [task.vocabulary.answers[top] for top in batch.targets.argmax(dim=1)]
    assert task.train.questions.majority[batch.samples.numpy()].tolist() == tops
    assert_same_run(
        cli("train", *PLAIN, "train.objective=lmh").out, cli("train", *PLAIN, "model=lmh").out
    )


@pytest.mark.parametrize("objective", ["lmh", "rubi", "css_plus"])
def test_fine_tuning_takes_the_debiasing_objectives(cli, objective):
    run = cli("train", *PLAIN, f"finetune.objective={objective}")
    assert losses_of(run, "finetune") != losses_of(cli("train", *PLAIN), "finetune")
    assert torch.load(run.out / "model.pt")["objective"]


def test_each_stage_has_its_own_curriculum(cli):
    cli("train", *TINY)
    own = ("train.curriculum=cl", "train.curriculum.p=0.25")
    run = cli(
        "train", *TINY, *own, "finetune.curriculum=cl", "finetune.curriculum.p=0.2", "control=true"
    )
    assert [epoch["trained_on"] for epoch in run.results["epochs"]] == [480, 120, 120, 240]
    assert run.cached() == {"prepare", "pair", "teacher", "augment"}
    assert results_in(run.out / "control")["control_of"]["choice"] == "cl"
    assert_same_run(run.out, cli("train", *TINY, *own, "curriculum=cl", "curriculum.p=0.2").out)
    assert cli("train", *TINY, "curriculum=cl", "finetune.curriculum=ecl").refused("Keep one")


def test_each_stage_has_its_own_optimiser_and_schedule(cli, monkeypatch):
    steps, step = [], Optimiser.step

    def noted(self, *given):
        step(self, *given)
        (group,) = self.inner.param_groups
        steps.append((type(self.inner).__name__, pytest.approx(group["lr"]), group["weight_decay"]))

    monkeypatch.setattr(Optimiser, "step", noted)
    train = (
        "train.optimiser=AdamW",
        "train.lr=0.08",
        "train.weight_decay=0.1",
        "train.warmup=0.5",
        "train.decay=linear",
    )
    teacher = (
        "augment.teacher.optimiser=adam",
        "augment.teacher.lr=0.4",
        "augment.teacher.epochs=1",
    )
    finetune = ("finetune.optimiser=sgd", "finetune.decay=cosine", "finetune.batch_size=60")
    assert (
        cli(
            "train", *TINY, "train.batch_size=240", *train, *teacher, *finetune, "curriculum=cl"
        ).status
        == 0
    )
    assert steps == [
        *(("AdamW", lr, 0.1) for lr in (0.02, 0.06, 0.06, 0.02)),
        *[("Adam", 0.2, 0.1)] * 2,
        # The first epoch has one step and the second two, and each is half of the schedule.
        *(("SGD", 0.001 * math.cos(math.pi * at / 2) ** 2, 0) for at in (1 / 4, 5 / 8, 7 / 8)),
    ]


def test_a_weight_of_two_equals_a_sample_that_is_there_twice(tmp_path):
    start, samples, found = build_network(architecture()), random_samples(tmp_path), []
    for plan in (
        Plan(np.array([7, 3, 5]), weights=np.array([2.0, 0, 1])),
        Plan(np.array([7, 7, 5])),
    ):
        network = deepcopy(start)
        feed = Feed(samples, network, Runtime.choose("cpu", "fp32"))
        losses = Trainer(network, Plain(), feed, TrainSettings(1, 3, 1, None, "sgd")).train_on(
            plan, ""
        )
        found.append((losses[0], network.state_dict()))
    torch.testing.assert_close(*found)


def test_a_curriculums_weights_reach_the_loop_and_are_checked(cli):
    run = cli("train", *PLAIN, WEIGHTED, "+curriculum.weight=0")
    assert run.results["metrics"] == run.results["before_finetune"]
    assert losses_of(run, "finetune")[0] > 0
    for override, message in (
        ("+curriculum.lacking=1", "weights[order]"),
        ("+curriculum.weight=-1", "negative"),
    ):
        assert cli("train", *PLAIN, "augment=none", WEIGHTED, override).refused(message)


def test_infobatch_worked_example():
    curriculum = InfoBatch(prune=0.75, delta=0.875)
    first = curriculum.plan(epoch_of(1, 10, range(10)))
    assert (sorted(first.order), set(first.weights)) == (list(range(10)), {1})
    curriculum.observe(Plan(np.arange(10)), np.float32([1] * 8 + [6, 6]))  # The mean is 2.
    plan = curriculum.plan(epoch_of(8, 10, range(10)))
    by_sample = dict(zip(plan.order.tolist(), plan.weights.tolist(), strict=True))
    assert (by_sample.pop(8), by_sample.pop(9), list(by_sample.values())) == (1, 1, [4, 4])
    last = curriculum.plan(epoch_of(9, 10, range(10)))
    assert (len(last.order), last.weights) == (10, None)


def test_superloss_has_the_official_codes_gradients():
    # From CurML 243722a. For the first sample it gives NaN, where the paper's limit is e.
    weights = SuperLoss(tau=2, lam=1, fac=0.5).weigh(torch.tensor([1.5, 2, 2.5, 6]))
    assert weights.tolist() == pytest.approx([math.e, 1.4296, 1, 0.4528], abs=1e-4)
    values = np.concatenate([-1 / math.e + np.logspace(-9, 0, 50), np.logspace(-9, 30, 50)])
    np.testing.assert_allclose(lambert_w(torch.tensor(values)), lambertw(values).real, rtol=1e-7)


def test_superloss_changes_the_steps_unless_lambda_is_huge(cli):
    plain, mild, strong = (
        losses_of(cli("train", *TINY, "augment=none", "precision=fp32", *chosen), "train")
        for chosen in (
            ["curriculum=none"],
            ["curriculum=superloss", "curriculum.lam=1e9"],
            ["curriculum=superloss"],
        )
    )
    assert mild == pytest.approx(plain, rel=1e-6) != strong


@pytest.mark.parametrize("name", CURRICULA)
def test_a_curriculums_file_has_the_defaults_of_its_class(name):
    text = (files("vqa_cl.conf") / "curriculum" / f"{name}.yaml").read_text()
    stored = yaml.safe_load(re.sub(r"\$\{by_recipe:(.*?),.*?\}", r"\1", text))  # The papers'.
    expected = plugin_of(CURRICULA[name], **settings_of(CURRICULA[name]()))
    assert stored == ({"defaults": ["ecl", "_self_"], "q": 0} if name == "cl" else expected)


@pytest.mark.parametrize("times", [0.5, 1, 2.5])
def test_the_control_has_the_budget_of_a_curriculum_that_repeats_samples(cli, times):
    own = ("curriculum._target_=own_classes.WithReplacement", f"+curriculum.times={times}")
    run = cli("train", *PLAIN, "augment=none", *own, "control=true")
    assert [epoch["trained_on"] for epoch in results_in(run.out / "control")["epochs"]] == [
        480 * times
    ] * 2
    found = compare(group_runs(find_runs([run.out])[0])[0])
    against_none, against_control = (one for one in found if one.split == "val")
    assert (against_none.interval, against_control.covers) == (None, "30 images, not seeds")


def test_columns_slice_like_arrays():
    pool = split_of((0, "Is it?", "no"), (1, "How many?", "2"), (1, "Is it?", "yes")).samples(
        Vocabulary([], ["2", "no"])
    )
    assert pool.text[:2].tolist() == pool.text[[2, 1]].tolist() == ["is it", "how many"]
    assert (pool.text[-1], len(pool.text), list(pool.kind)) == (
        "is it",
        3,
        ["yes/no", "number", "yes/no"],
    )
    assert pool.text[pool.kind != "yes/no"].tolist() == ["how many"]
    assert np.unique(pool.kind).tolist() == ["number", "yes/no"]
    assert pool.targets[1:].scores.tolist() == [[1], [0]]
