"""Evaluation on its own: of a checkpoint, or of a file of predictions."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from vqa_cl import console
from vqa_cl.data.conventions import AUTO, NO_PREDICTION
from vqa_cl.data.vocabulary import warn_of_long_questions
from vqa_cl.errors import UserError, some
from vqa_cl.evaluation.baselines import baselines
from vqa_cl.evaluation.breakdown import require_columns
from vqa_cl.evaluation.circular import with_copies
from vqa_cl.evaluation.leaks import check_leaks, warn_of_pretraining
from vqa_cl.evaluation.metric import counted, require_clear_metric, warn_of_few_answers
from vqa_cl.evaluation.results import Predictions, Results, warn_of_answer_order, warn_of_forms
from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.tables.fields import describe, question_ids
from vqa_cl.formats.tables.own_scores import agreeing_with_file
from vqa_cl.formats.tables.predictions import (
    check_prediction_field,
    paired_tables,
    read_predictions,
    truth_of,
    with_columns_of,
)
from vqa_cl.models.fitting import require_features, require_labels
from vqa_cl.prepare.dataset import add_features, prepare_questions
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.runtime.device import Runtime, warn_of_idle_gpu
from vqa_cl.runtime.settings import Environment
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import Checkpoint

SPLIT = "predictions"  # What results.json calls them.


def evaluate_checkpoint(
    checkpoint: Checkpoint,
    dataset: DatasetSettings,
    environment: Environment,
    splits: Sequence[str] | None = None,
    inherited: Collection[str] = (),
) -> Results:
    """The checkpoint's own vocabulary is applied to the data, whatever it was trained on.

    `inherited` are the fields whose columns the checkpoint names, and the user did not.
    """
    started = time.perf_counter()
    runtime = Runtime.for_evaluation(environment.device, environment.precision)
    network = checkpoint.network
    cache = StageCache(environment.cache)
    with console.collected_warnings() as warnings:
        warn_of_idle_gpu(environment.device)
        traits = network.traits
        data = prepare_questions(
            dataset,
            cache,
            splits,
            with_train=False,
            reader=traits.vocabulary,
            inherited=inherited,
            seen=checkpoint.seen,
        )
        for split in data.splits.values():
            checkpoint.vocabulary.inputs(split.questions)  # Refuses what the network cannot read.
        if traits.pictures:
            data.require_sound_pictures()
        warn_of_pretraining(traits.pretrained_on, (s.questions for s in data.splits.values()))
        if traits.features:
            data = add_features(data, cache, runtime.device)
        require_features(network, data.feature_width, data.grid_side)
        require_labels(network, lambda: data.labels.names)
        for split in data.splits.values():
            network.check(split.samples(checkpoint.vocabulary))
        network.to(runtime.device)
        if data.true_objects:
            console.warn(data.true_objects, "true_objects")
        asked = {name: split.questions for name, split in data.splits.items()}
        leaks = check_leaks(data.with_leaks, asked, checkpoint.seen, checkpoint.left_out)
        if not (traits.written or checkpoint.vocabulary.reads_programs):
            warn_of_long_questions(asked, checkpoint.vocabulary)
        if dataset.layout == "vqa_v2" and "test-dev" in data.splits:
            console.warn("The evaluation server wants every test question: submit split=test.")
    stages = {"prepare": {"seconds": time.perf_counter() - started, "cached": data.cached}}
    with console.collected_warnings() as later:
        predictions = checkpoint.predict(data.splits, runtime, runtime.precision)
        if not (checkpoint.dataset or traits.pretrained):
            warn_of_answer_order(predictions)
        warn_of_forms(predictions)
    return Results(
        predictions=predictions,
        baselines={
            name: baselines(split.questions, checkpoint.priors, checkpoint.vocabulary)
            for name, split in data.splits.items()
            if split.questions.annotated
        },
        prior_shift={
            name: checkpoint.shifts[key]
            for name, key in data.question_keys.items()
            if key in checkpoint.shifts
        },
        stages=stages,
        data=data.describe(),
        runtime=runtime.describe(),
        leaks=leaks,
        warnings=warnings + later,
        by=dataset.by,
    )


def evaluate_file(
    predictions: Path,
    annotations: Path | None,
    naming: Naming | None = None,
    metric: str = AUTO,
    split: str | None = None,
    subset: bool = False,
    by: Sequence[str] = (),
) -> Results:
    """Without `annotations`, the truth is in the table of predictions.

    A question without a prediction counts as wrong, unless only the `subset` with one is scored.
    `by` names columns of either file.
    """
    with console.collected_warnings() as warnings:
        ours, theirs, pairs = paired_tables(predictions, annotations, naming or Naming(), split)
        questions = truth_of(theirs)
        if metric == AUTO:
            require_clear_metric(questions, str(theirs.table.path))
        questions = questions if metric == AUTO else questions.scored_by(metric)
        questions = counted(questions, theirs.table.path.name)
        rows = {key: pairs.get(row) for row, key in enumerate(question_ids(theirs))}
        order = [rows[key] for key in questions.ids]
        said = read_predictions(ours)
        if by and ours is not theirs:
            questions = with_columns_of(ours, questions, order)
        require_columns([questions], by)
        found = Predictions(questions, [NO_PREDICTION if at is None else said[at] for at in order])
        check_prediction_field(ours, found, order, alone=ours is theirs)
        is_open = metric == AUTO and theirs.benchmark.metric == AUTO
        found = agreeing_with_file(found, ours, order, may_choose=is_open)
        for fields in dict.fromkeys((ours, theirs)):
            console.say(describe(fields.table.path, fields.benchmark.name, fields.taken))
        extra = len(said) - len(pairs)
        if extra:
            console.warn(
                f"{extra:,} predictions in {predictions} have no annotation and are left out."
            )
        missing = found.missing
        if missing:
            fate = "are left out" if subset else "count as wrong; subset=true leaves them out"
            ids = some([questions.ids[row] for row in missing], 3)
            console.warn(
                f"{len(missing):,} of {len(questions):,} predictions are missing or empty "
                f"({ids}). They {fate}.",
                "predictions_missing",
            )
        if subset:
            found = _answered_only(found)
        warn_of_few_answers(found.questions, str(theirs.table.path))
        warn_of_forms({SPLIT: found})
    return Results({SPLIT: found}, missing={SPLIT: len(missing)}, warnings=warnings, by=by)


def _answered_only(found: Predictions) -> Predictions:
    """Under the circular rule, a question goes if any of its copies has no prediction."""
    missing = np.isin(np.arange(len(found.questions)), found.missing)
    if with_copies(found.questions, missing).all():
        raise UserError(
            "No question has a prediction for each of its turned copies, which the circular rule "
            "needs. Predict them all, or set benchmark=none to score each row on its own."
        )
    return found.without(missing)
