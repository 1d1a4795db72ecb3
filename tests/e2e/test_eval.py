"""`vqa-cl eval`"""

import os

import pytest
import torch
from helpers import BLIND, LEARNING, TINY_WORLD, random_image, write_csv
from numpy.random import default_rng

from vqa_cl.formats.features.regions import format_row


@pytest.mark.parametrize(
    "overrides",
    [
        ("precision=bf16",),
        ("model=lmh", "augment=none"),
        ("model=blind",),
    ],
)
@pytest.mark.usefixtures("warm")
def test_a_checkpoint_alone_repeats_the_runs_numbers(cli, tmp_path, overrides):
    trained = cli("train", *LEARNING, "curriculum=none", *overrides)
    assert len({entry["answer"] for entry in trained.predictions("test")}) > 2
    moved = (trained.out / "model.pt").rename(tmp_path / "moved.pt")
    again = cli("eval", f"checkpoint={moved}", f"cache={tmp_path / 'empty'}")
    assert again.results["metrics"] == trained.results["metrics"]
    assert again.predictions("test") == trained.predictions("test")


@pytest.mark.usefixtures("warm")
def test_one_split_other_settings_and_the_runs_own_predictions(cli, tmp_path, learnt_run):
    trained = learnt_run
    expected, checkpoint = trained.results["metrics"]["val"], f"checkpoint={trained.out}"
    assert cli("eval", checkpoint, "split=val").results["metrics"] == {"val": expected}
    named = cli("eval", checkpoint, "dataset=demo", *TINY_WORLD)
    assert named.results["metrics"] == trained.results["metrics"]
    assert cli("eval", checkpoint, "split=dev").refused("split dev", "it has test, train, val")
    (annotations,) = tmp_path.glob("cache/demo/*/val_annotations.json")
    scored = cli(
        "eval", f"predictions={trained.out}/predictions/val.json", f"annotations={annotations}"
    )
    assert scored.results["metrics"] == {"predictions": expected}

    root = write_csv(tmp_path / "mine/test.csv", [(1, "Is there a dog?", "yes")]).parent
    (root / "a.tsv").write_bytes(format_row(random_image(1, 3, 5, default_rng(0))))
    other = cli(
        "eval", checkpoint, "dataset=custom", f"dataset.root={root}", f"dataset.features={root}"
    )
    assert other.refused("width 64", "width 5")


def test_a_checkpoint_brings_its_own_vocabulary_to_other_data(cli, tmp_path, monkeypatch):
    rows = [(1, "What barks?", "dog"), (2, "What purrs?", "cat")]
    write_csv(tmp_path / "a/train.csv", rows * 20)
    monkeypatch.chdir(tmp_path)
    trained = cli("train", *BLIND, "dataset.root=a", "train.epochs=40", "train.lr=0.02")
    monkeypatch.chdir(tmp_path / "a")
    write_csv(
        tmp_path / "b/far.csv", [(3, "Aardvarks?", "ant"), (4, *rows[1][1:]), (5, *rows[0][1:])]
    )
    write_csv(tmp_path / "b/open.csv", [(4, "What purrs?")], header="image,question")
    run = cli("eval", f"checkpoint={trained.out}", f"dataset.root={tmp_path / 'b'}")
    assert {split: m["all"] for split, m in run.results["metrics"].items()} == {
        "far": pytest.approx(200 / 3)
    }
    assert run.predictions("open") == [{"question_id": 0, "answer": "cat"}]
    assert (
        cli("eval", f"checkpoint={trained.out}", "split=train").results["metrics"]["train"]["all"]
        == 100
    )


def test_files_that_are_not_our_checkpoints(cli, tmp_path):
    path, marker = tmp_path / "model.pt", tmp_path / "ran"

    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    for content, message in [
        ({"format": 1, "weights": Runs()}, "Nothing in it was run"),
        ({"format": 2}, "Upgrade vqa-cl"),
        ({"format": 1}, "not a whole"),
        ({"layer.weight": torch.zeros(1)}, "no format number"),
    ]:
        torch.save(content, path)
        assert cli("eval", f"checkpoint={path}").refused(message)
    assert not marker.exists()
    path.write_bytes(path.read_bytes()[:100])
    assert cli("eval", f"checkpoint={path}").refused("damaged")
    assert cli("eval", f"checkpoint={tmp_path / 'absent'}").refused("no checkpoint")
    assert cli("eval").refused("checkpoint=", "predictions=")
