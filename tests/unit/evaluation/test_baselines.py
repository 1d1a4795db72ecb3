"""Baselines, warnings and the hold-out."""

import numpy as np
import pytest
from helpers import questions_of

from vqa_cl.data.text import QUESTION_TYPES
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.evaluation.baselines import baselines, prior_shift, priors_of, shifted_weights
from vqa_cl.prepare.splits import held_out

TRAIN = questions_of(
    *((0, "Is it red?", answer) for answer in ("yes", "yes", "yes", "no")),
    *((0, "How many?", answer) for answer in ("2", "2", "1", "3")),
)
ASKED = questions_of(
    *((0, "Is it red?", answer) for answer in ("yes", "no", "no", "no")),
    (0, "How many?", "2"),
    (0, "How many?", ["9"] * 8 + ["1"] * 2),
    (0, "Why?", "yes"),
    (0, "Why?", "rain"),
)


def test_baselines_worked_example():
    found = baselines(ASKED, priors_of(TRAIN), Vocabulary([], ["1", "2", "no", "yes"]))
    # Two of ten people give 0.6. An unknown type gets the commonest answers of all, yes and 2.
    assert found == pytest.approx(
        {"prior": 300 / 8, "inverted_prior": 360 / 8, "vocabulary_ceiling": 660 / 8}
    )


@pytest.mark.slow
def test_a_shift_is_the_share_of_answers_that_moved_beyond_chance():
    rng, openings = np.random.default_rng(0), sorted(QUESTION_TYPES)

    def drawn(size, yes):
        return questions_of(
            *(
                (0, f"{rng.choice(openings)} z", "yes" if rng.random() < yes else "no")
                for _ in range(size)
            )
        )

    train = drawn(8000, 0.7)
    assert prior_shift(train, drawn(200, 0.7), priors_of(train)) < 0.04
    assert prior_shift(train, drawn(8000, 0.2), priors_of(train)) == pytest.approx(0.5, abs=0.06)


def test_under_shifted_weights_the_commonest_answer_is_rare():
    rows = [(0, "Is it?", "yes")] * 15 + [(0, "Is it?", "no")] * 5 + [(0, "Why?", "x")] * 4
    questions = questions_of(*rows)
    weights = shifted_weights(questions, priors_of(questions))
    assert weights[0] / weights[15] == pytest.approx(0.1)
    assert (weights[:20].sum(), weights[20:].sum()) == pytest.approx((20, 4))


def test_a_hold_out_shares_no_image_with_the_rest():
    train = questions_of(*((row % 20, "Is it?", "no") for row in range(60)))
    mask = held_out(train, 0.25, "images")
    rest, held = (train.select(side.nonzero()[0]) for side in (~mask, mask))
    assert (len(rest), len(held), set(rest.image.names) & set(held.image.names)) == (45, 15, set())
