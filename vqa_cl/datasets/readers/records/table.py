"""A file's records as named columns, whatever kind of file it is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError

KEY, VALUE = "(the key)", "(the value)"  # The columns of an object that is keyed by id.
# How many fields some names stand for. It tells a header from a title or a row of values.
Recognise = Callable[[Iterable[str]], int]


@lru_cache(maxsize=1024)
def squashed(name: str) -> str:
    """`Question ID`, `questionId` and `question_id` are one name."""
    return re.sub(r"[\s_-]", "", name.lower())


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
