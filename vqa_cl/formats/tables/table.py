"""A file's records as named columns with one question a row, whatever kind of file it is."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, islice, repeat
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError, require_choice

KEY, VALUE = "(the key)", "(the value)"  # The columns of an object that is keyed by id.
# How many fields some names stand for. It tells a header from a title or a row of values.
Recognise = Callable[[Iterable[str]], int]
_CHATS = ("conversations", "conversation", "messages")
_ASKING, _ANSWERING = ("human", "user"), ("gpt", "assistant", "model")
_PLACEHOLDER = re.compile(r"<\|?image\|?>|<img>(.*?)</img>")
Parts = list[dict[str, Any]]  # The fields of each question of one record.


@lru_cache(maxsize=1024)
def squashed(name: str) -> str:
    """`Question ID`, `questionId` and `question_id` are one name."""
    return re.sub(r"[\s_-]", "", name.lower())


def is_filled(value: object, depth: int = 3) -> bool:
    if isinstance(value, dict):
        value = [value["answer"]] if "answer" in value else [*value.values()]
    if isinstance(value, list):
        return not depth or any(is_filled(inner, depth - 1) for inner in value)
    if isinstance(value, str):
        return value.strip() not in ("", "[]")
    return value is not None and value == value  # NaN is how pandas writes an empty cell.


class Table(ABC):
    path: Path
    names: list[str]  # As the file spells them.
    typed = True  # False where a number and its text look alike, as in CSV.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def column(self, name: str) -> Iterator[Any]:
        """A value for each row; None where a row has none."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a row is, for messages."""

    def spelled(self, name: str) -> str | None:
        """`name` as the table spells it, if it has it."""
        names = self.names
        if outer := "." in name and self.spelled(name.rpartition(".")[0]):
            names = [*names, *self.nested_names(outer)]
        return next((own for own in names if squashed(own) == squashed(name)), None)

    def cells(self, name: str) -> Iterator[Any]:
        """Also of a nested field, such as `doc.question_id`."""
        if name in self.names:
            return self.column(name)
        outer, _, inner = name.rpartition(".")
        return (cell.get(inner) if isinstance(cell, dict) else None for cell in self.cells(outer))

    def nested_names(self, outer: str) -> list[str]:
        first = next(self.cells(outer), None)
        return [f"{outer}.{inner}" for inner in first] if isinstance(first, dict) else []


class Rows(Table):
    """Records that are held in memory."""

    def __init__(
        self, path: Path, rows: Sequence[Any], lines: Sequence[int] = (), unit: str = "line"
    ) -> None:
        self.path, self._rows, self._lines, self._unit = path, rows, lines, unit
        for row, entry in enumerate(rows):
            if not isinstance(entry, dict):
                raise UserError(f"{self.place(row)} should be a JSON object, not {entry!r:.60}.")
        self._spellings: dict[str, list[str]] = {}
        for name in dict.fromkeys(name for entry in rows for name in entry):
            self._spellings.setdefault(squashed(name), []).append(name)
        self.names = [spellings[0] for spellings in self._spellings.values()]

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, name: str) -> Iterator[Any]:
        spellings = self._spellings[squashed(name)]
        if len(spellings) == 1:
            return (entry.get(name) for entry in self._rows)
        return (next((entry[s] for s in spellings if s in entry), None) for entry in self._rows)

    def place(self, row: int) -> str:
        if self._lines:
            return f"{self.path}, {self._unit} {self._lines[row]}"
        return f"{self.path}, entry {row + 1}"


class Joined(Table):
    """The rows of several files, one after another."""

    def __init__(self, parts: Sequence[Table]) -> None:
        self.path, self.typed, self._parts = parts[0].path, parts[0].typed, parts
        self.names = [*{squashed(name): name for part in parts for name in part.names}.values()]

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def column(self, name: str) -> Iterator[Any]:
        for part in self._parts:
            yield from part.column(own) if (own := part.spelled(name)) else repeat(None, len(part))

    def place(self, row: int) -> str:
        for part in self._parts:
            if row < len(part):
                break
            row -= len(part)
        return part.place(row)


