"""What other tools write is scored rightly, with no setting."""

import json

import pytest
from records import questions_in, save, single, splits_in

from vqa_cl.errors import UserError
from vqa_cl.formats.tables.paths import follow, steps_of

RECORD = {"turns": [{"by": "a", "Said Text": ["x", "y"]}, {"by": "b", "said_text": ["z"]}]}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (".turns[0].by", "a"),
        (".turns.1.by", "b"),
        (".turns[-1].by", "b"),
        (".turns.by", ["a", "b"]),
        (".turns.said_text", ["x", "y", "z"]),
        (".turns[by=b].said_text", "z"),
        (".turns[by!=b].said_text", ["x", "y"]),
        (".turns[2].by", None),
        (".turns[by=c].by", None),
    ],
)
def test_a_path_into_nested_records(path, value):
    assert follow(RECORD, steps_of(path)) == value


def test_a_benchmark_file_may_name_a_path(score, tmp_path):
    rows = [{"out": [{"text": "red"}], "gold": {"all": [{"text": t}]}} for t in ("red", "blue")]
    mine = save(
        tmp_path / "mine.yaml", "fields:\n  prediction: out[0].text\n  answer: gold.all.text\n"
    )
    assert score(rows, None, benchmark=str(mine)) == 50


def result(text, kind="textarea", name="answer"):
    key = "choices" if kind == "choices" else "text"
    return {"from_name": name, "type": kind, "value": {key: [text]}}


def task(number, *annotations, **more):
    data = {"image": f"/data/upload/1/{number}.png", "question": "Which?"}
    return {"id": number, "data": data, "annotations": list(annotations), **more}


@pytest.mark.parametrize("kind", ["textarea", "choices"])
@pytest.mark.parametrize("name", ["answer", "antwort"])
def test_label_studios_export(tmp_path, kind, name):
    def by(text, **more):
        span = {"from_name": "aspect", "type": "labels", "value": {"text": "Which"}}
        return {"result": [span, result(text, kind, name)], "was_cancelled": False, **more}

    tasks = [
        task(1),
        task(2, by("draft", was_cancelled=True), by("red")),
        task(3, by("blue"), by("navy")),
    ]
    records = questions_in(save(tmp_path / "a.json", tasks)).records()
    assert [(r.id, r.answers) for r in records] == [(2, ["red"]), (3, ["blue", "navy"])]


def test_label_studios_predictions_and_a_comment_beside_the_answer(score):
    truth = {"result": [result("blue", name="comment"), result("red")]}
    tasks = [
        task(number, truth, predictions=[{"result": [result(said)]}])
        for number, said in enumerate(("red", "blue"))
    ]
    assert score(tasks, None) == 50


def test_label_studios_controls_are_not_guessed_between(score):
    truth = {"result": [result("red", "choices", "colour"), result("fine", name="comment")]}
    said = [{"result": [result("red", "choices", "colour")]}]
    tasks = [task(number, truth, predictions=said) for number in (1, 2)]
    with pytest.raises(UserError, match="colour and comment could each be") as refusal:
        score(tasks, None)
    assert score(tasks, None, answer=str(refusal.value).split('"')[1]) == 100


def test_a_mistyped_key_in_a_test_is_refused(score):
    rows = [{"prediction": "x", "gold": [{"kind": "bad", "text": "x"}, {"text": "y"}]}]
    assert score(rows, None, answer="gold[kind!=bad].text") == 0
    with pytest.raises(UserError, match="knd"):
        score(rows, None, answer="gold[knd!=bad].text")


def swift(said, true, earlier=()):
    texts = [*earlier, "<image>Which?", said]
    messages = [
        {"role": ("user", "assistant")[turn % 2], "content": text, "loss": None}
        for turn, text in enumerate(texts)
    ]
    return {"response": said, "labels": true, "logprobs": None, "messages": messages}


def test_ms_swifts_results_count_each_records_last_reply(score):
    rows = [swift("red", "red", ["Hello?", "Hello"]), swift("red", "blue")]
    assert score(rows, None, names=("results.jsonl", "")) == 50
    assert score.results.metrics["predictions"]["questions"] == 2


