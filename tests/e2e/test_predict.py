"""`vqa-cl predict`"""

import json

import numpy as np
import pytest
from helpers import BLIND, write_csv
from PIL import Image

from vqa_cl.data.store import ImageRegions
from vqa_cl.reporting.attention import draw_attention


def answers(run):
    assert run.status == 0, run.stderr
    lines = run.stdout.partition("score\n")[2].partition("\n\n")[0].splitlines()
    return [line.split()[0] for line in lines]


@pytest.mark.usefixtures("warm")
def test_a_stored_image_gets_the_answer_that_evaluation_gave(cli, tmp_path, learnt_run):
    trained = learnt_run
    (path,) = tmp_path.glob("cache/demo/*/test_questions.json")
    asked = json.loads(path.read_text())["questions"]
    for entry, predicted in list(zip(asked, trained.predictions("test"), strict=True))[:4]:
        typed = (f"image={entry['image_id']}", f"question={entry['question']}")
        found = answers(cli("predict", f"checkpoint={trained.out}", *typed, "top=3"))
        assert (found[0], len(found)) == (predicted["answer"], 3)

    command = ("predict", f"checkpoint={trained.out}", "question=What's, uh, a=b [1] (café)?")
    drawn = cli(*command, "image=1", f"attention={tmp_path / 'look.png'}")
    assert "does not know" in drawn.stderr
    assert Image.open(tmp_path / "look.png").size == (640, 480)
    assert cli(*command, "image=1", f"attention={tmp_path / 'look.png'}").refused("exists")
    assert cli(*command, f"image={tmp_path / 'look.png'}").refused("dataset.images")
    assert cli(*command, "image=no/such/0001.jpg").refused("not a file")
    Image.new("RGB", (50, 50)).save(tmp_path / "1.jpg")
    assert cli(*command, f"image={tmp_path / '1.jpg'}").refused("another picture")
    assert cli(*command).refused("image=")
    assert cli("predict", f"checkpoint={trained.out}", "image=1").refused("no question")


def test_a_new_picture_goes_through_the_models_extractor(cli, tmp_path, backbone):
    for name in ("red", "blue"):
        Image.new("RGB", (40, 30), name).save(tmp_path / f"{name}.png")
    write_csv(tmp_path / "train.csv", [(name, "What color?", name) for name in ("red", "blue")])
    data = ("dataset=custom", f"dataset.root={tmp_path}", f"dataset.images={tmp_path}")
    small = (
        backbone,
        "dataset.extractor.stage=1",
        "dataset.extractor.size=32",
    )
    fit = ("augment=none", "curriculum=none", "model.hidden=32", "train.epochs=60", "train.lr=0.01")
    command = (
        "predict",
        f"checkpoint={cli('train', *data, *small, *fit).out}",
        "question=What color?",
    )
    assert answers(cli(*command, "image=blue"))[0] == "blue"
    for expected, color in (("red", (230, 10, 10)), ("blue", (10, 10, 230))):
        Image.new("RGB", (99, 70), color).save(tmp_path / "new one.jpg")
        assert answers(cli(*command, f"image={tmp_path / 'new one.jpg'}"))[0] == expected


def test_a_blind_model_needs_no_image_and_spells_answers_as_people_did(cli, tmp_path):
    line = json.dumps({"image": 1, "question": "What is worn?", "answers": ["T-shirt"] * 4})
    for split in ("train", "val"):
        (tmp_path / f"{split}.jsonl").write_text(line)
    trained = cli("train", *BLIND, f"dataset.root={tmp_path}")
    assert trained.results["metrics"]["val"]["all"] == 100
    assert answers(cli("predict", f"checkpoint={trained.out}", "question=What?")) == ["T-shirt"]


@pytest.mark.parametrize(("size", "scale"), [((100, 50), 1), ((0, 0), 1), ((0, 0), [100, 50] * 2)])
def test_the_attended_region_is_the_bright_one(tmp_path, size, scale):
    Image.new("RGB", (100, 50), "white").save(tmp_path / "picture.png")
    boxes = np.array([[0, 0, 50, 25], [50, 25, 100, 50]]) / scale
    image = ImageRegions("1", size, np.zeros((2, 1)), boxes)
    draw_attention(tmp_path / "a.png", image, np.array([0.2, 0.8]), tmp_path / "picture.png")
    drawn = Image.open(tmp_path / "a.png").convert("L")
    corners = [drawn.getpixel(at) for at in ((500, 250), (100, 100), (500, 100))]
    assert corners == [255, 178, 153]
