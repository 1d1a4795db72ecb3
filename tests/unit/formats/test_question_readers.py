import gzip
import json

import pytest
from records import other_splits, questions_in

from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.layouts import LAYOUTS
from vqa_cl.formats.tables.questions import read_vqa

CLEAN = """image,question,answer
1,"Is it red, or not?",yes
2,How many cafés?,2
2,What is on it?,None
"""
ROWS = [
    (0, "1", "is it red or not", "yes", "is it", "yes/no"),
    (1, "2", "how many cafés", "2", "how many", "number"),
    (2, "2", "what is on it", "0", "what is", "number"),
]


def rows_of(questions):
    columns = (
        questions.image,
        questions.text,
        questions.majority,
        questions.question_type,
        questions.answer_type,
    )
    return [(key, *(column[row] for column in columns)) for row, key in enumerate(questions.ids)]


def write(path, content):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("red;", "red,"),
        CLEAN.replace(",", "\t").replace("red\t", "red,"),
        CLEAN.replace("image,question,answer", " Image ID , QUESTION,Answer,,"),
        "My questions, by image\n\n" + CLEAN.replace("\n2,H", "\n\n,,\n2,H") + "  \n",
        CLEAN.replace(",2\n", ",2.0\n").replace("\n1,", "\n1.0, ").replace("yes", " Yes"),
        CLEAN.replace("\n2,W", "\nimage,question,answer\n2,W"),
    ],
)
def test_a_csv_file_as_people_save_it(tmp_path, text):
    assert rows_of(questions_in(write(tmp_path / "a.csv", text))) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace('"', ""), "line 2 has 4 values"),
        (CLEAN.replace('not?"', "not?"), "line 2 opens a quote"),
        (CLEAN.replace("What is on it?", " ?"), "line 4: the question '.' has no words"),
        (CLEAN.replace("\n2,W", "\n,W"), "line 4 has no image"),
        (CLEAN.replace("image,", "picture,"), "no field for the image. It has picture,"),
        (CLEAN.replace("answer", "answer,Answer"), "two 'answer' columns"),
        pytest.param(CLEAN.replace("cafés", "x" * 1_000_001), "limit is 1,000,000", id="long"),
        (CLEAN.replace("None", "['a'"), "line 4 has what looks like a list"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        ("image,question,answer\n", "holds no questions"),
        ("question_id,image,question\n7,1,a\n7.0,1,b\n", "1 duplicate question ids: 7"),
    ],
)
def test_a_csv_file_that_cannot_be_read_names_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        questions_in(write(tmp_path / "a.csv", text))


def test_json_lines_with_typed_values_and_several_answers(tmp_path):
    lines = [
        {"image": 1, "question": "Is it red, or not?", "answer": True},
        {"Image_ID": "002.jpg", "Question": "How many cafés?", "answer": 2.0},
        {"image": 2, "question": "What is on it?", "answers": ["cup", 0, "none"]},
    ]
    text = "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines))
    assert (
        rows_of(questions_in(write(tmp_path / "a.jsonl.gz", gzip.compress(text.encode())))) == ROWS
    )
    with pytest.raises(UserError, match="line 2 is not valid JSON"):
        questions_in(write(tmp_path / "a.jsonl", json.dumps(lines[0]) + '\n{"image": 2, "qu'))


ASKED = [{"question_id": n, "image_id": 5, "question": f"Is it {n}?"} for n in (11, 2)]
ANSWERED = [
    {"question_id": "2", "answers": [{"answer": "no", "answer_id": 1}] * 2},
    {"question_id": 11, "answers": [{"answer": "yes"}] * 2, "question_type": "Mine"},
]


def test_questions_and_annotations_join_by_id_and_survive_storing(tmp_path):
    questions = read_vqa(
        write(tmp_path / "q.json", ASKED), write(tmp_path / "a.json", {"annotations": ANSWERED})
    )
    questions.save(tmp_path)
    assert rows_of(Questions.load(tmp_path)) == [
        (2, "5", "is it 2", "no", "is it", "yes/no"),
        (11, "5", "is it 11", "yes", "mine", "yes/no"),
    ]


@pytest.mark.parametrize(
    ("asked", "answered", "message"),
    [
        (ASKED, ANSWERED[:1], "no annotation for 1 question ids: 11"),
        (ASKED[:1], ANSWERED, "no question for 1 question ids: 2"),
        (ASKED, ANSWERED * 2, "2 duplicate question ids"),
        (ASKED, [{"question_id": 2, "answers": []}], "entry 1 has no answer"),
        (json.dumps(ASKED)[:-9], ANSWERED, "cut short"),
        ({"annotations": ANSWERED}, ANSWERED, "no field for the question"),
        ("[" * 100_000, ANSWERED, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_vqa_files_that_do_not_fit_name_the_cause(tmp_path, asked, answered, message):
    with pytest.raises(UserError, match=message):
        read_vqa(write(tmp_path / "q.json", asked), write(tmp_path / "a.json", answered))


def test_the_official_vqa_v2_files(shared):
    files = LAYOUTS["vqa_v2"].split_files(shared / "data/vqa_v2_headers", ["train", "test-dev"])
    train, test = files["train"].read(), files["test-dev"].read()
    assert (train.answers.codes.shape, len(test), test.annotated) == ((53, 10), 5, False)
    wall = (6818000, "6818", "what color is the wall", "white", "what color is the", "other")
    assert wall in rows_of(train)


def test_a_custom_folder_offers_every_split_once(tmp_path):
    for name in ("Train.CSV", "dev.jsonl", "far_questions.json.gz", "~$train.csv", "notes.txt"):
        write(tmp_path / name, "")
    assert other_splits(tmp_path) == ["dev", "far"]
    write(tmp_path / "train.jsonl", "")
    with pytest.raises(UserError, match=r"Both Train\.CSV and train\.jsonl"):
        other_splits(tmp_path)


@pytest.mark.parametrize(
    ("changed", "message"),
    [({"question": ""}, "has no question"), ({"answer": ["a"] * 101}, "the limit is 100")],
)
def test_json_lines_that_cannot_be_used(tmp_path, changed, message):
    row = {"image": 1, "question": "Is it?", "answer": "no"} | changed
    with pytest.raises(UserError, match=f"line 1.*{message}"):
        questions_in(write(tmp_path / "a.jsonl", row))


def test_an_empty_question_in_vqas_format(tmp_path):
    with pytest.raises(UserError, match="entry 2 has no question"):
        read_vqa(write(tmp_path / "q.json", [ASKED[0], ASKED[1] | {"question": " "}]))
