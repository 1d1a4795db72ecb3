"""What other tools write is scored rightly, with no setting."""

import json

import pytest
from records import questions_in, save, single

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
    ],
)
def test_a_sentence_counts_by_the_one_answer_that_it_names(score, question, true, reply, right):
    others = [("What colour is it?", "blue"), ("What colour is it?", "dark red")]
    others += [("Where is the cup?", "table"), ("Which thing?", "cup"), ("Is it?", "no")]
    rows = [{"question": q, "answer": a, "prediction": "x"} for q, a in others]
    rows.append({"question": question, "answer": true, "prediction": reply})
    assert score(rows, None) == 100 * right / len(rows)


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
