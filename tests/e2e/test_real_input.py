"""Real questions, features and pictures through the command line."""

import json
import shutil
from itertools import cycle

import numpy as np
import pytest
import torch
from helpers import TINY_SIZES, random_image, write_csv

from vqa_cl.formats.benchmarks.layouts import easy_vqa_root
from vqa_cl.formats.features.regions import format_row

# The paper's pairs are counted, and only the student has to learn.
FIT = (
    "recipe=paper",
    "augment.teacher.epochs=1",
    "model.hidden=64",
    "precision=fp32",
    "train.epochs=80",
    "train.lr=0.005",
)
RESNET = ("dataset.extractor.backbone=resnet18.a1_in1k", "dataset.extractor.size=96")


def test_blind_beats_the_most_common_answer_per_question_type(cli, shared):
    root = f"dataset.root={shared}/data/vqa_v2_sample"
    small = (
        "model.hidden=64",
        "model.word_dim=32",
        "train.epochs=2",
        "train.batch_size=256",
        "dataset.eval_splits=[val]",
        "dataset.min_answer_count=9",
    )
    run = cli(
        "train",
        "model=blind",
        "augment=none",
        "curriculum=none",
        "dataset=custom",
        root,
        *small,
        "train.lr=0.01",
    )
    assert run.results["metrics"]["val"]["questions"] == 8977
    assert run.results["metrics"]["val"]["all"] > 33.0


def test_only_the_image_tells_the_anderson_rows_apart(cli, shared, tmp_path):
    """Their pictures are not at hand, so the answers are each row's place in the file."""
    features = shared / "data/regions/trainval_resnet101_faster_rcnn_genome_36.tsv"
    images = [line.split("\t")[0] for line in features.read_text().splitlines()]
    rows = [(image, "Which row is this scene?", n) for n, image in enumerate(images)]
    write_csv(tmp_path / "train.csv", [*rows, (images[0], "Is this a scene?", "yes")])
    write_csv(tmp_path / "test.csv", reversed(rows))
    run = cli(
        "train", "dataset=custom", f"dataset.root={tmp_path}", f"dataset.features={features}", *FIT
    )
    assert run.results["before_finetune"]["test"]["all"] == 100
    assert (run.results["augment"]["pairing"], run.results["augment"]["pool"]) == ("questions", 9)
    assert "no detector labels" in run.stderr


# Model-labelled, from the ten COCO pictures.
SCENES = {
    84002: "bed",
    131486: "skier",
    132417: "birds",
    201446: "carrot",
    207647: "boy",
    306661: "people",
    387267: "truck",
    494628: "river",
    573195: "cat",
    578174: "street",
}


@pytest.mark.parametrize("source", ["features", "images"])
def test_the_lxmert_images_from_their_features_or_their_pictures(
    cli, shared, tmp_path, source, served
):
    served("timm/resnet18.a1_in1k")
    rows = [
        (f"COCO_train2014_{image:012}.jpg", "What is the subject?", a)
        for image, a in SCENES.items()
    ]
    write_csv(tmp_path / "train.csv", [*rows, (131486, "Is the sky blue?", "yes")])
    write_csv(
        tmp_path / "test.csv", [(image, "What is the subject?", a) for image, a in SCENES.items()]
    )
    folder = shared / "data/regions"
    given = (
        f"dataset.{source}={folder / ('images' if source == 'images' else 'train2014_obj36.tsv')}"
    )
    data = ("dataset=custom", f"dataset.root={tmp_path}", given)
    run = cli("train", *data, *RESNET, *FIT)
    assert run.results["before_finetune"]["test"]["all"] == 100
    # Only the detector knows of the sky in the pictures of the birds and of the truck.
    assert run.results["augment"]["kinds"]["yes/no"] == (2 if source == "features" else 0)
    assert cli("eval", f"checkpoint={run.out}", *data).results["metrics"] == run.results["metrics"]


def test_easy_vqa_keeps_the_pictures_of_its_splits_apart(cli, tmp_path, backbone):
    for split in ("train", "test"):
        source = easy_vqa_root() / split
        rows = [row for row in json.loads((source / "questions.json").read_text()) if row[2] < 30]
        (tmp_path / split / "images").mkdir(parents=True)
        (tmp_path / split / "questions.json").write_text(json.dumps(rows))
        for image in range(30):
            shutil.copy(source / "images" / f"{image}.png", tmp_path / split / "images")
    command = ("train", "dataset=easy_vqa", f"dataset.root={tmp_path}", *TINY_SIZES, backbone)
    first = cli(*command).results
    assert first["metrics"]["test"]["questions"] == len(rows)
    assert first["epochs"][-1]["stage"] == "finetune"
    shutil.copy(tmp_path / "test/images/1.png", tmp_path / "test/images/0.png")
    before, after = first["data"]["features"], cli(*command).results["data"]["features"]
    assert (before["train"] == after["train"], before["test"] == after["test"]) == (True, False)
    (tmp_path / "test/images/0.png").write_text("not a picture")
    assert cli(*command).refused("Cannot read the picture", "0.png")


