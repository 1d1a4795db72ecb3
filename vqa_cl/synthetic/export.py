"""Writes the generated worlds in the layouts of VQA v2 and LXMERT, or CLEVR and clevr-iep."""

import json
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from vqa_cl import console
from vqa_cl.formats.benchmarks.clevr import write_clevr
from vqa_cl.formats.benchmarks.layouts import write_vqa
from vqa_cl.formats.features.clevr import FEATURES
from vqa_cl.formats.features.labels import LABEL_FILES
from vqa_cl.formats.features.regions import format_row
from vqa_cl.storage.cache import Entry, StageCache
from vqa_cl.synthetic import clevr_world, scenes
from vqa_cl.synthetic.world import COLORS, OBJECTS, SPLITS, World, WorldSettings

VERSION = 1
NOTICE = "dataset=demo is generated, not real: its accuracies say nothing about VQA-CP or VQA v2."
CLEVR_NOTICE = "dataset=clevr_demo is generated, not real: its accuracies say nothing about CLEVR."
WORLD_NOTICE = CLEVR_NOTICE.replace("clevr_demo", "clevr_world")


def demo_files(settings: WorldSettings, cache: StageCache) -> Entry:
    """The cache entry with the files of `dataset=demo`."""
    inputs = {"version": VERSION, **asdict(settings)}
    return cache.entry("demo", inputs, lambda folder: write_world(settings, folder))


def write_world(settings: WorldSettings, folder: Path) -> None:
    """Write the demo's questions as VQA v2 does, and its features as LXMERT does."""
    world = World(settings)
    for split in SPLITS:
        records = []
        with (folder / f"{split}_obj.tsv").open("wb") as features:
            for image, questions in world.generate(split):
                features.write(format_row(image))
                records += questions
        asked = folder / f"{split}_questions.json"
        answered = folder / f"{split}_annotations.json"
        write_vqa(records, asked, answered, NOTICE)
    for name, labels in zip(LABEL_FILES, (OBJECTS, COLORS), strict=True):
        (folder / name).write_text("\n".join(labels) + "\n", encoding="utf-8")


def clevr_demo_files(settings: scenes.SceneSettings, cache: StageCache) -> Entry:
    """The cache entry with the files of `dataset=clevr_demo`."""
    inputs = {"version": VERSION, **asdict(settings)}
    return cache.entry("clevr_demo", inputs, lambda folder: write_scenes(settings, folder))


def write_scenes(settings: scenes.SceneSettings, folder: Path) -> None:
    """Write questions as CLEVR does, and feature maps as clevr-iep does."""
    for split in scenes.SPLITS:
        grids, questions = zip(*scenes.generate(settings, split), strict=True)
        records = [record for asked in questions for record in asked]
        write_clevr(records, folder / f"CLEVR_{split}_questions.json", CLEVR_NOTICE)
        with h5py.File(folder / f"{split}_features.h5", "w") as file:
            file[FEATURES] = np.stack(grids)


def clevr_world_files(settings: clevr_world.ClevrWorldSettings, cache: StageCache) -> Entry:
    """The cache entry with the files of `dataset=clevr_world`."""
    inputs = {"version": VERSION, **asdict(settings)}
    return cache.entry("clevr_world", inputs, lambda folder: write_clevr_world(settings, folder))


def write_clevr_world(settings: clevr_world.ClevrWorldSettings, folder: Path) -> None:
    """Write questions and scenes as CLEVR does."""
    total = settings.train_images + settings.eval_images
    with console.progress("Generating scenes", total, "scenes") as advance:
        for split in scenes.SPLITS:
            drawn = []
            records = []
            for scene, questions in clevr_world.generate(settings, split):
                drawn.append(scene)
                records += questions
                advance(1)
            write_clevr(records, folder / f"CLEVR_{split}_questions.json", WORLD_NOTICE)
            document = json.dumps({"info": {"description": WORLD_NOTICE}, "scenes": drawn})
            (folder / f"CLEVR_{split}_scenes.json").write_text(document, encoding="utf-8")
