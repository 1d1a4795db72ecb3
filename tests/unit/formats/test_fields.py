"""One rule for fields, and rows that are paired only if they agree."""

import pytest
from records import GUESSES, RESULTS, ROWS, VQA, save, shaped, single, splits_in

from vqa_cl import console
from vqa_cl.errors import UserError

TRUE, SAID = ["red", "blue", "green", "pink", "grey"], ["red", "blue", "pink", "red", "red"]
TRUTH = [row | {"question_id": 100 + n} for n, row in enumerate(single(*TRUE))]
BARE = [{key: value for key, value in row.items() if key != "question_id"} for row in TRUTH]
CSV = "p.csv", "a.csv"


def beside_the_truth(name):
    rows = zip(TRUTH, SAID, strict=True)
    return [{"question_id": r["question_id"], "answer": r["answer"], name: s} for r, s in rows]


@pytest.mark.parametrize("name", ["pred", "Prediction", "model_answer", "y_hat"])
def test_a_guess_with_a_known_name_is_scored_beside_a_copy_of_the_truth(score, name):
    given = beside_the_truth(name)
    assert (score(given, TRUTH), score.warnings) == (40, [])
    assert score(given, None) == 40
    given[0]["answer"] = "crimson"
    with pytest.raises(UserError, match="answer is not the truth in 1 rows"):
        score(given, TRUTH)
    assert score(given, TRUTH, prediction=name) == 40


@pytest.mark.parametrize(
    "name", ["response", "model_response", "text", "llava", "label", "pred_id", "model", "hybrid"]
)
def test_the_truth_is_never_scored_as_the_guess(score, name):
    with pytest.raises(UserError, match=f"answer and {name} could each be the prediction"):
        score(beside_the_truth(name), TRUTH, CSV)
    assert score(beside_the_truth(name), TRUTH, CSV, prediction=name) == 40


def test_a_reply_in_full_is_not_scored_beside_what_may_be_parsed_from_it(score):
    table = [row | {"response": "Let me see."} for row in beside_the_truth("letter")]
    with pytest.raises(UserError, match="response and letter could each be"):
        score(table, None)
    assert score(table, None, prediction="letter") == 40


def test_fields_about_a_guess_are_no_rivals(score):
    about = {"confidence": 0.5, "model": "mine", "answer_id": "x", "Question Type": "what"}
    assert score([row | about for row in RESULTS]) == VQA


@pytest.mark.parametrize(
    ("given", "truth", "message"),
    [
        (RESULTS, None, "add annotations=FILE"),
        ([row | {"pred": ""} for row in RESULTS], ROWS, "Every prediction in pred"),
        (("3", "1"), single("red", "blue"), "whole numbers on one side only"),
        (("red", "blue"), single(3, 1), "whole numbers on one side only"),
        (("no",), single(["yes", "yes", "no"]), "too few for VQA's metric"),
        ([{"pred": "a", "answer": "a", "set": s} for s in ("train", "test")], None, "split=NAME"),
        ([{"pred": "a", "y_pred": "b", "answer": "a"}], None, "pred and y_pred could each"),
    ],
)
def test_what_cannot_be_a_guess_is_refused(score, given, truth, message):
    with pytest.raises(UserError, match=message):
        score(given, truth)


def test_a_file_is_not_scored_against_itself(score):
    with pytest.raises(UserError, match="no field for the prediction"):
        score(TRUTH, TRUTH, ("a.json", "a.json"))


@pytest.mark.parametrize(
    ("field", "name"), [("question",) * 2, ("question", "prompt"), ("image",) * 2]
)
def test_ids_that_pair_other_rows_are_refused(score, field, name):
    def given(order):
        rows = zip(TRUTH, order, strict=True)
        return [
            {"question_id": r["question_id"], name: o[field], "pred": o["answer"]} for r, o in rows
        ]

    assert score(given(TRUTH), TRUTH) == 100
    swapped = given([*TRUTH[:3], TRUTH[4], TRUTH[3]])
    with pytest.raises(UserError, match=f"The {field} differs in 2 of the 5 rows"):
        score(swapped, TRUTH)
    assert score(swapped, TRUTH, question_id="none") == 100


