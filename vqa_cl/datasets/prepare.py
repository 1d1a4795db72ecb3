"""The `prepare` stage: from users' files to question tables and feature stores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from vqa_cl import console
from vqa_cl.data.image_keys import locate_images
from vqa_cl.data.samples import Split
from vqa_cl.data.store import FeatureStore
from vqa_cl.datasets import conversion
from vqa_cl.datasets.detector import DetectorLabels, find_labels
from vqa_cl.datasets.pixels import Pictures
from vqa_cl.datasets.question_tables import read_tables
from vqa_cl.datasets.readers import easy_vqa
from vqa_cl.datasets.readers.clevr_iep import grid_file_of, grid_files
from vqa_cl.datasets.readers.feature_files import EXPECTED, find_feature_files
from vqa_cl.datasets.readers.layouts import TRAIN
from vqa_cl.datasets.readers.pictures import find_pictures
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.datasets.splits import stratified_subset
from vqa_cl.datasets.synthetic import export
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import Seen, marks_of
from vqa_cl.evaluation.metric import warn_of_few_answers
from vqa_cl.files import digest, files_by_name
from vqa_cl.storage.cache import Entry, StageCache


@dataclass(frozen=True)
class Prepared:
    """A data set's splits, with hashes of their contents for the cache keys of later stages."""

    splits: dict[str, Split]
    asked: DatasetSettings  # As the user gave them.
    found: DatasetSettings  # With the default folders filled in.
    question_keys: dict[str, str]
    cached: bool
    feature_keys: dict[str, str] = field(default_factory=dict)
    picture_keys: dict[str, str] = field(default_factory=dict)  # Filled once pixels are asked for.

    @property
    def train(self) -> Split:
        return self.splits[TRAIN]

    @property
    def evaluation(self) -> dict[str, Split]:
        return {name: split for name, split in self.splits.items() if name != TRAIN}

    @cached_property
    def seen(self) -> Seen:
        return Seen("model", marks_of(self.train.questions))

    @property
    def has_images(self) -> bool:
        return bool(self.found.features or self.found.images)

    @property
    def feature_width(self) -> int:
        return next((split.store.width for split in self.splits.values() if split.store), 0)

    def grid_side(self) -> int:
        """The number of cells along a side of the feature maps."""
        stores = [split.store for split in self.splits.values() if split.store]
        cells = {int(count) for store in stores for count in np.unique(store.counts)}
        side = math.isqrt(max(cells, default=0))
        gridded = clevr_grids(self.found) or not self.found.features
        if gridded and cells == {side**2} and side > 1:
            return side
        raise UserError(
            "The execution engine needs square feature maps of one size, at least 2 x 2: from "
            "pictures (dataset.images), or in clevr-iep's HDF5 files (dataset.features)."
        )

    @cached_property
    def labels(self) -> DetectorLabels:
        return find_labels(self.train, self.found.labels, self.found.features)

    def describe(self) -> dict[str, object]:
        keys = {"questions": self.question_keys, "features": self.feature_keys}
        return {"generated": self.asked.generated, **keys}


def prepare(
    settings: DatasetSettings,
    cache: StageCache,
    device: torch.device,
    *,
    with_features: bool | None = None,
    splits: Sequence[str] | None = None,
    with_train: bool = True,
) -> Prepared:
    """Both steps at once. By default there are features if the settings name any."""
    data = prepare_questions(settings, cache, splits, with_train=with_train)
    if with_features is None:
        with_features = data.has_images
    return add_features(data, cache, device) if with_features else data


