"""The low-data paper through the command line."""

import gzip
import json
import shutil

import h5py
import numpy as np
import pytest
import torch
import yaml
from helpers import TINY, TINY_CLEVR, TINY_WHOLE, TINY_WORLD, clevr_records, write_iep
from PIL import Image

from vqa_cl.data.programs import CATEGORIES
from vqa_cl.formats.benchmarks.clevr import write_clevr
from vqa_cl.prepare import extraction
from vqa_cl.prepare.extraction import Extractor

CURRICULA = ["ecl", "cl", "length", "answerh", "hardex", "random"]
RECORDED = {"length": "length", "answerh": "open_nodes", "hardex": "very_hard", "ecl": "too_hard"}


def losses(run):
    return [epoch["loss"] for epoch in run.results["epochs"]]


@pytest.mark.parametrize(
    "data",
    [
        TINY_CLEVR,
        TINY_WHOLE,
        (*TINY, "model=css", "augment=none", "dataset.world.train_images=40"),
        (*TINY_CLEVR, "model=blind"),
    ],
)
@pytest.mark.usefixtures("warm")
def test_every_curriculum_and_regularizer_changes_the_training_of_every_model(cli, data):
    last_stage = "finetune" if data == TINY_WHOLE else "train"
    data = (*data, f"{last_stage}.epochs=3")
    found = [losses(cli("train", *data, "curriculum=none"))]
    for name in CURRICULA:
        pace = ["curriculum.q=0.2"] if name == "ecl" else []
        run = cli("train", *data, f"curriculum={name}", *pace)
        assert name not in RECORDED or RECORDED[name] in run.results["epochs"][-1]["curriculum"]
        found.append(losses(run))
    for name in ("dropout", "l1", "l2"):
        found.append(losses(cli("train", *data, "curriculum=none", f"regularizer={name}")))
    assert len(set(map(tuple, found))) == 10


@pytest.mark.usefixtures("warm")
def test_a_run_repeats_and_its_checkpoint_evaluates_and_predicts(cli, tmp_path):
    command = (
        "train",
        *TINY_CLEVR,
        "curriculum=hardex",
        "regularizer=dropout",
        "model.init=uniform",
    )
    run = cli(*command)
    assert losses(run) == losses(cli(*command, f"cache={tmp_path / 'other'}"))
    assert losses(run) != losses(cli(*command[:-1]))
    metrics = run.results["metrics"]["val"]
    assert metrics.keys() > CATEGORIES.keys() and "compare attribute" in run.stdout
    assert cli("eval", f"checkpoint={run.out}").results["metrics"]["val"] == metrics
    (path,) = tmp_path.glob("cache/clevr_demo/*/CLEVR_val_questions.json")
    scored = cli("eval", f"predictions={run.out}/predictions/val.json", f"annotations={path}")
    assert scored.results["metrics"]["predictions"] == metrics

    ask = ("predict", f"checkpoint={run.out}", "image=CLEVR_val_000001", "top=99")
    lines = cli(*ask, "program=count filter_color[red] scene").stdout.partition("score\n")[2]
    assert sum(map(float, lines.split()[1::2])) == pytest.approx(1, abs=0.02)
    assert cli(*ask, "question=How many?").refused("program=")
    assert cli(*ask, "program=count").refused("lacks 1")
    assert cli("eval", f"checkpoint={run.out}", "dataset=demo", *TINY_WORLD).refused("programs")


@pytest.mark.parametrize(
    ("overrides", "phrase"),
    [
        (("model=execution_engine",), "needs questions with programs"),
        (("dataset=clevr_demo", "augment=kddaug"), "needs augment=none"),
        (("dataset=clevr_world", "dataset.clevr_world.max_objects=5"), "max_objects"),
        (("dataset=clevr_demo", "dataset.clevr_world.grid=4"), "need dataset=clevr_world"),
        (("dataset=clevr_demo", "curriculum=hardex", "curriculum.cycle=0"), "curriculum.cycle"),
        (("dataset=s_clevr_5", "dataset.share=0"), "dataset.share"),
        (("dataset=s_clevr_5",), "CLEVR_v1.0.zip"),
    ],
)
def test_what_makes_no_sense_is_refused_before_any_work(cli, tmp_path, overrides, phrase):
    assert cli("train", *overrides).refused(phrase)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("percent", [5, 10, 15, 20])
def test_the_subsets_default_to_the_papers_settings(cli, percent):
    command = ("train", f"dataset=s_clevr_{percent}", "regularizer=l2", "--cfg=job")
    config = yaml.safe_load(cli(*command).stdout)
    assert list(config["train"].values())[:5] == [100, 64, 1e-4, None, "adam"]
    assert (config["dataset"]["share"], config["regularizer"]["l2"]) == (percent / 100, 5e-4)
    assert list(config["dataset"]["extractor"].values()) == ["resnet101.tv_in1k", 3, 224, None]
    model = [config["model"][key] for key in ("network", "module_dim", "classifier_dropout")]
    assert (model, config["augment"]["method"]) == (["execution_engine", 128, 0], "none")


