"""Trains a new network on the original questions: a student, a teacher or a judge."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from vqa_cl.models.classifier import Classifier
from vqa_cl.models.registry import own_settings
from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.identity import cache_inputs, training_inputs
from vqa_cl.pipeline.material import Material
from vqa_cl.prepare.word_vectors import start_from_encoder
from vqa_cl.runtime.device import reseed
from vqa_cl.storage.checkpoint import MODEL_FILE, Checkpoint
from vqa_cl.storage.migrations import former_inputs
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.loop import Trained, fit
from vqa_cl.training.rounds import Reference
from vqa_cl.training.stage import Stage

EPOCHS_FILE = "epochs.json"


class Cached(NamedTuple):
    """A trained network in the cache."""

    path: Path
    key: str
    epochs: list[EpochRecord]


def train_new(
    stage: Stage,
    model: ModelSettings,
    material: Material,
    workspace: Workspace,
    *,
    reference: Reference | None = None,
    rows: NDArray[np.int64] | None = None,
) -> Trained:
    """Build a network and train it on the training set, or on its `rows`."""
    data = material.data
    vocabulary = material.vocabulary
    inputs = training_inputs(stage, model, material, workspace)
    reseed(stage.seed, "train")
    network = material.new_network(model)
    material.glove.initialise(network, vocabulary.words)
    if model.word_vectors and not model.glove:
        start_from_encoder(network, vocabulary.words, model.word_vectors)

    samples = data.train.training_samples(vocabulary)
    if rows is not None:
        samples = samples[rows]
    task = material.objective_task(network)
    if own_settings(model).get("calibrate"):
        softmax = stage.new_objective(task).single_answer
        cast(Classifier, network).calibrate(samples, softmax=softmax)

    start = Checkpoint(network, vocabulary, data.for_checkpoint(), {}, [data.seen], data.priors)
    known_by = [inputs, former_inputs(inputs, model.options)]
    return fit(
        stage,
        start,
        task,
        samples,
        data.evaluation,
        workspace,
        inputs=known_by,
        reference=reference,
    )


def cached(
    train: Callable[[Stage, ModelSettings, Material, Workspace], Trained],
    stage: Stage,
    model: ModelSettings,
    material: Material,
    workspace: Workspace,
) -> Cached:
    """What `train` gives for the other arguments, from the cache if it is there."""

    def build(folder: Path) -> None:
        trained = train(stage, model, material, workspace)
        if workspace.runtime.ranks.first:
            trained.checkpoint.save(folder / MODEL_FILE)
            (folder / EPOCHS_FILE).write_text(json.dumps(trained.epochs), encoding="utf-8")

    inputs = cache_inputs(stage, model, material, workspace)
    entry = workspace.entry(stage.label, "train", inputs, build, joint=True)
    epochs = json.loads((entry.path / EPOCHS_FILE).read_bytes())
    if entry.cached:
        with workspace.trackers.curves(stage.label) as track:
            for record in epochs:
                track(record)
    return Cached(entry.path, entry.key, epochs)
