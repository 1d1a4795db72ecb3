"""The `prepare` stage: a run's data, vocabulary and given checkpoints."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vqa_cl import console
from vqa_cl.data.questions import Questions
from vqa_cl.data.vocabulary import (
    Vocabulary,
    frequent_answers,
    warn_of_long_questions,
)
from vqa_cl.errors import UserError
from vqa_cl.evaluation.baselines import shifted_weights
from vqa_cl.evaluation.leaks import is_leaked, leaked_to, marks_of, may_have_seen
from vqa_cl.formats.glove import EXPECTED_GLOVE
from vqa_cl.formats.tables.finding import TRAIN
from vqa_cl.hub import load_pretrained
from vqa_cl.models.base import ModelTask
from vqa_cl.models.fitting import require_features, require_labels
from vqa_cl.models.own import Adapter
from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.parts import is_refitted, stages_of
from vqa_cl.pipeline.pretrain import Pretraining
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.prepare.dataset import add_features, prepare_questions
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.word_vectors import ENCODER_KEYS, Glove
from vqa_cl.storage.checkpoint import (
    BEFORE_REFIT,
    MODEL_FILE,
    Checkpoint,
    open_checkpoint,
    open_teacher,
)
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.selection import Holdout

LAYOUTS_WITH_GLOVE_IN_PAPER = ("vqa_v2", "vqacp_v2")


class Given(NamedTuple):
    start: Checkpoint | None
    teachers: list[Checkpoint]
    refitted: Checkpoint | None = None  # The file that was named, if `start` is from before it.

    @property
    def every(self) -> list[Checkpoint]:
        return [*filter(None, [self.start]), *self.teachers]


def prepare_run(settings: RunSettings, workspace: Workspace) -> tuple[Pretraining, Given]:
    """The `prepare` stage. Returns the student, and the checkpoints of its start and teachers."""
    started, model, stages = time.perf_counter(), settings.model, stages_of(settings)
    cache, runtime = workspace.cache, workspace.runtime
    glove, kddaug = Glove(model.glove, vars(model)["word_dim"]), settings.augment.method == "kddaug"
    given = open_given(settings)
    if model.word_vectors:  # One that cannot be had is refused before any work.
        load_pretrained("AutoConfig", model.word_vectors, *ENCODER_KEYS)
    traits = model.kind.traits
    data = prepare_questions(
        settings.dataset,
        cache,
        reader=traits.vocabulary,
        holdout=settings.holdout_share,
        holdout_by=settings.holdout_by,
        augmented=settings.augment.method != "none",
        seen=[seen for checkpoint in given.every for seen in checkpoint.seen],
    )
    if traits.pictures:
        data.require_sound_pictures()
    given = before_refits(given, settings, data.holdout.questions) if data.holdout else given
    start = given.start
    if settings.amended or settings.dataset.drops_leaks:
        refuse_leaked_teachers(given.teachers, data)
    glove.load(data, cache)
    uses_glove = not (start or traits.written) or (kddaug and not given.teachers)
    if uses_glove and not model.glove and settings.dataset.layout in LAYOUTS_WITH_GLOVE_IN_PAPER:
        console.warn(
            "The paper starts from GloVe word vectors and this run from random ones, so its "
            f"accuracy is not comparable. Set model.glove. {EXPECTED_GLOVE}"
        )
    train = (data.rejoined() if is_refitted(settings, data) else data).train.questions

    def new_vocabulary() -> Vocabulary:
        answers = frequent_answers(train, settings.dataset.min_answer_count)
        others = [split.questions for split in data.splits.values()]
        known = traits.vocabulary.tokens_beyond_training(train, others, glove.vectors)
        return traits.vocabulary.of(train, answers, known).for_scripts_of(train)

    vocabulary = start.vocabulary.continued(new_vocabulary) if start else new_vocabulary()
    if type(vocabulary) is Vocabulary:
        if settings.amended:
            vocabulary = vocabulary.reading_whole(data.with_leaks.values())
        if not traits.written:
            warn_of_long_questions(data.with_leaks, vocabulary)
    if start:
        start.network.task = replace(
            start.network.task, answers=vocabulary.answers, spellings=vocabulary.spellings
        )
        start = replace(start, vocabulary=vocabulary)
        given, sees_images = given._replace(start=start), start.network.traits.features
    else:
        sees_images = asks_for_features(model, data, vocabulary)
    if sees_images or kddaug:
        data = add_features(data, cache, runtime.device)
    for checkpoint in given.every:
        require_features(checkpoint.network, data.feature_width, data.grid_side)
        require_labels(checkpoint.network, lambda: data.labels.names)
    console.say(
        f"{vocabulary.describe()}; computing on {runtime.device_name} in {runtime.precision}"
    )
    if data.true_objects:
        console.warn(data.true_objects, "true_objects")
    holdout = holdout_for(settings, data, given)
    stage = replace(stages[0], holdout=holdout)
    student = Pretraining(stage, model, data, vocabulary, glove, workspace, sees_images)
    network = start.network if start else student.new_network()
    for split in data.splits.values():  # What the network cannot read is refused here.
        network.check(split.samples(vocabulary))
    for teacher in given.teachers:
        student.warn_of_pretraining(teacher.network)
    student.check(network, stages[1:] if start else stages)
    workspace.record("prepare", started, cached=data.cached)
    return student, given


def holdout_for(settings: RunSettings, data: Prepared, given: Given) -> Holdout | None:
    """A checkpoint that knows the hold-out's answers would win by that, so it is never judged."""
    if not data.holdout:
        return None
    held, select = data.holdout.questions, settings.select
    if given.start and may_have_seen(held, given.start.seen):
        select = "last"
        console.warn(
            "model.checkpoint was or may have been trained on the hold-out, which therefore cannot "
            "judge it. The last epoch of fine-tuning is saved.",
            "holdout_seen",
        )
    if any(may_have_seen(held, teacher.seen) for teacher in given.teachers):
        console.warn(
            "augment.teacher.checkpoint was or may have been trained on the hold-out, which "
            "therefore cannot judge it. It labels the pool unchecked.",
            "holdout_seen",
        )
    weights = shifted_weights(held, data.priors)
    return Holdout(data.holdout, weights, select, is_refitted(settings, data))


