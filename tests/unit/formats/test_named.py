"""A name that the user gave must exist, and no row or answer is passed over in silence."""

import json

import pytest
from records import save, single, splits_in

from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.declared import Columns


def marked(*marks, column="split"):
    return [
        row | {column: mark} for row, mark in zip(single(*"x" * len(marks)), marks, strict=True)
    ]


def sizes(root, **settings):
    return {name: len(split) for name, split in splits_in(root, **settings).items()}


def as_columns(rows):
    """What pandas writes by default."""
    return {name: {str(n): row[name] for n, row in enumerate(rows)} for name in rows[0]}


def as_lists(rows):
    return {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}


def nested(rows):
    return [
        {k: v for k, v in r.items() if k != "split"} | {"meta": {"Split": r["split"]}} for r in rows
    ]


@pytest.mark.parametrize("form", [as_columns, as_lists, nested])
def test_a_column_of_splits_is_found_anywhere_in_the_file(tmp_path, form):
    rows = [{"note": "x" * 100} | row for row in marked(*["train"] * 800, *["test"] * 200)]
    save(tmp_path / "a/train.json", json.dumps(form(rows)))
    save(tmp_path / "a/val.json", json.dumps(as_columns([{"note": "x" * 70_000} | single("x")[0]])))
    assert sizes(tmp_path / "a") == {"train": 800, "test": 200, "val": 1}


@pytest.mark.parametrize("others", [["train"] * 5, ["train"] * 3 + ["test"] * 2])
def test_rows_marked_test_are_not_trained_on_though_another_file_marks_training(tmp_path, others):
    save(tmp_path / "a/train.csv", marked(*["train"] * 3, *["test"] * 2))
    save(tmp_path / "a/val.csv", marked(*others))
    assert sizes(tmp_path / "a") == {"train": 3, "test": 2, "val": 5}


def test_marks_that_every_split_has_in_the_same_shares_are_from_an_earlier_split(tmp_path):
    for name in ("train", "test"):
        save(tmp_path / f"a/{name}.csv", marked(*["train"] * 160, *["test"] * 40))
    assert sizes(tmp_path / "a") == {"train": 200, "test": 200}
    assert sizes(tmp_path / "a", columns=Columns(split="split"))["train"] == 160


def test_the_annotations_may_mark_the_splits(tmp_path):
    rows = [{"question_id": n} | row for n, row in enumerate(marked("train", "test", "train"))]
    for name, keys in (("questions", ("image", "question")), ("annotations", ("answer", "split"))):
        own = [{key: row[key] for key in ("question_id", *keys)} for row in rows]
        save(tmp_path / f"a/train_{name}.json", own)
    assert sizes(tmp_path / "a") == {"train": 2, "test": 1}


def test_a_column_of_splits_under_another_name_or_after_an_odd_row(tmp_path):
    save(tmp_path / "a/train.csv", marked("train", "test", column="Dataset Split"))
    assert sizes(tmp_path / "a") == {"train": 1, "test": 1}
    rows = nested(marked("train", "train", "test"))
    rows[0]["meta"] = "none"
    save(tmp_path / "b/train.json", rows)
    with pytest.raises(UserError, match="split"):
        sizes(tmp_path / "b")


@pytest.mark.parametrize("field", ["split", "program", "context", "question_type", "options"])
def test_a_mistyped_column_is_refused(tmp_path, field):
    save(tmp_path / "a/train.csv", marked("train", "test", column="usage"))
    with pytest.raises(UserError, match=f"dataset.columns.{field}=useage.*usage"):
        sizes(tmp_path / "a", columns=Columns(**{field: "useage"}))


@pytest.mark.parametrize(
    ("declared", "wrong"),
    [
        ("fields: {answer: reviewd}", "reviewd"),
        ("fields: {split: useage}", "useage"),
        ("fields: {split: usage}\nsplit_values: {a: train, bb: test}", "bb"),
        ("splits: {train: train.csv, test: tset.csv}", "tset.csv"),
        ("unscored: {skp: yes}", "skp"),
        ("categories: [topik]", "topik"),
    ],
)
def test_so_is_a_mistyped_name_in_a_benchmark_file(tmp_path, declared, wrong):
    save(tmp_path / "a/train.csv", marked("a", "b", column="usage"))
    mine = save(tmp_path / "mine.yaml", declared)
    with pytest.raises(UserError, match=wrong):
        sizes(tmp_path / "a", benchmark=str(mine))


def test_and_when_predictions_are_scored(score, tmp_path):
    truth = [row | {"reviewed": "red"} for row in single("old")]
    mine = save(tmp_path / "mine.yaml", "fields: {answer: reviewd}")
    with pytest.raises(UserError, match=r"reviewd.*reviewed"):
        score(("old",), truth, benchmark=str(mine))
    save(mine, "fields: {answer: reviewd}\nseveral_layouts: true")
    assert score(("old",), truth, benchmark=str(mine)) == 100


@pytest.mark.parametrize("field", ["answer", "image"])
def test_scoring_refuses_a_mistyped_column_in_the_words_of_training(score, field):
    with pytest.raises(UserError, match=f"has dataset.columns.{field}=glod. There are the columns"):
        score(("old",), single("old"), **{field: "glod"})


def answers_in(root, **settings):
    return [record.answers for record in splits_in(root, **settings)["train"].records()]


@pytest.mark.parametrize(
    ("column", "cell", "separator"),
    [
        ("answer", "red;crimson", "semicolon"),
        ("answer", "red | crimson", "bar"),
        ("answers", "red, crimson", "comma"),
        ("answers", "red/crimson", "slash"),
        ("answers", "red\ncrimson", "newline"),
    ],
)
def test_a_cell_that_may_hold_several_answers_is_refused_with_the_setting(
    tmp_path, column, cell, separator
):
    rows = [{"image": n, "question": "Which?", column: text} for n, text in enumerate((cell, "x"))]
    root = save(tmp_path / "a/train.jsonl", rows).parent
    with pytest.raises(UserError, match=f"dataset.answer_separator={separator}"):
        answers_in(root)
    assert answers_in(root, answer_separator=separator) == [["red", "crimson"], ["x"]]
    assert len(answers_in(root, answer_separator="none")[0]) == 1


@pytest.mark.parametrize(
    "columns", [("answer", "answer2"), ("answer", "alt_answer"), ("answer_1", "answer_2")]
)
def test_so_is_a_second_column_of_answers(tmp_path, columns):
    cells = [("red", "crimson"), ("x", "")]
    rows = [{"image": 1, "question": "Which?"} | dict(zip(columns, c, strict=True)) for c in cells]
    root, both = save(tmp_path / "a/train.csv", rows).parent, "+".join(columns)
    with pytest.raises(UserError) as refusal:
        answers_in(root)
    assert f"dataset.columns.answer={both}." in str(refusal.value)
    assert answers_in(root, columns=Columns(answer=both)) == [["red", "crimson"], ["x"]]
    assert answers_in(root, columns=Columns(answer=columns[0])) == [["red"], ["x"]]
