"""Records that hold several questions, as a table with one question a row."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any

from vqa_cl.datasets.readers.records.table import Picked, Rows, Table, squashed
from vqa_cl.errors import UserError, require_choice

_CHATS = ("conversations", "conversation", "messages")
_ASKING, _ANSWERING = ("human", "user"), ("gpt", "assistant", "model")
_PLACEHOLDER = re.compile(r"<\|?image\|?>|<img>(.*?)</img>")
Parts = list[dict[str, Any]]  # The fields of each question of one record.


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
        if not inner.spelled(name) and len({*rows}) < len(
            rows
        ):  # Those of record 7 are 7, 7-2, ...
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
