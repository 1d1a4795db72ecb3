"""Each stage's own objective, curriculum, optimiser and schedule; and loss weights."""

import math

import pytest
import torch
from helpers import (
    NO_DROPOUT,
    TENTHS,
    TINY,
    TINY_WHOLE,
    assert_same_run,
    assert_unchanged_by_finetuning,
    losses_of,
    results_in,
)
from own_classes import SEEN

from vqa_cl.reporting.comparisons import compare
from vqa_cl.reporting.finding import find_runs
from vqa_cl.reporting.groups import group_runs
from vqa_cl.training.optimiser import Optimiser

pytestmark = pytest.mark.usefixtures("warm")

SCALED, WEIGHTED = "_target_=own_classes.Scaled", "curriculum._target_=own_classes.Weighted"
PLAIN = (*TINY_WHOLE, "curriculum=none")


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
    first = ("train.curriculum=cl", "train.curriculum.p=0.25", "train.curriculum.within_kind=false")
    second = ("curriculum=cl", "curriculum.p=0.2", "curriculum.within_kind=false")
    by_stage = [f"finetune.{setting}" for setting in second]
    run = cli("train", *TINY_WHOLE, *first, *by_stage, "control=true")
    assert [epoch["trained_on"] for epoch in run.results["epochs"]] == [480, 120, 120, 240]
    assert run.cached() == {"prepare", "pair", "teacher", "teacher2", "augment"}
    assert results_in(run.out / "control")["control_of"]["choice"] == "cl"
    assert_same_run(run.out, cli("train", *TINY_WHOLE, *first, *second).out)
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
    finetune = (
        "finetune.optimiser=sgd",
        "finetune.lr=0.001",
        "finetune.warmup=0",
        "finetune.decay=cosine",
        "finetune.batch_size=60",
    )
    settings = *TINY_WHOLE, "train.batch_size=240", "curriculum=cl", *TENTHS
    assert cli("train", *settings, *train, *teacher, *finetune).status == 0
    assert steps == [
        *(("AdamW", lr, 0.1) for lr in (0.02, 0.06, 0.06, 0.02)),
        *[("Adam", 0.2, 0.1)] * 4,  # Two steps of each teacher.
        # The first epoch has one step and the second two, and each is half of the schedule.
        *(("SGD", 0.001 * math.cos(math.pi * at / 2) ** 2, 0) for at in (1 / 4, 5 / 8, 7 / 8)),
    ]


def test_a_curriculums_weights_reach_the_loop_and_are_checked(cli):
    run = cli("train", *PLAIN, WEIGHTED, "+curriculum.weight=0")
    assert_unchanged_by_finetuning(run)
    assert losses_of(run, "finetune")[0] > 0
    for override, message in (
        ("+curriculum.lacking=1", "weights[order]"),
        ("+curriculum.weight=-1", "negative"),
    ):
        assert cli("train", *PLAIN, "augment=none", WEIGHTED, override).refused(message)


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
