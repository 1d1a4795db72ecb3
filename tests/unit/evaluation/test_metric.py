import json

import pytest
from helpers import questions_of
from hypothesis import given
from hypothesis import strategies as st
from records import truth_in

from vqa_cl.data.text import normalise_answer
from vqa_cl.evaluation.metric import accuracy, question_accuracy


@pytest.fixture(scope="module")
def official(shared):
    return json.loads((shared / "reference/vqa_scores.json").read_text())


def test_every_official_normal_form(official):
    assert {text: normalise_answer(text) for text in official["normalised"]} == official[
        "normalised"
    ]


def test_every_question_scores_as_officially(shared, official):
    questions = truth_in(shared / "data/vqa_v2_sample/test_annotations.json.gz")
    given = {
        e["question_id"]: e["answer"]
        for e in json.loads((shared / "reference/vqa_predictions.json").read_text())
    }
    ours = 100 * question_accuracy(questions, [given[key] for key in questions.ids])
    by_id = dict(zip(map(str, questions.ids), ours, strict=True))
    assert by_id == pytest.approx(official["per_question"], abs=1e-4)


@pytest.mark.parametrize(
    ("humans", "prediction", "expected"),
    [
        (["yes"] * 10, " yes\n", 1),
        (["yes"] * 10, "Yes", 0),  # Unanimous answers are compared as written.
        (["yes"] * 9 + ["no"], "Yes.", 1),
        (["two"] + ["3"] * 9, "2", 0.3),
        (["2"] * 3 + ["3"] * 7, "two", 0.9),
        (["The Dog"], "dog", 1),
        (["dog"], "cat", 0),
        (["2"], "2.0", 1),
        (["A"], "", 0),
    ],
)
def test_worked_examples(humans, prediction, expected):
    assert question_accuracy(questions_of((1, "what", humans)), [prediction]) == pytest.approx(
        [expected]
    )


@given(st.lists(st.lists(st.sampled_from("xyz"), min_size=2, max_size=10), min_size=1, max_size=5))
def test_the_closed_form_is_the_mean_over_leave_one_out_sets(rows):
    expected = [
        sum(min(1, (row[:n] + row[n + 1 :]).count("x") / 3) for n in range(len(row))) / len(row)
        for row in rows
    ]
    questions = questions_of(*((1, "what", row) for row in rows))
    assert question_accuracy(questions, ["x"] * len(rows)) == pytest.approx(expected)


def test_an_answer_type_without_questions_has_no_accuracy():
    questions = questions_of((1, "is it", "yes"), (1, "is it red", "no"), (1, "what", "cup"))
    assert accuracy(questions, ["yes", "yes", "cup"]).metrics == pytest.approx(
        {"all": 200 / 3, "yes/no": 50, "number": None, "other": 100, "questions": 3}
    )
