"""Fills a run's `Results` as its stages end."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import numpy as np

from vqa_cl import console
from vqa_cl.augment.base import PoolSource
from vqa_cl.data.columns import Column
from vqa_cl.data.conventions import QuestionId
from vqa_cl.data.samples import Samples, Split
from vqa_cl.evaluation.baselines import baselines, prior_shift
from vqa_cl.evaluation.leaks import Seen, check_leaks
from vqa_cl.evaluation.results import Results, metrics_of, selected_epoch, warn_of_answer_order
from vqa_cl.pipeline.material import Material
from vqa_cl.pipeline.setup import Setup
from vqa_cl.prepare.pictures import Pictures, thumbnails
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.export import About, history_files
from vqa_cl.training.loop import Trained


def seen_by_student(setup: Setup, source: PoolSource | None) -> list[Seen]:
    """The questions that the student learns from, directly or through a checkpoint or teacher."""
    seen = [setup.material.data.seen]
    if setup.given.start:
        seen = [*setup.given.start.seen, *seen]
    if source:
        seen += source.seen
    return seen


def before_training(
    setup: Setup, source: PoolSource | None, seen: list[Seen], workspace: Workspace
) -> Results:
    """What the data alone tells: its leaks, its baselines, and how far its priors shift."""
    data = setup.material.data
    read = deepcopy(workspace.read)
    if source and "key" in source.summary:
        read["sources"]["pool"] = source.summary["key"]
    results = Results(
        stages=workspace.stages,
        augment=source.summary if source else {},
        data=data.describe() | read,
        runtime=workspace.runtime.describe(),
    )
    if setup.refits or setup.given.refitted:
        seen = [*seen, data.rejoined().seen]
    asked = {name: split.questions for name, split in data.evaluation.items()}
    results.leaks = check_leaks(data.with_leaks, asked, seen, data.left_out)
    for name, questions in asked.items():
        if questions.annotated:
            results.baselines[name] = baselines(questions, data.priors, setup.material.vocabulary)
            results.prior_shift[name] = prior_shift(data.true_train, questions, data.priors)
    shifts = [f"{share:.0%} on {name}" for name, share in results.prior_shift.items()]
    if shifts:
        console.say(f"The answer priors differ from those of train by {', '.join(shifts)}")
    return results


def note_start(
    results: Results,
    start: Checkpoint,
    epochs: list[EpochRecord],
    material: Material,
    seen: list[Seen],
    runtime: Runtime,
) -> Checkpoint:
    """Score the model before fine-tuning. Returns it as a checkpoint of this run's data."""
    data = material.data
    network = material.ready(start, runtime)
    results.epochs += epochs
    results.predictions_before = start.predict(data.evaluation, runtime)
    results.before_finetune = metrics_of(results.predictions_before)
    if not start.dataset:  # An official checkpoint, whose list of answers may be another's.
        warn_of_answer_order(results.predictions_before)
    return Checkpoint(network, material.vocabulary, data.for_checkpoint(), {}, seen, data.priors)


def note_last_stage(
    results: Results, trained: Trained, setup: Setup, pool: Samples | None = None
) -> None:
    """Its epochs, the hold-out's choice and each sample's history. `pool` is fine-tuning's."""
    train = setup.material.data.train
    ids: Sequence[QuestionId] = ()
    if pool is None:
        pool = train.training_samples(setup.material.vocabulary)
        ids = train.training_ids
    about = _about(pool, ids, train, trained.checkpoint.vocabulary.spelled_answers)
    small_pictures = None
    if isinstance(train.pictures, Pictures):
        small_pictures = partial(thumbnails, train.pictures.folder)
    results.files = history_files(trained.history, about, small_pictures)
    results.epochs += trained.epochs
    results.predictions_last = trained.last_predictions
    holdout = setup.train.holdout
    results.selected = selected_epoch(trained.epochs, holdout.select if holdout else "last")


def _about(pool: Samples, ids: Sequence[QuestionId], train: Split, answers: list[str]) -> About:
    """The columns of history.parquet that say which sample a row is."""
    images = [*pool.store.keys] if pool.store else [""] * (train.rows.max() + 1)
    for row, name in zip(train.rows.tolist(), train.questions.image.names, strict=True):
        images[row] = name
    question_ids: Column | np.ndarray | None = None
    if ids:
        are_numbers = all(isinstance(key, int) and abs(key) < 2**63 for key in ids)
        question_ids = np.array(ids) if are_numbers else Column.of(map(str, ids))
    return {
        "question_id": question_ids,
        "image": Column(pool.image.astype(np.int32), images),
        "question": pool.written or pool.text,
        "answer": pool.as_written.reply if pool.as_written else Column(pool.targets.top, answers),
        "kind": pool.kind,
        "corrupted": pool.corrupted,
    }
