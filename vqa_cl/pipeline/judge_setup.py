"""Which network judges a training set, what it reads of it, and for how long it learns."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.columns import Column
from vqa_cl.data.open_vocabulary import BRIEF_WORDS
from vqa_cl.data.questions import Questions
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.data.written import NO_PICTURE
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import warn_of_pretraining
from vqa_cl.models.base import ModelTask
from vqa_cl.models.own import Adapter
from vqa_cl.models.registry import network_named
from vqa_cl.models.settings import ModelSettings
from vqa_cl.objectives.plain import Plain
from vqa_cl.pipeline.judge import Cost, Judge, Schedule, require_foldable
from vqa_cl.pipeline.material import Material
from vqa_cl.plugins import Plugin, plugin_of
from vqa_cl.prepare.dataset import add_features
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.word_vectors import Glove
from vqa_cl.runtime.forecast import Forecast
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.settings import JudgeSettings, RegularizerSettings, StageSettings
from vqa_cl.training.stage import NO_CURRICULUM, Stage

QUICK = "bag"
WRITING = "vlm"
# A judge keeps only the commonest, so that its cost grows no faster than the data.
MOST_ANSWERS = 3000
MOST_WORDS = 10_000
# The quick judge takes about so many steps, within these numbers of epochs.
STEPS = 700
LEAST_EPOCHS = 3
MOST_EPOCHS = 12
BATCH_SIZE = 256
LEAST_BATCHES = 16  # Of an epoch. A small set gets smaller batches.
OTHER_EPOCHS = 4  # For any other new network.
WARMUP = 0.25  # Likewise. After less, UpDn's attention can stall.


def has_open_replies(questions: Questions) -> bool:
    """Whether most answers are long or are given only once, so that no list of them would do."""
    answers = questions.majority
    is_brief = np.array([len(answer.split()) <= BRIEF_WORDS for answer in answers.names])
    is_listable = is_brief & (np.bincount(answers.codes) > 1)
    return bool(is_listable[answers.codes].mean() < 0.5)


def judging_network(judge: JudgeSettings, model: ModelSettings, auto: str) -> str | Plugin:
    """The network that the settings name. `auto` is what that word stands for."""
    name = auto if judge.network == "auto" else judge.network
    return model.network if name == "model" else name


def fold_groups(questions: Questions) -> NDArray[np.int64]:
    """The repeats of a question on one picture belong together, and so does a chat."""
    hashes = questions.picture_hashes or {}
    pictures = Column.of(hashes.get(name, name) for name in questions.image.names)
    asked = pictures.codes[questions.image.codes].astype(np.int64) * len(questions)
    return (asked + questions.text.codes)[questions.first_of_chat]


def new_judge(
    network: str | Plugin,
    stage: Stage,
    model: ModelSettings,
    data: Prepared,
    workspace: Workspace,
    questions: Questions | None = None,
) -> Judge:
    """A judge for the training split of `data`, or for other `questions` about its images.

    `stage` and `model` are those of the run.
    """
    traits = network_named(network).traits
    questions = questions or data.train.questions
    groups = fold_groups(questions)
    schedule = _schedule(network, stage, traits.pretrained)
    settings = schedule(len(questions.training_rows))
    if settings.epochs:
        require_foldable(groups, stage.judge.folds)
    elif not traits.pretrained:
        raise UserError("judge.epochs=0 is for a pretrained model. This judge must learn first.")

    if not traits.vocabulary.reads_whole_rows:
        questions = _without_chats(questions)
    data = data.training_on(questions)
    options = model.options if network == model.network else model.options | {"calibrate": True}
    if network == QUICK:
        options = {"calibrate": True}
    model = ModelSettings(network, options=options)
    vocabulary = _vocabulary(traits.vocabulary, questions)
    sees_images = _sees_images(model, data, vocabulary)
    if sees_images and not data.train.store:
        device = workspace.runtime.device
        data = add_features(data, workspace.cache, device, allow_blank=traits.optional_pictures)
    material = Material(data, vocabulary, Glove(None, 0), sees_images)
    if traits.pictures:
        data.require_sound_pictures()

    own = Stage(
        name="train",
        label="judge",
        objective=plugin_of(Plain),
        curriculum=NO_CURRICULUM,
        settings=settings,
        regularizer=RegularizerSettings(),
        seed=stage.seed,
        evaluated=False,
        network=model.plugin,
        judge=stage.judge,
    )
    # What the run's settings name is part of the judge's key only if it can read it.
    read = {} if network == QUICK else workspace.read
    workspace = replace(workspace, read=read, forecast=Forecast(silent=True))
    judge = Judge(own, schedule, model, material, groups, workspace, Cost())
    console.say(f"The judge is {judge.describe()}")
    warn_of_pretraining(judge.pretrained.traits.pretrained_on, [questions])
    return judge


def _schedule(network: str | Plugin, stage: Stage, is_pretrained: bool) -> Schedule:
    epochs = stage.judge.epochs
    if network == QUICK:
        return partial(_quick_schedule, epochs)
    if epochs is None:
        epochs = 0 if is_pretrained else OTHER_EPOCHS
    # It does not depend on the run's own budget, so all budgets share it.
    settings = replace(
        stage.settings, epochs=epochs, steps=None, rounds=None, evaluations=1, warmup=WARMUP
    )
    return lambda _: settings


def _quick_schedule(epochs: int | None, size: int) -> StageSettings:
    batch_size = min(math.ceil(size / LEAST_BATCHES), BATCH_SIZE)
    if epochs is None:
        epochs = min(max(round(STEPS * batch_size / size), LEAST_EPOCHS), MOST_EPOCHS)
    return StageSettings(
        epochs=epochs,
        batch_size=batch_size,
        lr=0.005,
        max_grad_norm=None,
        optimiser="adamw",
        warmup=0.05,
        decay="linear",
        weight_decay=0.2,
    )


def _without_chats(questions: Questions) -> Questions:
    """The same questions, each a sample by itself."""
    written = questions.as_written
    if not (written and any(written.chat.names)):
        return questions
    blank = Column(np.zeros(len(questions), np.int32), [""])
    return replace(questions, as_written=replace(written, chat=blank))


def _vocabulary(kind: type[Vocabulary], questions: Questions) -> Vocabulary:
    """It lists no answer that occurs only once, since no other row could teach that."""
    answers = _commonest(questions.majority.names, questions.majority.codes, MOST_ANSWERS)
    vocabulary = kind.of(questions, answers).for_scripts_of(questions)
    if kind is not Vocabulary:
        return vocabulary
    vocabulary = vocabulary.reading_whole([questions])
    if len(vocabulary.words) <= MOST_WORDS:
        return vocabulary
    said = Column.of(word for text in questions.text.names for word in vocabulary.words_of(text))
    unsaid = set(vocabulary.words) - set(said.names)  # These are marks that it needs.
    words = _commonest(said.names, said.codes, MOST_WORDS)
    return replace(vocabulary, words=sorted({*words, *unsaid}))


def _commonest(names: list[str], codes: NDArray[np.int32], most: int) -> list[str]:
    """Up to `most` of the names that occur twice, in alphabetical order. At least one."""
    counts = np.bincount(codes, minlength=len(names))
    order = np.argsort(-counts, kind="stable")
    kept = min(max(np.count_nonzero(counts > 1), 1), most)
    return sorted(names[code] for code in order[:kept])


def _sees_images(model: ModelSettings, data: Prepared, vocabulary: Vocabulary) -> bool:
    if model.plugin:
        task = ModelTask(vocabulary.answers, vocabulary.words)
        samples = data.train.samples(vocabulary)
        return data.has_images and Adapter.asks_for_features(model.plugin, task, samples)
    traits = network_named(model.network).traits
    if not traits.optional_pictures:
        return traits.features
    if all(name.startswith(NO_PICTURE) for name in data.train.questions.image.names):
        return False
    if not data.has_images:
        console.warn(
            "The judge sees only the questions, and so knows little. Set dataset.images or "
            "dataset.features."
        )
    return data.has_images
