"""A reader that the user brings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vqa_cl.data.questions import Record
from vqa_cl.errors import UserError
from vqa_cl.formats import values
from vqa_cl.formats.values import program_of


class Reader(ABC):
    """The base of a reader for your own files. Name the class in `dataset.reader._target_`.

    The constructor takes the settings under `dataset.reader`.

    Example:
        class OneQuestion(Reader):
            def read(self, root, split):
                yield Record(0, "kitchen.jpg", "How many cups?", ["2"])
    """

    splits: Sequence[str] = ("train", "val")  # All but `train` are evaluated.

    @abstractmethod
    def read(self, root: Path, split: str) -> Iterable[Record]:
        """The split's questions. `root` is `dataset.root`."""


def checked_records(given: Iterable[object] | None, source: str) -> list[Record]:
    """Records from a user's code, under the checks and limits that files get."""
    found = list(given or ())
    annotated = any(_plain(getattr(record, "answers", None)) not in ([], None) for record in found)
    records = []
    for number, record in enumerate(found, start=1):
        where = f"{source}, record {number}"
        if not isinstance(record, Record):
            raise UserError(f"{where} is a {type(record).__name__}, not a vqa_cl.api.Record.")
        key, image, question, answers, *stated, program = map(_plain, record)
        answered = values.answer_list(answers, where) if annotated else ()
        names = ("majority", "question_type", "answer_type")
        optional = {
            n: values.optional_text(v, n, where) for n, v in zip(names, stated, strict=True)
        }
        try:
            program = program and program_of(program)
        except ValueError as error:
            raise UserError(f"{where}: the program {error}.") from error
        asked = values.text_value(image, "image", where), values.question_text(question, where)
        records.append(
            Record(
                values.question_id(key, where), *asked, answered, program=program or "", **optional
            )
        )
    return records


def _plain(value: Any) -> Any:
    """Without NumPy's types, tuples and paths."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return value.as_posix() if isinstance(value, Path) else value
