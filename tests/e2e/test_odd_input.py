"""Unusual but ordinary input, which must be read rightly or refused for its true cause."""

import csv
import json

import numpy as np
import pytest
from helpers import BLIND, TENTHS, TINY

from vqa_cl.cli import main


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


def test_odd_characters_and_type_names_spoil_no_report(cli, tmp_path):
    row = {"image": 1, "question": "Is \x1b[1m\x00 \ud83d?", "answer": "no", "answer_type": "split"}
    (root := tmp_path / "data").mkdir()
    for split in ("train", "val"):
        (root / f"{split}.jsonl").write_text(f"{json.dumps(row)}\n" * 20)
    run = cli("train", *BLIND, f"dataset.root={root}", "curriculum=cl", *TENTHS)
    assert main(["report", str(run.out)]) == 0
    latex = (run.out / "report.tex").read_text(encoding="utf-8")
    assert "ud83d" in latex and latex.replace("\n", "").isprintable()
    with (run.out / "report.csv").open(encoding="utf-8-sig") as file:
        (kinds,) = (row for row in csv.DictReader(file) if "kind" in row["table"])
    assert (kinds["split"], float(kinds["split (type)"])) == ("val", 100)


@pytest.mark.parametrize(
    ("setting", "phrase"), [("finetune.lr=1e12", "not finite"), ("train.lr=1e39", "train.lr")]
)
@pytest.mark.usefixtures("warm")
def test_a_rate_that_overflows_leaves_no_result(cli, setting, phrase):
    run = cli("train", *TINY, setting)
    assert (run.status, phrase in run.stderr) == (2, True)
    assert not (run.out / "results.json").exists()


def test_the_caches_help_has_only_what_it_reads(cli):
    shown = cli("cache", "--help").stdout
    assert ("clear" in shown, "precision" in shown) == (True, False)
    assert cli("cache", "precision=fp32").status == 0
