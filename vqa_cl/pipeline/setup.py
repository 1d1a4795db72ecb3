"""The `prepare` stage: all that is read, built and checked before any training."""

import time
from dataclasses import dataclass, replace

from vqa_cl import console
from vqa_cl.data.vocabulary import Vocabulary, frequent_answers, warn_of_long_questions
from vqa_cl.evaluation.baselines import shifted_weights
from vqa_cl.evaluation.leaks import may_have_seen
from vqa_cl.formats.glove import EXPECTED_GLOVE
from vqa_cl.hub import load_pretrained
from vqa_cl.models.base import ModelTask
from vqa_cl.models.blind import BlindSettings
from vqa_cl.models.fitting import require_features, require_labels
from vqa_cl.models.own import Adapter
from vqa_cl.models.registry import network_named
from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.given import Given, before_refits, open_given, refuse_leaked_teachers
from vqa_cl.pipeline.material import Material
from vqa_cl.pipeline.parts import both_stages, stages_of
from vqa_cl.pipeline.select import subset_for
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.teachers import NewTeacher, plan_teachers
from vqa_cl.prepare.dataset import add_features, prepare_questions
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.splits import is_small
from vqa_cl.prepare.word_vectors import ENCODER_KEYS, Glove
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.selection import Holdout
from vqa_cl.training.stage import Stage

LAYOUTS_WITH_GLOVE_IN_PAPER = ("vqa_v2", "vqacp_v2")


@dataclass(frozen=True)
class Setup:
    """What the later stages of a run start from."""

    material: Material
    model: ModelSettings
    train: Stage
    finetune: Stage
    given: Given
    teachers: list[NewTeacher]  # Those that the run will train.
    teacher_judge: Holdout | None  # The hold-out, if it is to compare teacher and student.
    refits: bool  # Whether the set is so small that the saved model learns its hold-out too.


def prepare_run(settings: RunSettings, workspace: Workspace) -> Setup:
    """Read the data and the given checkpoints, and try every network on them."""
    started = time.perf_counter()
    model = settings.model
    runtime = workspace.runtime
    teacher = settings.augment.teacher if settings.augment.method == "kddaug" else None
    traits = network_named(model.network).traits

    # What cannot be had is refused before the data is read.
    glove = Glove(model.glove, model.options.get("word_dim", BlindSettings.word_dim))
    given = open_given(model, teacher, settings.official)
    if model.word_vectors:
        load_pretrained("AutoConfig", model.word_vectors, *ENCODER_KEYS)

    data = prepare_questions(
        settings.dataset,
        workspace.cache,
        reader=traits.vocabulary,
        holdout=settings.holdout_share,
        holdout_by=settings.holdout_by,
        by_turn=settings.augment.method != "none",
        seen=given.seen,
        subset=subset_for(settings, workspace),
    )
    if not data.evaluation:
        console.warn(
            f"{data.found.root} has no split but the training one, so nothing is evaluated."
        )
    if traits.pictures:
        data.require_sound_pictures()
    if data.holdout:
        given = before_refits(given, data.holdout.questions, model, teacher, settings.official)
    if settings.augment.check_teacher or settings.dataset.drops_leaks:
        refuse_leaked_teachers(given.teachers, data)
    refits = settings.holdout == "auto" and bool(data.whole and is_small(data.whole.questions))

    glove.load(data, workspace.cache)
    new_words = not (given.start or traits.written) or (teacher and not given.teachers)
    if new_words and not model.glove and settings.dataset.layout in LAYOUTS_WITH_GLOVE_IN_PAPER:
        console.warn(
            "The paper starts from GloVe word vectors and this run from random ones, so its "
            f"accuracy is not comparable. Set model.glove. {EXPECTED_GLOVE}"
        )
    min_count = settings.dataset.min_answer_count
    vocabulary = _vocabulary(model, given.start, data, glove, min_count, refits)
    if given.start:
        given = replace(given, start=_with_vocabulary(given.start, vocabulary))

    sees_images = _sees_images(model, given.start, data, vocabulary)
    if sees_images or teacher:
        data = add_features(data, workspace.cache, runtime.device)
    for checkpoint in given.every:
        require_features(checkpoint.network, data.feature_width, data.grid_side)
        require_labels(checkpoint.network, lambda: data.labels.names)
    console.say(
        f"{vocabulary.describe()}; computing on {runtime.device_name} in {runtime.precision}"
    )
    if data.true_objects:
        console.warn(data.true_objects, "true_objects")
    material = Material(data, vocabulary, glove, sees_images)

    holdout, is_unseen = _holdout(data, settings.select, refits, given)
    train, finetune = (replace(stage, holdout=holdout) for stage in both_stages(settings))
    _try_networks(model, given, material, stages_of(settings))
    teachers = []
    if teacher and settings.augment.new_teachers:
        teachers = plan_teachers(teacher, train, model, material)
    judge = holdout if settings.augment.check_teacher and is_unseen else None
    workspace.record("prepare", started, cached=data.cached)
    return Setup(material, model, train, finetune, given, teachers, judge, refits)


