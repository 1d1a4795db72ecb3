"""Files that could be read in two ways give the right score or a refusal."""

import base64
import datetime
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from records import (
    GUESSES,
    RESULTS,
    ROWS,
    VQA,
    other_splits,
    picture,
    save,
    shaped,
    single,
    splits_in,
)

from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.layouts import LAYOUTS
from vqa_cl.formats.tables.questions import read_questions
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache

MAJORITY = [{"question_id": row["question_id"], "answer": row["answers"][-1]} for row in ROWS]
COLOURS = ["red", "blue", "green", "pink"]
PLAIN = [{"image": f"{c}.jpg", "question": "Which?", "answer": c} for c in COLOURS]


def answers_in(path):
    return [list(record.answers) for record in read_questions([path]).records]


@pytest.mark.parametrize("answer", ["ice cream", ["ice cream"] * 10])
@pytest.mark.parametrize("said", ["ice cream ", "ice\u00a0cream"])
def test_spaces_that_cannot_be_seen_cost_nothing(score, answer, said):
    assert score((said,), single(answer), ("p.csv", "a.json")) == 100


@pytest.mark.parametrize("names", [("answer", "response"), ("gt_answer", "answer")])
def test_a_table_alone_has_truth_and_guess_under_other_names(score, names):
    table = [dict(zip(names, ("red", said), strict=True)) for said in ("red", "blue")]
    assert score(table, None, ("t.csv",)) == 50


@pytest.mark.parametrize("name", ["index", "id"])
def test_pictures_and_questions_overrule_a_mere_row_number(score, name):
    given = [
        {name: n, "image": row["image"], "question": "Which?", "prediction": row["answer"]}
        for n, row in enumerate(PLAIN[::-1])
    ]
    assert score(given, PLAIN, ("p.csv", "a.csv")) == 100


def test_pictures_of_one_name_are_told_apart_by_their_folders(score):
    truth = [row | {"image": f"{row['answer']}/source.jpg"} for row in PLAIN]
    assert score(truth[::-1], truth, ("p.csv", "a.csv")) == 100


@pytest.mark.parametrize("kind", ["json", "jsonl", "parquet", "csv"])
def test_all_peoples_answers_count_where_the_majority_is_beside_them(score, kind):
    truth = [row | majority for row, majority in zip(ROWS, MAJORITY, strict=True)]
    assert score(truth=truth, names=("p.json", f"a.{kind}")) == VQA


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("joined", [str, "|".join, "; ".join, ",".join])
def test_peoples_answers_in_one_text_are_several(score, kind, joined):
    truth = [row | {"answers": joined(row["answers"])} for row in ROWS]
    assert score(truth=truth, names=("p.json", f"a.{kind}")) == VQA


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("[2, 2, 3]", ["2", "2", "3"]),
        ("(2, 2, 3)", ["2", "2", "3"]),
        ("(1, 2)", ["(1, 2)"]),
        ("a|b", ["a", "b"]),
        ("a; b", ["a", "b"]),
        ("1,200", ["1,200"]),
    ],
)
def test_a_text_under_a_plural_name(tmp_path, cell, answers):
    rows = [{"image": 1, "question": "Which?", "answers": cell}]
    assert answers_in(save(tmp_path / "a.jsonl", rows)) == [answers]


@pytest.mark.parametrize("printed", ["['{}']", "[['{}']]", "('{}',)"])
def test_a_prediction_printed_as_a_list_of_one(score, printed):
    given = shaped(lambda r, a: {"question_id": r["question_id"], "pred": printed.format(a)})
    assert score(given, names=("p.csv", "a.json")) == VQA
    given[0]["pred"] = ""
    assert score(given, names=("p.csv", "a.json")) == 50


