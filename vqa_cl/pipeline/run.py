"""A whole run: prepare, train, augment, fine-tune, refit and evaluate."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vqa_cl import console
from vqa_cl.augment.base import Augmentation, OwnAugmentation, PoolSource
from vqa_cl.augment.kddaug.labelling import KDDAug
from vqa_cl.augment.kddaug.search import PairSearch
from vqa_cl.augment.official import OfficialAugmentation
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.evaluation.baselines import baselines, prior_shift
from vqa_cl.evaluation.leaks import check_leaks, may_have_seen, warn_of_seen_holdout
from vqa_cl.evaluation.results import Results, warn_of_findings
from vqa_cl.files import digest
from vqa_cl.pipeline.parts import is_refitted, plugins_of, runtime_of, stages_of
from vqa_cl.pipeline.pretrain import Pretraining
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.setup import Given, prepare_run
from vqa_cl.pipeline.teachers import TeacherChoice
from vqa_cl.pipeline.training import Training
from vqa_cl.plugins import find_class
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.runtime.device import deterministic_algorithms, warn_of_idle_gpu
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import MODEL_FILE, Checkpoint
from vqa_cl.storage.code import code_of
from vqa_cl.storage.workspace import Workspace


def run(settings: RunSettings, workspace: Workspace) -> tuple[dict[str, Checkpoint], Results]:
    """Returns the models to save, by file name, and what was found.

    The curriculum governs the last stage: `finetune`, or `train` without augmentation.
    """
    # Bad settings are refused before any file is read.
    model, method = settings.model, settings.augment.method
    traits = model.kind.traits
    if method != "none" and traits.why_no_augmentation:
        raise UserError(traits.why_no_augmentation)
    if method == "none" and model.glove and traits.why_no_glove:  # Otherwise a teacher may read it.
        raise UserError(traits.why_no_glove)
    if isinstance(method, dict):
        find_class("augment.method", method, Augmentation)
    for stage in stages_of(settings, unused=True):
        stage.objective_type()
        stage.new_curriculum()
    runtime = workspace.runtime
    with console.collected_warnings() as warnings, deterministic_algorithms(settings.deterministic):
        warn_of_idle_gpu(settings.device)
        with runtime.ranks.first_goes_ahead():
            student, given = prepare_run(settings, workspace)
        data, vocabulary, start = student.data, student.vocabulary, given.start
        with runtime.ranks.first_goes_ahead():
            source = _pool_source(settings, student, given)
            sources = _source_keys(student, given, settings.augment.file)
        if source and "key" in source.summary:
            sources["pool"] = source.summary["key"]
        seen = [*(start.seen if start else []), data.seen, *(source.seen if source else [])]
        results = Results(
            stages=workspace.stages,
            augment=source.summary if source else {},
            data={**data.describe(), "sources": sources, **_own_inputs(settings, data)},
            runtime=runtime.describe(),
            warnings=warnings,
            by=settings.dataset.by,
        )
        if data.holdout:
            warn_of_seen_holdout(data.holdout.questions, seen)
        refits = is_refitted(settings, data)
        ever_seen = [*seen, data.rejoined().seen] if refits or given.refitted else seen
        asked = {name: split.questions for name, split in data.evaluation.items()}
        results.leaks, results.leaked = check_leaks(asked, ever_seen, data.twins())
        _measure_data(results, data, vocabulary)
        training, last = Training(student, results, refits), stages_of(settings)[-1]
        models = (
            training.with_pool(last, source, given, seen) if source else training.without_pool()
        )
        saved = models[MODEL_FILE]
        known = results.predictions_last if saved is training.last else {}
        results.predictions = known or saved.predict(data.evaluation, runtime)
        results.files |= saved.network.exports()
        warn_of_findings(results)
    shifts = {data.question_keys[name]: shift for name, shift in results.prior_shift.items()}
    return {name: replace(kept, shifts=shifts) for name, kept in models.items()}, results


def changed_inputs(settings: RunSettings, stored: Mapping[str, Any]) -> list[str]:
    """What a run would now read differently. `stored` is the `data` of its results."""
    workspace = Workspace(StageCache(settings.cache), runtime_of(settings))
    student, given = prepare_run(settings, workspace)
    sources = _source_keys(student, given, settings.augment.file)
    if not settings.augment.file:
        del sources["pool"]  # A class of the user's makes it, later in the run.
    for name in stored.get("pictures", ()):  # A teacher or a refit may have read them later.
        if (split := student.data.splits.get(name, student.data.whole)) and split.pictures:
            _ = split.pictures.files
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
        name: code_of([find_class(name, p, object)]).key for name, p in plugins_of(settings).items()
    }
    return {"code": {name: key for name, key in keys.items() if key}, "pictures": data.picture_keys}


def _measure_data(results: Results, data: Prepared, vocabulary: Vocabulary) -> None:
    for name, split in data.evaluation.items():
        if (questions := split.questions).annotated:
            results.baselines[name] = baselines(questions, data.priors, vocabulary)
            results.prior_shift[name] = prior_shift(data.true_train, questions, data.priors)
    if moved := ", ".join(f"{share:.0%} on {name}" for name, share in results.prior_shift.items()):
        console.say(f"The answer priors differ from those of train by {moved}")


def _pool_source(settings: RunSettings, student: Pretraining, given: Given) -> PoolSource | None:
    augment, data, vocabulary = settings.augment, student.data, student.vocabulary
    workspace = student.workspace
    if augment.method == "none":
        return None
    if isinstance(augment.method, dict):
        return OwnAugmentation(augment.method, data.train, vocabulary, settings.seed, workspace)
    if augment.method == "official":
        return OfficialAugmentation(augment, settings.official, data, vocabulary, workspace)
    search = PairSearch(augment, data, vocabulary, settings.seed, workspace)
    choice = TeacherChoice(augment.teacher, given.teachers, student)
    judge = student.stage.holdout if settings.amended else None
    if judge and given.start and may_have_seen(judge.split.questions, given.start.seen):
        judge = None  # No teacher could beat a student that knows the answers.
    return KDDAug(search, choice.teacher, choice.seen, judge)


def _source_keys(student: Pretraining, given: Given, pool: Path | None) -> dict[str, object]:
    """Hashes of the inputs besides questions and features."""
    labels, teachers = student.data.labels, [teacher.digest() for teacher in given.teachers]
    return {
        "glove": student.glove.key,
        "labels": labels.key if labels.names else None,
        "start": given.start.digest() if given.start else None,
        "teacher": digest(" ".join(teachers)) if len(teachers) > 1 else next(iter(teachers), None),
        "pool": student.workspace.cache.fingerprint([pool]) if pool else None,
    }
