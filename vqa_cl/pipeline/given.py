"""The checkpoints that a run is given: a model to fine-tune, and teachers."""

from pathlib import Path
from typing import NamedTuple

from vqa_cl import console
from vqa_cl.datasets.prepare import Prepared
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import is_leaked, marks_of
from vqa_cl.pipeline.opening import open_checkpoint, open_teacher
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.storage.checkpoint import BEFORE_REFIT, FILE_NAME, Checkpoint


class Given(NamedTuple):
    start: Checkpoint | None
    teachers: list[Checkpoint]

    @property
    def every(self) -> list[Checkpoint]:
        return [*filter(None, [self.start]), *self.teachers]


def open_given(settings: RunSettings) -> Given:
    model, teacher, official = settings.model, settings.augment.teacher, settings.official

    def judged(source: Path) -> Path:
        """A model that was refitted has seen its hold-out, so a run with one takes that before."""
        folder = source.parent if source.name == FILE_NAME else source
        if not (settings.holdout and (folder / BEFORE_REFIT).is_file()):
            return source
        console.say(f"Using {folder / BEFORE_REFIT}, which has not seen that run's hold-out")
        return folder / BEFORE_REFIT

    path = model.checkpoint and judged(model.checkpoint)
    start = open_checkpoint(path, official, model.plugin) if path else None
    sources = teacher.checkpoints if settings.augment.method == "kddaug" else []
    named = [teacher.network, model.plugin]
    return Given(start, [open_teacher(judged(s), official.of_teacher(), named) for s in sources])


def refuse_leaked_teachers(teachers: list[Checkpoint], data: Prepared) -> None:
    """Questions that the training set has too are the data's leak, and get a warning elsewhere."""
    known = [marks for teacher in teachers for _, marks in teacher.seen if marks is not None]
    own = marks_of((data.whole or data.train).questions)
    for name, split in data.evaluation.items() if known else ():
        asked = marks_of(split.questions)
        unseen = asked[~is_leaked(asked, own)]
        if count := max(int(is_leaked(unseen, marks).sum()) for marks in known):
            raise UserError(
                f"augment.teacher.checkpoint was trained on {count:,} of the {len(asked):,} "
                f"questions of split {name}, and would pass their answers on. Use a teacher that "
                "was trained on this training set."
            )
