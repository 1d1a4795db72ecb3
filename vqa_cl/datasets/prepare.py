"""The `prepare` stage: from users' files to question tables and feature stores."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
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
from vqa_cl.datasets.readers.coco import instance_files
from vqa_cl.datasets.readers.feature_files import EXPECTED, find_feature_files
from vqa_cl.datasets.readers.layouts import TRAIN
from vqa_cl.datasets.readers.pictures import find_pictures
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.datasets.splits import SHIFTED_SPLITS, hold_out, shift_priors, stratified_subset
from vqa_cl.datasets.synthetic import export
from vqa_cl.errors import UserError, require_choice
from vqa_cl.evaluation.baselines import Priors, priors_of
from vqa_cl.evaluation.leaks import Seen, marks_of
from vqa_cl.evaluation.metric import warn_of_few_answers
from vqa_cl.files import digest, files_by_name
from vqa_cl.storage.cache import Entry, StageCache

HOLDOUT = "holdout"


@dataclass(frozen=True)
class Prepared:
    """A data set's splits, with hashes of their contents for the cache keys of later stages."""

    splits: dict[str, Split]
    asked: DatasetSettings  # As the user gave them.
    found: DatasetSettings  # With the default folders filled in.
    question_keys: dict[str, str]
    cached: bool
    stored: dict[str, tuple[str, list[str]]]  # By split: the name of its store, and all its images.
    holds_out: bool
    feature_keys: dict[str, str] = field(default_factory=dict)
    picture_keys: dict[str, str] = field(default_factory=dict)  # Filled once pixels are asked for.

    @property
    def train(self) -> Split:
        return self.splits[TRAIN]

    @property
    def evaluation(self) -> dict[str, Split]:
        apart = (TRAIN, HOLDOUT) if self.holds_out else (TRAIN,)
        return {name: split for name, split in self.splits.items() if name not in apart}

    @property
    def holdout(self) -> Split | None:
        return self.splits[HOLDOUT] if self.holds_out else None

    @cached_property
    def true_objects(self) -> bool:
        return bool(self.feature_keys and instance_files(self.found.features))

    @cached_property
    def seen(self) -> Seen:
        return Seen("model", marks_of(self.train.questions))

    @cached_property
    def priors(self) -> Priors:
        return priors_of(self.train.questions)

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
        return find_labels(next(iter(self.splits.values())), self.found.labels, self.found.features)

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
    holdout: float = 0,
) -> Prepared:
    """Read `splits`, by default the data set's evaluation splits, and `train` if asked.

    `written` makes sure of the questions as people wrote them.
    """
    settings = with_default_folders(asked, cache)
    shifted = settings.shift == "priors"
    tables = read_tables(
        settings,
        cache,
        None if shifted else splits,
        with_train=with_train or shifted,
        written=written or shifted,
    )
    questions = {name: table.questions for name, table in tables.items()}
    keys = {name: table.key for name, table in tables.items()}
    if shifted:
        wanted = [TRAIN] * with_train + list(splits or SHIFTED_SPLITS[1:])
        for name in wanted:
            require_choice("With dataset.shift=priors, split", name, SHIFTED_SPLITS)
        whole, source = shift_priors(questions, settings.shift_seed), json.dumps(keys)
        questions = {name: whole[name] for name in wanted}
        keys = {name: digest(f"{source} {settings.shift_seed} {name}") for name in wanted}
    if with_train and settings.share < 1:
        questions[TRAIN] = stratified_subset(questions[TRAIN], settings.share, settings.share_seed)
        keys[TRAIN] = digest(f"{keys[TRAIN]} {settings.share} {settings.share_seed}")
    for name, table in questions.items():
        if table.annotated and (most := settings.max_questions) and len(table) > most:
            console.warn(
                f"Only {most:,} of the {len(table):,} questions of {name} are used. Set "
                "dataset.max_questions=null for all."
            )
            questions[name] = stratified_subset(
                table, Fraction(most, len(table)), settings.share_seed
            )
            keys[name] = digest(f"{keys[name]} {most} {settings.share_seed}")
    # Splits that are cut from one source share the store of its images.
    stored = {name: (name, table.image.names) for name, table in questions.items()}
    if shifted:
        every = sorted({image for table in whole.values() for image in table.image.names})
        stored = dict.fromkeys(questions, ("all", every))
    if holdout:
        if HOLDOUT in questions:
            raise UserError(f"The data has a split called {HOLDOUT}. Rename it, or set holdout=0.")
        questions[TRAIN], questions[HOLDOUT] = hold_out(questions[TRAIN], holdout)
        stored[HOLDOUT], keys[TRAIN] = stored[TRAIN], digest(f"{keys[TRAIN]} holdout {holdout}")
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
    return Prepared(
        prepared, asked, settings, keys, cached, stored, bool(holdout), picture_keys=picture_keys
    )


def add_features(data: Prepared, cache: StageCache, device: torch.device) -> Prepared:
    made = _feature_stores(data.found, dict(data.stored.values()), cache, device)
    entries = {name: made[store] for name, (store, _) in data.stored.items()}
    stores = {e.key: FeatureStore(e.path / conversion.STORE_FILE) for e in {*entries.values()}}
    if len({store.width for store in stores.values()}) > 1:
        raise UserError("The splits' features differ in width. Use features from one extractor.")
    splits = {}
    for name, split in data.splits.items():
        store = stores[entries[name].key]
        rows = locate_images(split.questions.image.names, store.keys, str(store.path))
        splits[name] = replace(split, store=store, rows=rows)
    keys = {name: entries[name].key for name in data.question_keys}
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
    is_clevr = settings.layout == "clevr" and not instance_files(settings.features)
    return (
        grid_files(find_feature_files(settings.features)) if is_clevr and settings.features else []
    )


def _by_grid_file(name: str, keys: list[str], grids: list[Path]) -> dict[Path, list[str]]:
    """Where splits were mixed, each image's own name says which file has it."""
    by_split: dict[str, list[str]] = {}
    for key in keys:
        by_split.setdefault(["", *key.split("_")][-2] if name == "all" else name, []).append(key)
    return {grid_file_of(split, grids): own for split, own in by_split.items()}


def _feature_stores(
    settings: DatasetSettings,
    images: Mapping[str, list[str]],
    cache: StageCache,
    device: torch.device,
) -> dict[str, Entry]:
    """Region features make one store for all splits; grids and pictures make one for each."""
    every = list(dict.fromkeys(key for keys in images.values() for key in keys))
    if grids := clevr_grids(settings):
        return {
            name: conversion.import_grids(_by_grid_file(name, keys, grids), cache)
            for name, keys in images.items()
        }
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
