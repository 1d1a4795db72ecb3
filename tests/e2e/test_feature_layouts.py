"""Ten images with labels, rewritten into every layout."""

import shutil
import zipfile
from dataclasses import replace

import h5py
import layouts
import numpy as np
import pytest
from helpers import random_image, write_csv

from vqa_cl.augment.kddaug.originals import confident_detections
from vqa_cl.cli import main
from vqa_cl.data.store import Labels
from vqa_cl.formats.features.labels import LABEL_FILES
from vqa_cl.formats.features.regions import read_region_files
from vqa_cl.prepare.dataset import prepare
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """In LXMERT's TSV. The first region of each image is a sky."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("source")
    rows = []
    for key in range(70001, 70011):
        objects, attributes = rng.integers(1, 3, (2, 36), np.int32)
        objects[0] = 0
        sure, unsure = np.linspace(1, 0.1, 36, dtype="f4"), rng.random(36, "f4")
        image = random_image(key, 36, 2048, rng, Labels(objects, sure, attributes, unsure))
        features = np.maximum(image.features + rng.normal(size=2048).astype("f4"), 0)
        rows.append(layouts.format_row(replace(image, features=features)))
    for name, labels in zip(LABEL_FILES, ("sky\ntree\ndog\n", "red\ntall\nwet\n"), strict=True):
        (folder / name).write_text(labels)
    (folder / "train2014_obj36.tsv").write_bytes(b"".join(rows))
    return folder / "train2014_obj36.tsv"


@pytest.fixture(scope="session")
def images(source):
    return list(read_region_files([source], {}))


@pytest.fixture(scope="session")
def trained(source, images, tmp_path_factory):
    """A folder with questions, and a model that tells the ten images apart."""
    root = tmp_path_factory.mktemp("trained")
    for split in ("train", "test"):
        write_csv(root / f"{split}.csv", [(i.key, "Which scene?", n) for n, i in enumerate(images)])
    data = ["dataset=custom", f"dataset.root={root}", f"dataset.features={source}"]
    fit = [
        "recipe=paper",  # Its optimiser learns these ten samples in 80 steps.
        "augment=none",
        "curriculum=none",
        "model.hidden=64",
        "train.epochs=80",
        "train.lr=0.005",
    ]
    assert main(["train", *data, *fit, f"out={root / 'run'}", f"cache={root / 'cache'}"]) == 0
    return root


def prepared(root, features, cache):
    settings = DatasetSettings(root=root, features=features)
    return prepare(settings, StageCache(cache), None, with_features=True)


def detections(data):
    names = data.labels.names
    found = confident_detections(data.train, names, 0.3)
    return [found[row] for row in data.train.rows]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", layouts.ALL)
def test_same_features_labels_and_predictions(
    cli, source, images, trained, tmp_path, layout, zipped
):
    folder = layouts.write(layout, tmp_path / "features", images, zipped)
    for name in LABEL_FILES:
        shutil.copy(source.with_name(name), folder)
    data = prepared(trained, folder, tmp_path / "cache")
    for row, image in zip(data.train.rows, images, strict=True):
        stored = data.train.store.image(row)
        np.testing.assert_array_equal(stored.features, image.features.astype(np.float16))
        np.testing.assert_array_equal(stored.boxes, image.boxes * (layout != layouts.chrisc36))
    assert data.train.has_labels == (layout in layouts.WITH_LABELS)
    if data.train.has_labels:
        assert detections(data) == detections(prepared(trained, source, trained / "cache"))
        assert "sky" in {found.name for found in detections(data)[0]}
    run = cli("eval", f"checkpoint={trained / 'run'}", f"dataset.features={folder}")
    assert [entry["answer"] for entry in run.predictions("test")] == list("0123456789")


@pytest.mark.parametrize("layout", [layouts.anderson, layouts.ban, layouts.openvqa])
def test_a_varying_number_of_regions(images, trained, tmp_path, layout):
    counts = range(27, 37)
    cut = [
        replace(i, features=i.features[:n], boxes=i.boxes[:n])
        for i, n in zip(images, counts, strict=True)
    ]
    train = prepared(
        trained, layouts.write(layout, tmp_path / "features", cut), tmp_path / "cache"
    ).train
    assert train.store.counts[train.rows].tolist() == list(counts)


@pytest.mark.parametrize("named", ["[{0}/train36.hdf5, {0}/val36.hdf5]", "{0}/*36.hdf5"])
def test_several_files_by_list_or_pattern(cli, images, trained, tmp_path, named):
    folder = layouts.write(layouts.hengyuan_hu, tmp_path / "features", images)
    checkpoint = f"checkpoint={trained / 'run'}"
    run = cli("eval", checkpoint, f"dataset.features={named.format(folder)}")
    assert run.results["metrics"]["test"]["all"] == 100
    assert cli("eval", checkpoint, f"dataset.features={folder}/train36.hdf5").refused("4 of 10")
    (folder / "val36_imgid2idx.pkl").unlink()
    assert cli("eval", checkpoint, f"dataset.features={folder}").refused("val36_imgid2idx.pkl")


@pytest.mark.parametrize("layout", [layouts.css, layouts.block, layouts.openvqa, layouts.chrisc36])
def test_a_cut_file_stops_only_a_run_that_needs_it(cli, images, trained, tmp_path, layout):
    folder = layouts.write(layout, tmp_path / "features", images)
    (path,) = folder.glob(f"*{images[0].key}*")
    path.write_bytes(path.read_bytes()[:-1000])
    command = ("eval", f"checkpoint={trained / 'run'}", f"dataset.features={folder}")
    assert cli(*command).refused(path.name)
    write_csv(tmp_path / "other/test.csv", [(images[1].key, "Which scene?", 1)])
    run = cli(*command, f"dataset.root={tmp_path / 'other'}")
    assert path.name in run.results["warnings"][0]["message"]


def test_a_folder_as_a_repository_leaves_it(cli, source, images, trained, tmp_path):
    """Half is still zipped, the indexes are elsewhere, and other files lie about."""
    folder = layouts.write(layouts.hengyuan_hu, tmp_path / "features", images)
    with zipfile.ZipFile(folder / "val.zip", "w") as archive:
        archive.write(folder / "val36.hdf5", "val36.hdf5")
    (folder / "val36.hdf5").unlink()
    (folder / "util").mkdir()
    for index in folder.glob("*.pkl"):
        index.rename(folder / "util" / index.name)
    (folder / "util/model.pth").write_bytes(b"weights")
    h5py.File(folder / "other.h5", "w").close()
    run = cli("eval", f"checkpoint={trained / 'run'}", f"dataset.features={folder}")
    assert (run.results["metrics"]["test"]["all"], run.results["warnings"][1:]) == (100, [])


def test_css_warns_until_it_is_told_where_the_label_lists_are(
    cli, source, images, trained, tmp_path
):
    folder = layouts.write(layouts.css, tmp_path / "features", images)
    data = ("dataset=custom", f"dataset.root={trained}", f"dataset.features={folder}")
    command = ("train", *data, "model=css", "augment=none", "train.epochs=0")
    assert "every region is a candidate" in cli(*command).stderr
    run = cli(*command, f"dataset.labels={source.parent}")
    assert run.status == 0 and "candidate" not in run.stderr
    assert cli(*command, f"dataset.labels={folder}").refused("objects_vocab.txt")
