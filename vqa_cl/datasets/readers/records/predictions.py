"""A file of predictions, and which question each one answers."""

import re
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
    split_names,
)
from vqa_cl.datasets.readers.records.table import squashed
from vqa_cl.errors import UserError, some

_PRINTED = re.compile(r"""\[+(["'].*["'])\]+|\((["'].*["']),\)""", re.DOTALL)  # A list of texts.


class Guesses:
    """The answers stay as written: the metric is sensitive to their form."""

    def __init__(self, path: Path, columns: Columns | None = None, alone: bool = False) -> None:
        """A table that is `alone` holds the truth too."""
        self.path, self.fields = path, Fields([path], "results", columns)
        if "prediction" in self.fields.named and not self.fields.spelled(
            self.fields.named["prediction"]
        ):
            raise self.fields.lacks("prediction")
        if not (alone or "prediction" in self.fields.named):
            self.fields.named.pop("answer", None)  # It names the annotations' field.
        self.ids = question_ids(self.fields, vague=True)
        self.fields.require("prediction")
        if alone:
            self._leave_the_truth()
        cells = zip(self.fields.cells("prediction"), self.fields.places(), strict=True)
        self.answers = [self._text(cell, where) for cell, where in cells]

    @property
    def rival(self) -> str | None:
        """Another field that could be the guess, where only `answer` was taken for it."""
        taken = self.fields.taken["prediction"]
        if squashed(taken) != "answer" or "prediction" in self.fields.named:
            return None
        return self.fields.candidate("prediction", but=taken)

    def _leave_the_truth(self) -> None:
        taken, rival = self.fields.taken["prediction"], self.rival
        truth = self.fields.candidate("answer", but=taken)
        if rival and truth:
            raise self.fields.tie("prediction", [taken, rival])
        if rival:
            self.fields.taken["prediction"] = rival
        elif truth in (None, taken):
            raise UserError(
                f"No true answers were found in {self.path} beside the guesses in {taken}. It has "
                f"{self.fields.listed}. Add annotations=FILE, or name the fields with "
                "dataset.columns.answer=NAME and dataset.columns.prediction=NAME."
            )

    def by_id(self) -> dict[QuestionId, str]:
        self.fields.require("question_id")
        require_unique(self.ids, self.path)
        return dict(zip(self.ids, self.answers, strict=True))

    def read_truth(self, fields: Fields) -> Reading:
        """Of a table with several splits, only the one that these are the predictions for."""
        is_ours = self.fields.taken.get("question_id") == "question_id"
        may_be_rows = is_ours and is_numbered_by_habit(fields)
        if len(self.ids) < len(fields.table) and fields.candidate("split"):
            for vague in (False, True)[not may_be_rows :]:
                parts: dict[str, set[QuestionId]] = {}
                for part, key in zip(split_names(fields), question_ids(fields, vague), strict=True):
                    parts.setdefault(part, set()).add(key)
                if len(fitting := [part for part, ids in parts.items() if ids == {*self.ids}]) == 1:
                    console.say(f"{self.path.name} is scored on split {fitting[0]}")
                    return read_truth(fields, vague, fitting[0])
        by_row = may_be_rows and {*self.ids} == {*range(len(self.ids))}
        return read_truth(fields, vague_ids=not by_row)

    def for_questions(self, truth: Reading) -> dict[QuestionId, str]:
        """By the ids of `truth`. Without ids on both sides, they go by image, question or row."""
        theirs, ids = truth.files[0], [record.id for record in truth.records]
        if theirs.table.path.samefile(self.path) and len(ids) == len(self.answers):
            return dict(zip(ids, self.answers, strict=True))
        has_ids = "question_id" in self.fields.taken
        if has_ids and ("question_id" in theirs.taken or not {*self.ids} - {*ids}):
            return self._by_content(truth) if self._ids_mislead(truth) else self._by_ids(truth)
        if self.fields.find("row"):
            return self._by_row(truth)
        if self._shared(theirs):
            return self._by_content(truth)
        return self.by_id()

    def _by_ids(self, truth: Reading) -> dict[QuestionId, str]:
        theirs = truth.files[0]
        if "question_id" not in theirs.taken and (name := theirs.candidate("question_id")):
            own, rows = [*map(str, theirs.table.cells(name))], [*map(str, range(len(theirs.table)))]
            if own != rows and {*own} == {*rows}:
                console.warn(
                    f"The ids of {self.path.name} are taken for row numbers of "
                    f"{theirs.table.path.name}. If they are its `{name}`, which gives another "
                    f"order, set dataset.columns.question_id={name}."
                )
        return self.by_id()

    def _shared(self, theirs: Fields) -> list[str]:
        """The fields besides an id that both files have."""
        both = ("image", "question")
        return [n for n in both if all(f.candidate(n, vague=False) for f in (self.fields, theirs))]

    def _ids_mislead(self, truth: Reading) -> bool:
        """Whether a mere `id`, `index` or row number pairs the same questions up wrongly."""
        theirs = truth.files[0]
        names = {squashed(side.taken.get("question_id", "")) for side in (self.fields, theirs)}
        is_whole = len(theirs.table) == len(truth.records) == len(self.ids)
        if not (is_whole and names & {"", "id", "index"} and self._shared(theirs)):
            return False
        ours, asked = self._keys(truth)
        by_id = dict(zip((record.id for record in truth.records), asked, strict=True))
        return sorted(ours) == sorted(asked) and dict(zip(self.ids, ours, strict=True)) != by_id

    def _keys(self, truth: Reading) -> tuple[list[str], list[str]]:
        """What tells rows apart, here and in `truth`. A picture's folder counts only if it must."""
        theirs = truth.files[0]
        shared = self._shared(theirs)
        for whole in (False, True):
            ours, asked = (_keys(side, shared, whole) for side in (self.fields, theirs))
            if len({*asked}) == len(asked):
                break
        return ours, asked

    def _by_content(self, truth: Reading) -> dict[QuestionId, str]:
        theirs, (ours, asked) = truth.files[0], self._keys(truth)
        shared = self._shared(theirs)
        for fields, keys in ((self.fields, ours), (theirs, asked)):
            fields.taken.pop("question_id", None)
            if repeated := [key for key, count in Counter(keys).items() if count > 1]:
                raise UserError(
                    f"The files share no question ids that fit, and in {fields.table.path} the "
                    f"{' and '.join(shared)} repeats: {some(repeated)}. Give both a question_id, "
                    "or name theirs with dataset.columns.question_id=NAME."
                )
        given = dict(zip(ours, self.answers, strict=True))
        pairs = zip(truth.records, asked, strict=True)
        found = {record.id: given.pop(key) for record, key in pairs if key in given}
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
        if isinstance(cell, str) and (printed := _PRINTED.fullmatch(cell)):
            cell = answers.unpacked(f"[{printed[1] or printed[2]}]", where, typed=True)
        while isinstance(cell, list) and len(cell) == 1:
            cell = cell[0]
        if isinstance(cell, list):
            raise UserError(
                f"{where} has {len(cell)} answers in {self.fields.taken['prediction']}, and a "
                f"prediction is one. It has {self.fields.listed}. Name the right field with "
                "dataset.columns.prediction=NAME."
            )
        return cell if isinstance(cell, str) else values.text_value(cell, "answer", where)


def _keys(fields: Fields, shared: Sequence[str], whole: bool) -> list[str]:
    parts = []
    if "image" in shared:
        names = map(image_key, image_names(fields))
        parts.append([name if whole else name.rpartition("/")[2] for name in names])
    if "question" in shared and fields.find("question"):
        parts.append([" ".join(question_words(str(text))) for text in fields.cells("question")])
    return [" ".join(key) for key in zip(*parts, strict=True)]