@pytest.mark.parametrize(
    "row",
    [
        swift("red", "red;crimson") | {"images": ["a.png"]},
        task(1, {"result": [result("red;crimson")]}),
    ],
    ids=["ms_swift", "label_studio"],
)
def test_a_tools_cell_that_may_hold_several_answers_is_refused(tmp_path, row):
    root = save(tmp_path / "a/train.json", [row]).parent
    with pytest.raises(UserError, match=r"dataset\.answer_separator=semicolon"):
        splits_in(root)
    for separator, answers in (("semicolon", ["red", "crimson"]), ("none", ["red;crimson"])):
        (record,) = splits_in(root, answer_separator=separator)["train"].records()
        assert record.answers == answers


def test_only_a_published_benchmark_is_spared_that_refusal(score, tmp_path):
    said = ("red;crimson",)
    assert score(said, single(*said), benchmark="slake") == 100
    mine = save(tmp_path / "mine.yaml", "several_layouts: true")
    with pytest.raises(UserError, match="may hold several answers"):
        score(said, single(*said), benchmark=str(mine))


def test_a_result_without_a_label_is_not_scored_against_itself(score):
    assert score([swift("red", "red"), swift("red", "blue"), swift("red", None)], None) == 50
    with pytest.raises(UserError):
        score([swift("red", None), swift("blue", None)], None)


def test_a_copy_of_the_prediction_is_never_the_truth_or_offered_as_it(score):
    rows = [swift("red", "red") | {"mine": "red"}, swift("red", "blue") | {"mine": "red"}]
    rows = [{"gold" if key == "labels" else key: v for key, v in row.items()} for row in rows]
    with pytest.raises(UserError, match=r"no truth.*gold") as refusal:
        score(rows, None, prediction="response")
    assert not any(name in str(refusal.value) for name in ("assistant", "mine", "response"))
    assert score(rows, None, prediction="response", answer="gold") == 50


def log(column, scores):
    pairs = [("Paris", "paris"), ("colour", "color"), ("100", "102"), ("red", "blue")]
    return [
        {"doc_id": number, "target": true, "filtered_resps": [said], column: own}
        for number, ((true, said), own) in enumerate(zip(pairs, scores, strict=True))
    ]


@pytest.mark.parametrize(
    ("column", "scores", "metric"),
    [
        ("relaxed_accuracy", [1, 0, 1, 0], "relaxed"),
        ("anls", [1, 5 / 6, 2 / 3, 0], "anls"),
        ("exact_match", [0, 0, 0, 0], "exact"),
    ],
)
def test_a_log_is_scored_by_the_metric_of_its_own_scores(score, column, scores, metric):
    assert score(log(column, scores), None) == 25 * sum(scores)
    assert score.metric == metric
    assert "own_scores" not in [warning.kind for warning in score.warnings]


@pytest.mark.parametrize(
    ("column", "scores"),
    [
        ("anls_score", [1, 5 / 6, 2 / 3, 0]),
        ("ANLS", [100, 83.33, 66.67, 0]),
        ("anls", [None, 5 / 6, 2 / 3, 0]),
        ("metrics", [{"anls": own} for own in (1, 5 / 6, 2 / 3, 0)]),
    ],
)
def test_own_scores_in_other_forms(score, column, scores):
    assert score(log(column, scores), None) == 62.5


@pytest.mark.parametrize("more", ["['maroon', 'crimson']", "maroon;crimson"])
def test_joined_columns_may_each_hold_several_answers(score, more):
    rows = [{"prediction": said, "answer": "red", "alt_answers": more} for said in ("crimson", "x")]
    assert score(rows, None, names=("a.csv", ""), answer="answer+alt_answers") == 50


@pytest.mark.parametrize(
    "cells",
    [
        {"answer": "red", "Answer (2)": "crimson"},
        {"answer": "red", "answer_b": "crimson"},
        {"answer": "red\ncrimson"},
        {"answer": "red / crimson"},
    ],
)
def test_what_may_be_further_answers_is_refused_with_a_setting(score, cells):
    with pytest.raises(UserError, match=r"add dataset\."):
        score([{"prediction": "crimson", **cells}] * 2, None)