def test_instructions_folders_and_other_kinds_of_image_name_are_no_disagreement(score):
    asked = {
        "prompt": "<image>\n{question} Be brief.",
        "image": "val2014/COCO_val2014_00{image_id}.jpg",
    }
    for extra in (asked, {"prompt": "Be brief."}, {"image_name": "photo-{image_id}.png"}):
        rows = zip(RESULTS, ROWS, strict=True)
        assert score([g | {k: v.format(**r) for k, v in extra.items()} for g, r in rows]) == VQA


def test_questions_and_annotations_of_other_images_are_not_joined(tmp_path):
    save(tmp_path / "a/train_questions.json", ROWS)
    save(tmp_path / "a/train_annotations.json", [row | {"image_id": 9} for row in ROWS])
    with pytest.raises(UserError, match="The image differs in 3 of the 3 rows"):
        splits_in(tmp_path / "a")


@pytest.mark.parametrize("name", ["id", "qid", "index", "sample_id"])
def test_numbers_that_fit_both_a_column_and_the_rows_are_refused(score, name):
    truth = [{name: 4 - n} | row for n, row in enumerate(BARE)]
    with pytest.raises(UserError, match=f"could be row numbers .* or its {name}"):
        score(tuple(TRUE[::-1]), truth, CSV)
    assert score(tuple(TRUE[::-1]), truth, CSV, question_id=name) == 100
    assert score(tuple(TRUE), truth, CSV, question_id="none") == 100


def test_a_tables_own_ids_count_and_whole_row_numbers_still_do(score, tmp_path):
    truth = [{"id": 50 - n} | row for n, row in enumerate(BARE)]
    assert (
        score([{"question_id": r["id"], "answer": r["answer"]} for r in truth], truth, CSV) == 100
    )
    assert score(tuple(SAID), truth, CSV) == 40
    save(tmp_path / "data/train.csv", truth)
    assert splits_in(tmp_path / "data")["train"].ids == [46, 47, 48, 49, 50]


def test_ids_that_are_off_by_one_are_refused(score):
    with pytest.raises(UserError, match=r"1 predictions .* and 1 of its 5 questions have none"):
        score([{"question_id": n, "answer": a} for n, a in enumerate(TRUE, 1)], BARE)


def test_answers_without_ids_may_follow_the_order_of_repeated_questions(score):
    truth = [row | {"question": "Which?" if n else "What?"} for n, row in enumerate(BARE)]
    given = [{"question": r["question"], "answer": s} for r, s in zip(truth, SAID, strict=True)]
    assert score(given, truth) == 40
    with pytest.raises(UserError, match="repeats"):
        score(given[::-1], truth)


@pytest.mark.parametrize("metric", ["vqa", "exact", "anls", "relaxed", "choice", "mmmu", "pope"])
def test_missing_predictions_count_as_wrong_unless_a_subset_is_asked_for(score, metric):
    truth, given = single(*["yes"] * 5), ("yes", None, "", "no")
    assert score(given, truth, metric=metric) == 20
    assert "3 of 5 predictions are missing" in score.warnings[0]
    assert score.results.to_document()["missing"] == {"predictions": 3}
    assert score(given, truth, metric=metric, subset=True) == 50


