"""The one training loop. The objective decides the loss, and the curriculum the samples.

Under a budget of steps, what is called an epoch here is one of the budget's rounds.
"""

import json
import time
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from vqa_cl import console
from vqa_cl.curricula.base import Answers, Epoch, Scores, Statistic, defines
from vqa_cl.data.samples import Samples, Split
from vqa_cl.data.text import class_among
from vqa_cl.errors import Caution, UserError
from vqa_cl.evaluation.results import Predictions, metrics_of
from vqa_cl.files import digest
from vqa_cl.models.base import Network
from vqa_cl.models.layers import add_dropout
from vqa_cl.objectives.base import Objective, ObjectiveTask
from vqa_cl.plugins import is_ours
from vqa_cl.runtime.device import Runtime, generator, reseed
from vqa_cl.runtime.forecast import Forecast
from vqa_cl.runtime.process import signals_held
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.migrations import add_costs
from vqa_cl.storage.progress import EpochRecord, OpenEpoch, Progress
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training import wording
from vqa_cl.training.budget import is_marked
from vqa_cl.training.history import History
from vqa_cl.training.keeping import judge, load_chosen
from vqa_cl.training.optimiser import lr_factor
from vqa_cl.training.rounds import Reference, Replay, plan_epoch, side_by_side
from vqa_cl.training.stage import Stage
from vqa_cl.training.steps import Stepper

# All ranks must stop to save at the same step, so the first rank decides. Asking it takes time.
STEPS_BETWEEN_VOTES = 8


class Trained(NamedTuple):
    """What a stage leaves."""

    checkpoint: Checkpoint  # The model that was kept.
    epochs: list[EpochRecord]
    last_checkpoint: Checkpoint  # The model after the last epoch, whichever was kept.
    last_predictions: dict[str, Predictions]
    history: History


def fit(
    stage: Stage,
    model: Checkpoint,
    task: ObjectiveTask,
    samples: Samples,
    evaluation: Mapping[str, Split],
    workspace: Workspace,
    *,
    inputs: Sequence[object],
    replay: Replay | None = None,
    reference: Reference | None = None,
) -> Trained:
    """Train `model.network` in place, from the start or from where the stage was stopped.

    `inputs` identify what it trains on: saved progress must have had one of them.
    """
    runtime = workspace.runtime
    stage = stage.for_pool(len(samples), model.network)
    stepper = _new_stepper(stage, model.network, stage.new_objective(task), samples, runtime)
    history = History((replay.pool if replay else stepper.feed).least_loss())
    progress = _new_progress(stage, model, stepper, history, inputs, workspace)
    if progress.curriculum.reference_source and not reference:
        reference = Reference(history.least_loss)  # That of the teacher that labelled the pool.

    started = time.perf_counter()
    if stage.name == "finetune":  # The model before fine-tuning can be the best one.
        judge(0, stage.holdout, progress, runtime)
    before = progress.best
    _resume(stage, progress)
    trained_on = sum(record["trained_on"] for record in progress.records)
    workspace.forecast.begin(stage.label, stage.planned_samples(len(samples)) - trained_on)

    predictions: dict[str, Predictions] = {}
    with workspace.trackers.curves(stage.label) as track, console.one_line() as line:
        for number in count(1):
            last = stage.length(len(samples), progress.records)
            if number > last:
                break
            title = f"{stage.label} {number}/{last}"
            if number > len(progress.records):
                if progress.epoch is None:
                    progress.epoch = _plan(
                        stage, number, last, stepper, progress, history, replay, reference
                    )
                epoch = progress.epoch
                _train(stage, epoch, last, title, stepper, progress, workspace.forecast)
                _observe(epoch, stepper, progress, history, replay)
                if _is_evaluated(stage, number, last):
                    splits = evaluation if stage.evaluated else {}
                    predictions = _evaluate(stage, epoch.record, splits, progress, runtime)
                progress.close_epoch()
                console.log(f"{title}  {wording.epoch_line(epoch.record)}")
            record = progress.records[number - 1]
            if "skipped" in record:
                console.warn(f"{title} is skipped: {record['skipped']}.")
            line.status = ", ".join(wording.scores(record))
            track(record)

    seconds = time.perf_counter() - started
    outcome, passed_over = load_chosen(stage, progress, before, runtime)
    wording.say_summary(stage, progress.records, seconds, outcome)
    model.network.zero_grad()  # A copy of it would otherwise hold the last gradients too.
    kept = replace(model, objective=stepper.objective.state_dict())
    last_model = kept
    if passed_over:
        network_state, objective_state = passed_over
        last_model = replace(model, network=deepcopy(model.network), objective=objective_state)
        last_model.network.load_state_dict(network_state)
    return Trained(kept, progress.records, last_model, predictions, history)


