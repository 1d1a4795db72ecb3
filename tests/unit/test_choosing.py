"""The rules of `select` and `audit`, on worked examples."""

import numpy as np
import pytest
from helpers import questions_of
from scipy.stats import mannwhitneyu

from vqa_cl.api import Chosen, CurriculumSampler
from vqa_cl.choosing import rules
from vqa_cl.choosing.mix import mixes
from vqa_cl.choosing.repeats import repeats_in
from vqa_cl.choosing.suspects import auroc, suspicion, trust_in
from vqa_cl.data.questions import Questions, Record
from vqa_cl.models.base import Assessment
from vqa_cl.pipeline.judge import folds_of
from vqa_cl.pipeline.judge_setup import fold_groups, has_open_replies


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def verdicts(expected, earned=None, features=None):
    expected = np.array(expected, np.float32)
    earned = expected.round() if earned is None else np.array(earned)
    return Assessment(1 - expected, expected, earned, np.zeros(len(expected), int), features)


def test_learnable_takes_the_least_sure_of_those_answered_right(rng):
    judged = verdicts([0.9, 0.4, 0.6, 0.1, 0.3, 0.5], earned=[1, 0.9, 1, 0, 0, 0.6])
    assert rules.learnable(judged, rng).tolist() == [1, 2, 0, 5, 4, 3]


def test_balanced_takes_the_surest_fifth_of_each_type_and_answer(rng):
    rows = [("Is it?", "yes")] * 20 + [("Is it?", "no")] * 10 + [("Are they?", "no")] * 5
    questions = questions_of(*((n, *row) for n, row in enumerate([*rows, ("Is it?", "maybe")])))
    order = rules.balanced(verdicts(np.linspace(0, 1, 36)), questions, rng)
    assert sorted(order[:7]) == [16, 17, 18, 19, 28, 29, 34]
    assert order[-1] == 35


def test_clusters_cover_a_small_group_that_chance_would_miss(rng):
    groups = np.repeat([0, 1, 2], [500, 90, 10])
    features = (10 * np.eye(3)[groups] + rng.normal(0, 0.1, (600, 3))).astype(np.float32)
    order = rules.clusters(verdicts(np.zeros(600), features=features), rng)
    assert sorted(order) == [*range(600)]
    assert {*groups[order[:20]]} == {0, 1, 2}
    assert np.bincount(groups[order[:300]]) == pytest.approx([250, 45, 5], abs=12)


def test_gaps_adds_what_the_chosen_rows_do_not_teach_and_never_what_cannot_be_learnt(rng):
    topic = np.repeat(np.arange(6), [900, 10, 10, 10, 10, 60])

    def learn(chosen):
        return verdicts(np.isin(topic, topic[chosen]) & (topic < 5))

    order = rules.gaps(verdicts(topic < 5), 100, learn, rng)
    assert sorted(order) == [*range(1000)]
    assert {*topic[order[:100]]} == {0, 1, 2, 3, 4}


def test_a_rare_answer_ranks_below_a_clear_error_and_above_a_right_answer():
    answers = ["yes"] * 300 + ["no"] * 300 + ["a heron"]
    questions = questions_of(*((n, "What?", answer) for n, answer in enumerate(answers)))
    expected = np.full(601, 0.9)
    expected[[7, 600]] = 1e-5, 0
    assert np.argsort(-suspicion(verdicts(expected), questions))[:2].tolist() == [7, 600]


def test_auroc_is_the_mann_whitney_statistic(rng):
    wrong = rng.random(200) < 0.3
    scores = rng.integers(9, size=200) + 2.0 * wrong
    pairs = wrong.sum() * (~wrong).sum()
    assert auroc(scores, wrong) == pytest.approx(
        mannwhitneyu(scores[wrong], scores[~wrong]).statistic / pairs
    )


def test_trust():
    planted = np.isin(np.arange(10), [0, 2, 3, 9])
    assert trust_in(-np.arange(10.0), planted) == (10, 4, pytest.approx(16 / 24), 3, {4: 3})


def test_duplicates_and_contradictions():
    long = "it is a large bird with"
    questions = questions_of(
        (1, "Is it red?", "yes"),
        (1, "is it  red", "Yes"),
        (1, "Is it red?", "no"),
        (2, "Is it red?", "no"),
        (3, "What is 2+3?", "5"),
        (3, "What is 2-3?", "-1"),
        (4, "Describe it.", f"{long} a beak"),
        (4, "Describe it.", f"{long} wings"),
        (5, "What is it?", ["cup", "cup", "mug"]),
        (5, "What is it?", ["mug", "mug", "cup"]),
    )
    assert sorted(repeats_in(questions)) == [
        ("contradiction", 0, 2),
        ("contradiction", 1, 2),
        ("contradiction", 2, 0),
        ("duplicate", 1, 0),
    ]


def test_the_same_words_with_other_options_are_another_question():
    records = [Record(n, "1", "Which?", [a], options=[a, "z"]) for n, a in enumerate("xy")]
    assert not [*repeats_in(Questions.from_records(records, "rows"))]


def test_copies_of_a_question_share_a_fold():
    questions = questions_of(*((n % 20, "Is it red?", "no") for n in range(60)))
    folds = folds_of(fold_groups(questions), 3, seed=0).reshape(3, 20)
    assert (folds == folds[0]).all()
    assert sorted(np.bincount(folds[0])) == [6, 7, 7]


@pytest.mark.parametrize(
    ("answer", "is_open"), [("red", False), ("word {}", True), ("a b c d e f g", True)]
)
def test_replies_are_open_if_long_or_unique(answer, is_open):
    rows = [(n, "What?", answer.format(n)) for n in range(9)]
    assert has_open_replies(questions_of(*rows)) == is_open


def test_the_mix_names_sources_by_the_pictures_folders():
    rows = [(f"{'coco' if n < 6 else 'gqa'}/x/{n}.jpg", "Is it?", "no") for n in range(8)]
    found = mixes(questions_of(*rows), np.arange(8) >= 4, by=[])
    assert found == {"source": (25, [("coco", 75, 50), ("gqa", 25, 50)])}


def test_the_curriculum_starts_on_the_chosen_rows_and_widens():
    ranks = np.arange(2000)[::-1] / 2000
    sampler = CurriculumSampler(Chosen(start=0.2, ramp=0.5), 2000, epochs=4, reference=ranks)
    seen = [sorted(sampler) for _ in sampler.epochs()]
    assert seen == [[*range(start, 2000)] for start in (1600, 800, 0, 0)]
