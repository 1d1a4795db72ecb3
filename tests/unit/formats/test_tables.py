"""Files of questions, annotations and predictions, in the shapes of other tools."""

import base64
import json

import numpy as np
import pytest
from records import (
    GUESSES,
    IDS,
    IMAGES,
    PEOPLE,
    RESULTS,
    ROWS,
    TEXTS,
    VQA,
    other_splits,
    picture,
    save,
    shaped,
    single,
    splits_in,
    truth_in,
)

from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.formats.tables.questions import read_questions
from vqa_cl.pipeline.evaluate import evaluate_file
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache


@pytest.mark.parametrize("kind", ["json", "json.gz", "jsonl", "csv", "tsv", "parquet", "xlsx"])
def test_every_container_holds_questions_annotations_and_predictions(score, tmp_path, kind):
    assert score(names=(f"p.{kind}", f"a.{kind}")) == VQA
    records = read_questions([tmp_path / f"a.{kind}"]).records
    assert [record[:4] for record in records] == [
        *zip(IDS, map(str, IMAGES), TEXTS, PEOPLE, strict=True)
    ]


@pytest.mark.parametrize(
    "truth",
    [
        {"dataset_name": "mine", "licenses": [{"id": 1}], "data": ROWS},
        {"anything": ROWS},
        {str(r["question_id"]): {"answers": r["answers"]} for r in ROWS},
        {name: [row[name] for row in ROWS] for name in ROWS[0]},
        {name: {str(n): row[name] for n, row in enumerate(ROWS)} for name in ROWS[0]},
        "\n".join(map(json.dumps, ROWS)),
        [row | {"answers": {"answer": row["answers"]}} for row in ROWS],
        [{"QID": r["question_id"], "meta": {"Ground Truth": r["answers"]}} for r in ROWS],
    ],
    ids=["usual key", "any key", "keyed", "columns", "pandas", "lines", "of lists", "nested"],
)
def test_the_forms_of_json(score, truth):
    assert score(truth=truth) == VQA


@pytest.mark.parametrize(
    "printed",
    [
        json.dumps,
        lambda people: str(np.array(people)),
        lambda people: str(tuple(people)),
        lambda people: str([{"answer": a, "answer_id": 1} for a in people]),
        lambda people: str(np.array([{"answer": a, "sure": None} for a in people])),
        lambda people: str([int(a) if a.isdigit() else a for a in people]),
    ],
)
def test_a_printed_list_is_several_answers(score, printed):
    truth = [row | {"answers": printed(row["answers"])} for row in ROWS]
    assert score(truth=truth, names=("p.json", "a.csv")) == VQA


@pytest.mark.parametrize(
    "cell", ["[red, blue]", "['red', 'blue'", "[np.str_('red')]", "['a', f()]"]
)
def test_a_list_that_cannot_be_read_is_refused(score, cell):
    with pytest.raises(UserError, match="line 2 has what looks like a list"):
        score(("red",), single(cell), ("p.json", "a.csv"))


def test_an_answer_in_brackets_stays_one(score):
    answers = ("[unk]", "(2, 3)", "[a] and [b]")
    assert score(answers, single(*answers), ("p.json", "a.csv"), "exact") == 100
    assert score(("[0, 1]",), single("[0, 1]"), metric="exact") == 100


