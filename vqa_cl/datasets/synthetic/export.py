"""Writes the generated worlds in the layouts of VQA v2 and LXMERT, or CLEVR and clevr-iep."""

from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from vqa_cl.datasets.readers.clevr import write_clevr
from vqa_cl.datasets.readers.clevr_iep import FEATURES
from vqa_cl.datasets.readers.label_names import FILE_NAMES
from vqa_cl.datasets.readers.region_tsv import format_row
from vqa_cl.datasets.readers.vqa_json import write_vqa
from vqa_cl.datasets.synthetic import scenes
from vqa_cl.datasets.synthetic.world import COLORS, OBJECTS, SPLITS, World, WorldSettings
from vqa_cl.storage.cache import Entry, StageCache

VERSION = 1
NOTICE = "dataset=demo is generated, not real: its accuracies say nothing about VQA-CP or VQA v2."
CLEVR_NOTICE = "dataset=clevr_demo is generated, not real: its accuracies say nothing about CLEVR."


def demo_files(settings: WorldSettings, cache: StageCache) -> Entry:
    inputs = {"version": VERSION, **asdict(settings)}
    return cache.entry("demo", inputs, lambda folder: write_world(settings, folder))


def write_world(settings: WorldSettings, folder: Path) -> None:
    world = World(settings)
    for split in SPLITS:
        records = []
        with (folder / f"{split}_obj.tsv").open("wb") as features:
            for image, questions in world.generate(split):
                features.write(format_row(image))
                records += questions
        asked, answered = folder / f"{split}_questions.json", folder / f"{split}_annotations.json"
        write_vqa(records, asked, answered, NOTICE)
    for name, labels in zip(FILE_NAMES, (OBJECTS, COLORS), strict=True):
        (folder / name).write_text("\n".join(labels) + "\n", encoding="utf-8")


def clevr_demo_files(settings: scenes.SceneSettings, cache: StageCache) -> Entry:
    inputs = {"version": VERSION, **asdict(settings)}
    return cache.entry("clevr_demo", inputs, lambda folder: write_scenes(settings, folder))


def write_scenes(settings: scenes.SceneSettings, folder: Path) -> None:
    for split in scenes.SPLITS:
        grids, questions = zip(*scenes.generate(settings, split), strict=True)
        records = [record for asked in questions for record in asked]
        write_clevr(records, folder / f"CLEVR_{split}_questions.json", CLEVR_NOTICE)
        with h5py.File(folder / f"{split}_features.h5", "w") as file:
            file[FEATURES] = np.stack(grids)
