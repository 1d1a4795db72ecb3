"""CLEVR's scene files as features, and the generated world that goes through them."""

import json
import shutil

from helpers import TINY_CLEVR

from vqa_cl.data.programs import CATEGORIES
from vqa_cl.files import read_text

SMALL_ENGINE = TINY_CLEVR[3:]
WORLD = (
    "dataset=clevr_world",
    "dataset.clevr_world.train_images=20",
    "dataset.clevr_world.eval_images=6",
)


def test_the_world_trains_evaluates_predicts_and_has_a_blind_model(cli):
    run = cli("train", *WORLD, *SMALL_ENGINE)
    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]
    asked = ("image=CLEVR_val_000002", "program=count(filter_color[red](scene))")
    assert cli("predict", f"checkpoint={run.out}", *asked).status == 0
    blind = cli("train", *WORLD, "model=blind", "train.epochs=1")
    assert blind.results["metrics"]["val"].keys() > CATEGORIES.keys()


def test_real_questions_train_from_the_release_without_pictures(cli, shared, tmp_path):
    source, root = shared / "data/clevr", tmp_path / "CLEVR_v1.0"
    for folder in ("scenes", "questions"):
        (root / folder).mkdir(parents=True)
    shutil.copy(source / "train_scenes.json.gz", root / "scenes/CLEVR_train_scenes.json.gz")
    listed = json.loads(read_text(source / "generated_train_questions.json.gz"))["questions"]
    for split, part in (("train", listed[:200]), ("val", listed[-50:])):
        (root / f"questions/CLEVR_{split}_questions.json").write_text(json.dumps(part))
    command = ("train", "dataset=clevr", f"dataset.root={root}", *SMALL_ENGINE)
    found = cli(*command).results
    assert [warning["kind"] for warning in found["warnings"]].count("true_objects") == 1
    named = cli(*command, f"dataset.features={root}/scenes/CLEVR_train_scenes.json.gz").results
    assert named["data"] == found["data"] and found["metrics"]["val"]["questions"] == 50