@pytest.mark.parametrize(
    ("name", "given"),
    [
        (
            "llava.jsonl",
            shaped(
                lambda r, a: {
                    "question_id": r["question_id"],
                    "prompt": r["question"],
                    "text": a,
                    "answer_id": "x",
                }
            ),
        ),
        (
            "lmms.jsonl",
            shaped(lambda r, a: {"doc_id": 0, "doc": r, "target": "", "filtered_resps": [a]}),
        ),
        ("lmms.json", {"args": {}, "logs": shaped(lambda r, a: {"doc": r, "filtered_resps": [a]})}),
        (
            "kit.xlsx",
            shaped(
                lambda r, a: {"index": r["question_id"], "answer": r["answers"], "prediction": a}
            ),
        ),
        ("gqa.json", shaped(lambda r, a: {"questionId": str(r["question_id"]), "prediction": a})),
        ("plain.json", dict(zip(IDS, GUESSES, strict=True))),
        ("vizwiz.json", shaped(lambda r, a: {"image": f"{r['image_id']}.jpg", "answer": a})[::-1]),
        ("asked.csv", shaped(lambda r, a: {"Question": r["question"].upper(), "pred": a})[::-1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_tools_predictions(score, name, given):
    assert score(given, names=(name, "a.json")) == VQA
    assert not score.warnings


def test_row_numbers_are_checked_against_the_questions(score, capsys):
    given = [
        {"doc_id": n, "input": f"{TEXTS[n]}\nAnswer briefly.", "filtered_resps": GUESSES[n]}
        for n in (2, 0, 1)
    ]
    assert score(given) == VQA
    with pytest.raises(UserError, match="question differs in 2 of the 3 rows"):
        score(given, ROWS[::-1])
    assert score(given, [row | {"question": None} for row in ROWS]) == VQA
    assert "row number, with nothing to check it by" in capsys.readouterr().out


def test_a_benchmarks_own_metric_is_chosen_and_can_be_overruled(score):
    aokvqa = [
        {
            "question_id": r["question_id"],
            "direct_answers": r["answers"],
            "difficult_direct_answer": False,
        }
        for r in ROWS
    ]
    assert (score(truth=aokvqa), score.metric) == ((100 + 200 / 3 + 100) / 3, "aokvqa")
    aokvqa[1]["difficult_direct_answer"] = True
    assert (score(truth=aokvqa), score.warnings) == (100, [])
    assert (score(truth=aokvqa, metric="vqa"), score.metric) == (VQA, "vqa")
    gqa = {str(n): {"answer": "t-shirt", "isBalanced": n < 2} for n in range(3)}
    assert (score(("t-shirt", "t shirt", "hat"), gqa), score.metric) == (50, "exact")


def test_capitals_cost_points_only_with_a_warning(score):
    given = [entry | {"answer": entry["answer"].title() + "."} for entry in RESULTS]
    assert score(given) == 50
    (warning,) = score.warnings
    assert (warning.kind, "50.00 under metric=vqa would be 83.33" in warning) == (
        "answer_form",
        True,
    )
    assert (score(given, metric="vqa_normalised"), score.warnings) == (VQA, [])
    assert score(given, [row | {"image_classes": []} for row in ROWS]) == VQA


def test_scored_answers_are_the_targets_and_the_metric(score, tmp_path):
    labels = [{"no": 1}, {"slate": 0.5, "tile": 0.9}, {}]
    truth = [
        {"question_id": key, "img_id": "a", "sent": text, "label": label}
        for key, text, label in zip(IDS, TEXTS, labels, strict=True)
    ]
    assert (score(truth=truth), score.warnings) == (50, [])
    save(tmp_path / "data/train.json", truth)
    data = prepare_questions(DatasetSettings(root=tmp_path / "data"), StageCache(tmp_path / "c"))
    targets = Vocabulary([], ["no", "slate", "tile"]).targets(data.train.questions)
    assert targets.scores == pytest.approx(np.array([[0.9, 0.5], [1, 0], [0, 0]]))
    assert targets.answers[0].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("truth", "said", "expected"),
    [
        ("caf\u00e9", "cafe\u0301", 100),
        (["cafe\u0301"] * 10, "caf\u00e9", 100),
        (["men\u2019s"] * 4, "men's", 100),
        ("\u22125", "-5", 100),
        (["5.00"] * 10, "5.00", 100),
        ("1,000", "1000", 100),
        ("CT", "\uff23\uff34", 100),
        ("T-shirt", "t shirt.", 100),
        ("A", "(a)", 100),
        ("-5", "5", 0),
        (["-5"] * 4 + ["6"], "5", 0),
        ("C++", "c", 0),
        ("B-", "B+", 0),
        ("<3", ">3", 0),
        ("1/2", "1-2", 0),
        ("1,5", "15", 0),
        ("vitamin A", "vitamin", 0),
    ],
)
def test_a_users_answers_are_the_same_only_if_they_mean_the_same(score, truth, said, expected):
    assert score((said,), single(truth), ("p.json", "a.jsonl")) == expected
    assert not score.warnings


def test_vqas_own_data_keeps_the_official_forms(score):
    truth = [{"question_id": 0, "answers": ["10+"] * 9 + ["men's"]}]
    assert score(("10",), truth) == 100
    assert "drops signs" in score.warnings[0]
    official = [truth[0] | {"multiple_choice_answer": "10+"}]
    assert (score(("10",), official), score.warnings) == (100, [])
    assert score(("men\u2019s",), official) == 0


def test_ids_that_lost_their_zeros_match_unless_that_is_ambiguous(score):
    truth = [row | {"question_id": f"00{row['question_id']}"} for row in ROWS]
    assert score(truth=truth) == VQA
    with pytest.raises(UserError, match=r"2 predictions .* are for no question"):
        score(truth=[*truth, ROWS[0]])


def test_a_plain_table_with_an_id_column_takes_either_numbering(score):
    truth = [
        {"id": 2 - n, "image": n, "question": "What?", "answer": a} for n, a in enumerate("xy")
    ]
    names = "p.json", "a.csv"
    assert score(("x", "y"), truth, names) == 100
    assert (
        score([{"question_id": n, "answer": a} for n, a in ((1, "y"), (2, "x"))], truth, names)
        == 100
    )


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        ("train.json minival.json nominival.json", ["minival", "nominival"]),
        ("aokvqa_v1p0_train.json aokvqa_v1p0_val.json", ["val"]),
        ("train_balanced_questions.json testdev_balanced_questions.json", ["testdev_balanced"]),
        ("trainset.json testset.json", ["test"]),
        ("my_train.csv my_dev.csv", ["my_dev"]),
        (
            "data/train-00000-of-00001.parquet data/validation-00000-of-00001-1f.parquet",
            ["validation"],
        ),
        ("train/0000.parquet test/0000.parquet", ["test"]),
        ("train.csv train.xlsx val.tsv val_predictions.json notes.json", ["val"]),
    ],
)
def test_splits_are_found_under_their_usual_names(tmp_path, files, splits):
    root = tmp_path / "mine"
    for name in files.split():
        save(root / name, ROWS)
    save(root / "val2014_obj36.tsv", "9\t640\t480\t1\tAAAA\tAAAA\n")
    save(root / "trainval_ans2label.json", {"question": 0, "image": 1})
    assert {name: len(q) for name, q in splits_in(root).items()} == dict.fromkeys(
        ["train", *splits], 3
    )


def test_the_files_that_plain_splits_were_made_from_are_no_splits(tmp_path):
    for name in ("train.csv", "val.csv", "test.parquet", "source_train.json", "source_dev.json"):
        save(tmp_path / name, ROWS)
    assert sorted(other_splits(tmp_path)) == ["test", "val"]


def test_splits_that_the_user_or_the_rows_name(tmp_path):
    def sizes(folder, **settings):
        return {n: len(q) for n, q in splits_in(tmp_path / folder, **settings).items()}

    save(tmp_path / "a/Monday.json", ROWS)
    save(tmp_path / "a/tuesday.xlsx", ROWS[:1])
    with pytest.raises(UserError, match=r"no split was recognised in Monday\.json, tuesday"):
        sizes("a")
    assert sizes("a", train_split="Monday.json", eval_splits=["tuesday"]) == {
        "train": 3,
        "tuesday": 1,
    }
    phrases = ["freeform", "test_para", "para"]
    rows = [row | {"phrase_type": phrase} for row, phrase in zip(ROWS, phrases, strict=True)]
    for kind in ("json", "xlsx"):
        save(tmp_path / f"b/VQA_RAD Dataset Public.{kind}", rows)
    assert sizes("b") == {"train": 2, "test": 1}
    save(tmp_path / "c/train-00000-of-00002.parquet", ROWS[:2])
    with pytest.raises(UserError, match="one of 2 shards"):
        sizes("c")
    save(tmp_path / "c/train-00001-of-00002.parquet", ROWS[2:])
    assert sizes("c") == {"train": 3}
    scored = evaluate_file(save(tmp_path / "p.json", RESULTS), tmp_path / "c/train-*.parquet")
    assert scored.metrics["predictions"]["all"] == pytest.approx(VQA)


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("parquet", lambda content: {"bytes": content, "path": "../source.png"}),
        ("parquet", lambda content: {"bytes": content, "path": None}),
        ("tsv", lambda content: base64.b64encode(content).decode()),
    ],
)
def test_each_question_gets_the_picture_in_its_row(tmp_path, kind, cell):
    colours = {"train": ["red", "blue", "red"], "test": ["lime"]}
    for split, names in colours.items():
        rows = [{"image": cell(picture(c)), "question": "Which?", "answer": c} for c in names]
        save(tmp_path / f"data/{split}.{kind}", rows)
    data = prepare_questions(DatasetSettings(root=tmp_path / "data"), StageCache(tmp_path / "c"))
    assert not (tmp_path / "c/pictures").exists()
    for name, split in data.splits.items():
        pixels = split.pictures(2)[split.questions.image.codes, 0, 0]
        assert [["red", "lime", "blue"][rgb.argmax()] for rgb in pixels] == colours[name]


