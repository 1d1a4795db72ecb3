"""Training rows that ask the same about the same picture."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vqa_cl.data.columns import NO_ANSWER
from vqa_cl.data.open_vocabulary import BRIEF_WORDS
from vqa_cl.data.questions import Questions
from vqa_cl.data.written import messages_of
from vqa_cl.files import digest

DUPLICATE = "duplicate"
CONTRADICTION = "contradiction"


class Repeat(NamedTuple):
    """A row that repeats another, or contradicts it."""

    kind: str
    row: int
    other: int


def repeats_in(questions: Questions) -> Iterator[Repeat]:
    """Each later copy of a row, and each row that shares no answer with another.

    Long replies can differ and both be right, so only brief answers contradict each other.
    """
    for rows in _alike(questions):
        first_to_say: dict[str, int] = {}
        for row in rows:
            first = first_to_say.setdefault(questions.majority[row], row)
            if first != row:
                yield Repeat(DUPLICATE, row, first)
        brief = [row for answer, row in first_to_say.items() if len(answer.split()) <= BRIEF_WORDS]
        accepted = {row: _answers(questions, row) for row in brief}
        opposed = {}
        for row in brief:
            others = (other for other in brief if accepted[row].isdisjoint(accepted[other]))
            opposed[questions.majority[row]] = next(others, None)
        for row in rows:
            other = opposed.get(questions.majority[row])
            if other is not None:
                yield Repeat(CONTRADICTION, row, other)


def _alike(questions: Questions) -> Iterator[list[int]]:
    """The sets of rows that a model could not tell apart. A picture goes by its contents."""
    written = questions.as_written
    assert written
    hashes = questions.picture_hashes or {}
    found = defaultdict(list)
    for row in np.lexsort((written.turn, written.place)).tolist():  # In the file's order.
        pictures = [hashes.get(key, key) for key in written.pictures_of(row)]
        around = [written.system[row], written.context[row], sorted(written.options_of(row))]
        earlier = messages_of(written.chat[row] or "[]")[: written.turn[row]]
        around.append([message.text for message in earlier])
        asked = _words(written.question[row])
        found[digest(json.dumps([pictures, asked, around]))].append(row)
    return (rows for rows in found.values() if len(rows) > 1)


def _words(question: str) -> str:
    """Signs stay, since "2+3" is not "2-3"."""
    return " ".join(question.casefold().split()).rstrip("?. ")


def _answers(questions: Questions, row: int) -> set[str]:
    codes = questions.answers.codes[row]
    given = (questions.answers.names[code] for code in codes[codes != NO_ANSWER])
    return {questions.majority[row], *map(questions.conventions.answer_class, given)}
