"""Labelled regions from pictures."""

import numpy as np
import pytest
import torch
from helpers import TINY_SIZES, write_csv
from PIL import Image
from stopping import Killed, at_call, kill

from vqa_cl.data.store import FeatureStore
from vqa_cl.prepare.extraction import Detector, detector_labels


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """A tiny YOLOS with random weights, which takes everything for a dog."""
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    folder = tmp_path_factory.mktemp("detector")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    sizes |= {"intermediate_size": 8, "image_size": [32, 32], "num_detection_tokens": 12}
    model = YolosForObjectDetection(YolosConfig(id2label={0: "Cat", 1: "Dog"}, **sizes))
    model.class_labels_classifier.layers[-1].bias.data = torch.tensor([0.0, 9, 0])
    model.save_pretrained(folder)
    YolosImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return f"dataset.detector={folder}"


def test_pictures_get_labels_and_a_stopped_detection_goes_on(cli, tmp_path, detector):
    rng, root = np.random.default_rng(0), tmp_path / "data"
    rows = [(f"{n}.png", ["Is it a dog?", "How many dogs?"][n % 2], n % 3) for n in range(40)]
    write_csv(root / "train.csv", rows[:36])
    write_csv(root / "val.csv", rows[36:])
    for name, _, _ in rows:
        Image.fromarray(rng.integers(256, size=(30, 50, 3), dtype=np.uint8)).save(root / name)
    data = ("dataset=custom", f"dataset.root={root}", f"dataset.images={root}", detector)
    with at_call(2, kill, Detector, "arrays"), pytest.raises(Killed):
        cli("prepare", *data)
    run = cli("train", *data, *TINY_SIZES, "model=matching")
    assert "Resuming the extraction after 1 of 2" in run.stdout
    assert run.results["augment"]["pairing"] == "labels"
    assert torch.load(run.out / "model.pt")["network"]["labels"] == ["cat", "dog"]
    regions = FeatureStore(next(tmp_path.glob("cache/features/*/features.h5"))).image(0)
    assert (regions.size, regions.labels.objects.tolist()) == ((50, 30), [1] * 12)

    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]
    asked = cli(
        "predict", f"checkpoint={run.out}", f"image={root / '36.png'}", "question=Is it a dog?"
    )
    assert asked.stdout.split()[2] == run.predictions("val")[0]["answer"]
    assert cli("train", *data, f"dataset.features={root}", "dataset.images=null").refused("one of")


def test_detr_finds_the_skier_of_a_real_picture(shared, served):
    name = served("facebook/detr-resnet-50")
    picture = shared / "data/regions/images/COCO_train2014_000000131486.jpg"
    rows = Detector(name, 384, torch.device("cpu")).arrays([picture])
    found = Detector.regions("0", {key: values[0] for key, values in rows.items()})
    names = detector_labels(name).objects
    sure = {names[at] for at in found.labels.objects[found.labels.object_confidence > 0.8]}
    assert {"person", "skis"} <= sure <= {"person", "skis", "backpack"}
