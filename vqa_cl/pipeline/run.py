"""A whole run: prepare, train, augment, fine-tune, refit and evaluate."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from vqa_cl import console
from vqa_cl.augment.base import Augmentation, OwnAugmentation, PoolSource
from vqa_cl.augment.kddaug.labelling import KDDAug
from vqa_cl.augment.kddaug.search import PairSearch
from vqa_cl.augment.official import OfficialAugmentation
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError, some
from vqa_cl.evaluation.baselines import baselines, prior_shift
from vqa_cl.evaluation.leaks import check_leaks, may_have_seen
from vqa_cl.evaluation.results import Results, warn_of_findings
from vqa_cl.files import parse_json, read_text
from vqa_cl.pipeline.inputs import record_of
from vqa_cl.pipeline.parts import is_refitted, runtime_of, stages_of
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
from vqa_cl.storage.record import RECORD_FILE, changes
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
            choice = _teacher_choice(settings, student, given)
            workspace.read.update(record_of(settings, student, given))
            _require_same_as_when_stopped(workspace)
            source = _pool_source(settings, student, given, choice)
        read = deepcopy(workspace.read)
        if source and "key" in source.summary:
            read["sources"]["pool"] = source.summary["key"]
        seen = [*(start.seen if start else []), data.seen, *(source.seen if source else [])]
        results = Results(
            stages=workspace.stages,
            augment=source.summary if source else {},
            data=data.describe() | read,
            runtime=runtime.describe(),
            warnings=warnings,
            by=settings.dataset.by,
        )
        refits = is_refitted(settings, data)
        ever_seen = [*seen, data.rejoined().seen] if refits or given.refitted else seen
        asked = {name: split.questions for name, split in data.evaluation.items()}
        results.leaks = check_leaks(data.with_leaks, asked, ever_seen, data.left_out)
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
    for name, kept in models.items():
        models[name] = replace(kept, shifts=shifts, left_out=data.left_out)
    return models, results


def changed_inputs(settings: RunSettings, stored: Mapping[str, Any]) -> list[str]:
    """What a run would now read differently. `stored` is the `data` of its results."""
    workspace = Workspace(StageCache(settings.cache), runtime_of(settings))
    student, given = prepare_run(settings, workspace)
    _teacher_choice(settings, student, given)  # A teacher may ask for the pictures.
    now = record_of(settings, student, given)
    if not settings.augment.file:  # A class of the user's makes the pool, later in the run.
        now["sources"]["pool"] = stored["sources"].get("pool")
    return changes(stored, now)


def _require_same_as_when_stopped(workspace: Workspace) -> None:
    folder = workspace.progress
    if not (folder and (folder / RECORD_FILE).is_file() and any(folder.glob("*.pt"))):
        return
    path = folder / RECORD_FILE
    changed = changes(parse_json(read_text(path), str(path)), workspace.read)
    if changed:
        raise UserError(
            f"The run's input files or classes have changed since it stopped: {some(changed)}. "
            f"Put them back as they were, or delete {folder} to start again."
        )


def _measure_data(results: Results, data: Prepared, vocabulary: Vocabulary) -> None:
    for name, split in data.evaluation.items():
        if (questions := split.questions).annotated:
            results.baselines[name] = baselines(questions, data.priors, vocabulary)
            results.prior_shift[name] = prior_shift(data.true_train, questions, data.priors)
    if moved := ", ".join(f"{share:.0%} on {name}" for name, share in results.prior_shift.items()):
        console.say(f"The answer priors differ from those of train by {moved}")


def _teacher_choice(
    settings: RunSettings, student: Pretraining, given: Given
) -> TeacherChoice | None:
    """Its teachers are tried on the data, and not yet trained."""
    if settings.augment.method != "kddaug":
        return None
    choice = TeacherChoice(settings.augment.teacher, given.teachers, student)
    for teacher in given.teachers:
        teacher.network.check(student.data.train.samples(teacher.vocabulary))
    return choice


def _pool_source(
    settings: RunSettings, student: Pretraining, given: Given, choice: TeacherChoice | None
) -> PoolSource | None:
    augment, data, vocabulary = settings.augment, student.data, student.vocabulary
    workspace = student.workspace
    if isinstance(augment.method, dict):
        return OwnAugmentation(augment.method, data.train, vocabulary, settings.seed, workspace)
    if augment.method == "official":
        return OfficialAugmentation(augment, settings.official, data, vocabulary, workspace)
    if not choice:
        return None
    search = PairSearch(augment, data, vocabulary, settings.seed, workspace)
    judge = student.stage.holdout if settings.amended else None
    if judge and any(may_have_seen(judge.split.questions, one.seen) for one in given.every):
        judge = None  # Whichever knows the answers would win by that.
    return KDDAug(search, choice.teacher, choice.seen, judge)
