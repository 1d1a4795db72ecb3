"""A whole run: prepare, train, augment, fine-tune, refit and evaluate."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vqa_cl import console
from vqa_cl.augment.base import PoolSource
from vqa_cl.augment.kddaug.labelling import KDDAug
from vqa_cl.augment.kddaug.search import PairSearch
from vqa_cl.augment.official.pool import OfficialAugmentation
from vqa_cl.augment.own import OwnAugmentation
from vqa_cl.augment.teachers.choice import TeacherChoice
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.datasets.prepare import Prepared
from vqa_cl.evaluation.baselines import baselines, prior_shift
from vqa_cl.evaluation.findings import warn_of_findings
from vqa_cl.evaluation.leaks import check_leaks, may_have_seen, warn_of_seen_holdout
from vqa_cl.evaluation.results import Results
from vqa_cl.files import digest
from vqa_cl.pipeline.given import Given
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.setup import prepare_run
from vqa_cl.pipeline.training import Training
from vqa_cl.plugins import find_class
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import FILE_NAME, Checkpoint
from vqa_cl.storage.code import code_of
from vqa_cl.training.devices import deterministic_algorithms, warn_of_idle_gpu
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.pretrain import Pretraining
from vqa_cl.training.stage import build_curriculum
from vqa_cl.training.tracking import Tracking


def run(
    settings: RunSettings, tracking: Tracking | None = None
) -> tuple[dict[str, Checkpoint], Results]:
    """Returns the models to save, by file name, and what was found.

    The curriculum governs the last stage: `finetune`, or `train` without augmentation.
    """
    stages, tracking = settings.stages(), tracking or Tracking()
    for stage in settings.stages(unused=True):  # Bad settings are refused before any file is read.
        stage.objective_type()
        build_curriculum(stage.curriculum, stage.curriculum_key)
    runtime = settings.runtime()
    ledger = Ledger(StageCache(settings.cache), runtime)
    with console.collected_warnings() as warnings, deterministic_algorithms(settings.deterministic):
        warn_of_idle_gpu(settings.device)
        with runtime.ranks.first_goes_ahead():
            student, given = prepare_run(settings, stages, ledger)
        data, vocabulary, start = student.data, student.vocabulary, given.start
        with runtime.ranks.first_goes_ahead():
            source = _pool_source(settings, student, given, ledger, tracking)
            sources = _source_keys(student, given, settings.augment.file, ledger.cache)
        if source and "key" in source.summary:
            sources["pool"] = source.summary["key"]
        seen = [*(start.seen if start else []), data.seen, *(source.seen if source else [])]
        results = Results(
            stages=ledger.stages,
            augment=source.summary if source else {},
            data={**data.describe(), "sources": sources, **_own_inputs(settings, data)},
            runtime=runtime.describe(),
            warnings=warnings,
        )
        if data.holdout:
            warn_of_seen_holdout(data.holdout.questions, seen)
        refits = settings.refits(data)
        ever_seen = [*seen, data.rejoined().seen] if refits or given.refitted else seen
        asked = {name: split.questions for name, split in data.evaluation.items()}
        results.leaks, results.leaked = check_leaks(asked, ever_seen, data.twins())
        _measure_data(results, data, vocabulary)
        training = Training(student, ledger, tracking, results, refits)
        models = training.in_two(stages[1], source, given, seen) if source else training.in_one()
        evaluator = Evaluator(data.evaluation, vocabulary, runtime)
        results.predictions = evaluator.predict(models[FILE_NAME].network)
        warn_of_findings(results)
    shifts = {data.question_keys[name]: shift for name, shift in results.prior_shift.items()}
    return {name: replace(model, shifts=shifts) for name, model in models.items()}, results


def changed_inputs(settings: RunSettings, stored: Mapping[str, Any]) -> list[str]:
    """What a run would now read differently. `stored` is the `data` of its results."""
    ledger = Ledger(StageCache(settings.cache), settings.runtime())
    student, given = prepare_run(settings, settings.stages(), ledger)
    sources = _source_keys(student, given, settings.augment.file, ledger.cache)
    if not settings.augment.file:
        del sources["pool"]  # A class of the user's makes it, later in the run.
    now: dict[str, Any] = student.data.describe() | _own_inputs(settings, student.data)
    changed = [
        f"the {part} of {split}"
        for part in ("questions", "features", "pictures", "code")
        if part in stored
        for split in dict.fromkeys([*stored[part], *now[part]])
        if stored[part].get(split) != now[part].get(split)
    ]
    then = stored["sources"]
    return changed + [f"its {name}" for name, key in sources.items() if then.get(name, key) != key]


def _own_inputs(settings: RunSettings, data: Prepared) -> dict[str, object]:
    """Hashes of the user's classes, by their settings' keys, and of the pictures that they read."""
    keys = {
        name: code_of([find_class(name, p, object)]).key for name, p in settings.plugins().items()
    }
    return {"code": {name: key for name, key in keys.items() if key}, "pictures": data.picture_keys}


def _measure_data(results: Results, data: Prepared, vocabulary: Vocabulary) -> None:
    for name, split in data.evaluation.items():
        if (questions := split.questions).annotated:
            results.baselines[name] = baselines(questions, data.priors, vocabulary)
            results.prior_shift[name] = prior_shift(data.train.questions, questions, data.priors)
    if moved := ", ".join(f"{share:.0%} on {name}" for name, share in results.prior_shift.items()):
        console.say(f"The answer priors differ from those of train by {moved}")


def _pool_source(
    settings: RunSettings,
    student: Pretraining,
    given: Given,
    ledger: Ledger,
    tracking: Tracking,
) -> PoolSource | None:
    augment, data, vocabulary = settings.augment, student.data, student.vocabulary
    if augment.method == "none":
        return None
    if isinstance(augment.method, dict):
        return OwnAugmentation(augment.method, data.train, vocabulary, settings.seed, ledger)
    if augment.method == "official":
        held = data.holdout.questions.image.names if data.holdout else ()
        return OfficialAugmentation(
            augment, settings.official, data.train, vocabulary, ledger, held
        )
    search = PairSearch(augment, data, vocabulary, settings.seed, ledger)
    choice = TeacherChoice(augment.teacher, given.teachers, student)
    judge = student.stage.holdout if settings.amended else None
    if judge and given.start and may_have_seen(judge.split.questions, given.start.seen):
        judge = None  # No teacher could beat a student that knows the answers.
    return KDDAug(search, choice, judge, tracking)


def _source_keys(
    student: Pretraining,
    given: Given,
    pool: Path | None,
    cache: StageCache,
) -> dict[str, object]:
    """Hashes of the inputs besides questions and features."""
    labels, teachers = student.data.labels, [teacher.digest() for teacher in given.teachers]
    return {
        "glove": student.glove.key,
        "labels": labels.key if labels.names else None,
        "start": given.start.digest() if given.start else None,
        "teacher": digest(" ".join(teachers)) if len(teachers) > 1 else next(iter(teachers), None),
        "pool": cache.fingerprint([pool]) if pool else None,
    }
