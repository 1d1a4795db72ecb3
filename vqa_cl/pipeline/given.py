"""The checkpoints that a run is given: one to start from, and any teachers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vqa_cl import console
from vqa_cl.augment.settings import TeacherSettings
from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import Seen, is_leaked, leaked_to, marks_of, may_have_seen
from vqa_cl.formats.official_settings import OfficialSettings
from vqa_cl.formats.tables.finding import TRAIN
from vqa_cl.models.registry import network_named, own_settings
from vqa_cl.models.settings import ModelSettings
from vqa_cl.plugins import Plugin
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.storage.checkpoint import (
    BEFORE_REFIT,
    MODEL_FILE,
    Checkpoint,
    open_checkpoint,
    open_teacher,
)


@dataclass(frozen=True)
class Given:
    """The opened `model.checkpoint` and `augment.teacher.checkpoint`."""

    start: Checkpoint | None
    teachers: list[Checkpoint]
    refitted: Checkpoint | None = None  # The file that was named, if `start` is from before it.

    @property
    def every(self) -> list[Checkpoint]:
        """The start, if there is one, and then the teachers."""
        return [self.start, *self.teachers] if self.start else self.teachers

    @property
    def seen(self) -> list[Seen]:
        """What any of them was trained on."""
        return [seen for checkpoint in self.every for seen in checkpoint.seen]


def open_given(
    model: ModelSettings,
    teacher: TeacherSettings | None,
    official: OfficialSettings,
    instead: Mapping[Path, Path] | None = None,
) -> Given:
    """`teacher` is None if the run has none. `instead` has files to open in place of named ones."""
    instead = instead or {}
    start = None
    if model.checkpoint:
        path = instead.get(model.checkpoint, model.checkpoint)
        start = open_checkpoint(path, official, _over_checkpoint(model))
        if type(start.vocabulary) is not network_named(model.network).traits.vocabulary:
            name = start.network.name
            raise UserError(f"model.checkpoint holds a {name}, so it needs model={name}.")
    teachers = []
    if teacher:
        own_classes = [teacher.network, model.plugin]
        for path in teacher.checkpoints:
            teachers.append(
                open_teacher(instead.get(path, path), official.of_teacher(), own_classes)
            )
    return Given(start, teachers)


def before_refits(
    given: Given,
    held: Questions,
    model: ModelSettings,
    teacher: TeacherSettings | None,
    official: OfficialSettings,
) -> Given:
    """A refitted model has seen the hold-out, so the one from before its refit stands in."""
    paths = [model.checkpoint] if model.checkpoint else []
    if teacher:
        paths += teacher.checkpoints
    instead = {}
    for path, checkpoint in zip(paths, given.every, strict=True):
        folder = path.parent if path.name == MODEL_FILE else path
        earlier = folder / BEFORE_REFIT
        if earlier.is_file() and may_have_seen(held, checkpoint.seen):
            console.say(f"Using {earlier}, since {MODEL_FILE} there has trained on the hold-out")
            instead[path] = earlier
    if not instead:
        return given
    reopened = open_given(model, teacher, official, instead)
    return replace(reopened, refitted=given.start if model.checkpoint in instead else None)


def refuse_leaked_teachers(teachers: Sequence[Checkpoint], data: Prepared) -> None:
    """Questions that the training set has too are the data's leak, and are dealt with as such."""
    seen = [seen for teacher in teachers for seen in teacher.seen]
    if not seen:
        return
    train = marks_of(data.with_leaks[TRAIN])
    for name in data.evaluation:
        asked = data.with_leaks[name]
        count = np.count_nonzero(leaked_to(seen, asked) & ~is_leaked(asked, train))
        if count:
            raise UserError(
                f"augment.teacher.checkpoint was trained on {count:,} of the {len(asked):,} "
                f"questions of split {name}, and would pass their answers on. Use a teacher that "
                "was trained on this training set."
            )


def _over_checkpoint(model: ModelSettings) -> Plugin:
    """The settings that take the place of a checkpoint's own, such as a prompt."""
    return network_named(model.network).over_checkpoint(own_settings(model))