def test_parquets_class_numbers_and_short_floats(tmp_path):
    asked, path = {"image": [1, 2], "question": ["Which?"] * 2}, tmp_path / "a.parquet"
    features = {"info": {"features": {"label": {"names": COLOURS, "_type": "ClassLabel"}}}}
    table = pyarrow.table(asked | {"label": [2, 0]}, metadata={"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, path)
    assert answers_in(path) == [["green"], ["red"]]
    floats = pyarrow.array([2.1, 0.3], pyarrow.float32())
    pyarrow.parquet.write_table(pyarrow.table(asked | {"answer": floats}), path)
    assert answers_in(path) == [["2.1"], ["0.3"]]


@pytest.mark.parametrize(
    ("value", "form", "read"),
    [
        (True, "General", "True"),
        (1200, "#,##0", "1200"),
        ("50%", "@", "50%"),
        (0.5, "0%", "0.5"),
        (2.5, '"$"#,##0.00', "2.5"),
        (7, "000", "7"),
        (datetime.time(15, 30), "h:mm AM/PM", "15:30:00"),
        (datetime.date(2020, 1, 5), "d/m", "2020-01-05"),
        (datetime.datetime(2020, 1, 5, 8, 15), "d/m/yy h:mm", "2020-01-05 08:15:00"),
    ],
)
def test_a_spreadsheets_cell_is_read_by_its_value(tmp_path, value, form, read):
    book = openpyxl.Workbook()
    book.active.append(["image", "question", "answer", "edited"])
    book.active.append([1, "What does it say?", value, datetime.date(2020, 1, 5)])
    book.active["C2"].number_format = form
    book.save(tmp_path / "a.xlsx")
    assert answers_in(tmp_path / "a.xlsx") == [[read]]


def test_pandas_split_form_and_a_key_that_repeats(score):
    data = [list(row.values()) for row in RESULTS]
    assert score({"columns": list(RESULTS[0]), "index": [0, 1, 2], "data": data}) == VQA
    with pytest.raises(UserError, match="12"):
        score('{"31": "no", "12": "tile", "47": "7", "12": "slate"}')


@pytest.mark.parametrize(
    "extra",
    [
        {"full_answer": "It is so."},
        {"is_balanced": False},
        {"multiple_choice_answer": "B"},
        {"qid": 1},
        {"meta": {"question_type": ["a", "b"]}},
    ],
    ids=str,
)
def test_a_users_other_columns_change_nothing(score, tmp_path, extra):
    truth = [row | extra for row in PLAIN]
    given = ("Red", "blue", "green", "grey")
    assert (score(given, truth, ("p.json", "a.jsonl")), score.metric) == (75, "vqa")
    assert not any(r.majority for r in read_questions([tmp_path / "a.jsonl"]).records)


@pytest.mark.parametrize(
    ("kind", "hidden"),
    [
        ("parquet", {"answers": [{"answer": "", "answer_id": n} for n in (1, 2)]}),
        ("csv", {"answers": ["", ""]}),
        ("parquet", {"label": -1}),
        ("csv", {"answer": "nan"}),
        ("csv", {"answers": "nan"}),
        ("csv", {"answer": "", "label": "hard"}),
    ],
    ids=str,
)
def test_a_test_split_with_hidden_answers_has_none(tmp_path, kind, hidden):
    path = save(tmp_path / f"a.{kind}", [{"image": 1, "question": "Which?"} | hidden])
    assert answers_in(path) == [[]]


def test_rows_that_share_a_picture_give_the_index_of_its_row(tmp_path):
    cells = [*(base64.b64encode(picture(c)).decode() for c in ("red", "blue")), "11", "10"]
    rows = [PLAIN[n] | {"index": 10 + n, "image": cell} for n, cell in enumerate(cells)]
    save(tmp_path / "data/train.tsv", rows)
    data = prepare_questions(DatasetSettings(root=tmp_path / "data"), StageCache(tmp_path / "c"))
    pixels = data.train.pictures(2)[data.train.questions.image.codes, 0, 0]
    assert pixels.argmax(1).tolist() == [0, 2, 2, 0]


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv", "tsv", "parquet", "xlsx"])
def test_a_table_of_any_kind_is_divided_unless_it_is_named_for_a_split(tmp_path, kind):
    rows = [row | {"Split": "Train" if n else "Val"} for n, row in enumerate(PLAIN)]
    save(tmp_path / f"a/all.{kind}", rows)
    assert {n: len(q) for n, q in splits_in(tmp_path / "a").items()} == {"train": 3, "val": 1}
    save(tmp_path / f"b/test.{kind}", rows)
    assert [*other_splits(tmp_path / "b")] == ["test"]


def test_a_blank_split_cell_is_named(tmp_path):
    splits = ["train", "", "train", "val"]
    save(tmp_path / "a/all.csv", [r | {"split": s} for r, s in zip(PLAIN, splits, strict=True)])
    for name in ("info.json", "notes.json"):
        save(tmp_path / "a" / name, {"year": 2020})
    with pytest.raises(UserError, match=r"line 3.*split"):
        splits_in(tmp_path / "a")


@pytest.mark.parametrize("name", ["train_{}.jsonl", "train_{}.parquet"])
def test_half_a_training_set_is_never_taken_for_the_whole(tmp_path, name):
    for n in range(2):
        save(tmp_path / "a" / name.format(n), PLAIN[2 * n : 2 * n + 2])
    with pytest.raises(UserError, match=r"lacks the files of split train; it has train_0, train_1"):
        splits_in(tmp_path / "a")


def test_a_log_of_lmms_eval_is_not_scored_against_itself(score):
    log = shaped(
        lambda r, a: {
            "doc_id": 0,
            "target": "answer",
            "filtered_resps": [a],
            "submission": {"question_id": r["question_id"], "answer": a},
        }
    )
    assert score(log, names=("p.jsonl", "a.json")) == VQA
    with pytest.raises(UserError, match="no truth to score against"):
        score(log, None, ("p.jsonl",))
    assert score([e | {"doc": row} for e, row in zip(log, ROWS, strict=True)], None) == VQA


@pytest.mark.parametrize("kind", ["json", "csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("truth", "said"),
    [
        ((True, False), ("yes", "no")),
        ((True, False), ("True", "False")),
        ((-5.0, 0.5), ("-5", "0.5")),
    ],
)
def test_booleans_and_floats_are_the_same_in_every_kind_of_file(score, kind, truth, said):
    assert score(said, single(*truth), ("p.json", f"a.{kind}")) == 100
    assert score(said[::-1], single(*truth), ("p.json", f"a.{kind}")) == 0


@pytest.mark.parametrize("people", [["1"] * 10, ["1"] * 9 + ["2"]])
def test_a_count_with_decimals_costs_points_only_with_a_warning(score, people):
    truth, names = single(people, ["2.0"] * 10), ("p.csv", "a.json")
    assert score(("1.0", "2.0"), truth, names) == 50
    (warning,) = score.warnings
    assert warning.kind == "answer_form"
    assert "'1.0' for '1'" in warning
    assert "50.00 points" in warning
    assert (score(("1", "2.0"), truth, names), score.warnings) == (100, [])


def test_ten_joined_answers_need_no_plural_name(score):
    truth = [{"question_id": r["question_id"], "answer": ";".join(r["answers"])} for r in ROWS]
    assert score(truth=truth) == VQA
    assert score(("0,0,255",), single("0,0,255"), metric="exact") == 100


def test_one_odd_reply_is_only_wrong(score):
    assert score(("red", "['a', 'b']", '["a" or "b"]', "pink"), PLAIN) == 50
    table = [{"answer": "red", "prediction": said} for said in ("red", None)]
    assert score(table, None, ("t.xlsx",)) == 50


def test_annotations_are_found_under_ok_vqas_names_and_words_are_whole(tmp_path):
    for split in ("train", "val"):
        asked = [{name: row[name] for name in row if name != "answers"} for row in ROWS]
        save(tmp_path / f"a/OpenEnded_mscoco_{split}2014_questions.json", {"questions": asked})
        save(tmp_path / f"a/mscoco_{split}2014_annotations.json", {"annotations": ROWS})
        save(tmp_path / f"b/radiographs_{split}.json", ROWS)
        save(tmp_path / f"c/{split}.csv", ROWS)
    save(tmp_path / "c/test.json", [row | {"image_id": 1} for row in RESULTS])
    for folder in "abc":
        assert [split.annotated for split in splits_in(tmp_path / folder).values()] == [True] * 2


def test_joined_files_with_columns_in_another_order_are_refused(tmp_path):
    text = "image,question,answer\n1,Why?,x\nquestion,image,answer\nHow?,2,y\n"
    with pytest.raises(UserError, match="line 3 repeats the header in another order"):
        read_questions([save(tmp_path / "a.csv", text)])


def test_a_table_alone_with_two_truths_is_refused(score):
    table = [{"pred": "A grey", "answer": "grey", "gt_answer": "red"}]
    with pytest.raises(UserError, match="answer and gt_answer could each be the answer"):
        score(table, None)
    assert score(table, None, answer="gt_answer") == 0
    assert score([table[0] | {"gt_answer": "grey"}], None) == 100


@pytest.mark.parametrize("kind", ["json", "jsonl"])
@pytest.mark.parametrize("rest", [["grey", "black"], ["grey", "", ""]])
def test_options_are_not_the_truth(score, kind, rest):
    truth = [row | {"answers": [row["answer"], *rest]} for row in PLAIN]
    truth[0]["answers"].append("red")
    given, names = ("red", "blue", "green", "grey"), ("p.json", f"a.{kind}")
    with pytest.raises(UserError, match="answer and answers could each be the answer"):
        score(given, truth, names)
    assert score(given, truth, names, answer="answer") == 75


def test_a_bar_divides_answers_even_if_few_rows_have_one(score):
    truth = [{"answers": cell} for cell in ("red|dark red", "blue", "green", "pink")]
    assert score(tuple(COLOURS), truth, ("p.json", "a.jsonl"), "exact") == 100


@pytest.mark.parametrize(
    ("table", "parts", "expected"),
    [
        ("all", ["train", "val"], ["holdout", "train", "val"]),
        ("test_ood", ["easy", "hard"], ["holdout", "test_ood"]),
    ],
)
def test_a_split_column_displaces_no_other_file(tmp_path, table, parts, expected):
    save(tmp_path / f"{table}.csv", [r | {"split": parts[n % 2]} for n, r in enumerate(PLAIN)])
    save(tmp_path / "holdout.csv", PLAIN)
    assert sorted(LAYOUTS["custom"].names(tmp_path)) == expected


def test_an_unreadable_workbook_beside_whole_splits_stops_nothing(tmp_path, capsys):
    for name in ("train.csv", "val.csv"):
        save(tmp_path / "a" / name, PLAIN)
    save(tmp_path / "a/test.xlsx", "Not a workbook")
    assert sorted(splits_in(tmp_path / "a")) == ["train", "val"]
    assert "Not taken for splits: test.xlsx" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["json", "jsonl"])
def test_all_peoples_answers_count_where_they_are_nested_too(score, kind):
    rows = zip(ROWS, MAJORITY, GUESSES, strict=True)
    log = [{"doc": row | majority, "filtered_resps": [said]} for row, majority, said in rows]
    assert score(log, None, (f"p.{kind}",)) == VQA
