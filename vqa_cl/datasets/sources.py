"""Where a data set's files are by default, and which of them its features come from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from vqa_cl import console
from vqa_cl.data.image_keys import locate_images
from vqa_cl.data.store import FeatureStore
from vqa_cl.datasets import conversion
from vqa_cl.datasets.readers import easy_vqa
from vqa_cl.datasets.readers.clevr_iep import files_of_split, grid_file_of, grid_files
from vqa_cl.datasets.readers.clevr_scenes import scene_files
from vqa_cl.datasets.readers.coco import instance_files
from vqa_cl.datasets.readers.feature_files import EXPECTED, find_feature_files
from vqa_cl.datasets.readers.pictures import ExtractorSettings, feature_level, find_pictures
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.datasets.synthetic import export
from vqa_cl.errors import UserError
from vqa_cl.files import files_by_name
from vqa_cl.storage.cache import Entry, NotCached, StageCache
from vqa_cl.storage.writing import WriteError


def with_default_folders(settings: DatasetSettings, cache: StageCache) -> DatasetSettings:
    if settings.world:
        console.say(export.NOTICE, style="bold")
        folder = export.demo_files(settings.world, cache).path
        return replace(settings, world=None, root=folder, features=folder)
    if settings.scenes:
        console.say(export.CLEVR_NOTICE, style="bold")
        folder = export.clevr_demo_files(settings.scenes, cache).path
        return replace(settings, scenes=None, root=folder, features=folder)
    if settings.clevr_world:
        console.say(export.WORLD_NOTICE, style="bold")
        folder = export.clevr_world_files(settings.clevr_world, cache).path
        return replace(settings, clevr_world=None, root=folder, features=folder)
    if settings.layout == "clevr" and settings.root and not (settings.features or settings.images):
        if not settings.detector and grid_files(list(files_by_name(settings.root).values())):
            return replace(settings, features=settings.root)
        if (settings.root / "images").is_dir():
            return replace(settings, images=settings.root / "images")
        for folder in (settings.root / "scenes", settings.root):
            if scene_files(folder) and not settings.detector:
                return replace(settings, features=folder)
    if settings.layout == "easy_vqa":
        root = settings.root or easy_vqa.installed_root()
        images = None if settings.features else settings.images or root
        return replace(settings, root=root, images=images)
    return settings


def clevr_grids(settings: DatasetSettings) -> list[Path]:
    """The feature files, if they are clevr-iep's."""
    described = instance_files(settings.features) or scene_files(settings.features)
    is_clevr = settings.layout == "clevr" and not described
    return (
        grid_files(find_feature_files(settings.features)) if is_clevr and settings.features else []
    )


def _by_grid_file(name: str, keys: list[str], grids: list[Path]) -> dict[Path, list[str]]:
    """The file of the split that an image is named after, or else that of its questions' split."""
    by_split: dict[str, list[str]] = {}
    for key in keys:
        by_split.setdefault(["", *key.split("_")][-2], []).append(key)
    by_file: dict[Path, list[str]] = {}
    for split, own in by_split.items():
        is_named = name == "all" or (split and len(files_of_split(split, grids)) == 1)
        by_file.setdefault(grid_file_of(split if is_named else name, grids), []).extend(own)
    return by_file


def extractor_of(settings: DatasetSettings, cache: StageCache) -> ExtractorSettings:
    """With timm's own index as its `stage`."""
    asked = settings.extractor
    if settings.as_stored or settings.detector:
        return asked
    inputs = {"level": asked.stage, "of": cache.model_key(asked.backbone)}
    return replace(asked, stage=cache.fact(inputs, lambda: feature_level(asked)))


def feature_stores(
    settings: DatasetSettings,
    images: Mapping[str, list[str]],
    cache: StageCache,
    device: torch.device,
    wider: Mapping[str, list[str]] | None = None,
) -> dict[str, Entry]:
    """Region features make one store for all splits; grids and pictures make one for each.

    A split's store holds its `wider` images, unless the cache has one of just those it needs, or
    the others are missing.
    """
    every = list(dict.fromkeys(key for keys in images.values() for key in keys))
    grids = clevr_grids(settings)
    if settings.features and not grids:
        entry = conversion.import_features(settings.features, cache)
        conversion.report_damage(entry, set(every))
        if not instance_files(settings.features):  # Those may also go by their file names.
            held = FeatureStore(entry.path / conversion.STORE_FILE).keys
            locate_images(every, held, str(settings.features))
        return dict.fromkeys(images, entry)
    if not (grids or settings.images):
        raise UserError(
            "This run needs image features. Set dataset.features to a file or folder of region "
            "features, or dataset.images to a folder of pictures; model=blind augment=none "
            f"curriculum=none needs neither. {EXPECTED}"
        )
    pictures: dict[str, Path] = {}

    def find(keys: list[str]) -> None:
        if settings.images and not grids:
            pictures.update(zip(keys, find_pictures(settings.images, keys), strict=True))

    def store(name: str, keys: list[str], cache: StageCache) -> Entry:
        if grids:
            return conversion.import_grids(_by_grid_file(name, keys, grids), cache)
        paths = [pictures[key] for key in keys]
        return conversion.extract_store(
            keys, paths, extractor_of(settings, cache), cache, device, settings.detection
        )

    find(every)
    stores = {}
    for name, keys in (wider or {}).items():
        with suppress(NotCached):
            stores[name] = store(name, images[name], cache.without_building("features"))
            continue
        try:
            find(keys)
            if grids:
                stores[name] = store(name, keys, cache)
        except WriteError:
            raise
        except UserError as error:
            console.say(f"Only the share's images are stored. For all of {name}: {error}")
        else:
            stores[name] = stores.get(name) or store(name, keys, cache)
    return stores | {n: store(n, keys, cache) for n, keys in images.items() if n not in stores}
