"""Users' text and pictures keep what they mean."""

import numpy as np
import pytest
from helpers import write_csv
from PIL import Image
from records import save

from vqa_cl.data.text import question_characters
from vqa_cl.formats.pictures import open_picture
from vqa_cl.prepare.dataset import prepare
from vqa_cl.prepare.extraction import feature_level
from vqa_cl.prepare.pictures import pictures_key
from vqa_cl.prepare.settings import DatasetSettings, ExtractorSettings
from vqa_cl.storage.cache import StageCache


def test_the_characters_of_scripts_without_spaces():
    assert question_characters("这是CT吗\uff1f") == ["这", "是", "ct", "吗"]
    assert question_characters("สีอะไร") == ["สี", "อ", "ะ", "ไ", "ร"]


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        (np.uint16([0, 32896, 65535]), "png"),
        (np.uint16([0, 2056, 4095]), "tif"),
        (np.float32([0, 0.502, 1]), "tif"),
        (np.int32([-1000, 4, 1000]), "tif"),
    ],
)
def test_a_picture_of_over_8_bits_keeps_its_range(tmp_path, values, suffix):
    Image.fromarray(values[None]).save(tmp_path / f"a.{suffix}")
    assert np.asarray(open_picture(tmp_path / f"a.{suffix}"))[0, :, 1].tolist() == [0, 128, 255]


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", "png"), ("LA", "png"), ("RGBA", "gif")])
def test_a_transparent_picture_is_laid_on_white(tmp_path, mode, suffix):
    clear, solid = tmp_path / f"clear.{suffix}", tmp_path / f"solid.{suffix}"
    Image.fromarray(np.uint8([[[9, 9, 9, 0], [0, 0, 0, 255]]])).convert(mode).save(clear)
    Image.new("RGBA", (2, 1), "black").convert(mode).save(solid)
    assert np.asarray(open_picture(clear))[0].tolist() == [[255] * 3, [0] * 3]
    # Features that were made from it in another way must not be taken from the cache.
    cache = StageCache(tmp_path / "cache")
    assert pictures_key([clear], cache) != cache.fingerprint([clear])
    assert pictures_key([solid], cache) == cache.fingerprint([solid])


@pytest.mark.parametrize(
    ("backbone", "levels"),
    [
        ("vit_tiny_patch16_224", [2, 8, 11, 6]),
        ("resnet18", [1, 3, 4, 6]),
        ("convnext_atto", [1, 3, 3, 6]),
    ],
)
@pytest.mark.slow
def test_a_stage_of_a_vit_is_a_quarter_of_its_blocks(backbone, levels):
    assert [feature_level(ExtractorSettings(backbone, stage)) for stage in (1, 3, 4, 6)] == levels


@pytest.mark.parametrize(
    ("named", "expected"),
    [(("2.jpg", "shed.jpg"), [0, 1]), (("2", "shed"), [0, 1]), ((2, 1), [1, 0])],
)
def test_a_coco_file_matches_pictures_by_file_name(tmp_path, named, expected):
    files = enumerate(("photos/2.jpg", "shed.jpg"), start=1)
    document = {
        "images": [{"id": n, "file_name": name, "width": 9, "height": 9} for n, name in files],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"image_id": n, "category_id": n, "bbox": [0, 0, 1, 1]} for n in (1, 2)],
    }
    write_csv(tmp_path / "a/train.csv", [(name, "Which?", "x") for name in named])
    settings = DatasetSettings(root=tmp_path / "a", features=save(tmp_path / "coco.json", document))
    train = prepare(settings, StageCache(tmp_path / "cache"), "cpu").train
    assert [train.store.image(row).labels.objects[0] for row in train.rows] == expected
