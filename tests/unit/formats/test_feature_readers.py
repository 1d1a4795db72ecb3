import base64
import re
import zipfile

import numpy as np
import pytest
from helpers import random_image
from hypothesis import given
from hypothesis import strategies as st

from vqa_cl.data.store import Labels
from vqa_cl.errors import UserError
from vqa_cl.formats.features.files import find_feature_files
from vqa_cl.formats.features.labels import find_label_files, read_label_names
from vqa_cl.formats.features.regions import format_row, parse_row, read_region_files
from vqa_cl.formats.glove import find_glove, read_glove

ANDERSON = "data/regions/trainval_resnet101_faster_rcnn_genome_36.tsv"
LXMERT = "data/regions/train2014_obj36.tsv"


def row(key, regions=3, width=4):
    return format_row(random_image(key, regions, width, np.random.default_rng(key)))


def read(path, damaged=None):
    return list(read_region_files(find_feature_files(path), {} if damaged is None else damaged))


@pytest.mark.parametrize("name", [ANDERSON, "data/regions/trainval_36.zip"])
def test_real_anderson_features(shared, name):
    images = read(shared / name)
    last_field = (shared / ANDERSON).read_text().splitlines()[0].split("\t")[-1]
    assert (len(images), images[0].key, images[0].size) == (10, "150367", (640, 480))
    assert (images[0].features.shape, images[0].labels) == ((36, 2048), None)
    assert images[0].features.tobytes() == base64.b64decode(last_field)


def test_real_lxmert_features_have_named_labels(shared):
    images = read(shared / LXMERT)
    objects, attributes = map(read_label_names, find_label_files([shared / LXMERT]))
    assert (len(images), len(objects), len(attributes), attributes[0]) == (10, 1600, 400, "gray")
    assert (images[0].key, images[0].size) == ("132417", (500, 333))
    assert all((image.boxes <= image.size * 2).all() for image in images)
    assert "sky" in {objects[label] for label in images[0].labels.objects}


@given(st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_rows_survive_writing_and_reading(regions, width, labelled):
    rng = np.random.default_rng(regions)
    ids, confidence = (
        rng.integers(1600, size=(2, regions), dtype="i4"),
        rng.random((2, regions), "f4"),
    )
    labels = Labels(ids[0], confidence[0], ids[1], confidence[1]) if labelled else None
    image = random_image("7", regions, width, rng, labels)
    back = parse_row("7", format_row(image))
    np.testing.assert_equal({**vars(back), "labels": 0}, {**vars(image), "labels": 0})
    np.testing.assert_equal(back.labels and vars(back.labels), labels and vars(labels))


def test_base64_in_python_3_quotes_and_windows_lines(tmp_path):
    *head, boxes, features = row(1).split()
    (tmp_path / "a.tsv").write_bytes(
        b"\r\n" + b"\t".join([*head, b"b'%s'" % boxes, b"b'%s'" % features]) + b"\r\n"
    )
    np.testing.assert_array_equal(read(tmp_path)[0].features, parse_row("1", row(1)).features)


@pytest.mark.parametrize("cut", [2, 17, 33, 60])
@pytest.mark.parametrize("damaged_first", [False, True])
def test_a_cut_row_needs_an_intact_copy(tmp_path, cut, damaged_first):
    rows = [row(1, 36, 64), row(2, 36, 64)[:-cut] + b"\n"]
    (tmp_path / "a.tsv.0").write_bytes(b"".join(reversed(rows) if damaged_first else rows))
    damaged = {}
    assert [image.key for image in read(tmp_path, damaged)] == ["1"]
    assert re.search(r"a.tsv.0, line \d: .*(fields|decode|width)", damaged["2"])
    (tmp_path / "a.tsv.1").write_bytes(row(2, 36, 64) + row(1, 36, 64))
    assert [(image.key, image.features.shape) for image in read(tmp_path)] == [
        ("1", (36, 64)),
        ("2", (36, 64)),
    ]


def test_a_row_cut_at_a_whole_number_of_columns_is_not_taken_for_narrower_features(tmp_path):
    cut = row(2, 3, 8).strip()[:-16] + b"\n"  # 12 bytes fewer: one float for each region.
    (tmp_path / "a.tsv").write_bytes(row(1, 3, 8) + cut + row(2, 3, 8))
    assert [image.features.shape for image in read(tmp_path)] == [(3, 8), (3, 8)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", b"<html>404</html>", "not a whole archive"),
        ("a.tsv", b"<html>404</html>", "not a row of features"),
        ("a.tsv", b"1\t2\t2\t9999999\tAAAA\tAAAA", "the limit is 1 to 1,024"),
        ("a.txt", b"", "holds no feature files.*lxmert"),
    ],
)
def test_files_that_are_not_features(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path)


def test_glove_from_text_zip_or_folder(tmp_path):
    text = "the 1 2\ncat 0.5 -3\ncat café 9 9\nunused 7 7\n"
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.1d.txt", "cat 1\n")
        archive.writestr("glove.6B.2d.txt", text)
    (tmp_path / "mine.txt").write_text(text, encoding="utf-8")
    for source in (tmp_path, tmp_path / "mine.txt"):
        found = read_glove(find_glove(source, 2), {"cat", "dog"}, 2)
        assert {word: vector.tolist() for word, vector in found.items()} == {"cat": [0.5, -3]}
    with pytest.raises(UserError, match=r"has 2 numbers, and model\.word_dim=3"):
        read_glove(tmp_path / "mine.txt", {"cat"}, 3)
    with pytest.raises(UserError, match=r"nlp\.stanford\.edu"):
        find_glove(tmp_path / "absent", 2)


@given(st.booleans(), st.data())
def test_a_row_with_any_bytes_replaced_is_read_or_refused_and_never_crashes(labelled, data):
    ids, sure = np.arange(3, dtype=np.int32), np.ones(3, np.float32)
    labels = Labels(ids, sure, ids, sure) if labelled else None
    row = format_row(random_image(1, 3, 4, np.random.default_rng(0), labels))
    at, size = data.draw(st.integers(0, len(row))), data.draw(st.integers(0, 9))
    try:
        image = parse_row("1", row[:at] + data.draw(st.binary(max_size=5)) + row[at + size :])
    except ValueError:
        return
    assert (len(image.features), image.boxes.shape, bool(image.labels)) == (3, (3, 4), labelled)