def _vocabulary(
    model: ModelSettings,
    start: Checkpoint | None,
    data: Prepared,
    glove: Glove,
    min_answer_count: int | None,
    with_holdout: bool,
) -> Vocabulary:
    """The student's words and answers: those of its checkpoint, or else of the training set."""
    traits = network_named(model.network).traits
    train = (data.rejoined() if with_holdout else data).train.questions

    def of_training_set() -> Vocabulary:
        answers = frequent_answers(train, min_answer_count)
        others = [split.questions for split in data.splits.values()]
        known = traits.vocabulary.tokens_beyond_training(train, others, glove.vectors)
        return traits.vocabulary.of(train, answers, known).for_scripts_of(train)

    vocabulary = start.vocabulary.continued(of_training_set) if start else of_training_set()
    if type(vocabulary) is Vocabulary:  # It cuts questions to a number of words.
        if model.whole_questions:
            vocabulary = vocabulary.reading_whole(data.with_leaks.values())
        if not traits.written:
            warn_of_long_questions(data.with_leaks, vocabulary)
    return vocabulary


def _with_vocabulary(start: Checkpoint, vocabulary: Vocabulary) -> Checkpoint:
    task = start.network.task
    start.network.task = replace(task, answers=vocabulary.answers, spellings=vocabulary.spellings)
    return replace(start, vocabulary=vocabulary)


def _sees_images(
    model: ModelSettings, start: Checkpoint | None, data: Prepared, vocabulary: Vocabulary
) -> bool:
    """Whether the student reads image features. A network of the user's is run to find out."""
    if start:
        return start.network.traits.features
    if not model.plugin:
        return network_named(model.network).traits.features
    task = ModelTask(vocabulary.answers, vocabulary.words)
    samples = data.train.samples(vocabulary)
    return data.has_images and Adapter.asks_for_features(model.plugin, task, samples)


def _holdout(
    data: Prepared, select: str, refits: bool, given: Given
) -> tuple[Holdout | None, bool]:
    """The hold-out, and whether no given checkpoint has seen it.

    A checkpoint that knows the hold-out's answers would win by that, so it is never judged.
    """
    if not data.holdout:
        return None, False
    held = data.holdout.questions
    start_saw_it = bool(given.start and may_have_seen(held, given.start.seen))
    teacher_saw_it = any(may_have_seen(held, teacher.seen) for teacher in given.teachers)
    if start_saw_it:
        select = "last"
        console.warn(
            "model.checkpoint was or may have been trained on the hold-out, which therefore cannot "
            "judge it. The last epoch of fine-tuning is saved.",
            "holdout_seen",
        )
    if teacher_saw_it:
        console.warn(
            "augment.teacher.checkpoint was or may have been trained on the hold-out, which "
            "therefore cannot judge it. It labels the pool unchecked.",
            "holdout_seen",
        )
    holdout = Holdout(data.holdout, shifted_weights(held, data.priors), select, refits)
    return holdout, not (start_saw_it or teacher_saw_it)


def _try_networks(
    model: ModelSettings, given: Given, material: Material, stages: list[Stage]
) -> None:
    """Refuse what the student or a given teacher cannot read, and stages that cannot run."""
    data = material.data
    network = given.start.network if given.start else material.new_network(model)
    for split in data.splits.values():
        network.check(split.samples(material.vocabulary))
    for teacher in given.teachers:
        teacher.network.check(data.train.samples(teacher.vocabulary))
        material.check(teacher.network, [])
    material.check(network, stages[1:] if given.start else stages)
    material.given_difficulty(stages[0])
