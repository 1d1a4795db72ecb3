"""COCO's true objects as features, changed priors, and the network that reads labels."""

import gzip
import json
import zipfile
from collections import Counter

import numpy as np
import pytest
from helpers import TINY, TINY_CLEVR, TINY_SIZES, questions_of, write_csv

from vqa_cl.data.store import FeatureStore
from vqa_cl.formats.features.coco import read_instances
from vqa_cl.prepare.extraction import STORE_FILE
from vqa_cl.prepare.features import import_features
from vqa_cl.prepare.splits import shift_priors
from vqa_cl.storage.cache import StageCache

CLASSES = {18: "dog", 3: "car", 90: "Teddy bear"}


def write_objects(folder, images=60):
    """Image `n` has `n % 3` dogs, and `n // 3 % 3` cars. Questions ask for the count of either."""
    rng, annotations, rows = np.random.default_rng(0), [], []
    for key in range(images):
        for category, count in ((18, key % 3), (3, key // 3 % 3)):
            boxes = ([*rng.integers(50, size=2).tolist(), 20, 10] for _ in range(count))
            annotations += [
                {"image_id": key, "category_id": category, "bbox": b, "segmentation": [[1]]}
                for b in boxes
            ]
            rows.append((key, f"How many {CLASSES[category]}s are there?", count))
    document = {
        "images": [{"id": key, "width": 200, "height": 100} for key in range(images)],
        "annotations": annotations,
        "categories": [{"id": key, "name": name} for key, name in CLASSES.items()],
    }
    write_csv(folder / "train.csv", rows[: -images // 2])
    write_csv(folder / "val.csv", rows[-images // 2 :])
    (path := folder / "instances_train2014.json").write_text(json.dumps(document))
    return path


def data_in(folder):
    return (
        "dataset=custom",
        "preset=objects",
        f"dataset.root={folder}",
        f"dataset.features={folder}",
        "model.hidden=32",
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"categories"', '"kinds"', "no entry for 'categories'"),
        ('"bbox"', '"caption"', "no entry for 'bbox'"),
        ('"width": 200', '"width": 0', "has size"),
    ],
)
def test_another_json_file_is_refused(cli, tmp_path, old, new, message):
    path = write_objects(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    assert cli("train", *data_in(tmp_path)).refused(message)


def test_kddaug_counts_true_objects_and_the_run_says_what_they_are(cli, tmp_path):
    write_objects(tmp_path)
    write_csv(
        tmp_path / "train.csv",
        [(key, "How many dogs are there?" if key < 9 else "Is it?", key % 3) for key in range(30)],
    )
    results = cli("train", *data_in(tmp_path), *TINY_SIZES, "dataset.max_questions=29").results
    assert (results["augment"]["pairing"], results["metrics"]["val"]["questions"]) == ("labels", 29)
    assert results["augment"]["kinds"]["number"] > 10
    assert "true_objects" in [warning["kind"] for warning in results["warnings"]]


def test_the_matching_network_counts_the_object_that_is_named(cli, tmp_path):
    path = write_objects(tmp_path)
    alone = (
        "model=matching",
        "train.objective=plain",
        "augment=none",
        "curriculum=none",
        "train.batch_size=16",
        "train.epochs=25",
    )
    run = cli("train", *data_in(tmp_path), *alone)
    assert run.results["metrics"]["val"]["all"] == 100
    again = cli("eval", f"checkpoint={run.out}").results
    assert (again["metrics"], again["baselines"]) == (
        run.results["metrics"],
        run.results["baselines"],
    )
    shown = cli(
        "predict", f"checkpoint={run.out}", "image=5", "question=How many dogs are there?", "top=1"
    )
    assert shown.stdout.split()[-2] == "2"
    path.write_text(path.read_text().replace('"dog"', '"cat"'))
    for command in (["eval"], ["predict", "image=5", "question=How many?"]):
        assert cli(*command, f"checkpoint={run.out}").refused("other labels")


@pytest.mark.parametrize(
    "settings",
    [
        (*TINY, "dataset.world.skew=1", "dataset.world.train_images=600"),
        (*TINY_CLEVR, "dataset.scenes.train_images=80"),
    ],
)
def test_any_data_set_can_be_shifted_and_its_checkpoint_evaluated(cli, settings):
    run = cli(
        "train", *settings, "dataset.shift=priors", "augment=none", "curriculum=none", "holdout=0.2"
    )
    shift = run.results["prior_shift"]
    assert shift["test"] > 0.25 > 0.1 > shift["val"]
    assert f"{shift['test']:.0%} on test" in run.stdout
    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]


def test_an_object_is_a_region_with_its_class_and_box(tmp_path):
    document = json.loads(write_objects(tmp_path, 2).read_text())
    document["annotations"] = [
        {"image_id": 1, "category_id": 18, "bbox": [20, 10, 50, 25]},
        {"image_id": 1, "category_id": 90, "bbox": [0, 0, 200, 100], "iscrowd": 1},
    ]
    (path := tmp_path / "mine.json").write_text(json.dumps(document))
    empty, image = read_instances([path], names := [])
    assert names == ["car", "dog", "teddy bear"]
    np.testing.assert_allclose(
        image.features, [[0, 0, 1, 0, 0, 1, 1, 1, 1], [0, 1, 0, 0.1, 0.1, 0.35, 0.35, 0.25, 0]]
    )
    assert (image.boxes[1].tolist(), image.labels.sure_objects(slice(None)).tolist()) == (
        [20, 10, 70, 35],
        [-1, 1],
    )
    assert (empty.features.any(), empty.labels.objects.tolist()) == (False, [-1])


def test_the_file_may_be_respelt_gzipped_in_a_folder_or_in_cocos_zip(tmp_path):
    plain, cache = write_objects(tmp_path / "a"), StageCache(tmp_path / "cache")
    (packed := tmp_path / "instances.json.gz").write_bytes(gzip.compress(plain.read_bytes()))
    with zipfile.ZipFile(zipped := tmp_path / "annotations_trainval2014.zip", "w") as archive:
        archive.write(plain, "annotations/instances_train2014.json")
        archive.writestr("annotations/captions_train2014.json", "{}")
    for name, respelt in (("floats", float), ("texts", str)):
        document = json.loads(plain.read_text(), parse_int=respelt)
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    sources = (
        tmp_path / "floats.json",
        tmp_path / "texts.json",
        plain,
        plain.parent,
        plain.parent / "inst*",
        packed,
        zipped,
    )
    first, *others = (FeatureStore(import_features(s, cache).path / STORE_FILE) for s in sources)
    assert all(first.keys == o.keys and np.array_equal(first.features, o.features) for o in others)


def test_a_shift_follows_its_rule_and_loses_nothing():
    answers = ["yes"] * 3000 + ["no"] * 2000 + ["maybe"] * 1000
    given = questions_of(*((row % 50, "Is it?", answer) for row, answer in enumerate(answers)))
    splits = shift_priors({"train": given, "val": given}, seed=0)
    assert len({key for split in splits.values() for key in split.ids}) == 12000
    test = Counter(splits["test"].majority[:].tolist())
    assert [test["yes"] / 6000, test["no"] / 4000, test["maybe"] / 2000] == pytest.approx(
        [0.07, 0.65, 0.07], abs=0.02
    )
    assert len(splits["val"]) / (12000 - test.total()) == pytest.approx(0.12, abs=0.01)
    assert (
        shift_priors({"train": given}, 1)["test"].ids
        != shift_priors({"train": given}, 0)["test"].ids
    )
