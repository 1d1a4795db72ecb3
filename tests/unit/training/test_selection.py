"""recipe=auto: what it changes, where, and that it never saves a worse model."""

import numpy as np
from helpers import questions_of, split_of

from vqa_cl.prepare.splits import held_out, unit_to_hold_out
from vqa_cl.training.selection import Holdout, least_epochs, planned_epochs


def test_training_lasts_while_the_curve_rises():
    assert [least_epochs(size, 128) for size in (30, 3000, 12_800, 10**6)] == [24, 21, 7, 7]
    assert planned_epochs([], 6) == planned_epochs([50] * 8, 6) == 8
    assert planned_epochs(range(9), 6) == 14  # It still rises, so a tenth epoch is at full rate.
    assert planned_epochs([*range(9), 8, 8, 8, 30, 40], 6) == 15  # The decay's rise adds none.
    assert planned_epochs(range(500), 6) == 120


def test_an_epoch_is_chosen_only_for_more_than_noise():
    holdout = Holdout(split_of(*[(0, "Is it?", "no")] * 100), {}, "auto")

    def kept(best, last, start=None):
        named = {"best": best, "last": last, "start": start}
        found = [s and {"epoch": name, "scores": {"balanced": s}} for name, s in named.items()]
        return holdout.choose(*found)["epoch"]

    # Of 100 questions, a score of 50 has a standard error of 5.
    assert [kept(54, 50), kept(56, 50)] == ["last", "best"]
    assert [kept(54, 49, 50), kept(54, 50, 50), kept(54, 51, 50)] == ["start", "start", "last"]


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