@pytest.fixture
def vqacp(tmp_path):
    """Questions in VQA-CP's bare lists, with random features."""
    asked = [("What color is the wall?", "white"), ("Is the window open?", "no")]
    entries = [
        {"question_id": 10 * image + n, "image_id": image, "coco_split": "val2014"}
        for image in range(12)
        for n in range(2)
    ]
    for split, part in (("train", entries[:16]), ("test", entries[16:])):
        questions, annotations = [], []
        for entry, (text, answer) in zip(part, cycle(asked)):
            questions.append(entry | {"question": text})
            people = [{"answer": answer, "answer_id": n} for n in range(10)]
            annotations.append(entry | {"answers": people, "multiple_choice_answer": answer})
        (tmp_path / f"vqacp_v2_{split}_questions.json").write_text(json.dumps(questions))
        (tmp_path / f"vqacp_v2_{split}_annotations.json").write_text(json.dumps(annotations))
    rng = np.random.default_rng(0)
    rows = [format_row(random_image(key, 4, 8, rng)) for key in {e["image_id"] for e in entries}]
    (tmp_path / "features.tsv").write_bytes(b"".join(rows))
    data = (
        f"dataset.root={tmp_path}",
        f"dataset.features={tmp_path}",
        "dataset.min_answer_count=1",
    )
    return ("train", "dataset=vqacp_v2", *data, *TINY_SIZES, "augment.paraphrase.count=0")


def test_the_papers_setting_warns_without_glove_and_starts_from_it(cli, vqacp, tmp_path):
    without = cli(*vqacp)
    assert "GloVe" in without.stderr
    assert list(without.results["metrics"]) == ["test"]
    (tmp_path / "glove.txt").write_text("wall 1 2 3 4 5 6 7 8\nwindow 8 7 6 5 4 3 2 1\n")
    run = cli(*vqacp, f"model.glove={tmp_path / 'glove.txt'}", "train.epochs=0", "augment=none")
    assert run.status == 0 and "GloVe" not in run.stderr, run.stderr
    stored = torch.load(run.out / "model.pt", weights_only=True)
    vectors = dict(
        zip(stored["words"], stored["weights"]["encoder.embedding.weight"].tolist(), strict=False)
    )
    assert (vectors["wall"][0], vectors["window"][0], vectors["the"][0]) == (1, 8, 0)


def test_the_test_split_of_vqa_v2_gives_the_servers_file(cli, vqacp, tmp_path):
    trained = cli(*vqacp, "model=blind", "augment=none", "curriculum=none")
    asked = [{"image_id": 7, "question": "Is it wet?", "question_id": n} for n in (7001, 7000)]
    for split in ("test", "test-dev"):
        path = tmp_path / f"v2_OpenEnded_mscoco_{split}2015_questions.json"
        path.write_text(json.dumps({"info": {"year": 2015}, "questions": asked}))
    command = ("eval", f"checkpoint={trained.out}", "dataset=vqa_v2", f"dataset.root={tmp_path}")
    run = cli(*command, "split=test")
    ids = sorted(entry["question_id"] for entry in asked)
    assert [(e["question_id"], type(e["answer"])) for e in run.predictions("test")] == [
        (n, str) for n in ids
    ]
    assert "submit split=test" in cli(*command, "split=test-dev").stderr


def test_an_empty_pool_skips_fine_tuning_and_says_so(cli, tmp_path):
    write_csv(tmp_path / "train.csv", [(1, "Is there a dog?", "yes")])
    (tmp_path / "a.tsv").write_bytes(format_row(random_image(1, 4, 8, np.random.default_rng(0))))
    run = cli(
        "train",
        "dataset=custom",
        f"dataset.root={tmp_path}",
        f"dataset.features={tmp_path}",
        *TINY_SIZES,
    )
    assert list(run.results["stages"]) == ["prepare", "pair", "train"]
    assert "no fine-tuning" in run.results["warnings"][-1]["message"]
