"""Unusual but ordinary input, which must be read rightly or refused for its true cause."""

import csv
import json
import resource

import numpy as np
import pytest
from helpers import BLIND, TINY, write_csv
from records import questions_in

from vqa_cl.cli import main
from vqa_cl.data.store import FeatureStore, ImageRegions, Labels, write_store
from vqa_cl.datasets.detector import find_labels
from vqa_cl.datasets.readers.region_tsv import format_row
from vqa_cl.datasets.readers.regions import read_region_files
from vqa_cl.errors import UserError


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


@pytest.mark.parametrize("model", ["updn", "css", "matching"])
def test_a_model_trains_beside_an_image_without_regions(cli, tmp_path, model):
    (root := tmp_path / "data").mkdir()
    for key, count in enumerate((0, 2)):
        np.savez(root / f"{key}.npz", x=np.ones((5, count), "f4"), bbox=np.ones((count, 4), "f4"))
    for split in ("train", "val"):
        (root / f"{split}.csv").write_text("image,question,answer\n0,Any?,no\n1,Any?,yes\n")
    data = "dataset=custom", f"dataset.root={root}", f"dataset.features={root}", "augment=none"
    fit = "curriculum=none", "train.epochs=2", "model.hidden=16"
    results = cli("train", *data, *fit, f"model={model}").results
    assert np.isfinite(results["epochs"][-1]["loss"])
    assert results["metrics"]["val"]["questions"] == 2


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


def test_odd_characters_and_type_names_spoil_no_report(cli, tmp_path):
    row = {"image": 1, "question": "Is \x1b[1m\x00 \ud83d?", "answer": "no", "answer_type": "split"}
    (root := tmp_path / "data").mkdir()
    for split in ("train", "val"):
        (root / f"{split}.jsonl").write_text(f"{json.dumps(row)}\n" * 20)
    run = cli("train", *BLIND, f"dataset.root={root}", "curriculum=cl")
    assert main(["report", str(run.out)]) == 0
    latex = (run.out / "report.tex").read_text(encoding="utf-8")
    assert "ud83d" in latex and latex.replace("\n", "").isprintable()
    with (run.out / "report.csv").open(encoding="utf-8-sig") as file:
        (kinds,) = (row for row in csv.DictReader(file) if "kind" in row["table"])
    assert (kinds["split"], float(kinds["split (type)"])) == ("val", 100)


@pytest.mark.parametrize(
    ("setting", "phrase"), [("finetune.lr=1e12", "not finite"), ("train.lr=1e39", "train.lr")]
)
def test_a_rate_that_overflows_leaves_no_result(cli, setting, phrase):
    run = cli("train", *TINY, setting)
    assert (run.status, phrase in run.stderr) == (2, True)
    assert not (run.out / "results.json").exists()


def test_the_caches_help_has_only_what_it_reads(cli):
    shown = cli("cache", "--help").stdout
    assert ("clear" in shown, "precision" in shown) == (True, False)
    assert cli("cache", "precision=fp32").status == 0
