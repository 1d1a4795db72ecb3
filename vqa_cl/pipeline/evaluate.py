"""Evaluation on its own: of a checkpoint, or of a file of predictions."""

import time
from collections.abc import Sequence
from pathlib import Path

from vqa_cl import console
from vqa_cl.datasets.prepare import add_features, prepare_questions
from vqa_cl.datasets.readers.layouts import read_ground_truth
from vqa_cl.datasets.readers.vqa_json import read_results
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.errors import UserError
from vqa_cl.evaluation.baselines import baselines
from vqa_cl.evaluation.findings import warn_of_answer_order
from vqa_cl.evaluation.leaks import check_leaks
from vqa_cl.evaluation.metric import warn_of_few_answers
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.evaluation.results import Results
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


def evaluate_file(predictions: Path, annotations: Path) -> Results:
    given, questions = read_results(predictions), read_ground_truth(annotations)
    if not questions.annotated:
        raise UserError(f"{annotations} has no answer column to score against.")
    with console.collected_warnings() as warnings:
        warn_of_few_answers(questions, str(annotations))
        matched = Predictions.by_id(questions, given, predictions)
    return Results(predictions={"predictions": matched}, warnings=warnings)
