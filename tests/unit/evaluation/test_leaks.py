"""Leaks go by what was asked of which picture."""

import pytest
from helpers import questions_of

from vqa_cl.evaluation.leaks import is_leaked, marks_of
from vqa_cl.prepare.pictures import twins_of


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


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [("/home/a/images", "data/images", 2), ("test/images", "train/images", 0)],
)
def test_without_pictures_a_files_name_tells_unless_each_split_has_a_folder(ours, theirs, expected):
    assert (
        len(twins_of([f"{ours}/a", f"{ours}/b"], [f"{theirs}/a", f"{theirs}/b"], None)) == expected
    )
