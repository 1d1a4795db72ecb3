"""The questions of one split as columns, with no vocabulary applied yet."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.conventions import Conventions, QuestionId
from vqa_cl.data.image_keys import image_key
from vqa_cl.data.text import ANSWER_TYPES, derive_answer_type, derive_question_type, question_words
from vqa_cl.errors import UserError, require_format, some

FORMAT = 1
NO_ANSWER = -1
VQA_PEOPLE, SCORE_PER_VOTE = 10, 0.3
WRITTEN_FILE = "written.json"
_COLUMNS = (
    "image",
    "text",
    "answers",
    "majority",
    "question_type",
    "answer_type",
    "program",
    "written",
)


class Record(NamedTuple):
    """One question as a reader found it. What the file does not state is left empty.

    Example:
        Record(7, "kitchen.jpg", "How many cups?", ["2", "2", "3"])
    """

    id: QuestionId
    image: str
    question: str
    answers: Sequence[str] = ()
    majority: str = ""
    question_type: str = ""
    answer_type: str = ""
    program: str = ""  # In the form of `programs.from_prefix`.


@dataclass(frozen=True, eq=False)
class Column:
    """Strings that repeat, as codes into a table of the distinct ones."""

    codes: NDArray[np.int32]
    names: list[str]

    @classmethod
    def of(cls, values: Iterable[str]) -> "Column":
        table: dict[str, int] = {}
        codes = np.fromiter((table.setdefault(value, len(table)) for value in values), np.int32)
        return cls(codes, list(table))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        """A string for one row. A slice, a list or a mask gives an array of strings."""
        codes = self.codes[rows]
        return self._names[codes] if codes.ndim else self.names[codes]

    def __array__(self, dtype: Any = None, copy: object = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __eq__(self, other: object) -> Any:
        """Row by row, so that `pool.kind == "number"` is a mask."""
        return self[:] == (other[:] if isinstance(other, Column) else other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    @cached_property
    def _names(self) -> NDArray[np.object_]:
        return np.array(self.names, dtype=object)

    def joined(self, other: "Column") -> "Column":
        both = Column.of([*self.names, *other.names])
        return Column(
            both.codes[np.concatenate([self.codes, other.codes + len(self.names)])], both.names
        )

    def select(self, rows: NDArray[np.int64]) -> "Column":
        """Those rows, with only the names that they use."""
        codes = self.codes[rows]
        used = np.unique(codes[codes != NO_ANSWER])
        renumbered = np.where(codes == NO_ANSWER, NO_ANSWER, np.searchsorted(used, codes))
        return Column(renumbered.astype(np.int32), [self.names[code] for code in used])


@dataclass(frozen=True)
class Questions:
    """Rows are in order of question id. `answers.codes` is (rows, people), padded with -1."""

    ids: list[QuestionId]
    image: Column
    text: Column
    answers: Column
    majority: Column
    question_type: Column
    answer_type: Column
    program: Column
    written: Column | None = None  # `text` with its capitals and punctuation, if it was kept.
    scores: NDArray[np.float64] | None = None  # Beside `answers.codes`, if they are not votes.
    conventions: Conventions = field(default_factory=Conventions)
    corrupted: NDArray[np.bool_] | None = None  # Where `dataset.label_noise` changed the answers.

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def annotated(self) -> bool:
        return bool(self.answers.names)

    @cached_property
    def kind(self) -> Column:
        """Yes/no, number or other, derived from the answers.

        The file's own answer types are taken instead if they mostly agree with that, as VQA's do.
        """
        derived = Column.of(map(derive_answer_type, self.majority.names))
        kinds = Column(derived.codes[self.majority.codes], derived.names)
        agree = np.bincount(kinds.codes, kinds == self.answer_type) / np.bincount(kinds.codes)
        as_in_vqa = set(self.answer_type.names) <= set(ANSWER_TYPES) and agree.min() > 0.8
        return self.answer_type if as_in_vqa else kinds

    @property
    def has_programs(self) -> bool:
        return "" not in self.program.names

    def select(self, rows: NDArray[np.int64]) -> "Questions":
        columns = {name: column.select(rows) for name, column in self._columns().items()}
        kept: dict[str, Any] = {"ids": [self.ids[row] for row in rows], **columns}
        for name in ("scores", "corrupted"):
            if (values := getattr(self, name)) is not None:
                kept[name] = values[rows]
        return replace(self, **kept)

    def scored_by(self, metric: str) -> "Questions":
        """Under another metric than its own, a benchmark's questions all count."""
        if metric == self.conventions.metric:
            return self
        return replace(self, conventions=replace(self.conventions, metric=metric, unscored=[]))

    def answer_scores(self) -> dict[QuestionId, dict[str, float]]:
        """Empty unless the data gives scores."""
        if self.scores is None:
            return {}
        rows = zip(self.ids, self.answers.codes.tolist(), self.scores.tolist(), strict=True)
        return {
            key: {self.answers.names[c]: s for c, s in zip(codes, scores, strict=True) if c >= 0}
            for key, codes, scores in rows
        }

    def _columns(self) -> dict[str, Column]:
        return {name: found for name in _COLUMNS if (found := getattr(self, name)) is not None}

    def records(self) -> list[Record]:
        """An answer with a score is repeated for the votes that it stands for."""
        text, names, scores = self.written or self.text, self.answers.names, self.answer_scores()
        return [
            Record(
                self.ids[row],
                self.image[row],
                text[row],
                _votes(scores[self.ids[row]])
                if scores
                else [names[code] for code in given if code != NO_ANSWER],
                self.majority[row],
                self.question_type[row],
                self.answer_type[row],
                self.program[row],
            )
            for row, given in enumerate(self.answers.codes.tolist())
        ]

    @classmethod
    def from_records(
        cls,
        records: Iterable[Record],
        source: Path | str,
        conventions: Conventions | None = None,
        scores: Mapping[QuestionId, Mapping[str, float]] | None = None,
    ) -> "Questions":
        """`scores` stands in for the records' answers."""
        conventions = conventions or Conventions()
        rows = sorted(records, key=lambda row: (isinstance(row.id, str), row.id))
        if not rows:
            raise UserError(f"{source} holds no questions.")
        require_unique([row.id for row in rows], source)
        key, words = cache(image_key), cache(lambda text: " ".join(question_words(text)))
        name, kind = cache(conventions.answer_class), cache(derive_answer_type)
        ranked = [sorted(scores[r.id].items(), key=lambda a: -a[1]) for r in rows] if scores else []
        for at, best_first in enumerate(ranked):
            rows[at] = rows[at]._replace(answers=[answer for answer, _ in best_first])
        answers = _answer_column(rows, cache(conventions.written))
        weights = np.zeros(answers.codes.shape) if scores else None
        if weights is not None:
            weights[answers.codes != NO_ANSWER] = [score for row in ranked for _, score in row]
        opening = cache(derive_question_type)
        majority = [
            name(row.majority) if row.majority else mode([*map(name, row.answers)] or [""])
            for row in rows
        ]
        return cls(
            ids=[row.id for row in rows],
            image=Column.of(key(row.image) for row in rows),
            text=Column.of(words(row.question) for row in rows),
            answers=answers,
            majority=Column.of(majority),
            question_type=Column.of(
                row.question_type.lower() or opening(row.question) for row in rows
            ),
            answer_type=Column.of(
                row.answer_type.lower() or kind(answer)
                for row, answer in zip(rows, majority, strict=True)
            ),
            program=Column.of(row.program for row in rows),
            written=Column.of(row.question for row in rows),
            scores=weights,
            conventions=conventions,
        )

    def save(self, folder: Path) -> None:
        columns = self._columns()
        if written := columns.pop("written", None):
            plain = json.dumps({"codes": written.codes.tolist(), "names": written.names})
            (folder / WRITTEN_FILE).write_text(plain, encoding="utf-8")
        codes: dict[str, Any] = {name: column.codes for name, column in columns.items()}
        if self.scores is not None:
            codes["scores"] = self.scores
        np.savez(folder / "codes.npz", **codes)
        names = {name: column.names for name, column in columns.items()}
        document = {"format": FORMAT, "ids": self.ids, "names": names}
        document["conventions"] = asdict(self.conventions)
        (folder / "names.json").write_text(json.dumps(document), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Questions":
        document = json.loads((folder / "names.json").read_bytes())
        require_format(document.get("format"), FORMAT, str(folder))
        with np.load(folder / "codes.npz") as codes:
            columns = {key: Column(codes[key], names) for key, names in document["names"].items()}
            scores = codes.get("scores")
        if (folder / WRITTEN_FILE).exists():
            written = json.loads((folder / WRITTEN_FILE).read_bytes())
            columns["written"] = Column(np.array(written["codes"], np.int32), written["names"])
        conventions = Conventions(**document.get("conventions", {}))
        return cls(
            document["ids"], scores=scores, conventions=conventions, corrupted=None, **columns
        )


def require_unique(ids: Sequence[QuestionId], source: Path | str) -> None:
    repeated = [question for question, count in Counter(ids).items() if count > 1]
    if repeated:
        raise UserError(
            f"{source} has {len(repeated):,} duplicate question ids: {some(repeated)}. "
            "Keep one entry for each."
        )


def _votes(scores: Mapping[str, float]) -> list[str]:
    votes = {
        answer: math.ceil(round(score / SCORE_PER_VOTE, 2)) for answer, score in scores.items()
    }
    return [answer for answer, count in votes.items() for _ in range(count)]


def _answer_column(rows: Sequence[Record], written: Callable[[str], str]) -> Column:
    flat = Column.of(written(answer) for row in rows for answer in row.answers)
    people = np.array([len(row.answers) for row in rows])
    codes = np.full((len(rows), people.max()), NO_ANSWER, dtype=np.int32)
    codes[np.arange(people.max()) < people[:, None]] = flat.codes
    return Column(codes, flat.names)