def prepare_questions(
    asked: DatasetSettings,
    cache: StageCache,
    splits: Sequence[str] | None = None,
    *,
    with_train: bool = True,
    written: bool = False,
) -> Prepared:
    """Read `splits`, by default the data set's evaluation splits, and `train` if asked.

    `written` makes sure of the questions as people wrote them.
    """
    settings = with_default_folders(asked, cache)
    tables = read_tables(settings, cache, splits, with_train=with_train, written=written)
    questions = {name: table.questions for name, table in tables.items()}
    keys = {name: table.key for name, table in tables.items()}
    if with_train and settings.share < 1:
        questions[TRAIN] = stratified_subset(questions[TRAIN], settings.share, settings.share_seed)
        keys[TRAIN] = digest(f"{keys[TRAIN]} {settings.share} {settings.share_seed}")
    prepared, picture_keys = {}, dict[str, str]()
    for name, table in questions.items():
        images = len(table.image.names)
        pictures = None
        if settings.images:
            pictures = Pictures(settings.images, table.image.names, cache, picture_keys, name)
        prepared[name] = Split(table, None, np.arange(images), pictures)
        warn_of_few_answers(table, f"split {name}")
        unanswered = "" if table.annotated else ", without answers: predicted but not scored"
        console.say(f"{name}: {len(table):,} questions on {images:,} images{unanswered}")
    cached = all(table.cached for table in tables.values())
    return Prepared(prepared, asked, settings, keys, cached, picture_keys=picture_keys)


def add_features(data: Prepared, cache: StageCache, device: torch.device) -> Prepared:
    images = {name: split.questions.image.names for name, split in data.splits.items()}
    entries = _feature_stores(data.found, images, cache, device)
    stores = {e.key: FeatureStore(e.path / conversion.STORE_FILE) for e in {*entries.values()}}
    if len({store.width for store in stores.values()}) > 1:
        raise UserError("The splits' features differ in width. Use features from one extractor.")
    splits = {}
    for name, split in data.splits.items():
        store = stores[entries[name].key]
        rows = locate_images(images[name], store.keys, str(store.path))
        splits[name] = replace(split, store=store, rows=rows)
    keys = {name: entry.key for name, entry in entries.items()}
    cached = data.cached and all(entry.cached for entry in entries.values())
    return replace(data, splits=splits, feature_keys=keys, cached=cached)


def with_default_folders(settings: DatasetSettings, cache: StageCache) -> DatasetSettings:
    if settings.world:
        console.say(export.NOTICE, style="bold")
        folder = export.demo_files(settings.world, cache).path
        return replace(settings, world=None, root=folder, features=folder)
    if settings.scenes:
        console.say(export.CLEVR_NOTICE, style="bold")
        folder = export.clevr_demo_files(settings.scenes, cache).path
        return replace(settings, scenes=None, root=folder, features=folder)
    if settings.layout == "clevr" and settings.root and not (settings.features or settings.images):
        if grid_files(list(files_by_name(settings.root).values())):
            return replace(settings, features=settings.root)
        if (settings.root / "images").is_dir():
            return replace(settings, images=settings.root / "images")
    if settings.layout == "easy_vqa":
        root = settings.root or easy_vqa.installed_root()
        images = None if settings.features else settings.images or root
        return replace(settings, root=root, images=images)
    return settings


def clevr_grids(settings: DatasetSettings) -> list[Path]:
    """The feature files, if they are clevr-iep's."""
    is_clevr = settings.layout == "clevr"
    return (
        grid_files(find_feature_files(settings.features)) if is_clevr and settings.features else []
    )


def _feature_stores(
    settings: DatasetSettings,
    images: Mapping[str, list[str]],
    cache: StageCache,
    device: torch.device,
) -> dict[str, Entry]:
    """Region features make one store for all splits; grids and pictures make one for each."""
    every = list(dict.fromkeys(key for keys in images.values() for key in keys))
    if grids := clevr_grids(settings):
        files = {name: grid_file_of(name, grids) for name in images}
        return {name: conversion.import_grids(files[name], images[name], cache) for name in images}
    if settings.features:
        entry = conversion.import_features(settings.features, cache)
        conversion.report_damage(entry, set(every))
        locate_images(
            every, FeatureStore(entry.path / conversion.STORE_FILE).keys, str(settings.features)
        )
        return dict.fromkeys(images, entry)
    if not settings.images:
        raise UserError(
            "This run needs image features. Set dataset.features to a file or folder of region "
            "features, or dataset.images to a folder of pictures; model=blind augment=none "
            f"curriculum=none needs neither. {EXPECTED}"
        )
    pictures = dict(zip(every, find_pictures(settings.images, every), strict=True))
    return {
        name: conversion.extract_store(
            keys, [pictures[key] for key in keys], settings.extractor, cache, device
        )
        for name, keys in images.items()
    }