def _new_stepper(
    stage: Stage, network: Network, objective: Objective, samples: Samples, runtime: Runtime
) -> Stepper:
    regularizer = stage.regularizer
    if stage.settings.weight_decay is not None:
        regularizer = replace(regularizer, l2=stage.settings.weight_decay)
    feed = network.feed(samples, runtime)
    stepper = Stepper(network, objective, feed, stage.settings, regularizer)
    if not stage.settings.dropout:
        for layer in network.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = 0
        if regularizer.dropout:
            add_dropout(network, regularizer.dropout)
    return stepper


def _new_progress(
    stage: Stage,
    model: Checkpoint,
    stepper: Stepper,
    history: History,
    inputs: Sequence[object],
    workspace: Workspace,
) -> Progress:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Caution)  # They were shown before any training.
        size = len(stepper.feed.samples)
        curriculum = stage.begin_curriculum(model.network, model.vocabulary.answers, size)
    if stage.one_pass:
        inputs = [[inputs[0], "in rounds"]]
    return Progress(
        checkpoint=model,
        objective=stepper.objective,
        optimiser=stepper.optimiser.inner,
        curriculum=curriculum,
        history=history,
        path=workspace.progress_file(stage.label),
        seconds=workspace.save_seconds,
        keys=[digest(json.dumps(one, sort_keys=True)) for one in inputs],
        code=stage.code().key,
        read=workspace.read,
    )


def _resume(stage: Stage, progress: Progress) -> None:
    progress.restore(stage.label)
    if progress.epoch:
        size = stage.settings.batch_size
        per_batch = stage.objective_type().steps_per_batch
        add_costs([progress.epoch.record], size, per_batch, len(progress.epoch.losses))
        add_costs(progress.records, size, per_batch)


def _is_evaluated(stage: Stage, number: int, last: int) -> bool:
    """Every epoch is. Rounds can be many and short, so only some of them are, evenly spread."""
    if not stage.budget:
        return True
    return is_marked(number, last, 1 if stage.one_pass else stage.settings.evaluations)


def _plan(
    stage: Stage,
    number: int,
    last: int,
    stepper: Stepper,
    progress: Progress,
    history: History,
    replay: Replay | None,
    reference: Reference | None,
) -> OpenEpoch:
    """Ask the curriculum which samples the epoch takes, and in which order."""
    network = stepper.network
    curriculum = progress.curriculum
    pool = replay.pool if replay else stepper.feed

    def score(statistic: Statistic | None = None, rows: NDArray[np.int64] | None = None) -> Scores:
        feed = pool if rows is None else network.feed(pool.samples[rows], pool.runtime)
        return network.score(feed, statistic)

    epoch = Epoch(
        number=number,
        last=last,
        pool=pool.samples,
        rng=reseed(stage.seed, stage.name, number),
        score=score,
        embed=partial(network.embed, pool),
        answers=Answers(network.task.answers, class_among(network.task.answers)),
        least_loss=history.least_loss.copy,
        reference=reference.values if reference else None,
    )
    planned = plan_epoch(
        curriculum,
        epoch,
        stage.name,
        pool.runtime.ranks,
        replay=replay,
        budget=stage.budget,
        done=progress.records,
        visits=history.sums[0],
        detailed=_is_evaluated(stage, number, last),
    )
    if number == 1 and reference and reference.cost:
        planned.record["reference"] = reference.cost
    keeps_order = curriculum.sorts or not is_ours(type(curriculum))
    if stepper.per_image > 1 and not keeps_order:
        rng = generator(stage.seed, f"{stage.name} images", number)
        images = stepper.feed.samples.image
        planned.plan = side_by_side(planned.plan, images, stepper.per_image, rng)
    return planned


