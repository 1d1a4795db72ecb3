"""Ten images with labels, rewritten into every layout."""

import layouts
import numpy as np
import pytest
from helpers import random_image, write_csv

from vqa_cl.errors import UserError
from vqa_cl.formats.features.regions import read_region_files
from vqa_cl.prepare.dataset import prepare
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache


def prepared(root, features, cache):
    settings = DatasetSettings(root=root, features=features)
    return prepare(settings, StageCache(cache), None, with_features=True)


def test_ids_that_restart_in_each_file_are_refused(tmp_path):
    rng = np.random.default_rng(0)
    for split in ("train", "test"):
        (tmp_path / f"{split}.tsv").write_bytes(layouts.format_row(random_image(0, 3, 4, rng)))
    with pytest.raises(
        UserError, match=r"Image 0 has different features in .*test.tsv.* and .*train.tsv"
    ):
        list(read_region_files(sorted(tmp_path.iterdir()), {}))


def test_a_first_row_cut_to_a_narrower_width_gives_way_to_its_copy(tmp_path):
    rng = np.random.default_rng(0)
    rows = [layouts.format_row(random_image(key, 3, 8, rng)) for key in range(2)]
    (tmp_path / "f.tsv.0").write_bytes(rows[0][:-17] + b"\n")
    (tmp_path / "f.tsv.1").write_bytes(b"".join(rows))
    found = read_region_files(sorted(tmp_path.iterdir()), {})
    assert [image.features.shape for image in found] == [(3, 8)] * 2


@pytest.mark.parametrize("layout", layouts.ALL)
def test_real_features_survive_every_layout(shared, tmp_path, layout):
    real = list(read_region_files([shared / "data/regions/train2014_obj36.tsv"], {}))
    write_csv(tmp_path / "train.csv", [(image.key, "Which scene?", 1) for image in real])
    train = prepared(tmp_path, layouts.write(layout, tmp_path / "f", real), tmp_path / "c").train
    for row, image in zip(train.rows, real, strict=True):
        np.testing.assert_array_equal(train.store.image(row).features, image.features.astype("f2"))
