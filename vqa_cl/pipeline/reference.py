"""Each training sample's reference value: its loss under a model that never trained on it."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vqa_cl.curricula.base import ReferenceSource
from vqa_cl.curricula.none import Everything
from vqa_cl.formats.tables.difficulty import read_difficulty
from vqa_cl.plugins import plugin_of
from vqa_cl.prepare.dataset import Prepared
from vqa_cl.runtime.device import generator
from vqa_cl.training.rounds import Reference

if TYPE_CHECKING:
    from vqa_cl.pipeline.pretrain import Pretraining

LOSSES_FILE, COST_FILE = "losses.npy", "cost.json"


def from_column(source: ReferenceSource, data: Prepared) -> Reference:
    assert source.column
    paths = [Path(source.table).expanduser()] if source.table else data.train_files
    return Reference(
        read_difficulty(paths, source.column, data.train.questions.ids, data.found.naming)
    )


def from_halves(student: "Pretraining", epochs: int) -> Reference:
    """Two networks like the student each train on half of the samples, and score the other half.

    The result is cached, with what it cost. It does not depend on the student's own budget.
    """
    stage, workspace = student.stage, student.workspace
    settings = replace(stage.settings, epochs=epochs, steps=None, rounds=None, evaluations=1)
    stage = replace(stage, settings=settings, curriculum=plugin_of(Everything), holdout=None)
    plain = replace(student, stage=stage, evaluated=False)

    def build(folder: Path) -> None:
        samples = student.data.train.samples(student.vocabulary)
        halves = np.array_split(generator(stage.seed, "halves", 0).permutation(len(samples)), 2)
        losses = np.zeros(len(samples), np.float32)
        cost = {"steps": 0, "scored": len(samples), "seconds": 0.0}
        for number, (taught, asked) in enumerate((halves, halves[::-1]), start=1):
            half = replace(plain, stage=replace(stage, label=f"reference{number}"))
            trained, started = half.run(taught), time.perf_counter()
            network = trained.checkpoint.network
            losses[asked] = network.score(network.feed(samples[asked], workspace.runtime)).loss
            cost["seconds"] += time.perf_counter() - started
            cost["seconds"] += sum(epoch["training_seconds"] for epoch in trained.epochs)
            cost["steps"] += sum(epoch["steps"] for epoch in trained.epochs)
        if workspace.runtime.ranks.first:
            np.save(folder / LOSSES_FILE, losses)
            (folder / COST_FILE).write_text(json.dumps(cost), encoding="utf-8")

    entry = workspace.entry("reference", "reference", plain.cache_inputs(), build, joint=True)
    cost = json.loads((entry.path / COST_FILE).read_bytes())
    return Reference(np.load(entry.path / LOSSES_FILE), cost)