def test_one_image_id_with_two_pictures_is_refused(tmp_path):
    rows = [
        row | {"image_id": 1, "image": picture(c)}
        for row, c in zip(ROWS, ["red", "blue"], strict=False)
    ]
    save(tmp_path / "data/train.parquet", rows)
    settings, cache = DatasetSettings(root=tmp_path / "data"), StageCache(tmp_path / "c")
    with pytest.raises(UserError, match="row 2 has another picture for image 1"):
        prepare_questions(settings, cache).train.pictures(2)
    settings.columns.image = "image"
    assert len(prepare_questions(settings, cache).train.pictures(2)) == 2


def test_a_quoted_question_may_run_over_lines(tmp_path):
    text = 'image,question,answer\n1,"Which is it:\nred, green, or blue?",red\n2,Why?,no\n'
    records = read_questions([save(tmp_path / "a.csv", text)]).records
    assert [record.question for record in records] == ["Which is it:\nred, green, or blue?", "Why?"]
    stray = 'image,question,answer\n1,"Why?,no\n2,Is it 5",yes\n'
    with pytest.raises(UserError, match="line 2 opens a quote over 2 lines"):
        read_questions([save(tmp_path / "a.csv", stray)])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[{"answer": "no"},]', r"not valid JSON: [^.]*\.$"),
        ("a.json", '[{"answer": "n', "cut short"),
        ("a.json", "", "holds no annotations"),
        ("a.json", {"one": ROWS, "two": ROWS}, "lists under one, two"),
        ("a.parquet", "question_id,answer", "cannot be read as Parquet"),
        ("a.xlsx", "question_id,answer", "not a zip file"),
        ("a.pkl", "", "not read from .pkl"),
    ],
)
def test_a_file_that_cannot_be_read_names_only_what_is_known(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        truth_in(save(tmp_path / name, content))


def test_two_files_for_one_split_are_refused(tmp_path):
    for name in ("train.json", "val.json", "val.parquet"):
        save(tmp_path / name, ROWS)
    with pytest.raises(UserError, match=r"Both val\.json and val\.parquet"):
        other_splits(tmp_path)
