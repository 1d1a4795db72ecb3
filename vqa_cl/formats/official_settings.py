"""The settings under `official`."""

from dataclasses import dataclass, replace
from pathlib import Path

from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import Seen, marks_of
from vqa_cl.formats.tables.questions import read_vqa

_SIDE_FILES = {"dictionary": "dictionary.pkl", "answers": "trainval_label2ans.pkl"}


@dataclass
class OfficialSettings:
    """What is needed to use a file of the KDDAug or CSS repository.

    The two pickles default to those beside that file.
    """

    dictionary: Path | None = None
    answers: Path | None = None
    train_questions: Path | None = None  # The questions it was made from, for the leak guard.
    teacher_questions: Path | None = None  # Those of a teacher or a pool, if they differ.

    def of_teacher(self) -> "OfficialSettings":
        """The settings for a teacher or a pool, which may have been made from other questions."""
        return replace(self, train_questions=self.teacher_questions or self.train_questions)

    def training_set(self, role: str) -> Seen:
        """What the file was trained on, for the leak guard."""
        questions = self.train_questions
        return Seen(role, marks_of(read_vqa(questions)) if questions else None)

    def side_file(self, key: str, beside: Path) -> Path:
        """The path of the `dictionary` or the `answers` that go with an official file."""
        path = getattr(self, key) or beside.with_name(_SIDE_FILES[key])
        if not path.is_file():
            raise UserError(
                f"{beside} means nothing without the {_SIDE_FILES[key]} that it was made with, "
                f"and {path} is not a file. Put it there, or set official.{key}. It comes with "
                "the processed data linked in the README of github.com/ItemZheng/KDDAug."
            )
        return path
