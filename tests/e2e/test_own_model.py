"""A network of the user's, through the real command line."""

import json
import sys

import numpy as np
import own_classes
import pytest
import torch
from helpers import (
    NET,
    TINY,
    TINY_WHOLE,
    assert_same_run,
    losses_of,
    results_in,
    weights_in,
    write_csv,
)
from own_classes import SEEN
from PIL import Image
from stopping import killed_at

from vqa_cl.cli import main
from vqa_cl.curricula.registry import CURRICULA
from vqa_cl.data.store import ImageRegions
from vqa_cl.formats.features.regions import format_row
from vqa_cl.models.base import ModelTask

ALONE = ("augment=none", "curriculum=none")


def spy(*reads):
    SEEN.clear()
    own = "model.network._target_=own_classes.Spy", f"+model.network.reads=[{','.join(reads)}]"
    return (*own, "train.epochs=2")


@pytest.mark.usefixtures("warm")
def test_it_is_kddaugs_student_under_every_curriculum_and_is_pretrained_once(cli):
    names = [name for name in CURRICULA if name != "chosen"]  # That ranks only the training set.
    sweep = cli(
        "train", "-m", *TINY_WHOLE, NET, "finetune.epochs=4", f"curriculum={','.join(names)}"
    )
    runs = [results_in(path) for path in sweep.out.glob("demo_Net_*")]
    assert (sweep.status, len(runs)) == (0, len(names))
    assert sum(not run["stages"]["train"]["cached"] for run in runs) == 1
    assert len({run["epochs"][-1]["loss"] for run in runs}) == len(names)


@pytest.mark.usefixtures("warm")
def test_its_checkpoint_needs_the_class_named_again(cli, monkeypatch):
    run = cli("train", *TINY_WHOLE, NET, "+model.network.width=5", "regularizer=dropout")
    stored = torch.load(run.out / "model.pt", weights_only=True)
    task = ModelTask(stored["answers"], stored["words"], 64)
    own_classes.Net(task, width=5).load_state_dict(stored["weights"])
    assert cli("eval", f"checkpoint={run.out}", NET).results["metrics"] == run.results["metrics"]
    asked = ("predict", f"checkpoint={run.out}", "image=1", "question=Is it?")
    assert "score" in cli(*asked, NET).stdout
    assert (
        cli("train", *TINY_WHOLE, NET, f"model.checkpoint={run.out}").results["before_finetune"]
        == run.results["metrics"]
    )
    assert cli("eval", f"checkpoint={run.out}", NET, "+model.network.width=6").refused(
        "does not fit"
    )

    monkeypatch.delitem(sys.modules, "own_classes")
    for command in (
        ("eval", f"checkpoint={run.out}"),
        asked,
        ("train", *TINY, f"model.checkpoint={run.out}"),
    ):
        assert cli(*command).refused(f"add {NET}")
    assert "own_classes" not in sys.modules


@pytest.mark.usefixtures("warm")
def test_it_resumes_exactly(cli, tmp_path, capsys):
    settings = (*TINY, NET, "finetune.batch_size=32", "curriculum=hardex", "save_minutes=0")
    whole = cli("train", *settings)
    killed_at(25, cli, *settings, out=tmp_path / "stopped")
    assert main(["train", f"resume={tmp_path / 'stopped'}"]) == 2
    assert NET in capsys.readouterr().err
    assert main(["train", f"resume={tmp_path / 'stopped'}", NET]) == 0
    assert_same_run(whole.out, tmp_path / "stopped")


def test_it_gets_the_text_as_written_and_each_images_regions(cli, tmp_path):
    features = np.float32([[1, 2], [3, 4]])
    boxes = np.float32([[0, 0, 50, 25], [50, 10, 100, 50]])
    images = [
        ImageRegions("1", (100, 50), features, boxes),
        ImageRegions("2", (200, 50), features[1:], boxes[1:]),
    ]
    (tmp_path / "features.tsv").write_bytes(b"".join(map(format_row, images)))
    write_csv(tmp_path / "train.csv", [(1, "What's the T-shirt?", "red"), (2, "WHY not", "no")])
    data = ("dataset=custom", f"dataset.root={tmp_path}", f"dataset.features={tmp_path}")
    assert (
        cli("train", *data, *ALONE, *spy("features", "mask", "boxes"), "precision=fp32").status == 0
    )
    assert {name: value.tolist() for name, value in SEEN["WHY not"].items()} == {
        "features": [[3, 4], [0, 0]],
        "mask": [True, False],
        "boxes": [[0.25, pytest.approx(0.2), 0.5, 1], [0, 0, 0, 0]],
    }
    assert SEEN["What's the T-shirt?"]["boxes"][0].tolist() == [0, 0, 0.5, 0.5]


@pytest.mark.usefixtures("warm")
def test_augmented_questions_are_written_like_the_originals(cli):
    assert cli("train", *TINY, *spy(), "curriculum=none").status == 0
    assert len(SEEN) > 400
    assert all(text[0].isupper() and text.endswith("?") for text in SEEN)


