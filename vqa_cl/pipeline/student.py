"""The `train` stage of the student, which is the model that a run is about."""

import time
from dataclasses import replace

from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.material import Material
from vqa_cl.pipeline.pretrain import cached, train_new
from vqa_cl.pipeline.reference import reference_for
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.loop import Trained
from vqa_cl.training.stage import NO_CURRICULUM, Stage


def train(stage: Stage, model: ModelSettings, material: Material, workspace: Workspace) -> Trained:
    """The only stage of a run without augmentation."""
    stage = _with_length(stage, model, material, workspace)
    started = time.perf_counter()
    trained = _under_curriculum(stage, model, material, workspace)
    workspace.record(stage.label, started)
    return trained


def pretrain(
    stage: Stage, model: ModelSettings, material: Material, workspace: Workspace
) -> tuple[Checkpoint, list[EpochRecord]]:
    """The same before fine-tuning, where it is cached. Returns the model and its epochs."""
    stage = _with_length(stage, model, material, workspace)
    found = cached(_under_curriculum, stage, model, material, workspace)
    return Checkpoint.load(found.path, model.plugin), found.epochs


def refit(
    stage: Stage, model: ModelSettings, material: Material, workspace: Workspace
) -> Checkpoint:
    """A new network, trained on the hold-out too."""
    return train(stage, model, material.with_holdout(), workspace).checkpoint


def _under_curriculum(
    stage: Stage, model: ModelSettings, material: Material, workspace: Workspace
) -> Trained:
    reference = reference_for(stage, model, material, workspace)
    return train_new(stage, model, material, workspace, reference=reference)


def _with_length(
    stage: Stage, model: ModelSettings, material: Material, workspace: Workspace
) -> Stage:
    """A curriculum must know its length in advance. Under `auto` it gets that of plain training."""
    if not (stage.lacks_length and stage.holdout):
        return stage
    plain = replace(stage, label="length", curriculum=NO_CURRICULUM)
    return stage.lasting(cached(train_new, plain, model, material, workspace).epochs)
