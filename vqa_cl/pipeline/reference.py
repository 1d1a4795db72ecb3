"""Each training sample's reference value: its loss under a model that never trained on it."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vqa_cl.curricula.base import ReferenceSource
from vqa_cl.curricula.none import Everything
from vqa_cl.errors import UserError
from vqa_cl.formats.tables.difficulty import read_difficulty
from vqa_cl.plugins import plugin_of
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.runtime.device import generator
from vqa_cl.training.rounds import Reference

if TYPE_CHECKING:
    from vqa_cl.pipeline.pretrain import Pretraining

LOSSES_FILE, COST_FILE = "losses.npy", "cost.json"
LABELS, WARMUP = ("reference1", "reference2"), 0.25


def from_column(source: ReferenceSource, data: Prepared) -> Reference:
    assert source.column
    paths = [Path(source.table).expanduser()] if source.table else data.train_files
    if not paths:
        raise UserError(
            f"curriculum.difficulty={source.column} is not reference or length, and this data set "
            "has no table with such a column. Add curriculum.table=FILE."
        )
    ids = data.train.training_ids
    return Reference(read_difficulty(paths, source.column, ids, data.found.naming))


def from_halves(student: "Pretraining", epochs: int) -> Reference:
    """Two networks like the student each train on half of the samples, and score the other half.

    The result is cached, with what it cost. It does not depend on the student's own budget.
    """
    stage, workspace = student.stage, student.workspace
    settings = replace(
        stage.settings, epochs=epochs, steps=None, rounds=None, evaluations=1, warmup=WARMUP
    )
    stage = replace(stage, settings=settings, curriculum=plugin_of(Everything), holdout=None)
    plain = replace(student, stage=stage, evaluated=False)

    def build(folder: Path) -> None:
        samples = student.data.train.training_samples(student.vocabulary)
        halves = np.array_split(generator(stage.seed, "halves", 0).permutation(len(samples)), 2)
        losses = np.zeros(len(samples), np.float32)
        cost = {"steps": 0, "scored": len(samples), "seconds": 0.0}
        for label, (taught, asked) in zip(LABELS, (halves, halves[::-1]), strict=True):
            half = replace(plain, stage=replace(stage, label=label))
            trained, started = half.run(taught), time.perf_counter()
            network = trained.checkpoint.network
            losses[asked] = network.score(network.feed(samples[asked], workspace.runtime)).loss
            cost["seconds"] += time.perf_counter() - started
            cost["seconds"] += sum(epoch["training_seconds"] for epoch in trained.epochs)
            cost["steps"] += sum(epoch["steps"] for epoch in trained.epochs)
        if workspace.runtime.ranks.first:
            np.save(folder / LOSSES_FILE, losses)
            (folder / COST_FILE).write_text(json.dumps(cost), encoding="utf-8")
            for label in LABELS:
                if workspace.progress:  # A refit trains references of its own under these names.
                    (workspace.progress / f"{label}.pt").unlink(missing_ok=True)

    entry = workspace.entry("reference", "reference", plain.cache_inputs(), build, joint=True)
    cost = json.loads((entry.path / COST_FILE).read_bytes())
    return Reference(np.load(entry.path / LOSSES_FILE), cost)