def test_what_it_does_not_ask_for_is_not_prepared(cli, tmp_path):
    for colour in ("red", "blue"):
        Image.new("RGB", (9, 7), colour).save(tmp_path / f"{colour}.png")
    for split in ("train", "val"):
        write_csv(
            tmp_path / f"{split}.csv", [(name, "What color?", name) for name in ("red", "blue")]
        )
    data = ("dataset=custom", f"dataset.root={tmp_path}", *ALONE)
    pictures, named = f"dataset.images={tmp_path}", "model.network._target_=own_classes.Pixels"
    assert cli("train", *data, *spy("tokens")).status == 0
    assert cli("train", *data, *spy("features")).refused("dataset.features")
    assert cli("train", *data, named).refused("dataset.images")
    assert cli("train", *data, pictures, *spy("tokens")).status == 0
    assert not (tmp_path / "cache/pixels").exists()

    run = cli("train", *data, pictures, named, "train.lr=0.3")
    assert run.results["metrics"]["val"]["all"] == 100
    assert not (tmp_path / "cache/features").exists()
    assert cli("eval", f"checkpoint={run.out}", named).results["metrics"] == run.results["metrics"]
    Image.new("RGB", (30, 30), (0, 20, 240)).save(tmp_path / "new.png")
    shown = cli(
        "predict",
        f"checkpoint={run.out}",
        named,
        f"image={tmp_path / 'new.png'}",
        "question=What?",
        "top=1",
    )
    assert "blue" in shown.stdout


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=lmh"], "model.objective (LMH) needs more of the network than it offers"),
        (["finetune.objective=rubi"], "finetune.objective (RUBi) needs more"),
        (["model=css", "model.network._target_=own_classes.Open"], "only the UpDn network"),
        (["model.objective._target_=own_classes.ReadsJoint"], "reads output.joint"),
        (["model.network._target_=own_classes.Misshapen"], "(2, 17), and it returned (2, 3)"),
        (["model.network._target_=own_reader.Bars"], "must extend"),
        (["model.objective._target_=own_classes.Mean"], "one loss for each of the 128 samples"),
        (["model.objective._target_=own_classes.Returns"], "must yield"),
        (
            ["model.network._target_=own_classes.Normalised", "+model.network.limited=word"],
            "Did you mean words?",
        ),
        (["+model.network.widht=1"], "Did you mean model.network.width?"),
        (
            [
                "model.network._target_=own_classes.Spy",
                "+model.network.reads=[]",
                "regularizer=dropout",
            ],
            "last_dropout",
        ),
    ],
)
@pytest.mark.usefixtures("warm")
def test_what_cannot_work_is_refused_before_training(cli, overrides, message):
    assert cli("train", *TINY, NET, *overrides).refused(message)


@pytest.mark.usefixtures("warm")
def test_with_more_outputs_it_takes_the_debiasing_objectives(cli):
    run = cli(
        "train",
        *TINY_WHOLE,
        "model=rubi",
        "finetune.objective=lmh",
        "model.network._target_=own_classes.Open",
    )
    assert run.results["choices"]["model"] == "Open+rubi"
    assert torch.load(run.out / "model.pt")["objective"]["gate.weight"].shape == (1, 8)


@pytest.mark.usefixtures("warm")
def test_a_last_batch_of_one_and_a_limit_on_a_parts_learning_rate(cli):
    own = (*TINY, *ALONE, "model.network._target_=own_classes.Normalised", "train.batch_size=479")
    trained, start = (weights_in(cli("train", *own, f"train.epochs={n}").out) for n in (1, 0))
    assert torch.equal(trained["words.weight"], start["words.weight"])
    assert not torch.equal(trained["output.weight"], start["output.weight"])


@pytest.mark.usefixtures("warm")
def test_the_transformer_learns_and_its_checkpoint_needs_no_download(
    cli, tmp_path, monkeypatch, served
):
    served("google/bert_uncased_L-2_H-128_A-2")
    sizes = ("model=transformer", "model.hidden=32", "model.layers=1", "train.batch_size=32")
    tuning = ("augment.teacher=self", "augment.max_pairs=100", "finetune.objective=rubi")
    run = cli("train", *TINY_WHOLE, *sizes, *tuning, "precision=fp32")
    first, last = losses_of(run, "train")
    assert last < first
    stored = torch.load(run.out / "model.pt", weights_only=True)
    encoder = stored["network"]["stored_encoder"]
    config = json.loads(encoder["config"]) | {
        "_attn_implementation": "not an implementation",
        "auto_map": {"AutoModel": "absent.Class"},
    }
    encoder["config"] = json.dumps(config)
    torch.save(stored, tmp_path / "changed.pt")
    monkeypatch.delattr("vqa_cl.models.transformer.load_pretrained")
    assert (
        cli("eval", f"checkpoint={tmp_path / 'changed.pt'}").results["metrics"]
        == run.results["metrics"]
    )
    assert "score" in cli("predict", f"checkpoint={run.out}", "image=1", "question=Zebra?").stdout
