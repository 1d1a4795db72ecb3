"""A whole run: prepare, train, augment, fine-tune and evaluate."""

import time
from dataclasses import replace
from pathlib import Path

from vqa_cl import console
from vqa_cl.augment.base import PoolSource
from vqa_cl.augment.kddaug.labelling import KDDAug
from vqa_cl.augment.kddaug.matching import Matching
from vqa_cl.augment.kddaug.teacher import choose_teacher
from vqa_cl.augment.official.pool import OfficialAugmentation
from vqa_cl.augment.own import OwnAugmentation
from vqa_cl.evaluation.leaks import check_leaks
from vqa_cl.evaluation.predictions import metrics_of
from vqa_cl.evaluation.results import Results
from vqa_cl.objectives.plain import Plain
from vqa_cl.pipeline.preparation import prepare_run
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.pretrain import Pretraining, epochs_of
from vqa_cl.training.runtime import Runtime, reseed
from vqa_cl.training.stage import build_curriculum
from vqa_cl.training.tracking import Tracking
from vqa_cl.training.trial import tried_out


def run(settings: RunSettings, tracking: Tracking | None = None) -> tuple[Checkpoint, Results]:
    """The curriculum governs the last stage: `finetune`, or `train` without augmentation."""
    stages, tracking = settings.stages(), tracking or Tracking()
    for stage in stages:  # Bad settings are refused before any file is read.
        stage.objective_type()
        build_curriculum(stage.curriculum, stage.curriculum_key)
    runtime = Runtime.choose(settings.device, settings.precision).joined()
    runtime = replace(runtime, resident_share=settings.resident_share)
    ledger = Ledger(StageCache(settings.cache), runtime)
    with console.collected_warnings() as warnings:
        with runtime.ranks.first_goes_ahead():
            student, start, teacher = prepare_run(settings, stages, ledger)
        data, vocabulary = student.data, student.vocabulary
        with runtime.ranks.first_goes_ahead():
            source = _pool_source(settings, student, teacher, ledger, tracking)
            sources = _source_keys(student, start, teacher, settings.augment.file, ledger.cache)
        if source and "key" in source.summary:
            sources["pool"] = source.summary["key"]
        seen = [*(start.seen if start else []), data.seen, *(source.seen if source else [])]
        results = Results(
            stages=ledger.stages,
            augment=source.summary if source else {},
            data={**data.describe(), "sources": sources},
            runtime=runtime.describe(),
            leaks=check_leaks({name: s.questions for name, s in data.evaluation.items()}, seen),
            warnings=warnings,
        )
        evaluator = Evaluator(data.evaluation, vocabulary, runtime)
        if source is None:
            started = time.perf_counter()
            model, results.epochs = student.run(ledger, tracking)
            ledger.record("train", started)
        else:
            if start is None:
                entry = student.cached(ledger, tracking)
                start, results.epochs = (
                    Checkpoint.load(entry.path, settings.model.plugin),
                    epochs_of(entry),
                )
            network = tried_out(start.network, data.train.samples(vocabulary)).to(runtime.device)
            model = Checkpoint(network, vocabulary, data.asked.to_plain(), seen=seen)
            results.before_finetune = metrics_of(evaluator.predict(network))
            if source.summary["pool"]:
                pool, started, stage = source.pool(), time.perf_counter(), stages[1]
                inputs = [data.describe(), sources, len(pool)]
                # The plain loss reads no task, and a pool of millions takes a while to describe.
                plain = stage.objective_type() is Plain
                task = student.task(network, None if plain else pool.as_split(vocabulary.answers))
                reseed(stage.seed, stage.name)
                model, epochs = stage.fit(model, task, pool, evaluator, runtime, tracking, inputs)
                results.epochs += epochs
                ledger.record(stage.name, started)
        results.predictions = evaluator.predict(model.network)
    return model, results


def _pool_source(
    settings: RunSettings,
    student: Pretraining,
    teacher: Checkpoint | None,
    ledger: Ledger,
    tracking: Tracking,
) -> PoolSource | None:
    augment, data, vocabulary = settings.augment, student.data, student.vocabulary
    if augment.method == "none":
        return None
    if isinstance(augment.method, dict):
        return OwnAugmentation(augment.method, data.train, vocabulary, settings.seed, ledger)
    if augment.method == "official":
        return OfficialAugmentation(augment, settings.official, data.train, vocabulary, ledger)
    matching = Matching(augment, data, vocabulary, settings.seed, ledger)
    return KDDAug(matching, choose_teacher(augment.teacher, teacher, student), tracking)


def _source_keys(
    student: Pretraining,
    start: Checkpoint | None,
    teacher: Checkpoint | None,
    pool: Path | None,
    cache: StageCache,
) -> dict[str, str | None]:
    """Hashes of the inputs besides questions and features."""
    labels = student.data.labels
    return {
        "glove": student.glove.key,
        "labels": labels.key if labels.names else None,
        "start": start.digest() if start else None,
        "teacher": teacher.digest() if teacher else None,
        "pool": cache.fingerprint([pool]) if pool else None,
    }
