"""A file of predictions, and which question each one answers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.ids import QuestionId
from vqa_cl.data.image_keys import image_key
from vqa_cl.data.questions import require_unique
from vqa_cl.data.text import question_words
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.records import answers
from vqa_cl.datasets.readers.records.fields import Columns, Fields, is_filled, meanings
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
            self._require_one_truth()
        elif self.passed_over and not self._has_answers(self.name):
            self.fields.taken["prediction"] = self.passed_over
        self._rows: Iterable[bool] = repeat(True)  # Those of the truth that these are for.
        self.take(self.name)

    def take(self, name: str) -> None:
        self.fields.taken["prediction"] = name
        printed = [_PRINTED.fullmatch(str(c)) for c in self.fields.head(name) if is_filled(c)]
        self._printed = 2 * sum(map(bool, printed)) > len(printed)
        cells = zip(self.fields.cells("prediction"), self.fields.places(), strict=True)
        self.answers = [self._text(cell, where) for cell, where in cells]

    @property
    def name(self) -> str:
        return self.fields.taken["prediction"]

    @property
    def passed_over(self) -> str | None:
        """The file's `answer`, if another field was taken for the guess unasked."""
        answer = self.fields.spelled("answer")
        return None if answer == self.name or "prediction" in self.fields.named else answer

    @property
    def rivals(self) -> list[str]:
        """The other fields that could be the guess, where only `answer` was taken for it."""
        if squashed(self.name) != "answer":
            return []
        return [
            name
            for name in (*self.fields.table.names, *self.fields.nested)
            if meanings([name.rpartition(".")[2]], self.fields.named) == {"prediction"}
            and self._has_answers(name)
        ]

    def _has_answers(self, name: str) -> bool:
        return not all(map(_is_no_answer, self.fields.table.cells(name)))

    def _leave_the_truth(self) -> None:
        taken, rival = self.name, None
        if squashed(taken) == "answer" and "prediction" not in self.fields.named:
            rival = self.fields.candidate("prediction", but=taken)
        if rival and squashed(rival) == "text":  # It may as well be the question.
            rival = None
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

    def _require_one_truth(self) -> None:
        """Beside a `gt_answer` that differs, `answer` may be a cleaned copy of the guess."""
        answer = self.fields.spelled("answer")
        if not answer or answer == self.name or "answer" in self.fields.named:
            return
        other = self.fields.candidate("answer", vague=False, but=answer) or ""
        is_truth = squashed(other).startswith(("gt", "groundtruth"))
        if is_truth and not self.fields.are_equal(answer, other):
            raise self.fields.tie("answer", [answer, other])

    def by_id(self) -> dict[QuestionId, str]:
        self.fields.require("question_id")
        require_unique(self.ids, self.path)
        return dict(zip(self.ids, self.answers, strict=True))

    def read_truth(self, fields: Fields) -> Reading:
        """Of a table with several splits, only the one that these are the predictions for."""
        is_ours = self.fields.taken.get("question_id") == "question_id"
        may_be_rows = is_ours and is_numbered_by_habit(fields)
        if len(self.ids) < len(fields.table) and fields.candidate("split"):
            splits = split_names(fields)
            for vague, ours, theirs in self._ways_to_match(fields, may_be_rows):
                parts: dict[str, set[QuestionId]] = {}
                for part, key in zip(splits, theirs, strict=True):
                    parts.setdefault(part, set()).add(key)
                if len(fitting := [part for part, keys in parts.items() if keys == {*ours}]) == 1:
                    console.say(f"{self.path.name} is scored on split {fitting[0]}")
                    alike = [part for part, keys in parts.items() if len(keys) == len(ours)]
                    if len(alike) > 1 and {*ours} == {*range(len(ours))}:
                        console.warn(
                            f"The ids of {self.path.name} fit split {fitting[0]}, but may number "
                            f"the rows of any of {some(alike)}. Add the questions to make sure."
                        )
                    self._rows = [part == fitting[0] for part in splits]
                    return read_truth(fields, vague, fitting[0])
        by_row = may_be_rows and {*self.ids} == {*range(len(self.ids))}
        return read_truth(fields, vague_ids=not by_row)

    def _ways_to_match(
        self, theirs: Fields, may_be_rows: bool
    ) -> Iterator[tuple[bool, Sequence[QuestionId], Sequence[QuestionId]]]:
        """Whether an `id` counts, and the keys of both sides. What the rows say goes first."""
        if shared := self._shared(theirs):
            for whole in (False, True):
                yield True, _keys(self.fields, shared, whole), _keys(theirs, shared, whole)
        if "question_id" in self.fields.taken:
            for vague in (False, True)[not may_be_rows :]:
                yield vague, self.ids, question_ids(theirs, vague)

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
        self._compare_questions(truth)
        return self.by_id()

    def _questions_name(self) -> str | None:
        return self.fields.candidate("question", vague=False) or self.fields.candidate("prompt")

    def _compare_questions(self, truth: Reading) -> None:
        """Ours may have instructions around them."""
        name = self._questions_name()
        asked = {record.id: record.question for record in truth.records}
        pairs = zip(self.ids, self.fields.head(name) if name else (), strict=False)
        texts = [(asked[key], text) for key, text in pairs if asked.get(key) and text]
        others = [pair for pair in texts if _words(pair[0]) not in _words(pair[1])]
        if 2 * len(others) > len(texts):
            console.warn(
                f"The ids of {self.path.name} pair its questions with others: {others[0][1]!r:.80} "
                f"with {others[0][0]!r:.80}. If they are the wrong ids, the score means nothing."
            )

    def _shared(self, theirs: Fields) -> list[str]:
        """The fields besides an id that both files have."""
        both = ("image", "question")
        return [n for n in both if all(f.candidate(n, vague=False) for f in (self.fields, theirs))]

    def _ids_mislead(self, truth: Reading) -> bool:
        """Whether a mere `id`, `index` or row number pairs the same questions up wrongly."""
        theirs = truth.files[0]
        names = {squashed(side.taken.get("question_id", "")) for side in (self.fields, theirs)}
        is_whole = len(truth.records) == len(self.ids)
        try:
            if not (is_whole and names & {"", "id", "index"} and self._shared(theirs)):
                return False
        except UserError:
            return False  # Two names for the image are no reason to refuse good ids.
        ours, asked = self._keys(truth)
        by_id = dict(zip((record.id for record in truth.records), asked, strict=True))
        return sorted(ours) == sorted(asked) and dict(zip(self.ids, ours, strict=True)) != by_id

    def _keys(self, truth: Reading) -> tuple[list[str], list[str]]:
        """What tells rows apart, here and in `truth`. A picture's folder counts only if it must."""
        theirs = truth.files[0]
        shared = self._shared(theirs)
        for whole in (False, True):
            ours, asked = (_keys(side, shared, whole) for side in (self.fields, theirs))
            asked = [*compress(asked, self._rows)]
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
        if ours := self._questions_name():
            self.fields.taken["prompt"] = ours
        if not (ours and any(asked.values())):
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
        if self._printed and isinstance(cell, str) and (printed := _PRINTED.fullmatch(cell)):
            cell = answers.unpacked(f"[{printed[1] or printed[2]}]", where, typed=True)
        while isinstance(cell, list) and len(cell) == 1:
            cell = cell[0]
        if isinstance(cell, list):
            raise UserError(
                f"{where} has {len(cell)} answers in {self.name}, and a "
                f"prediction is one. It has {self.fields.listed}. Name the right field with "
                "dataset.columns.prediction=NAME."
            )
        return cell if isinstance(cell, str) else values.text_value(cell, self.name, where)


def _is_no_answer(cell: object) -> bool:
    """A null, a confidence, or the best few answers."""
    if isinstance(cell, float):
        return 0 <= cell <= 1
    return isinstance(cell, dict | None) or (isinstance(cell, list) and len(cell) > 1)


def _words(text: object) -> str:
    return " ".join(question_words(str(text)))


def _keys(fields: Fields, shared: Sequence[str], whole: bool) -> list[str]:
    parts = []
    if "image" in shared:
        names = map(image_key, image_names(fields))
        parts.append([name if whole else name.rpartition("/")[2] for name in names])
    if "question" in shared and fields.find("question"):
        parts.append([*map(_words, fields.cells("question"))])
    return [" ".join(key) for key in zip(*parts, strict=True)]
