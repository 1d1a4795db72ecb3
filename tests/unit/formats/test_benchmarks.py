"""Benchmarks as they ship, and their metrics. The rows are made up, under the real field names."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from records import save, single, splits_in

from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError

ANIMALS = ["owl", "red fox", "fox", "12"]


@pytest.mark.parametrize(
    ("metric", "truth", "said", "expected"),
    [
        ("anls", ["Harbour Road", "Harbour Rd"], "harbor road", 100 * 11 / 12),
        ("anls", ["kitten"], "sitting", 100 * 4 / 7),
        ("anls", ["abcd"], "abxy", 50),
        ("anls", ["abcde"], "abxyz", 0),
        ("anls", ["5.00"], "5.00", 100),
        ("relaxed", "200", "210", 100),
        ("relaxed", "200", "210.1", 0),
        ("relaxed", "0.5", "50%", 100),
        ("relaxed", "50", "50%", 0),
        ("relaxed", "0", "0.0", 0),
        ("relaxed", "Peru", "peru", 100),
        ("relaxed", "Peru", "Peru.", 0),
        ("pope", "no", "There is not, I think. Yes.", 100),
        ("pope", "yes", "Sure. No doubt.", 100),
        ("pope", "yes", "No, nowhere", 0),
        ("mmmu", "1200", "We add them.\nThus the cost is $1,200.004.", 100),
        ("mmmu", "1200", "1200 is wrong, so 900", 0),
        ("mmmu", ["Lyon", "France"], "It could be a town in france", 100),
        ("auto", ["Ada", "Ada King", "Lady King", "A. King"], "ada.", 100),
        ("auto", ["red"] * 3, "red", 100),
        ("auto", ["red"] * 4 + ["pink"], "pink", 100 * 4 / 15),
    ],
)
def test_worked_examples(score, metric, truth, said, expected):
    assert score((said,), single(truth), metric=metric) == expected


@pytest.mark.parametrize("truth", ["B", 1, "red fox"])
@pytest.mark.parametrize(
    ("said", "expected"),
    [
        *((right, 100) for right in ("B", "(b)", 1, "Red fox.", "B. red fox", "Answer: **B**")),
        *(
            (right, 100)
            for right in (
                "A red fox, I think",
                "Not (A). The answer is (B).",
                "The answer is B because A is wrong",
                "answer: b",
                "答案是B",
            )
        ),
        *(
            (wrong, 0)
            for wrong in ("C", 2, "fox", "12", "E", "A, B, C, D", "A guess? An owl or a red fox")
        ),
    ],
)
def test_an_option_goes_by_letter_index_or_text(score, truth, said, expected):
    rows = [row | {"choices": ANIMALS} for row in single(truth)]
    assert (score((said,), rows), score.metric) == (expected, "choice")


@pytest.mark.parametrize(
    "listed",
    [
        {"options": str(ANIMALS)},
        {"options": "|".join(ANIMALS)},
        {"options": ";".join(f"{x}. {a}" for x, a in zip("ABCD", ANIMALS, strict=True))},
        {"options": str({"D": "12", "C": "fox", "B": "red fox", "A": "owl"})},
        {f"choice_{x}": a for x, a in zip("abcd", ANIMALS, strict=True)},
        dict(zip("ABCD", ANIMALS, strict=True)),
    ],
)
def test_options_in_a_sheet(score, listed):
    rows = [row | listed for row in single("A", "D")]
    assert score(("owl", "fox"), rows, ("p.json", "a.csv")) == 50


def test_options_that_look_like_letters_or_indices(score):
    rows = [row | {"options": ["2", "1", "0"]} for row in single("A", "B", "C")]
    assert score(("2", "1", "0"), rows) == 100
    rows = [row | {"options": ["x", "y", "z"]} for row in single(1, 2, 3)]
    assert score(("A", "B", "C"), rows) == 100
    assert [score((1, 2, 1), rows), score((0, 1, "unknown"), rows)] == [200 / 3] * 2


def test_files_that_only_resemble_a_benchmarks_keep_the_usual_metric(score):
    rows = [{"question_id": 0, "image": 1, "text": "How many?", "label": "2"}]
    assert (score(("Two.",), rows), score.metric) == (100, "vqa")
    assert score(("5",), [{"answers": ["-5"], "answerable": 1}]) == 0


def test_each_accepted_answer_is_a_full_target(tmp_path):
    save(tmp_path / "a/train.json", single(["red", "dark red"]))
    targets = Vocabulary([], ["dark red", "red"]).targets(splits_in(tmp_path / "a")["train"])
    assert targets.scores.tolist() == [[1, 1]]


ASKED = {"question": "Which animal is it?"}
SHIPPED = {
    "POPE": (
        [{"question_id": 1, "image": "a.jpg", "text": "An owl?", "label": "no"}],
        {1: "No, none."},
    ),
    "MMMU": (
        {
            "v_1": {"question_type": "multiple-choice", "ground_truth": "B"},
            "v_2": {"question_type": "short-answer", "ground_truth": "0.50"},
        },
        {"v_1": "(B)", "v_2": "It is 0.5 m"},
    ),
    "MMMU-Pro": (
        [
            {
                "id": "t_1",
                "options": str(ANIMALS),
                "answer": "C",
                "topic_difficulty": "Easy",
                "subject": "Art",
            }
        ],
        {"t_1": "fox"},
    ),
    "MathVista": (
        {
            "1": {"pid": "1", "choices": ANIMALS, "precision": None, "answer": "12"},
            "2": {"pid": "2", "choices": None, "precision": 1, "answer": "[1, 2]"},
        },
        {"1": "D", "2": "[1, 2]"},
    ),
    "ScienceQA": (
        {
            "4": {"choices": ANIMALS, "answer": 2, "lecture": "", "skill": "", "split": "test"},
            "5": {"choices": ANIMALS, "answer": 0, "split": "train"},
        },
        {"acc": 1, "results": {"4": 2}, "outputs": {"4": "C"}},
    ),
    "DocVQA": (
        {
            "dataset_name": "docvqa",
            "data": [{"questionId": 8, "answers": ["A  B", "C"], "data_split": "val"}],
        },
        [{"questionId": 8, "answer": "a b"}],
    ),
    "ChartQA": ([{"imgname": "1.png", "query": "How high?", "label": "40"}], ("41",)),
    "SLAKE": (
        [{"qid": 3, "img_id": 1, "img_name": "x1/source.jpg", "q_lang": "zh", "answer": "肺"}],
        {3: "肺"},
    ),
    "VQA-RAD": (
        [
            {"qid": 1, "phrase_type": "test_para", "answer": 2},
            {"qid": 2, "phrase_type": "para", "answer": "No"},
        ],
        {1: "two"},
    ),
}


@pytest.mark.parametrize("name", SHIPPED)
def test_a_benchmark_is_known_by_its_fields_and_scored_by_its_rule(score, capsys, name):
    truth, right = SHIPPED[name]
    assert (score(right, truth), score.warnings) == (100, [])
    assert f"a.json ({name})" in capsys.readouterr().out


def test_splits_in_the_folders_and_forms_that_they_ship_in(tmp_path):
    def read(folder):
        found = splits_in(tmp_path / folder).items()
        return {name: [(r.image, r.answers) for r in split.records()] for name, split in found}

    for split in ("train", "test"):
        for n, kind in enumerate(("human", "augmented")):
            save(
                tmp_path / f"chart/{split}/{split}_{kind}.json",
                [{"imgname": f"{n}.png", "query": "How high?", "label": "4"}],
            )
    assert [*read("chart").values()] == [[("0", ["4"]), ("1", ["4"])]] * 2
    save(
        tmp_path / "med/Training/All_QA_Pairs_train.txt",
        'pic1|is "it" a ct?|no\r\npic2|what, then?|mr - t2\r\n',
    )
    save(
        tmp_path / "med/Test/VQAMed2019_Test_Questions_w_Ref_Answers.txt",
        "pic3|organ|which?|skull#face, neck\n",
    )
    assert read("med") == {
        "train": [("pic1", ["no"]), ("pic2", ["mr - t2"])],
        "test": [("pic3", ["skull", "face, neck"])],
    }
    row = ASKED | {
        "choices": ANIMALS,
        "answer": 0,
        "lecture": "",
        "skill": "",
        "image": "image.png",
        "split": "train",
    }
    save(
        tmp_path / "science/problems.json",
        {"1": row, "2": row | {"image": None}, "3": row | {"split": "val"}},
    )
    assert read("science") == {"train": [("1/image", ["owl"])], "val": [("3/image", ["owl"])]}
    lists = {
        "img_id": "train_1",
        "sentf": {"pvqa": ["What?", "Is it?"]},
        "labelf": {"pvqa": [{"cyst": 1}, {"no": 1}]},
    }
    save(
        tmp_path / "path/pvqa_train.json",
        [{"img_id": "train_0", "sentf": {"pvqa": []}, "labelf": {"pvqa": []}}, lists],
    )
    assert splits_in(tmp_path / "path")["train"].majority[:].tolist() == ["cyst", "no"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("metrik: anls", "Did you mean metric"),
        ("metric: bleu", "is not one of"),
        ("fields: {anwser: gold}", "Did you mean answer"),
        ("fields: [gold]", "should be a mapping"),
        ("fields: {answer: {a: b}}", "should be text"),
        ("fields: {", "not valid YAML"),
        ("", "should hold"),
    ],
)
def test_a_bad_benchmark_file_names_the_cause(score, tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        score(benchmark=str(save(tmp_path / "mine.yaml", text)))


@pytest.mark.parametrize("key", ["List", "Sequence", None])
def test_a_list_of_class_labels_in_parquet_is_read_as_names(score, tmp_path, key):
    label = {"names": ANIMALS, "_type": "ClassLabel"}
    features = {"answers": {"feature": label, "_type": key} if key else [label]}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table(
        {"image": [1], "question": ["Which?"], "answers": [[2, 0]]}, metadata=metadata
    )
    (tmp_path / "a").mkdir()
    pyarrow.parquet.write_table(table, tmp_path / "a/train.parquet")
    assert splits_in(tmp_path / "a")["train"].records()[0].answers == ["fox", "owl"]