@pytest.mark.parametrize("split", ["val", "test"])
def test_one_split_of_a_table_is_found_or_named(score, split):
    truth = [row | {"split": ["val", "test"][n // 2]} for n, row in enumerate(BARE[:4])]
    own = [row for row in truth if row["split"] == split]
    assert score([{"image": r["image"], "pred": r["answer"]} for r in own], truth, CSV) == 100
    given = tuple(row["answer"] for row in own)
    with pytest.raises(UserError, match="fits each of the splits val, test"):
        score(given, truth, CSV)
    assert score(given, truth, CSV, split=split) == 100


@pytest.mark.parametrize("kind", ["csv", "jsonl", "json", "tsv", "parquet", "xlsx"])
def test_a_training_table_is_divided_by_its_column_of_splits(tmp_path, kind):
    def sizes(**settings):
        return {name: len(q) for name, q in splits_in(tmp_path / "a", **settings).items()}

    marks = ["train", "Train", "train", "val", "test"]
    marked = [row | {"split": mark} for row, mark in zip(BARE, marks, strict=True)]
    save(tmp_path / f"a/train.{kind}", marked)
    assert sizes() == {"train": 3, "val": 1, "test": 1}
    save(tmp_path / f"b/data.{kind}", marked)
    assert len(splits_in(tmp_path / "b", train_split="data")["train"]) == 3
    save(tmp_path / f"a/val.{kind}", BARE[:2])
    assert sizes() == {"train": 3, "val": 2, "train_val": 1, "test": 1}
    save(tmp_path / f"a/val.{kind}", marked[2:])
    assert sizes() == {"train": 3, "val": 3, "train_val": 1, "test": 1}
    (tmp_path / f"a/val.{kind}").unlink()
    save(tmp_path / f"a/train.{kind}", marked[3:])
    with pytest.raises(UserError, match=r"lacks the files of split train.*split=none"):
        sizes()


def test_side_files_are_passed_over_and_named(tmp_path, capsys):
    for name in ("train.csv", "dev.jsonl"):
        save(tmp_path / "a" / name, BARE)
    save(tmp_path / "a/metadata.jsonl", [{"file_name": "1.jpg", "text": "A sign."}])
    save(tmp_path / "a/labels.csv", [{"id": 1, "label": "red"}])
    assert sorted(splits_in(tmp_path / "a")) == ["dev", "train"]
    assert "Not taken for splits: labels.csv, metadata.jsonl" in capsys.readouterr().out


def test_an_images_number_and_name_are_one_field_only_if_they_go_one_to_one(tmp_path):
    rows = [
        {"img_id": n, "img_name": f"p{n}.jpg", "question": "Why?", "answer": "x"} for n in (1, 2)
    ]
    save(tmp_path / "a/train.json", rows)
    assert splits_in(tmp_path / "a")["train"].image.names == ["p1", "p2"]
    save(tmp_path / "a/train.json", [row | {"img_name": "source.jpg"} for row in rows])
    with pytest.raises(UserError, match="img_name and img_id could each be the image"):
        splits_in(tmp_path / "a")


@pytest.mark.parametrize("blank", ["", "#N/A", "#DIV/0!"])
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_row_without_an_answer_is_left_out_and_counted(score, tmp_path, kind, blank):
    truth = single("red_x000D_", blank, "green")
    assert score(("red", "blue", "pink"), truth, ("p.json", f"a.{kind}")) == 50
    save(tmp_path / f"data/train.{kind}", truth)
    for _ in range(2):  # The second time it comes from the cache.
        with console.collected_warnings() as warnings:
            assert splits_in(tmp_path / "data")["train"].ids == [0, 2]
        assert "1 questions have no answer" in warnings[0]


def chat(role, text, pairs):
    names = ("human", "gpt") if role == "from" else ("user", "assistant")
    return [{role: n, text: said} for pair in pairs for n, said in zip(names, pair, strict=True)]


PAIRS = [("<image>\nWhat is it?", "cup"), ("Is it red?", "no")]
PIECES = [
    (
        [{"type": "image", "image": "7.jpg", "text": None}, {"type": "text", "text": q}],
        [{"type": "text", "text": a}],
    )
    for q, a in PAIRS
]


@pytest.mark.parametrize("kind", ["json", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "record",
    [
        {"image": "7.jpg", "conversations": chat("from", "value", PAIRS)},
        {
            "images": ["7.jpg"],
            "messages": [
                {"role": "system", "content": "Be brief."},
                *chat("role", "content", PAIRS),
            ],
        },
        {"messages": chat("role", "content", PIECES)},
        {"image_id": 7, "qas": [{"question": q.split("\n")[-1], "answer": a} for q, a in PAIRS]},
        {"image": 7, "questions": ["What is it?", "Is it red?"], "answers": ["cup", "no"]},
    ],
    ids=["llava", "messages", "pieces", "grouped", "lists"],
)
def test_a_record_may_hold_several_questions(score, tmp_path, kind, record):
    rows = [{"id": "a", **record}]
    save(tmp_path / f"data/train.{kind}", rows)
    assert [r[:4] for r in splits_in(tmp_path / "data")["train"].records()] == [
        ("a", "7", "What is it?", ["cup"]),
        ("a-2", "7", "Is it red?", ["no"]),
    ]
    assert score({"a": "cup", "a-2": "yes"}, rows, ("p.json", f"a.{kind}")) == 50


@pytest.mark.parametrize("depth", [2, 600])
def test_a_nested_answer_is_refused(score, depth):
    text = '[{"question_id": 0, "answer": ' + "[" * depth + '"red"' + "]" * depth + "}]"
    with pytest.raises(UserError, match="the answer should be text"):
        score(("red",), text)


def test_a_log_that_carries_its_questions_needs_no_order(score):
    log = shaped(
        lambda r, a: {"doc_id": GUESSES.index(a), "input": r["question"], "filtered_resps": [a]}
    )
    assert score(log, ROWS[::-1]) == VQA


@pytest.mark.parametrize(
    "texts",
    [("Is there a car?", "Is there a carrot?"), ("Is x > 5?", "Is x < 5?"), ("कौन है", "कान हो")],
)
def test_questions_that_nearly_agree_do_not(score, texts):
    given, truth = ([{"question_id": 1, "question": text, "answer": "no"}] for text in texts)
    with pytest.raises(UserError, match="The question differs"):
        score(given, truth)


def test_shuffled_options_do_not_agree(score):
    given, truth = ([{"id": 1, "options": o, "answer": "A"}] for o in (TRUE, TRUE[::-1]))
    with pytest.raises(UserError, match="The options differ"):
        score(given, truth)


def test_a_chats_reply_hides_no_column(score):
    turns = chat("role", "content", [("Which?", "red")])
    assert score([{"messages": turns, "answer": "blue"}], None, prediction="answer") == 0
    table = [{"messages": turns, "response": "red", "labels": "blue"}]
    assert score(table, None, prediction="response") == 0


@pytest.mark.parametrize("line", ["red|why so?|p1", "p1|why so?|red|checked"])
def test_text_without_a_header_in_another_order_is_refused(tmp_path, line):
    save(tmp_path / "a/train.txt", "".join(f"{line.replace('1', n)}\n" for n in "123"))
    with pytest.raises(UserError, match="no field for the question"):
        splits_in(tmp_path / "a")


def test_a_turn_of_an_unknown_role_is_refused(score):
    with pytest.raises(UserError, match=r"role=usr .* Did you mean user"):
        score(truth=[{"messages": [{"role": "usr", "content": "Which?"}]}])


@pytest.mark.parametrize("form", ["{}", "All pairs, by image||\n\n{}", "sep=|\n{}"])
@pytest.mark.parametrize("end", ["\n", "|\n", "\r\n\r\n"])
def test_text_without_a_header_as_people_save_it(tmp_path, form, end):
    save(tmp_path / "a/train.txt", form.format("".join(f"p{n}|why {n}?|x{end}" for n in range(3))))
    found = splits_in(tmp_path / "a")["train"].records()
    assert [r[1:4] for r in found] == [(f"p{n}", f"why {n}?", ["x"]) for n in range(3)]
