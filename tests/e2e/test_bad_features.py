"""Features and side files that a run must refuse before it trains."""

import numpy as np
import pytest
from helpers import TINY, TINY_SIZES, random_image, write_csv

from vqa_cl.formats.features.regions import format_row


@pytest.fixture
def command(tmp_path):
    """Two images, of which only the first has features so far."""
    root = write_csv(
        tmp_path / "data/train.csv", [(1, "Is it?", "no"), (7, "Is it?", "yes")]
    ).parent
    save(root, 1, 3)
    return (
        "train",
        "dataset=custom",
        f"dataset.root={root}",
        f"dataset.features={root}",
        *TINY_SIZES,
    )


def save(root, key, regions):
    np.savez(root / f"{key}.npz", x=np.ones((5, regions), "f4"), bbox=np.ones((regions, 4), "f4"))


def test_images_without_features_are_counted(cli, command):
    assert cli(*command).refused("1 of 2 images are not in", ": 7.")


def test_the_limits_on_regions_files_and_rows(cli, command, tmp_path, monkeypatch):
    save(tmp_path / "data", 7, 1025)
    assert cli(*command).refused("7.npz", "1 to 1,024 regions")
    save(tmp_path / "data", 7, 1000)
    monkeypatch.setattr("vqa_cl.formats.features.regions.MAX_FILE_BYTES", 2000)
    assert cli(*command).refused("7.npz", "the limit for one image")
    row = format_row(random_image(7, 3, 5, np.random.default_rng(0)))
    (tmp_path / "data/a.tsv").write_bytes(row)
    monkeypatch.setattr("vqa_cl.formats.features.regions.MAX_ROW_BYTES", len(row) - 1)
    assert cli(*command).refused("a.tsv, line 1 is over")


def test_a_start_or_a_teacher_of_another_width(cli, command, tmp_path, tiny_run):
    save(tmp_path / "data", 7, 3)
    for key in ("model.checkpoint", "augment.teacher.checkpoint"):
        assert cli(*command, f"{key}={tiny_run.out}").refused("width 64", "width 5")


def test_an_error_page_saved_as_glove(cli, tmp_path):
    (tmp_path / "glove.6B.zip").write_text("<html>502 Bad Gateway</html>")
    assert cli("train", *TINY, f"model.glove={tmp_path}").refused(
        "glove.6B.zip", "not a whole archive"
    )
