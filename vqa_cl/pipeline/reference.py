"""Each training sample's reference value: its loss under a model that never trained on it."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.identity import cache_inputs
from vqa_cl.pipeline.material import Material
from vqa_cl.pipeline.pretrain import train_new
from vqa_cl.runtime.device import generator
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.rounds import Reference
from vqa_cl.training.stage import NO_CURRICULUM, Stage

LOSSES_FILE = "losses.npy"
COST_FILE = "cost.json"
LABELS = ("reference1", "reference2")
WARMUP = 0.25


def reference_for(
    stage: Stage, model: ModelSettings, material: Material, workspace: Workspace
) -> Reference | None:
    """The values that the stage's curriculum ranks by, if it asks for any."""
    source = stage.new_curriculum().reference_source
    if not source:
        return None
    if source.column:
        return material.given_difficulty(stage)
    # The result does not depend on the student's own budget, so all budgets share it.
    settings = replace(
        stage.settings, epochs=source.epochs, steps=None, rounds=None, evaluations=1, warmup=WARMUP
    )
    plain = replace(
        stage, settings=settings, curriculum=NO_CURRICULUM, holdout=None, evaluated=False
    )
    return _from_halves(plain, model, material, workspace)


def _from_halves(
    stage: Stage, model: ModelSettings, material: Material, workspace: Workspace
) -> Reference:
    """Two networks each train on half of the samples, and score the other half."""

    def build(folder: Path) -> None:
        samples = material.data.train.training_samples(material.vocabulary)
        halves = np.array_split(generator(stage.seed, "halves", 0).permutation(len(samples)), 2)
        losses = np.zeros(len(samples), np.float32)
        cost = {"steps": 0, "scored": len(samples), "seconds": 0.0}
        for label, taught, asked in zip(LABELS, halves, halves[::-1], strict=True):
            trained = train_new(
                replace(stage, label=label), model, material, workspace, rows=taught
            )
            started = time.perf_counter()
            network = trained.checkpoint.network
            losses[asked] = network.score(network.feed(samples[asked], workspace.runtime)).loss
            cost["seconds"] += time.perf_counter() - started
            cost["seconds"] += sum(epoch["training_seconds"] for epoch in trained.epochs)
            cost["steps"] += sum(epoch["steps"] for epoch in trained.epochs)
        if workspace.runtime.ranks.first:
            np.save(folder / LOSSES_FILE, losses)
            (folder / COST_FILE).write_text(json.dumps(cost), encoding="utf-8")
            for label in LABELS:  # A refit trains references of its own under these names.
                path = workspace.progress_file(label)
                if path:
                    path.unlink(missing_ok=True)

    inputs = cache_inputs(stage, model, material, workspace)
    entry = workspace.entry("reference", "reference", inputs, build, joint=True)
    cost = json.loads((entry.path / COST_FILE).read_bytes())
    return Reference(np.load(entry.path / LOSSES_FILE), cost)
