"""A reader that the user brings."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vqa_cl.data.questions import Record
from vqa_cl.errors import UserError
from vqa_cl.formats import values
from vqa_cl.formats.values import program_of

USUAL_FIELDS = Record._fields.index("context")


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


def checked_records(given: Iterable[object] | None, source: str, whole: bool) -> list[Record]:
    """Put records from a user's code through the checks and limits that files get.

    Unless the model reads `whole` rows, each keeps only its question about one picture.
    """
    found = list(given or ())
    annotated = any(_plain(getattr(record, "answers", None)) not in ([], None) for record in found)
    records = []
    for number, record in enumerate(found, start=1):
        where = f"{source}, record {number}"
        if not isinstance(record, Record):
            raise UserError(f"{where} is a {type(record).__name__}, not a vqa_cl.api.Record.")
        record = Record(*map(_plain, record))
        try:
            program = program_of(record.program) if record.program else ""
        except ValueError as error:
            raise UserError(f"{where}: the program {error}.") from error
        image, question = _asked(record, where, whole)
        checked = Record(
            values.question_id(record.id, where),
            image,
            question,
            values.answer_list(record.answers, where) if annotated else (),
            values.optional_text(record.majority, "majority", where),
            values.optional_text(record.question_type, "question_type", where),
            values.optional_text(record.answer_type, "answer_type", where),
            program,
        )
        records.append(_with_the_rest(checked, record, where) if whole else checked)
    return records


def records_key(records: Iterable[Record]) -> str:
    """A text that differs if the records do, for a cache key.

    A record that has only the usual fields is written without the others.
    """
    rows = [r[:USUAL_FIELDS] if not any(r[USUAL_FIELDS:]) else r for r in records]
    return json.dumps(rows)


def _asked(record: Record, where: str, whole: bool) -> tuple[str, str]:
    if not whole:
        image = values.text_value(record.image, "image", where)
        return image, values.question_text(record.question, where)
    image = values.optional_text(record.image, "image", where)
    if record.chat and not record.question:  # A turn may be a picture alone.
        return image, ""
    return image, values.long_text(record.question, "question", where)


def _with_the_rest(checked: Record, given: Record, where: str) -> Record:
    if not (isinstance(given.options, list) and isinstance(given.more_images, list)):
        raise UserError(f"{where}: options and more_images should each be a list.")
    return checked._replace(
        context=given.context and values.long_text(given.context, "context", where),
        options=[str(option) for option in given.options],
        more_images=[values.text_value(name, "image", where) for name in given.more_images],
        system=given.system and values.long_text(given.system, "system message", where),
        reply=given.reply,
        chat=given.chat,
        others=given.others,
        turn=given.turn,
        place=given.place,
    )


def _plain(value: Any) -> Any:
    """A value with Python's own types in place of NumPy's, tuples and paths."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return value.as_posix() if isinstance(value, Path) else value
