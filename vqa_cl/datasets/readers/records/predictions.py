"""A file of predictions, and which question each one answers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.ids import QuestionId
from vqa_cl.data.image_keys import image_key
from vqa_cl.data.questions import require_unique
from vqa_cl.data.text import question_words
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.records import answers
from vqa_cl.datasets.readers.records.fields import Columns, Fields
from vqa_cl.datasets.readers.records.questions import (
    Reading,
    image_names,
    is_numbered_by_habit,
    question_ids,
    read_truth,
)
from vqa_cl.errors import UserError, some


class Guesses:
    """The answers stay as written: the metric is sensitive to their form."""

    def __init__(self, path: Path, columns: Columns | None = None) -> None:
        self.path, self.fields = path, Fields([path], "results", columns)
        if "prediction" in self.fields.named and not self.fields.spelled(
            self.fields.named["prediction"]
        ):
            raise self.fields.lacks("prediction")
        if "prediction" not in self.fields.named:  # `answer` then names the annotations' field.
            self.fields.named.pop("answer", None)
        self.ids = question_ids(self.fields, vague=True)
        self.fields.require("prediction")
        cells = zip(self.fields.cells("prediction"), self.fields.places(), strict=True)
        self.answers = [self._text(cell, where) for cell, where in cells]

    def by_id(self) -> dict[QuestionId, str]:
        self.fields.require("question_id")
        require_unique(self.ids, self.path)
        return dict(zip(self.ids, self.answers, strict=True))

    def read_truth(self, fields: Fields) -> Reading:
        by_row = {*self.ids} == {*range(len(self.ids))} and is_numbered_by_habit(fields)
        is_ours = self.fields.taken.get("question_id") == "question_id"
        return read_truth(fields, vague_ids=not (by_row and is_ours))

    def for_questions(self, truth: Reading) -> dict[QuestionId, str]:
        """By the ids of `truth`. Without ids on both sides, they go by image, question or row."""
        theirs, ids = truth.files[0], [record.id for record in truth.records]
        if theirs.table.path.samefile(self.path) and len(ids) == len(self.answers):
            return dict(zip(ids, self.answers, strict=True))
        has_ids = "question_id" in self.fields.taken
        if has_ids and ("question_id" in theirs.taken or not {*self.ids} - {*ids}):
            return self.by_id()
        if self.fields.find("row"):
            return self._by_row(truth)
        shared = [name for name in ("image", "question") if self.fields.find(name, vague=False)]
        if not (shared := [name for name in shared if theirs.find(name, vague=False)]):
            if has_ids:
                return self.by_id()
            raise self.fields.lacks("question_id")
        given = dict(zip(_keys(self.fields, shared), self.answers, strict=True))
        found = {
            key: given.pop(k)
            for key, k in zip(ids, _keys(theirs, shared), strict=True)
            if k in given
        }
        return found | {str(key): answer for key, answer in given.items()}

    def _by_row(self, truth: Reading) -> dict[QuestionId, str]:
        rows = [*map(values.question_id, self.fields.cells("row"), self.fields.places())]
        require_unique(rows, self.path)
        asked, name = dict[QuestionId, str](), truth.files[0].table.path.name
        asked.update(enumerate(record.question for record in truth.records))
        if not (self.fields.find("prompt") and any(asked.values())):
            console.warn(
                f"{self.path.name} numbers its questions by row. They are taken to be in the "
                f"order of {name}, and there is no text to check that by."
            )
        for row, prompt, where in zip(
            rows, self.fields.cells("prompt"), self.fields.places(), strict=True
        ):
            if prompt and asked.get(row, "").strip().lower() not in str(prompt).lower():
                raise UserError(
                    f"{where} has only a row number, and that row of {name} is another question: "
                    f"{asked[row]!r}. Give the annotations in the order that was evaluated."
                )
        ids: dict[QuestionId, QuestionId] = {n: r.id for n, r in enumerate(truth.records)}
        return {ids.get(r, f"row {r}"): text for r, text in zip(rows, self.answers, strict=True)}

    def _text(self, cell: object, where: str) -> str:
        if isinstance(cell, str) and cell.startswith(("['", '["')) and cell.endswith(("']", '"]')):
            cell = answers.unpacked(cell, where, typed=True)
        while isinstance(cell, list) and len(cell) == 1:
            cell = cell[0]
        if isinstance(cell, list):
            raise UserError(
                f"{where} has {len(cell)} answers in {self.fields.taken['prediction']}, and a "
                f"prediction is one. It has {self.fields.listed}. Name the right field with "
                "dataset.columns.prediction=NAME."
            )
        return cell if isinstance(cell, str) else values.text_value(cell, "answer", where)


def _keys(fields: Fields, shared: Sequence[str]) -> list[str]:
    """What tells rows without ids apart."""
    parts = {
        "image": lambda: [image_key(name).rpartition("/")[2] for name in image_names(fields)],
        "question": lambda: [" ".join(question_words(str(q))) for q in fields.cells("question")],
    }
    keys = [" ".join(key) for key in zip(*(parts[name]() for name in shared), strict=True)]
    if len({*keys}) < len(keys):
        repeated = [key for key, count in Counter(keys).items() if count > 1]
        raise UserError(
            f"The files share no question ids, and in {fields.table.path} the "
            f"{' and '.join(shared)} repeats: {some(repeated)}. Give both a question_id, or name "
            "theirs with dataset.columns.question_id=NAME."
        )
    return keys
