"""Leaks go by what was asked of which picture."""

from dataclasses import replace

import pytest
from helpers import questions_of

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


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [("/home/a/images", "data/images", 2), ("test/images", "train/images", 0)],
)
def test_without_pictures_a_files_name_tells_unless_each_split_has_a_folder(ours, theirs, expected):
    def asked_in(folder):
        return questions_of((f"{folder}/a", "Why?", "x"), (f"{folder}/b", "Why?", "x"))

    assert is_leaked(asked_in(ours), marks_of(asked_in(theirs))).sum() == expected


def test_with_pictures_their_bytes_tell_and_not_their_file_names():
    def asked_in(folder, *contents):
        questions = questions_of((f"{folder}/a", "Why?", "x"), (f"{folder}/b", "Why?", "x"))
        hashes = dict(zip(questions.image.names, contents, strict=True))
        return replace(questions, picture_hashes=hashes)

    found = is_leaked(asked_in("ours", "1", "2"), marks_of(asked_in("theirs", "3", "1")))
    assert found.tolist() == [True, False]
