"""Baselines, warnings and the hold-out."""

import pickle

import numpy as np
import pytest
import torch
from helpers import BLIND, LEARNING, TINY, assert_same_run, weights_in, write_csv
from stopping import killed_at

from vqa_cl.augment.kddaug.pairs import Pairs
from vqa_cl.cli import main


def kinds_in(run):
    return {warning["kind"] for warning in run.results["warnings"]}


def test_a_run_has_its_baselines_and_the_harmonic_mean_only_where_priors_change(cli):
    larger = (*TINY, "dataset.world.eval_images=150")
    run = cli("train", *larger, "augment.teacher=self")
    results, (test, val) = run.results, (run.results["metrics"][s]["all"] for s in ("test", "val"))
    assert results["harmonic_mean"]["metrics"] == pytest.approx(2 * test * val / (test + val))
    assert results["baselines"]["val"]["prior"] > results["baselines"]["test"]["prior"] + 15
    assert all(word in run.stdout for word in ("inverted prior", "HM", "(saved)"))
    assert sum(results["epochs"][-1]["kinds"].values()) == results["epochs"][-1]["trained_on"]
    again = cli("eval", f"checkpoint={run.out}").results["harmonic_mean"]
    assert again["metrics"] == results["harmonic_mean"]["metrics"]
    assert not cli("train", *larger, "dataset.world.skew=1", "augment=none").results[
        "harmonic_mean"
    ]


@pytest.mark.usefixtures("warm")
def test_harm_is_named_and_the_hold_out_undoes_it(cli):
    only_one = ("augment.method._target_=own_classes.Changed", "+augment.method.answers=['1']")
    harmful = (
        *LEARNING,
        *only_one,
        "curriculum=none",
        "finetune.lr=0.1",
        "finetune.batch_size=32",
        "holdout=0.2",
        "select=last",
    )
    harmed = cli("train", *harmful)
    assert kinds_in(harmed) == {"finetune_harmed"}
    assert "Fine-tuning lowered" in harmed.stderr
    assert not kinds_in(cli("train", *harmful, "finetune.lr=0"))

    kept = cli("train", *harmful, "select=balanced")
    assert kept.results["selected"] == {"by": "balanced", "stage": "finetune", "epoch": 0}
    assert (kept.results["metrics"], kinds_in(kept)) == (
        kept.results["before_finetune"],
        set(),
    )
    assert cli("eval", f"checkpoint={kept.out}").results["metrics"] == kept.results["metrics"]


def test_the_best_epoch_on_the_hold_out_is_kept_whatever_the_test_split_says(cli, tmp_path):
    rng = np.random.default_rng(0)
    rows = [(key, f"Is it w{rng.integers(9)}?", rng.choice(["yes", "no"])) for key in range(200)]
    settings = (
        *BLIND,
        f"dataset.root={tmp_path}",
        "train.epochs=6",
        "train.lr=0.05",
        "train.warmup=0",
        "train.decay=none",
        "holdout=0.25",
        "select=accuracy",
    )
    write_csv(tmp_path / "train.csv", rows)
    runs = []
    for answer in ("yes", "no"):
        write_csv(tmp_path / "test.csv", [(900, "Is it w1?", answer)])
        runs.append(cli("train", *settings))
    results = runs[0].results
    scores = [epoch["holdout"]["accuracy"] for epoch in results["epochs"]]
    assert (results["epochs"][0]["pool"], results["selected"]["epoch"]) == (
        150,
        1 + np.argmax(scores),
    )
    assert results["selected"]["epoch"] < 6
    shorter = cli("train", *settings, "select=last", f"train.epochs={results['selected']['epoch']}")
    for other in (runs[1], shorter):
        torch.testing.assert_close(weights_in(runs[0].out), weights_in(other.out), atol=0, rtol=0)
    assert cli("train", *settings, "holdout=0").refused("holdout=auto")


def test_no_held_out_image_reaches_the_pool(cli, tmp_path):
    short = "augment.teacher=self", "finetune.epochs=1"
    assert cli("train", *TINY, *short, "holdout=0.5", "augment.max_pairs=null").status == 0
    (pairs,) = (Pairs.load(path.parent) for path in tmp_path.glob("cache/pair/*/pairs.npz"))
    assert len(set(pairs.image)) == 60


@pytest.mark.usefixtures("warm")
def test_a_checkpoint_that_saw_the_hold_out_is_named(cli):
    for share, seen in ((0, True), (0.2, False)):
        start = cli("train", *TINY, f"holdout={share}").out
        run = cli("train", *TINY, "holdout=0.2", f"model.checkpoint={start}")
        assert ("holdout_seen" in kinds_in(run)) == seen


@pytest.mark.usefixtures("warm")
def test_an_official_pool_loses_its_pairs_on_held_out_images(cli, tmp_path):
    target = np.float32([1, 0])
    pool = [
        {"q_id": "other_aug_1", "img_id": key, "question": "Is it?", "logits": target}
        for key in range(1, 121)
    ]
    (tmp_path / "pool.pkl").write_bytes(pickle.dumps(pool))
    (tmp_path / "trainval_label2ans.pkl").write_bytes(pickle.dumps(["yes", "no"]))
    run = cli(
        "train", *TINY, "augment=official", f"augment.file={tmp_path / 'pool.pkl'}", "holdout=0.25"
    )
    assert run.results["epochs"][-1]["pool"] == 90


def test_a_cut_split_keeps_its_share_of_rare_answers(cli, tmp_path):
    rows = [(key, "What?", f"rare{key}" if key % 2 else "dog") for key in range(1000)]
    write_csv(tmp_path / "train.csv", rows[:1])
    write_csv(tmp_path / "val.csv", rows)
    run = cli("train", *BLIND, f"dataset.root={tmp_path}", "dataset.max_questions=200")
    assert run.results["baselines"]["val"]["vocabulary_ceiling"] == pytest.approx(50, abs=8)


@pytest.mark.usefixtures("warm")
def test_a_nearly_empty_epoch_is_named(cli):
    starving = (*TINY, "augment=none", "curriculum=cl", "curriculum.p=0.01")
    assert "epoch_nearly_empty" in kinds_in(cli("train", *starving))


@pytest.mark.usefixtures("warm")
def test_selection_and_replay_resume_exactly(cli, tmp_path):
    settings = (
        *LEARNING,
        "train.epochs=4",
        "augment.teacher=self",
        "holdout=0.2",
        "select=balanced",
        "finetune.replay=0.5",
        "curriculum=infobatch",
        "finetune.epochs=4",
        "finetune.batch_size=64",
    )
    whole = cli("train", *settings)
    killed_at(30, cli, *settings, "save_minutes=0", out=tmp_path / "stopped")
    assert main(["train", f"resume={tmp_path / 'stopped'}"]) == 0
    assert_same_run(whole.out, tmp_path / "stopped")
