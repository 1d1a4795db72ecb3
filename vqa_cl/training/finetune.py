"""The `finetune` stage: a trained network on the augmented pool."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqa_cl.data.samples import Samples, Split
from vqa_cl.objectives.plain import Plain
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.feed import Feed
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.pretrain import Pretraining
from vqa_cl.training.replay import Replay
from vqa_cl.training.runtime import reseed
from vqa_cl.training.stage import Stage, StageSettings, Trained
from vqa_cl.training.tracking import Tracking

HELD_REPEATS = 3  # In each epoch of a refit.


@dataclass
class FinetuneSettings(StageSettings):
    epochs: Any = 5
    lr: float = 2e-4
    replay: float = 0.0  # The share of the original samples that is mixed into each epoch.


def finetune(
    stage: Stage,
    start: Checkpoint,
    pool: Samples,
    student: Pretraining,
    ledger: Ledger,
    tracking: Tracking,
    inputs: Sequence[object],
    held: Split | None = None,
) -> Trained:
    """`student` has the data that `start` was pretrained on. A resume needs equal `inputs`.

    `held` is a part of the training set that neither `start` nor the teacher knows. It is replayed.
    """
    assert isinstance(stage.settings, FinetuneSettings)
    started, runtime, data = time.perf_counter(), ledger.runtime, student.data
    samples, replay, objective = pool, None, stage.objective_type()
    if (share := stage.settings.replay) or held:
        originals = data.train.samples(start.vocabulary)
        if held and share < 1:  # Replaying the rest would only bring the training priors back.
            ids = set(held.questions.ids)
            originals = originals[np.array([key in ids for key in data.train.questions.ids])]
            share = HELD_REPEATS
        samples = replace(pool.joined(originals), pixels=originals.pixels)
        replay = Replay(Feed(pool, start.network, runtime), len(originals), share)
    # The plain loss reads no task, and a pool of millions takes a while to describe.
    split = None if objective is Plain else samples.as_split(start.vocabulary.answers)
    task, evaluator = (
        student.task(start.network, split),
        Evaluator(data.evaluation if student.evaluated else {}, start.vocabulary, runtime),
    )
    key = [*inputs, len(pool)]
    reseed(stage.seed, stage.name)
    stage = replace(stage, holdout=student.stage.holdout)
    trained = stage.fit(
        start, task, samples, evaluator, runtime, tracking, key, student.model.plugin, replay
    )
    ledger.record(stage.label, started)
    return trained
