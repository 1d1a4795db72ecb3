"""Any teacher, and the hold-out's check of it."""

import pytest
import torch
from helpers import NET, TINY, TINY_WHOLE

ALONE = (*TINY, "augment=none", "curriculum=none", "holdout=0.1")
LEARNT = ("model.hidden=32", "train.batch_size=32", "train.epochs=8")


@pytest.mark.usefixtures("warm")
def test_a_weaker_teacher_does_not_label_the_pool(cli):
    untrained = cli("train", *ALONE, "train.lr=0", "model=matching").out
    run = cli("train", *TINY, *LEARNT, f"augment.teacher.checkpoint={untrained}")
    found = run.results["augment"]
    assert (found["teacher_name"], found["rejected_teacher"]["name"]) == ("self", "checkpoint")
    assert found["teacher"] == run.results["before_finetune"]
    assert "(not used)" in run.stdout


@pytest.mark.usefixtures("warm")
def test_a_better_run_teaches_and_so_do_several(cli):
    good = [cli("train", *ALONE, *LEARNT, "model=matching", f"seed={n}") for n in (0, 1)]
    weak = (*TINY, "train.epochs=0", "model.calibrate=false", "finetune.batch_size=16")
    one = cli("train", *weak, f"augment.teacher.checkpoint={good[0].out}").results
    assert one["augment"]["teacher_name"] == "checkpoint"
    assert one["augment"]["teacher"] == good[0].results["metrics"]
    assert one["metrics"]["val"]["all"] > one["before_finetune"]["val"]["all"] + 10
    both = cli("train", *weak, f"augment.teacher.checkpoint=[{good[0].out},{good[1].out}]")
    assert both.results["augment"]["teacher_name"] == "checkpoint x 2"


@pytest.mark.usefixtures("warm")
def test_a_users_network_teaches_once_its_class_is_named(cli):
    given = f"augment.teacher.checkpoint={cli('train', *ALONE, NET).out}"
    named = "augment.teacher.network._target_=own_classes.Net"
    assert cli("train", *TINY_WHOLE, given).refused(named)
    for setting in (named, NET):
        assert (
            cli("train", *TINY_WHOLE, given, setting).results["augment"]["teacher_name"]
            == "checkpoint"
        )


def test_no_teacher_has_trained_on_the_hold_out_or_an_evaluation_split(cli, tmp_path):
    first = cli("train", *TINY)
    seen = [len(torch.load(p)["seen"][0][1]) for p in tmp_path.glob("cache/train/*/model.pt")]
    assert seen == [432] * 3  # The student and its teachers, of 480 questions.
    second = cli("train", *TINY, f"augment.teacher.checkpoint={first.out}")
    assert "before_refit.pt" in second.stdout
    assert "holdout_seen" not in {warning["kind"] for warning in second.results["warnings"]}
    leaked = cli("train", *ALONE, "dataset.shift=priors").out
    assert cli("train", *TINY, f"augment.teacher.checkpoint={leaked}").refused("split test")


@pytest.mark.usefixtures("warm")
def test_the_student_as_its_own_teacher(cli):
    results = cli("train", *TINY, "augment.teacher=self").results
    assert (results["augment"]["teacher_name"], "teacher" in results["stages"]) == ("self", False)
