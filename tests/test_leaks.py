"""Leaks go by what was asked of which picture."""

import pytest
from helpers import BLIND, questions_of, write_csv
from records import picture, save

from vqa_cl.datasets.twins import twins_of
from vqa_cl.evaluation.leaks import is_leaked, marks_of


@pytest.mark.parametrize(
    ("trained", "asked", "expected"),
    [
        ("pictures/a.png", "a.png", True),
        ("a.png", "/data/pictures/A.jpg", True),
        ("data\\pictures\\a.png", "./pictures/a.png", True),
        ("train2014/COCO_train2014_000000000009.jpg", "9", True),
        ("train/1.png", "test/1.png", False),
        ("x1/source.jpg", "x2/source.jpg", False),
    ],
)
def test_an_image_may_be_named_with_more_or_fewer_folders(trained, asked, expected):
    marks = marks_of(questions_of((trained, "What is it?", "x"), ("a/b/c/d.png", "Why?", "x")))
    found = is_leaked(questions_of((asked, "what is it", "y"), (asked, "Why?", "x")), marks)
    assert found.tolist() == [expected, False]


def test_the_score_on_unseen_questions_stands_beside_the_total(cli, tmp_path):
    def row(key, image, answer):
        return {"question_id": key, "image": image, "question": "Which?", "answer": answer}

    save(tmp_path / "a/train.csv", [row(n, n, "red") for n in range(3)])
    save(
        tmp_path / "a/val.csv",
        [row(7, 0, "red"), row(8, 1, "red"), row(1, 5, "red"), row(2, 6, "blue")],
    )
    run = cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}")
    for found in (run, cli("eval", f"checkpoint={run.out}")):
        results = found.results
        assert (results["leaks"], "unseen questions" in found.stdout) == (
            {"val": {"model": 2}},
            True,
        )
        assert (results["metrics"]["val"]["all"], results["unseen"]["val"]["all"]) == (75, 50)


def test_a_copy_of_a_picture_is_the_same_image(cli, tmp_path):
    write_csv(tmp_path / "a/train.csv", [("a.png", "Which?", "red")])
    write_csv(tmp_path / "a/val.csv", [("b.png", "Which?", "red"), ("c.png", "Which?", "blue")])
    for name, colour in zip("abc", ("red", "red", "blue"), strict=True):
        (tmp_path / f"a/{name}.png").write_bytes(picture(colour))
    run = cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}", f"dataset.images={tmp_path / 'a'}")
    assert run.results["leaks"] == {"val": {"model": 1}}


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [("/home/a/images", "data/images", 2), ("test/images", "train/images", 0)],
)
def test_without_pictures_a_files_name_tells_unless_each_split_has_a_folder(ours, theirs, expected):
    assert (
        len(twins_of([f"{ours}/a", f"{ours}/b"], [f"{theirs}/a", f"{theirs}/b"], None)) == expected
    )


def test_pictures_in_tables_go_by_their_bytes(cli, tmp_path):
    for split in ("train", "val"):
        image = {"bytes": picture("red"), "path": f"{split}.png"}
        save(
            tmp_path / f"a/{split}.parquet", [{"image": image, "question": "Which?", "answer": "x"}]
        )
    assert (
        cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}").results["leaks"]["val"]["model"] == 1
    )