def test_clevr_ieps_files_train_and_are_checked(cli, tmp_path):
    root = tmp_path / "data"
    root.mkdir()
    for split in ("train", "val"):
        write_iep(root / f"{split}_questions.h5")

    def train(val):
        for split, maps in (("train", np.ones((2, 6, 4, 4))), ("val", val)):
            with h5py.File(root / f"{split}_features.h5", "w") as file:
                file["features"] = maps.astype(np.float32)
        return cli("train", "dataset=clevr", f"dataset.root={root}", *TINY_CLEVR[3:])

    maps = np.arange(96).reshape(1, 6, 4, 4)
    key = train(maps).results["data"]["features"]["val"]
    with h5py.File(tmp_path / "cache/features" / key / "features.h5") as file:
        assert file["features"][6].tolist() == maps[0, :, 1, 2].tolist()
    assert train(maps[:0]).refused("0 rows", "clevr_val_000000")
    assert train(0 * maps).refused("all zeros")
    assert train(maps[:, :, :2, :2]).refused("one size")
    assert train(maps[:, :3]).refused("differ in width")


@pytest.fixture
def real_release(shared, tmp_path):
    """The 20 real pictures and their questions as CLEVR_v1.0, with `val` a part of `train`."""
    source, root = shared / "data/clevr", tmp_path / "CLEVR_v1.0"
    shutil.copytree(source / "images", root / "images/train")
    listed = json.loads(
        gzip.decompress((source / "generated_train_questions.json.gz").read_bytes())
    )
    asked = [q for q in listed["questions"] if (source / "images" / q["image_filename"]).exists()]
    (root / "questions").mkdir()
    for split, part in (("train", asked), ("val", asked[:20])):
        (root / f"questions/CLEVR_{split}_questions.json").write_text(
            json.dumps({"questions": part})
        )
    return root


def test_real_pictures_go_through_extraction_into_the_full_size_engine(cli, real_release, served):
    served("timm/resnet50.a1_in1k")
    data = (f"dataset.root={real_release}", "dataset.extractor.backbone=resnet50.a1_in1k")
    run = cli(
        "train",
        "dataset=s_clevr_20",
        *data,
        "curriculum=hardex",
        "regularizer=l2",
        "train.epochs=2",
    )
    assert [epoch["trained_on"] for epoch in run.results["epochs"]] == [40, 36]
    assert "LEAK" in run.stderr
    stored = torch.load(run.out / "model.pt", weights_only=True)
    assert stored["weights"]["stem.0.weight"].shape == (128, 1024, 3, 3)
    assert stored["weights"]["hidden.weight"].shape == (1024, 512 * 7 * 7)


@pytest.fixture
def release(tmp_path):
    """Twenty pictures of noise and generated questions as CLEVR_v1.0."""
    root, records, rng = tmp_path / "CLEVR_v1.0", clevr_records(20), np.random.default_rng(0)
    for folder in ("questions", "images/train"):
        (root / folder).mkdir(parents=True)
    for name in sorted({record.image for record in records}):
        Image.fromarray(rng.integers(256, size=(9, 9, 3), dtype="u1")).save(
            root / "images/train" / name
        )
    for split in ("train", "val"):
        write_clevr(records, root / f"questions/CLEVR_{split}_questions.json", "Generated")
    return root


def test_replacing_a_bad_picture_keeps_the_batches_before_it(
    cli, release, tmp_path, monkeypatch, backbone
):
    monkeypatch.setattr(extraction, "PICTURES_PER_BATCH", 2)
    small = (backbone, "dataset.extractor.size=32")
    command = ("prepare", "dataset=clevr", f"dataset.root={release}", *small)
    pictures = sorted(release.glob("images/train/*"))
    pictures[15].write_text("not a picture")
    assert cli(*command).refused(pictures[15].name)
    for mended in (pictures[15], pictures[2]):
        shutil.copy(pictures[0], mended)
    assert "Resuming the extraction after 6 of 10" in cli(*command).stdout
    assert cli(*command, f"cache={tmp_path / 'whole'}").status == 0
    resumed, whole = (
        next(tmp_path.glob(f"{c}/features/*/features.h5")) for c in ("cache", "whole")
    )
    assert resumed.read_bytes() == whole.read_bytes()
    assert not list(tmp_path.glob("cache/features/*.batches"))


def test_extraction_resumes_and_serves_every_share(cli, release, tmp_path, monkeypatch, backbone):
    (release / "questions/CLEVR_val_questions.json").write_text(
        '[{"image_filename": "CLEVR_train_000000.png", "question": "Why?"}]'
    )
    taken, extract = [], Extractor.grids

    def grids(self, paths):
        taken.append(paths)
        if len(taken) == 3:
            raise KeyboardInterrupt
        return extract(self, paths)

    monkeypatch.setattr(extraction, "PICTURES_PER_BATCH", 2)
    monkeypatch.setattr(Extractor, "grids", grids)
    small = (backbone, "dataset.extractor.size=32")
    command = ("prepare", "dataset=s_clevr_5", f"dataset.root={release}", *small)
    assert cli(*command).status == 130
    assert "Resuming the extraction after 2" in cli(*command).stdout
    assert taken[3] == taken[2]
    assert sum(map(len, taken[:2] + taken[3:-1])) == 20
    taken.clear()
    assert cli(*command, "dataset.share=0.2").status == cli(*command, "dataset.share=1").status == 0
    assert not taken
    monkeypatch.setattr(Extractor, "grids", extract)
    assert cli(*command, f"cache={tmp_path / 'whole'}").status == 0
    resumed, whole = (
        [path.read_bytes() for path in sorted(tmp_path.glob(f"{cache}/features/*/features.h5"))]
        for cache in ("cache", "whole")
    )
    assert len(whole) == 2 and resumed == whole
