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
from vqa_cl.data.vocabulary import frequent_answers
from vqa_cl.datasets.prepare import add_features, prepare_questions
from vqa_cl.datasets.readers.glove import EXPECTED
from vqa_cl.datasets.word_vectors import Glove
from vqa_cl.evaluation.leaks import check_leaks
from vqa_cl.evaluation.predictions import metrics_of
from vqa_cl.evaluation.results import Results
from vqa_cl.objectives.base import Task
from vqa_cl.pipeline.opening import open_checkpoint
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.pretrain import Pretraining, epochs_of
from vqa_cl.training.runtime import Runtime
from vqa_cl.training.stage import Stage, build_curriculum
from vqa_cl.training.tracking import Tracking

LAYOUTS_WITH_GLOVE_IN_PAPER = ("vqa_v2", "vqacp_v2")


def run(settings: RunSettings, tracking: Tracking | None = None) -> tuple[Checkpoint, Results]:
    """The curriculum governs the last stage: `finetune`, or `train` without augmentation."""
    stages, tracking = settings.stages(), tracking or Tracking()
    build_curriculum(settings.curriculum)  # Bad settings are refused before any file is read.
    runtime = Runtime.choose(settings.device, settings.precision).joined()
    runtime = replace(runtime, resident_share=settings.resident_share)
    ledger = Ledger(StageCache(settings.cache), runtime)
    with console.collected_warnings() as warnings:
        with runtime.ranks.first_goes_ahead():
            student, start, teacher = _prepare(settings, stages[0], ledger)
        data, vocabulary = student.data, student.vocabulary
        if not start:
            student.check("model.objective")
        with console.relayed_cautions():
            stages[-1].new_curriculum(vocabulary.answers)
        with runtime.ranks.first_goes_ahead():
            source = _pool_source(settings, student, teacher, ledger, tracking)
            sources = _source_keys(student, start, teacher, settings.augment.file, ledger.cache)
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
                start, results.epochs = Checkpoint.load(entry.path), epochs_of(entry)
            network = start.network.to(runtime.device)
            model = Checkpoint(network, vocabulary, data.asked.to_plain(), seen=seen)
            results.before_finetune = metrics_of(evaluator.predict(network))
            if source.summary["pool"]:
                pool, started = source.pool(), time.perf_counter()
                inputs = [data.describe(), sources, len(pool)]
                task = Task(network.architecture, vocabulary, data.train)
                model, epochs = stages[1].fit(
                    model, task, pool, evaluator, runtime, tracking, inputs
                )
                results.epochs += epochs
                ledger.record("finetune", started)
        results.predictions = evaluator.predict(model.network)
    return model, results


def _prepare(
    settings: RunSettings, stage: Stage, ledger: Ledger
) -> tuple[Pretraining, Checkpoint | None, Checkpoint | None]:
    """The `prepare` stage. Returns the student, and the checkpoints of its start and teacher."""
    started, model, cache, runtime = (
        time.perf_counter(),
        settings.model,
        ledger.cache,
        ledger.runtime,
    )
    glove, kddaug = Glove(model.glove, model.word_dim), settings.augment.method == "kddaug"
    data = prepare_questions(settings.dataset, cache)
    start = open_checkpoint(model.checkpoint, settings.official) if model.checkpoint else None
    given = settings.augment.teacher.checkpoint if kddaug else None
    teacher = open_checkpoint(given, settings.official.of_teacher()) if given else None
    glove.load(data, cache)
    trains_anew = not start or (kddaug and not teacher)
    if trains_anew and not model.glove and settings.dataset.layout in LAYOUTS_WITH_GLOVE_IN_PAPER:
        console.warn(
            "The paper starts from GloVe word vectors and this run from random ones, so its "
            f"accuracy is not comparable. Set model.glove. {EXPECTED}"
        )
    if start:
        vocabulary = start.vocabulary
    else:
        answers = frequent_answers(data.train.questions, settings.dataset.min_answer_count)
        vocabulary = model.kind.vocabulary_type.of(data.train.questions, answers, glove.vectors)
    if model.kind.sees_images or kddaug:
        data = add_features(data, cache, runtime.device)
    for checkpoint in filter(None, (start, teacher)):
        checkpoint.network.require_features(data.feature_width, data.grid_side)
    for split in data.evaluation.values():
        split.samples(vocabulary)  # Refuses a split that the network cannot read.
    console.say(
        f"{len(vocabulary.words):,} {vocabulary.unit}, {len(vocabulary.answers):,} answers; "
        f"computing on {runtime.device_name} in {runtime.precision}"
    )
    ledger.record("prepare", started, cached=data.cached)
    return Pretraining(stage, model, data, vocabulary, glove), start, teacher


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
