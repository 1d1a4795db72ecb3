"""Evaluation on its own: of a checkpoint, or of a file of predictions."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.conventions import AUTO
from vqa_cl.datasets.prepare import add_features, prepare_questions
from vqa_cl.datasets.readers.records.fields import Columns, describe
from vqa_cl.datasets.readers.records.predictions import Guesses
from vqa_cl.datasets.readers.truth import open_truth
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.errors import UserError
from vqa_cl.evaluation.baselines import baselines
from vqa_cl.evaluation.findings import warn_of_answer_order, warn_of_forms
from vqa_cl.evaluation.leaks import check_leaks
from vqa_cl.evaluation.metric import counted, warn_of_few_answers
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.evaluation.results import Results
from vqa_cl.pipeline.guess_checks import check_the_field, prefer_answer, warn_of_other_fields
from vqa_cl.pipeline.settings import Environment
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.devices import warn_of_idle_gpu
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.runtime import Runtime


def evaluate_checkpoint(
    checkpoint: Checkpoint,
    dataset: DatasetSettings,
    environment: Environment,
    splits: Sequence[str] | None = None,
) -> Results:
    """The checkpoint's own vocabulary is applied to the data, whatever it was trained on."""
    started = time.perf_counter()
    runtime = Runtime.for_evaluation(environment.device, environment.precision)
    network, cache = checkpoint.network.to(runtime.device), StageCache(environment.cache)
    with console.collected_warnings() as warnings:
        warn_of_idle_gpu(environment.device)
        data = prepare_questions(
            dataset,
            cache,
            splits,
            with_train=False,
            written=network.reads_written,
            programs=network.runs_programs,
        )
        for split in data.splits.values():
            checkpoint.vocabulary.inputs(split.questions)  # Refuses what the network cannot read.
        if network.sees_images:
            data = add_features(data, cache, runtime.device)
        network.require_features(data.feature_width, data.grid_side)
        network.require_labels(lambda: data.labels.names)
        if data.true_objects:
            console.warn(data.true_objects, "true_objects")
        leaks = check_leaks({name: s.questions for name, s in data.splits.items()}, checkpoint.seen)
        if dataset.layout == "vqa_v2" and "test-dev" in data.splits:
            console.warn("The evaluation server wants every test question: submit split=test.")
    stages = {"prepare": {"seconds": time.perf_counter() - started, "cached": data.cached}}
    evaluator = Evaluator(data.splits, checkpoint.vocabulary, runtime, runtime.precision)
    predictions = evaluator.predict(network)
    with console.collected_warnings() as later:
        if not checkpoint.dataset:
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
    )


def evaluate_file(
    predictions: Path, annotations: Path | None, columns: Columns | None = None, metric: str = AUTO
) -> Results:
    """Without `annotations`, the truth is in the table of predictions."""
    guesses = Guesses(predictions, columns, alone=not annotations)
    if not annotations:
        columns = replace(columns or Columns(), prediction=guesses.name)
    with console.collected_warnings() as earlier:
        truth = open_truth(annotations or predictions, columns, guesses)
    ours, theirs, questions = guesses.fields, truth.files[0], truth.questions
    if not questions.annotated:
        raise UserError(f"The answers of {theirs.table.path} are all empty.")
    for field, name in theirs.named.items():
        if field in ("question_id", "image") and not (ours.spelled(name) or theirs.spelled(name)):
            raise theirs.lacks(field)
    with console.collected_warnings() as warnings:
        if annotations:
            prefer_answer(guesses, questions)
        else:
            warn_of_other_fields(guesses, theirs)
        given = guesses.for_questions(truth)
        for fields in (ours, theirs):
            console.say(describe(fields.table.path, fields.taken))
        questions = questions if metric == AUTO else questions.scored_by(metric)
        questions = counted(questions, theirs.table.path.name)
        warn_of_few_answers(questions, str(theirs.table.path))
        matched = {"predictions": Predictions.by_id(questions, given, predictions)}
        warn_of_forms(matched)
        check_the_field(guesses, matched["predictions"])
    return Results(predictions=matched, warnings=earlier + warnings)