def _train(
    stage: Stage,
    epoch: OpenEpoch,
    last: int,
    title: str,
    stepper: Stepper,
    progress: Progress,
    forecast: Forecast,
) -> None:
    """Take the rest of the epoch's steps. Save at intervals, on a signal, and before evaluating."""
    number = epoch.record["epoch"]
    size = len(epoch.plan.order)
    curriculum = progress.curriculum
    ranks = stepper.feed.runtime.ranks
    seed = int(reseed(stage.seed, f"{stage.name} steps", number).integers(2**31))
    weigh = curriculum.weigh if defines(curriculum, "weigh") else None
    decay = "none" if curriculum.sets_decay else stage.settings.decay

    def schedule(share_of_epoch: float) -> float:
        if stage.budget:
            spent = stage.budget.share(progress.records, share_of_epoch * size)
        else:
            spent = (number - 1 + share_of_epoch) / last
        return lr_factor(spent, stage.settings.warmup, decay)

    def should_pause(signals: list[int], steps: "count[int]") -> bool:
        forecast.advance(stage.settings.batch_size)
        if ranks.count > 1 and next(steps) % STEPS_BETWEEN_VOTES:
            return False
        return ranks.from_first(bool(signals) or progress.due)

    while len(epoch.losses) < size:
        with signals_held() as signals:
            started = time.perf_counter()
            steps_before = stepper.optimiser.steps
            pause = partial(should_pause, signals, count(1))
            done = len(epoch.losses)
            losses = stepper.train_on(epoch.plan, title, seed, done, pause, schedule, weigh)
            epoch.record["training_seconds"] += time.perf_counter() - started
            epoch.record["steps"] += stepper.optimiser.steps - steps_before
            epoch.losses = np.concatenate([epoch.losses, losses])
            _require_finite(epoch, title, stage.name, progress)
            if ranks.first and (signals or progress.due or _is_evaluated(stage, number, last)):
                progress.save()


def _require_finite(epoch: OpenEpoch, title: str, stage: str, progress: Progress) -> None:
    weights = progress.checkpoint.network.parameters()
    if np.isfinite(epoch.losses).all() and all(weight.isfinite().all() for weight in weights):
        return
    message = f"The loss in {title} is not finite. Lower {stage}.lr."
    if progress.path and progress.path.exists():
        message += f" The last good checkpoint is {progress.path}."
    raise UserError(message)


def _observe(
    epoch: OpenEpoch, stepper: Stepper, progress: Progress, history: History, replay: Replay | None
) -> None:
    """Hand the epoch's losses to the history and the curriculum, and record their mean."""
    plan = epoch.plan
    losses = epoch.losses
    if replay:
        plan, losses = replay.left_out(plan, losses)
    history.add(epoch.record["epoch"], plan.order, losses)
    progress.curriculum.observe(plan, losses)
    epoch.record |= {"loss": None, "metrics": {}}
    if len(epoch.losses):
        weights = stepper.feed.weights(epoch.plan.order)
        weighted = epoch.losses if weights is None else epoch.losses * weights
        epoch.record["loss"] = float(weighted.mean(dtype=np.float64))


def _evaluate(
    stage: Stage,
    record: EpochRecord,
    splits: Mapping[str, Split],
    progress: Progress,
    runtime: Runtime,
) -> dict[str, Predictions]:
    """Score the network on the evaluation splits and on the hold-out, into the epoch's record."""
    predictions = progress.checkpoint.predict(splits, runtime)
    record["metrics"] = metrics_of(predictions)
    if stage.holdout:
        record["holdout"] = judge(record["epoch"], stage.holdout, progress, runtime)
    return predictions
