"""Evaluation of a checkpoint on its own."""

import time
from collections.abc import Sequence

from vqa_cl import console
from vqa_cl.datasets.prepare import add_features, prepare_questions
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.evaluation.baselines import baselines
from vqa_cl.evaluation.findings import warn_of_answer_order, warn_of_forms
from vqa_cl.evaluation.leaks import check_leaks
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
        leaks, leaked = check_leaks(
            {name: s.questions for name, s in data.splits.items()}, checkpoint.seen
        )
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
        leaked=leaked,
        warnings=warnings + later,
    )
