"""Further answers in a cell, as in `red;crimson`, or in a second column.

They are read where that is certain. Otherwise the file is refused with the setting to type.
"""

import re

from vqa_cl.data.conventions import AUTO
from vqa_cl.data.questions import VQA_PEOPLE
from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.declared import SEPARATORS
from vqa_cl.formats.tables.fields import Fields
from vqa_cl.formats.tables.paths import as_list
from vqa_cl.formats.tables.table import is_filled, squashed

MORE_ANSWERS = "more answers"  # In `Fields.taken`: the mark that divided the cells.
LONGEST_ANSWER = 5  # In words. A mark between longer texts is punctuation.
# The shares of a column's cells that may look like lists before it is refused.
FEW = 0.01
MOST = 0.5
_NAMES = {mark: name for name, mark in SEPARATORS.items()}
# Marks that belong to one answer: 1,000 and 1/2, km/h and n/a, &amp; and </think>.
_INSIDE = re.compile(r"(?<=\d)(,(?=\d{3}\b)|/(?=\d))|/(?=\w{1,2}\b)|&#?\w+;|\s*</?\w+>\s*")
_OTHER = "alt|alternate|alternative|other|second|accepted|acceptable|extra|additional|more"


def separator_of(fields: Fields, name: str) -> str:
    """The mark between the answers in a cell of column `name`. Empty if a cell is one answer."""
    if fields.naming.separator != AUTO:
        mark = SEPARATORS[fields.naming.separator]
        fields.taken[MORE_ANSWERS] = f"dataset.answer_separator={fields.naming.separator}"
        return mark
    if fields.benchmark.separator:
        return fields.benchmark.separator
    plural = is_plural(name)
    cells = fields.table.cells(name)
    if is_joined(fields, name) or wraps_texts(fields):
        cells = (value for cell in cells for value in as_list(cell))
    texts = [cell for cell in cells if isinstance(cell, str) and cell[:1] not in "[({"]
    for mark in "|;,":
        if _are_votes(texts[:100], mark, least=3 if plural else VQA_PEOPLE):
            return mark
    if plural and any("|" in text for text in texts):
        _require_single_answers(fields, name, [t for t in texts if "|" not in t], ";", MOST)
        return "|"
    if plural and _lists_in(texts, ";"):
        fields.taken[MORE_ANSWERS] = "between its semicolons"
        return ";"
    _require_single_answers(fields, name, texts, "|;", FEW)
    if plural:
        _require_single_answers(fields, name, texts, ",/\n", FEW)
    else:  # A comma is ordinary in one answer.
        _require_single_answers(fields, name, texts, "/\n", MOST)
    return ""


def is_plural(name: str) -> bool:
    """Whether a column's name ends in "answers"."""
    return any(part.endswith("answers") for part in squashed(name).split("+"))


def is_joined(fields: Fields, name: str) -> bool:
    """Whether a name stands for several columns, as `answer+answer2` does."""
    return "+" in name and name not in fields.table.names


def wraps_texts(fields: Fields) -> bool:
    """Whether the tool puts every typed text in a list, so that an item may be several answers."""
    return fields.benchmark.name == "Label Studio"


def _are_votes(texts: list[str], mark: str, least: int) -> bool:
    """Whether most cells repeat an answer, as `red,red,blue` does."""
    rows = [[part.strip() for part in text.split(mark)] for text in texts]
    votes = [row for row in rows if len(row) >= least and len(set(row)) < len(row)]
    return 2 * len(votes) > len(rows)


def _lists_in(texts: list[str], mark: str) -> list[str]:
    """The texts that the mark divides into several short ones."""
    found = []
    for text in texts:
        if mark in text:
            parts = _INSIDE.sub("", text).split(mark)
            lengths = [len(part.split()) for part in parts if part.strip()]
            if len(lengths) > 1 and max(lengths) <= LONGEST_ANSWER:
                found.append(text)
    return found


def _require_single_answers(
    fields: Fields, name: str, texts: list[str], marks: str, share: float
) -> None:
    """Refuses a column in which over that `share` of the texts look like lists."""
    if fields.benchmark.published:
        return
    for mark in marks:
        lists = _lists_in(texts, mark)
        if len(lists) > share * len(texts):
            raise UserError(
                f"In {fields.table.path}, {name} may hold several answers in {len(lists):,} of its "
                f"cells, such as {lists[0]!r:.60}. If so, add "
                f"dataset.answer_separator={_NAMES[mark]}. If each is one answer, add "
                "dataset.answer_separator=none."
            )


def require_one_column(fields: Fields, name: str) -> None:
    """Refuse a column such as `answer2`: it may hold a right answer, or a wrong option."""
    if fields.declared("answer") or fields.benchmark.published:
        return
    stem = re.escape(squashed(name).removesuffix("s") or "answer")
    alike = re.compile(rf"{stem}s?\W?(\d+|[a-e])\W?|({_OTHER}){stem}s?\d*|{stem}s?({_OTHER})s?\d*")
    others = [
        other
        for other in fields.names
        if alike.fullmatch(squashed(other))
        and other not in fields.taken.values()
        and any(map(is_filled, fields.table.cells(other)))
    ]
    if not others:
        return
    columns = [name, *others] if name else others
    raise UserError(
        f"In {fields.table.path}, {' and '.join(columns[:10])} may each hold an answer. If all "
        f"count, add dataset.columns.answer={'+'.join(columns)}. If only one does, add "
        f"dataset.columns.answer={columns[0]}."
    )