def asks_for_features(model: ModelSettings, data: Prepared, vocabulary: Vocabulary) -> bool:
    if not model.plugin:
        return model.kind.traits.features
    task, samples = ModelTask(vocabulary.answers, vocabulary.words), data.train.samples(vocabulary)
    return data.has_images and Adapter.asks_for_features(model.plugin, task, samples)


def open_given(settings: RunSettings, choose: Callable[[Path], Path] = Path) -> Given:
    """`choose` turns a path of the settings into the one to open."""
    model, teacher, official = settings.model, settings.augment.teacher, settings.official
    path = model.checkpoint and choose(model.checkpoint)
    start = open_checkpoint(path, official, model.over_checkpoint) if path else None
    if start and type(start.vocabulary) is not model.kind.traits.vocabulary:
        name = start.network.name
        raise UserError(f"model.checkpoint holds a {name}, so it needs model={name}.")
    sources = teacher.checkpoints if settings.augment.method == "kddaug" else []
    own = [teacher.network, model.plugin]
    return Given(start, [open_teacher(choose(s), official.of_teacher(), own) for s in sources])


def before_refits(given: Given, settings: RunSettings, held: Questions) -> Given:
    """A refitted model has seen the hold-out, so the one from before its refit stands in."""
    start, swaps = settings.model.checkpoint, dict[Path, Path]()
    paths = [*filter(None, [start]), *settings.augment.teacher.checkpoints]
    for path, checkpoint in zip(paths, given.every, strict=False):
        earlier = (path.parent if path.name == MODEL_FILE else path) / BEFORE_REFIT
        if earlier.is_file() and may_have_seen(held, checkpoint.seen):
            console.say(f"Using {earlier}, since {MODEL_FILE} there has trained on the hold-out")
            swaps[path] = earlier
    if not swaps:
        return given
    reopened = open_given(settings, lambda path: swaps.get(path, path))
    return reopened._replace(refitted=given.start if start in swaps else None)


def refuse_leaked_teachers(teachers: list[Checkpoint], data: Prepared) -> None:
    """Questions that the training set has too are the data's leak, and are dealt with as such."""
    seen = [seen for teacher in teachers for seen in teacher.seen]
    if not seen:
        return
    train = marks_of(data.with_leaks[TRAIN])
    for name in data.evaluation:
        asked = data.with_leaks[name]
        in_data = is_leaked(asked, train)
        count = np.count_nonzero(leaked_to(seen, asked) & ~in_data)
        if count:
            raise UserError(
                f"augment.teacher.checkpoint was trained on {count:,} of the {len(asked):,} "
                f"questions of split {name}, and would pass their answers on. Use a teacher that "
                "was trained on this training set."
            )