class Picked(Table):
    """The `rows` of another table, which rise and may repeat. `own` columns replace its own."""

    def __init__(
        self, table: Table, rows: Sequence[int], own: Mapping[str, Sequence[Any]] | None = None
    ) -> None:
        self.path, self.typed, self._table, self._rows = table.path, table.typed, table, rows
        self._own = own or {}
        self.names = [*{squashed(name): name for name in (*table.names, *self._own)}.values()]

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, name: str) -> Iterator[Any]:
        if name in self._own:
            return iter(self._own[name])
        times, cells = Counter(self._rows), enumerate(self._table.column(name))
        return (cell for row, cell in cells for _ in range(times[row]))

    def place(self, row: int) -> str:
        return self._table.place(self._rows[row])


def one_question_a_row(table: Table, columns: Callable[[str], Sequence[str]]) -> Table:
    """From a chat, from a list of records inside each, or from lists of questions and answers.

    `columns` gives the names that a field may have.
    """
    wanted = {*map(squashed, columns("question"))}
    asked = next(filter(None, map(table.spelled, columns("question"))), None)
    if asked and isinstance(next(table.cells(asked), None), list):
        side_by_side = [
            n for f in ("answer", "question_id") for n in map(table.spelled, columns(f))
        ]
        return _spread(
            table, _zipped(table, [*dict.fromkeys([asked, *filter(None, side_by_side)])])
        )
    for name in () if asked else table.names:
        lists = (cell for cell in islice(table.cells(name), 100) if isinstance(cell, list))
        first = next((cell[0] for cell in lists if cell and isinstance(cell[0], dict)), {})
        if first and squashed(name) in _CHATS:
            return _spread(
                table, map(_exchanges, table.cells(name), map(table.place, range(len(table))))
            )
        if wanted & {*map(squashed, first)} or {"user", "assistant"} <= first.keys():
            return _spread(table, (c if isinstance(c, list) else [] for c in table.cells(name)))
    return table


def _spread(table: Table, records: Iterator[Parts]) -> Table:
    pairs = [(row, part) for row, parts in enumerate(records) for part in parts]
    rows = [row for row, _ in pairs]
    inner = Rows(table.path, [part for _, part in pairs], [row + 1 for row in rows], "record")
    own = {name: [*inner.column(name)] for name in inner.names}
    counts = [count for _, same in groupby(rows) for count, _ in enumerate(same, start=1)]
    for name in filter(None, map(table.spelled, ("id", "question_id", "qid"))):
        if not inner.spelled(name) and len({*rows}) < len(rows):
            # The questions of record 7 get the ids 7, 7-2, 7-3 and so on.
            ids = zip(Picked(table, rows).column(name), counts, strict=True)
            own[name] = [key if count == 1 else f"{key}-{count}" for key, count in ids]
    return Picked(table, rows, own)


def _zipped(table: Table, names: Sequence[str]) -> Iterator[Parts]:
    for row, cells in enumerate(zip(*map(table.cells, names), strict=True)):
        if not all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells):
            raise UserError(
                f"{table.place(row)}: {' and '.join(names)} are not lists of one length."
            )
        yield [dict(zip(names, values, strict=True)) for values in zip(*cells, strict=True)]


def _exchanges(turns: Any, where: str) -> Parts:
    """Each turn of the user's with its reply. A picture holds for the turns that follow it."""
    found: Parts = []
    picture = {}
    for turn in (t for t in turns if isinstance(t, dict)) if isinstance(turns, list) else ():
        role = str(turn.get("role") or turn.get("from")).strip().lower()
        require_choice(
            f"{where}: role", role, (*_ASKING, *_ANSWERING, "system", "developer", "tool")
        )
        content = turn.get("content", turn.get("value"))
        texts = []
        for piece in content if isinstance(content, list) else [content]:
            piece = piece if isinstance(piece, dict) else {"text": piece}
            texts.append("" if piece.get("text") is None else str(piece["text"]))
            shown = next(filter(None, map(piece.get, ("image", "image_url", "url", "path"))), None)
            if shown := shown or "".join(_PLACEHOLDER.findall(texts[-1])):
                picture = {"image": shown.get("url", shown) if isinstance(shown, dict) else shown}
        text = _PLACEHOLDER.sub(" ", " ".join(texts)).strip()
        if role in _ASKING:
            found.append({"question": text, **picture})
        elif role in _ANSWERING and found:
            found[-1].setdefault("assistant", text)
    return found
