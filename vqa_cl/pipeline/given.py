"""The checkpoints that a run is given: a model to fine-tune, and teachers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from vqa_cl import console
from vqa_cl.data.questions import Questions
from vqa_cl.datasets.prepare import Prepared
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import is_leaked, marks_of, may_have_seen
from vqa_cl.pipeline.opening import open_checkpoint, open_teacher
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.storage.checkpoint import BEFORE_REFIT, FILE_NAME, Checkpoint


class Given(NamedTuple):
    start: Checkpoint | None
    teachers: list[Checkpoint]
    refitted: Checkpoint | None = None  # The file that was named, if `start` is from before it.

    @property
    def every(self) -> list[Checkpoint]:
        return [*filter(None, [self.start]), *self.teachers]


def open_given(settings: RunSettings, choose: Callable[[Path], Path] = Path) -> Given:
    """`choose` turns a path of the settings into the one to open."""
    model, teacher, official = settings.model, settings.augment.teacher, settings.official
    path = model.checkpoint and choose(model.checkpoint)
    start = open_checkpoint(path, official, model.plugin) if path else None
    sources = teacher.checkpoints if settings.augment.method == "kddaug" else []
    named = [teacher.network, model.plugin]
    return Given(start, [open_teacher(choose(s), official.of_teacher(), named) for s in sources])


def before_refits(given: Given, settings: RunSettings, held: Questions) -> Given:
    """A refitted model has seen the hold-out, so the one from before its refit stands in."""
    start, swaps = settings.model.checkpoint, dict[Path, Path]()
    paths = [*filter(None, [start]), *settings.augment.teacher.checkpoints]
    for path, checkpoint in zip(paths, given.every, strict=False):
        earlier = (path.parent if path.name == FILE_NAME else path) / BEFORE_REFIT
        if earlier.is_file() and may_have_seen(held, checkpoint.seen):
            console.say(f"Using {earlier}, since {FILE_NAME} there has trained on the hold-out")
            swaps[path] = earlier
    if not swaps:
        return given
    reopened = open_given(settings, lambda path: swaps.get(path, path))
    return reopened._replace(refitted=given.start if start in swaps else None)


def refuse_leaked_teachers(teachers: list[Checkpoint], data: Prepared) -> None:
    """Questions that the training set has too are the data's leak, and get a warning elsewhere."""
    known = [marks for teacher in teachers for _, marks in teacher.seen if marks is not None]
    for name, split in data.evaluation.items() if known else ():
        asked = split.questions
        unseen = ~is_leaked(asked, marks_of((data.whole or data.train).questions))
        if count := max(int((is_leaked(asked, marks) & unseen).sum()) for marks in known):
            raise UserError(
                f"augment.teacher.checkpoint was trained on {count:,} of the {len(asked):,} "
                f"questions of split {name}, and would pass their answers on. Use a teacher that "
                "was trained on this training set."
            )
