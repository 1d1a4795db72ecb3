"""recipe=auto: what it changes, where, and that it never saves a worse model."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import questions_of, split_of

from vqa_cl.evaluation.results import Predictions
from vqa_cl.prepare.splits import held_out, unit_to_hold_out
from vqa_cl.training.selection import Holdout, blended_state, least_epochs, planned_epochs


def test_training_lasts_while_the_curve_rises():
    assert [least_epochs(size, 128) for size in (30, 3000, 12_800, 10**6)] == [24, 21, 7, 7]
    assert planned_epochs([], 6) == planned_epochs([50] * 8, 6) == 8
    assert planned_epochs(range(9), 6) == 14  # It still rises, so a tenth epoch is at full rate.
    assert planned_epochs([*range(9), 8, 8, 8, 30, 40], 6) == 15  # The decay's rise adds none.
    assert planned_epochs(range(500), 6) == 120


def holdout_of(select):
    """Of 100 questions, a score of 50 has a standard error of 5."""
    return Holdout(split_of(*[(0, "Is it?", "no")] * 100), np.ones(100), select)


def model(name, balanced, accuracy=50, robust=0):
    return {"epoch": name, "scores": {"balanced": balanced, "accuracy": accuracy, "robust": robust}}


def test_an_epoch_is_chosen_only_for_more_than_noise():
    def kept(best, last, start=None):
        found = model("best", best), model("last", last), start and model("start", start)
        return holdout_of("auto").choose(*found)["epoch"]

    assert [kept(54, 50), kept(56, 50)] == ["last", "best"]
    assert [kept(54, 49, 50), kept(54, 50, 50), kept(54, 51, 50)] == ["start", "start", "last"]


def test_the_default_gives_up_no_plain_accuracy_and_select_robust_does():
    start, last = model("start", 40, 50, 33), model("last", 48, 46, 50)
    blends = [model("far", 49, 49, 49), model("half", 47, 50, 44), model("near", 46, 52, 41)]
    kept = {
        select: holdout_of(select).choose(last, last, start, blends)["epoch"]
        for select in ("auto", "balanced", "robust")
    }
    assert kept == {"auto": "half", "balanced": "far", "robust": "last"}
    assert holdout_of("robust").blends == ()
    lucky = [model("lucky", 44, 51)]
    assert holdout_of("auto").choose(last, last, start, lucky)["epoch"] == "lucky"
    before_a_refit = replace(holdout_of("auto"), refits=True)
    assert before_a_refit.choose(last, last, start, lucky)["epoch"] == "start"


def test_the_scores_of_a_hold_out():
    split = split_of(*[(0, "Is it?", "yes")] * 3, (0, "Is it?", "no"))
    holdout = Holdout(split, np.array([1, 1, 1, 3]), "auto")
    scores = holdout.scores(Predictions(split.questions, ["yes"] * 4))
    assert scores == pytest.approx({"accuracy": 75, "robust": 50, "balanced": 60})


def test_a_blend_mixes_weights_and_keeps_the_last_of_anything_else():
    start = {"weight": torch.tensor([0.0, 4.0]), "count": torch.tensor(1)}
    end = {"weight": torch.tensor([4.0, 0.0]), "count": torch.tensor(9)}
    state = blended_state(start, end, 0.75)
    assert (state["weight"].tolist(), state["count"].item()) == ([3, 1], 9)


def test_the_hold_out_resembles_the_evaluation_split():
    rows = [(image, f"Is it w{n}?", "no") for image in range(20) for n in (0, 1, 2, 3, 3)]
    train = questions_of(*rows)
    same, new = (questions_of((image, "Why?", "no")) for image in (3, 99))
    assert [unit_to_hold_out(train, [split]) for split in (same, new)] == ["questions", "images"]
    mask = held_out(train, 0.25, "questions")
    rest, held = (train.select(side.nonzero()[0]) for side in (~mask, mask))
    pairs = [set(zip(q.image[:], q.text[:], strict=True)) for q in (rest, held)]
    assert (len(pairs[0]), len(pairs[1]), pairs[0] & pairs[1]) == (60, 20, set())
    assert np.isin(held.image.names, rest.image.names).mean() > 0.8