@pytest.mark.parametrize("true", ["60 km/h", "n/a", "AT&amp;T inc"])
def test_a_mark_inside_one_answer_divides_nothing(score, true):
    assert score([{"prediction": said, "answers": true} for said in (true, "x")], None) == 50


def test_own_scores_that_differ_from_ours_are_pointed_out(score):
    assert score(log("anls", [1, 5 / 6, 2 / 3, 0]), None, metric="vqa") == 25
    assert "metric=anls gives them" in score.warnings[0]
    assert score(log("correct", [True] * 4), None) == 25
    assert "mean of 100.00" in score.warnings[0]


@pytest.mark.parametrize(
    ("question", "true", "reply", "right"),
    [
        ("What colour is the cup?", "red", "The cup is red.", True),
        ("What colour is the cup?", "red", "It's red", True),
        ("What colour is the cup?", "red", "It could be blue. Answer: **Red**", True),
        ("What colour is the cup?", "red", "It is not blue, it is red.", True),
        ("What colour is the cup?", "red", "The cup on the table is red.", True),
        ("How many cups are there?", "2", "There are two cups.", True),
        ("Is it full?", "no", "No, the cup is empty.", True),
        ("Is it full?", "yes", "No, the cup is empty.", False),
        ("What colour is the cup?", "red", "The cup is blue.", False),
        ("What colour is the cup?", "red", "The cup isn't red.", False),
        ("What colour is the cup?", "red", "It is red or green.", False),
        ("What colour is the cup?", "red", "It is red and blue.", False),
        ("What colour is the cup?", "red", "It is dark red.", False),
        ("What colour is the cup?", "red", "light red", False),
        ("What colour is the cup?", "red", "The cup is red, blue and green.", False),
        ("What colour is the cup?", "red", "The cup is blue and the plate is red.", False),
        ("What colour is the cup?", "red", "The cup is red in color. It is full.", True),
        ("Is the cup red or green?", "red", "The cup is red.", True),
        ("Is the cup red or green?", "red", "The cup is green and red.", False),
        ("Is the cup red or green?", "red", "The red cup is missing.", False),
        ("What is on the sofa?", "dog", "A dog is on the sofa.", True),
        ("What is on the sofa?", "sofa", "A dog is on the sofa.", False),
        ("What is he doing?", "surfing", "The man is surfing in the sea.", True),
        ("What does he hold?", "umbrella", "He holds an umbrella.", True),
        ("Where is it?", "on table", "It is under the table.", False),
        ("What is it?", "trash", "trash can", False),
        ("What is it?", "dog", "It is a hot dog.", False),
        ("What fruit is it?", "apple", "There is no apple in the picture.", False),
        ("How many cats?", "3", "Three cats.", True),
        ("How many cats?", "0", "There are no cats.", True),
        ("How many dogs?", "2", "There are 2 cats and 7 dogs.", False),
        ("Is there a dog?", "yes", "Yes there is a dog, but no cat.", True),
        ("Is there a dog?", "no", "Yes there is a dog, but no cat.", False),
        ("Is there a dog?", "no", "There is no dog.", True),
        ("Is there a dog?", "no", "I have no idea.", False),
    ],
)
def test_a_sentence_counts_if_it_gives_only_the_answer(score, question, true, reply, right):
    rows = [{"question": question, "answer": true, "prediction": reply}]
    assert score(rows, None, prediction="prediction") == 100 * right


def test_an_official_or_exact_score_takes_a_sentence_whole_and_says_what_that_costs(score):
    for how in ({"metric": "exact"}, {"benchmark": "gqa"}):
        assert score(("It is red.", "blue"), single("red", "blue"), **how) == 50
        assert "50.00 would be 100.00" in score.warnings[0]


@pytest.mark.parametrize("printed", [json.dumps, repr])
def test_chats_as_text_in_a_csv(tmp_path, printed):
    turns = [{"role": "user", "content": '<image>Is it "red", or not?'}]
    turns.append({"role": "assistant", "content": "Yes,\nit is"})
    rows = [{"messages": printed(turns), "images": printed(["a.png"])}]
    (record,) = questions_in(save(tmp_path / "a.csv", rows)).records()
    assert (record.image, record.question) == ("a", 'Is it "red", or not?')
    assert record.answers == ["Yes, it is"]
