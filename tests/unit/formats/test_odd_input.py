"""Unusual but ordinary input, which must be read rightly or refused for its true cause."""

import json
import resource

import numpy as np
import pytest
from helpers import write_csv
from records import questions_in

from vqa_cl.data.store import FeatureStore, ImageRegions, Labels, write_store
from vqa_cl.errors import UserError
from vqa_cl.formats.features.labels import find_labels
from vqa_cl.formats.features.regions import format_row, read_region_files


def labelled_image(highest):
    ids, sure = np.array([0, highest], np.int32), np.ones(2, np.float32)
    return ImageRegions("1", (1, 1), np.ones((2, 3)), np.ones((2, 4)), Labels(ids, sure, ids, sure))


@pytest.mark.parametrize(("highest", "first"), [(1, "dog"), (2, "__background__")])
def test_a_placeholder_counts_only_if_the_ids_count_it(tmp_path, highest, first):
    write_store(tmp_path / "store.h5", [labelled_image(highest)], "")
    (tmp_path / "objects_vocab.txt").write_text("__background__\ndog\ncat")
    (tmp_path / "attributes_vocab.txt").write_text("red\nwet\nold")
    objects, attributes = find_labels(
        FeatureStore(tmp_path / "store.h5"), True, tmp_path, None
    ).names
    assert (objects[0], objects[-1], attributes) == (first, "cat", ["red", "wet", "old"])


def test_a_disk_that_fills_at_any_point_of_a_store_is_an_os_error(tmp_path):
    write_store(tmp_path / "whole.h5", [labelled_image(1)], "")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in range(500, (tmp_path / "whole.h5").stat().st_size, 1500):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                write_store(tmp_path / f"{size}.h5", [labelled_image(1)], "")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "rest", ["640\t480\t0\t\t\n", "640\t480\t0\tb''\tb''\n", "480\t640\t\t\t\t\t0\t\t\r\n"]
)
def test_an_image_without_regions_gets_one_of_zeros(tmp_path, rest):
    path, damaged = tmp_path / "f.tsv", {}
    empty = "".join(f"{key}\t{rest}" for key in range(2, 9)).encode()
    path.write_bytes(empty + format_row(labelled_image(1)))
    first, *_, last = read_region_files([path], damaged)
    assert (first.size, first.features.tolist(), damaged) == ((640, 480), [[0, 0, 0]], {})
    assert (first.labels is not None, last.key) == (rest.startswith("480"), "1")
    path.write_bytes(empty)
    with pytest.raises(UserError, match="line 1: it has no region, and no other image has one"):
        list(read_region_files([path], {}))


@pytest.mark.parametrize("nothing", [None, [], " "])
def test_a_split_whose_answers_are_all_empty_has_none(tmp_path, nothing):
    (tmp_path / "t.jsonl").write_text(
        json.dumps({"image": 1, "question": "Why", "answer": nothing})
    )
    table = write_csv(tmp_path / "t.csv", [(1, "Why", "")])
    assert not (questions_in(tmp_path / "t.jsonl").annotated or questions_in(table).annotated)


def test_joined_files_with_byte_order_marks(tmp_path):
    part = '\ufeff"image",question,answer\n{},Why?,{}\n'
    (tmp_path / "t.csv").write_text(part.format(1, "no") + part.format(2, "yes"), encoding="utf-8")
    assert questions_in(tmp_path / "t.csv").majority[:].tolist() == ["no", "yes"]
