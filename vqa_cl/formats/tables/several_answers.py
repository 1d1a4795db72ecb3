"""Further answers in a cell, as in `red;crimson`, or in a second column.

They are read where that is certain. Otherwise the file is refused with the setting to type.
"""

import re

from vqa_cl.data.conventions import AUTO
from vqa_cl.data.questions import VQA_PEOPLE
from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.declared import SEPARATORS
from vqa_cl.formats.tables.fields import Fields
from vqa_cl.formats.tables.table import is_filled, squashed

MORE_ANSWERS = "more answers"  # In `Fields.taken`: the mark that divided the cells.
LONGEST_ANSWER = 5  # In words. A mark between longer texts is punctuation.
NOTABLE_SHARE = 0.01
_NAMES = {mark: name for name, mark in SEPARATORS.items()}
_IN_A_NUMBER = re.compile(r"(?<=\d)(,(?=\d{3}\b)|/(?=\d))")
_OTHER = "alt|alternate|alternative|other|second|accepted|acceptable|extra|additional|more"


def separator_of(fields: Fields, name: str) -> str:
    """The mark between the answers in a cell of column `name`. Empty if a cell is one answer."""
    if fields.naming.separator != AUTO:
        mark = SEPARATORS[fields.naming.separator]
        fields.taken[MORE_ANSWERS] = f"dataset.answer_separator={fields.naming.separator}"
        return mark
    if fields.benchmark.separator:
        return fields.benchmark.separator
    is_plural = squashed(name).endswith("answers")
    cells = fields.table.cells(name)
    texts = [cell for cell in cells if isinstance(cell, str) and cell[:1] not in "[({"]
    for mark in "|;,":
        if _are_votes(texts[:100], mark, least=3 if is_plural else VQA_PEOPLE):
            return mark
    if is_plural and any("|" in text for text in texts):
        return "|"
    if is_plural and _lists_in(texts, ";"):
        fields.taken[MORE_ANSWERS] = "between its semicolons"
        return ";"
    if not _is_published(fields):
        _require_single_answers(fields, name, texts, ",/\n" if is_plural else "|;")
    return ""


def _is_published(fields: Fields) -> bool:
    """One of our own benchmark files describes it, so its columns are known."""
    return fields.benchmark.several_layouts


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
            parts = _IN_A_NUMBER.sub("", text).split(mark)
            lengths = [len(part.split()) for part in parts if part.strip()]
            if len(lengths) > 1 and max(lengths) <= LONGEST_ANSWER:
                found.append(text)
    return found


def _require_single_answers(fields: Fields, name: str, texts: list[str], marks: str) -> None:
    for mark in marks:
        lists = _lists_in(texts, mark)
        if len(lists) > NOTABLE_SHARE * len(texts):
            raise UserError(
                f"In {fields.table.path}, {len(lists):,} cells of {name} may each hold several "
                f"answers, such as {lists[0]!r:.60}. If they do, add "
                f"dataset.answer_separator={_NAMES[mark]}. If each is one answer, add "
                "dataset.answer_separator=none."
            )


def require_one_column(fields: Fields, name: str) -> None:
    """A column such as `answer2` may hold a second right answer, or a wrong option."""
    if fields.declared("answer") or _is_published(fields):
        return
    stem = re.escape(squashed(name).removesuffix("s") or "answer")
    alike = re.compile(rf"{stem}s?\.?\d+|({_OTHER}){stem}s?\d*|{stem}s?({_OTHER})s?\d*")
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
