"""The training rows that `select` and `audit` work on, with their judge."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vqa_cl.choosing.rules import Rows
from vqa_cl.data.open_vocabulary import OpenVocabulary
from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import leaking_rows
from vqa_cl.models.registry import network_named
from vqa_cl.pipeline.judge import Judge, require_foldable
from vqa_cl.pipeline.judge_setup import (
    QUICK,
    WRITING,
    fold_groups,
    has_open_replies,
    judging_network,
    new_judge,
)
from vqa_cl.pipeline.parts import both_stages
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.plugins import Plugin
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.pictures import Fault, Pictures
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.prepare.subset import Subset
from vqa_cl.storage.workspace import Workspace

LEAST_PER_FOLD = 5  # With fewer, a choice or a list of suspects would be chance.


@dataclass(frozen=True)
class Candidates:
    """A training set with all its rows, also those that a run would leave out."""

    data: Prepared
    network: str | Plugin  # The judge's.
    faults: dict[str, Fault]  # By key, the pictures that cannot be used.
    sound: Rows  # The rows that show none of those.
    leaks: dict[str, NDArray[np.bool_]]  # By evaluation split, the rows that give it away.

    @property
    def questions(self) -> Questions:
        """All the training rows."""
        return self.data.train.questions

    @property
    def unusable_images(self) -> list[str]:
        """The images that no sound row is about."""
        images = self.questions.image
        usable = set(images.codes[self.sound].tolist())
        return [name for code, name in enumerate(images.names) if code not in usable]

    def judge(
        self, settings: RunSettings, workspace: Workspace, questions: Questions | None = None
    ) -> Judge:
        """The judge of the `sound` rows, or of other `questions` about their pictures."""
        data = self.data
        if len(self.sound) < len(self.questions):
            data = data.training_on(self.questions.select(self.sound))
        stage = both_stages(settings)[0]
        return new_judge(self.network, stage, settings.model, data, workspace, questions)


def read_candidates(
    settings: RunSettings,
    dataset: DatasetSettings,
    workspace: Workspace,
    *,
    judged: bool = True,
    every_turn: bool = False,
) -> Candidates:
    """Read `dataset` as it was written.

    A chat is one row, unless the judge rates single questions or `every_turn` is asked for.
    """
    subset = Subset.load(dataset.subset) if dataset.subset else None

    def read(by_turn: bool) -> Prepared:
        cache = workspace.cache
        return prepare_questions(
            dataset, cache, reader=OpenVocabulary, by_turn=by_turn, subset=subset
        )

    data = read(by_turn=every_turn)
    questions = data.train.questions
    assert questions.as_written
    if judged and settings.judge.network == "auto":
        require_foldable(fold_groups(questions), settings.judge.folds, LEAST_PER_FOLD)
    is_open = WRITING in settings.networks and has_open_replies(questions)
    network = judging_network(settings.judge, settings.model, WRITING if is_open else QUICK)
    takes_chats = network_named(network).traits.vocabulary.reads_whole_rows
    if judged and not (takes_chats or every_turn) and any(questions.as_written.chat.names):
        data = read(by_turn=True)
        questions = data.train.questions

    pictures = data.train.pictures
    faults = pictures.faults() if isinstance(pictures, Pictures) else {}
    sound = _sound_rows(questions, {} if data.found.features else faults)
    if not len(sound):
        name, reason = next(iter(faults.values()))
        raise UserError(f"Every training row shows a picture that cannot be used. {name}: {reason}")
    asked = {name: split.questions for name, split in data.evaluation.items()}
    leaks = {name: leaking_rows(questions, own) for name, own in asked.items() if own.annotated}
    return Candidates(data, network, faults, sound, leaks)


def with_leaks(dataset: DatasetSettings) -> DatasetSettings:
    """Under these settings, no evaluation split has any say in what the judge gets."""
    return replace(dataset, leaks="keep")


def _sound_rows(questions: Questions, faults: dict[str, Fault]) -> Rows:
    written = questions.as_written
    assert written
    if not faults:
        return np.arange(len(questions))
    return np.flatnonzero(
        [faults.keys().isdisjoint(written.pictures_of(row)) for row in range(len(questions))]
    )
