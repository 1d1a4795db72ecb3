"""The `finetune` stage: the student goes on training, on the pool of augmented samples."""

import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

import numpy as np

from vqa_cl.data.samples import Samples, Split
from vqa_cl.objectives.plain import Plain
from vqa_cl.pipeline.material import Material
from vqa_cl.runtime.device import reseed
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.loop import Trained, fit
from vqa_cl.training.rounds import Replay
from vqa_cl.training.selection import blended_state
from vqa_cl.training.settings import FinetuneSettings
from vqa_cl.training.stage import Stage

HELD_REPEATS = 3  # How often a refit repeats the hold-out in each epoch.


def finetune(
    stage: Stage,
    start: Checkpoint,
    pool: Samples,
    material: Material,
    sources: Mapping[str, object],
    workspace: Workspace,
    held: Split | None = None,
) -> Trained:
    """Train a copy of `start` on the pool.

    `sources` are the hashes of what the start and the pool were made from. `held` is a hold-out to
    mix into each epoch.
    """
    assert isinstance(stage.settings, FinetuneSettings)
    started = time.perf_counter()
    train = material.data.train
    model = replace(start, network=deepcopy(start.network))

    samples = pool
    replay = None
    share = stage.settings.replay
    if share or held:
        originals = train.training_samples(model.vocabulary)
        if held and share < 1:  # Replaying the rest would only bring the training priors back.
            held_ids = set(held.questions.ids)
            originals = originals[np.array([key in held_ids for key in train.training_ids])]
            share = HELD_REPEATS
        samples = replace(pool.joined(originals, model.vocabulary), pixels=originals.pixels)
        pool_feed = model.network.feed(pool, workspace.runtime)
        replay = Replay(pool_feed, len(originals), share, stage.seed)

    split = None  # The plain loss needs none, and a pool of millions takes a while to describe.
    if stage.objective_type() is not Plain:
        split = samples.as_split(model.vocabulary.answers)
    task = material.objective_task(model.network, split)
    inputs = [[material.data.describe(), sources, len(pool)]]
    reseed(stage.seed, stage.name)
    evaluation = material.data.evaluation
    trained = fit(stage, model, task, samples, evaluation, workspace, inputs=inputs, replay=replay)
    workspace.record(stage.label, started)
    return trained


def refit_finetuned(
    stage: Stage,
    start: Checkpoint,
    blend: float | None,
    pool: Samples,
    material: Material,
    sources: Mapping[str, object],
    workspace: Workspace,
) -> Checkpoint:
    """Fine-tune again with the hold-out mixed in. If a `blend` was chosen, make the same one."""
    whole = material.with_holdout()
    start = replace(start, seen=[*start.seen, whole.data.seen])
    again = finetune(stage, start, pool, whole, sources, workspace, material.data.holdout)
    network = again.checkpoint.network
    if blend:
        state = blended_state(start.network.state_dict(), network.state_dict(), blend)
        network.load_state_dict(state)
    return again.checkpoint
