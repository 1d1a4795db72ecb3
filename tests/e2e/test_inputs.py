"""The cache, a resume, a sweep and the report all notice an input that was replaced."""

import shutil

import pytest
import torch
from helpers import BLIND, results_in, write_csv
from PIL import Image
from reports import reported, rows
from stopping import killed_at
from tiny_vlms import made, save_data, save_model

PIXELS = "model.network._target_=own_classes.Pixels"


@pytest.fixture
def data(tmp_path):
    return save_data(tmp_path / "data")


def replaced_table(tmp_path, data):
    def write(sign):
        values = [(key, sign * key) for key in range(27)]
        return write_csv(tmp_path / "hard.csv", values, "question_id,hardness")

    paced = "curriculum=paced", "curriculum.difficulty=hardness", f"curriculum.table={write(1)}"
    return (*BLIND, *data, *paced), lambda: write(-1), "curriculum.table"


def replaced_picture(tmp_path, data):
    def paint():
        Image.new("RGB", (16, 16), "white").save(tmp_path / "data/pictures/1.png")

    return (*BLIND, *data, PIXELS, "augment=originals"), paint, "the pictures of train"


def replaced_model(tmp_path, data):
    folder = save_model("llava", tmp_path / "model")

    def replace():
        shutil.rmtree(folder)
        torch.manual_seed(1)
        for part in made("llava"):
            part.save_pretrained(folder)

    settings = *data, "model=vlm", f"model.name={folder}", "model.max_new_tokens=2"
    return (*settings, "train.batch_size=9"), replace, "model.name"


@pytest.mark.parametrize("case", [replaced_table, replaced_picture, replaced_model])
@pytest.mark.usefixtures("without_plots")
def test_a_replaced_input_is_neither_resumed_over_nor_averaged(cli, tmp_path, data, case):
    settings, replace, named = case(tmp_path, data)
    sweep, stopped = tmp_path / "sweep", tmp_path / "stopped"
    assert cli("train", "-m", *settings, "seed=0", out=sweep).status == 0
    assert "finished already" in cli("train", "-m", *settings, "seed=0", out=sweep).stdout
    killed_at(2, cli, *settings, "save_minutes=0", out=stopped)
    replace()
    for again in (
        cli("train", "-m", *settings, "seed=0", out=sweep),
        cli("train", *settings, out=stopped),
    ):
        assert (again.status, named in " ".join(again.stderr.split())) == (2, True)
    assert cli("train", "-m", *settings, "seed=1", out=sweep).status == 0
    assert [row["seeds"] for row in rows(reported(sweep), "Accuracy and cost")] == ["1", "1"]


def test_a_refit_reads_nothing_new(cli, tmp_path):
    settings = *save_data(tmp_path / "data", pictures=(20, 3)), PIXELS, "augment=originals"
    run = cli("train", *settings, "train.epochs=1", "finetune.epochs=1")
    assert run.results["refitted"]
    assert results_in(run.out)["data"]["pictures"].keys() == {"train", "holdout", "test"}


def test_a_long_question_is_read_whole_outside_the_papers_method(cli, tmp_path):
    def asked(image, words):
        return [(image, "so " * words + f"is it {c}?", c) for c in ("red", "blue")]

    write_csv(tmp_path / "a/train.csv", [row for n in range(12) for row in asked(n, 14 + n % 3)])
    write_csv(tmp_path / "a/val.csv", asked(20, 15))
    write_csv(tmp_path / "b/longer.csv", asked(21, 30))
    settings = *BLIND, f"dataset.root={tmp_path / 'a'}", "train.epochs=60", "train.lr=0.02"
    whole, cut = cli("train", *settings), cli("train", *settings, "recipe=paper")
    assert [run.results["metrics"]["val"]["all"] for run in (whole, cut)] == [100, 50]
    assert "100% of the questions of val have more" in " ".join(cut.stderr.split())
    longer = cli("eval", f"checkpoint={whole.out}", f"dataset.root={tmp_path / 'b'}")
    assert longer.results["metrics"]["longer"]["all"] == 100


def test_eval_refuses_a_mistyped_column_but_not_one_that_only_the_checkpoint_names(cli, tmp_path):
    rows = [(n, "Which?", "red", "train") for n in range(2)]
    write_csv(tmp_path / "a/train.csv", rows, "image,question,gold,usage")
    write_csv(tmp_path / "a/val.csv", [(5, "Which?", "red")])
    named = "dataset.columns.answer=gold", "dataset.columns.split=usage"
    run = cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}", *named)
    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]
    assert cli("eval", f"checkpoint={run.out}", "dataset.columns.answer=glod").refused("glod")
