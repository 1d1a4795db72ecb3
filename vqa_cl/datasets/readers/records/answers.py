"""A cell of answers: one, a list, a list that was printed as text, or answers with scores."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from vqa_cl.data.questions import VQA_PEOPLE
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.records.fields import Fields
from vqa_cl.datasets.readers.records.table import squashed
from vqa_cl.errors import UserError

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_TOKEN = re.compile(rf"{_STRING}|[\w.+-]+|\S")
_OF_TEXTS = re.compile(
    r"""[\[{]\s*(?:\{\s*)?["']|\(\s*(?:\{\s*)?["'].*\)$|\[np\.|array\(\[""", re.DOTALL
)
_TUPLE = re.compile(r"\([\d\s.-]+(?:,[\d\s.-]+){2,}\)")
_OF_OTHERS = re.compile(r"\[\s*-?[\d.]+\s*\]|\[[^\[\]]*,[^\[\]]*\]|\[[\d\s.-]*\]|\{\}")
_JSON_WORDS = {"true": "True", "false": "False", "null": "None"}


def each_unpacked(fields: Fields) -> Iterator[Any]:
    """The cells of the answers. Under a name in the plural, more texts count as lists."""
    name, typed = fields.taken.get("answer", ""), fields.table.typed
    plural = squashed(name).endswith("answers")
    separator = _separator(fields, name, plural) if name else ""
    for cell, where in zip(fields.cells("answer"), fields.places(), strict=True):
        if plural and isinstance(cell, str) and _TUPLE.fullmatch(cell.strip()):
            yield unpacked(f"[{cell.strip()[1:-1]}]", where, typed=False)
            continue
        found = unpacked(cell, where, typed and not plural)
        is_joined = separator and isinstance(found, str) and separator in found
        yield [part.strip() for part in found.split(separator)] if is_joined else found


def _separator(fields: Fields, name: str, plural: bool) -> str:
    """That of `red|red|blue`. Commas count only between answers that repeat, as people's do."""
    texts = [cell for cell in fields.head(name) if isinstance(cell, str) and cell[:1] not in "[({"]
    least = 3 if plural else VQA_PEOPLE
    for separator in "|;,":
        rows = [[part.strip() for part in text.split(separator)] for text in texts]
        if 2 * sum(len(row) >= max(len({*row}) + 1, least) for row in rows) > len(rows):
            return separator
    return "|" if plural else ""


def are_by_people(fields: Fields) -> bool:
    """Whether the `answers` beside an `answer` mostly repeat it, as options do not."""
    one = fields.candidate("answer", vague=False)
    several = one and fields.spelled(f"{one}s")
    repeats = []
    pairs = zip(fields.head(one), fields.head(several), strict=True) if one and several else ()
    for answer, cell in pairs:
        with suppress(UserError):
            given = [*filter(str.strip, listed(unpacked(cell, "", typed=False), ""))]
            is_among = str(answer) in given
            repeats.append(given.count(str(answer)) > 1 if is_among else len({*given}) < len(given))
    return 2 * sum(repeats) > len(repeats)


def unpacked(cell: Any, where: str, typed: bool) -> Any:
    """The list or mapping that a text spells. In a `typed` file, `"[0, 1]"` is one answer."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if not (_OF_TEXTS.match(text) or (not typed and _OF_OTHERS.fullmatch(text))):
        return cell
    if len(text) > values.MAX_ANSWERS * values.MAX_TEXT_LENGTH:
        raise UserError(f"{where} has {len(text):,} characters of answers, which is too many.")
    try:
        found = ast.literal_eval(_with_commas(text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        found = None
    if not isinstance(found, list | tuple | dict):
        raise UserError(
            f"{where} has what looks like a list of answers in one cell, and it cannot be read: "
            f"""{text:.60}. Write a list as ["red", "blue"], or one such answer as ["[a, b]"]."""
        )
    return list(found) if isinstance(found, tuple) else found


def _with_commas(text: str) -> str:
    """NumPy prints a list without them, and Python would join `'a' 'b'` into one string."""
    tokens = [_JSON_WORDS.get(token, token) for token in _TOKEN.findall(text)]
    return "".join(
        f",{token}" if before not in "[({,:" and token not in "])},:" else token
        for before, token in zip(["[", *tokens], tokens, strict=False)
    )


def scored(cell: Any, where: str) -> dict[str, float] | None:
    """LXMERT's `{"yes": 0.9}`, or the same as `ids` and `weights`. None for any other cell."""
    if not isinstance(cell, dict) or isinstance(cell.get("answer"), str | list):
        return None
    names, weights = cell.get("ids"), cell.get("weights")
    if isinstance(names, list) and isinstance(weights, list) and len(names) == len(weights):
        cell = dict(zip(map(str, names), weights, strict=True))
    found = {str(name): score for name, score in cell.items() if score is not None}
    if not all(type(score) in (int, float) and 0 <= score <= 1 for score in found.values()):
        if "answer" in cell:
            return None
        raise UserError(f"{where}: answers should have scores from 0 to 1, not {cell!r:.60}.")
    values.answer_list([*found] or "none", where)  # For its limits.
    return found


def listed(cell: Any, where: str) -> list[str]:
    """Hugging Face turns a list of `{"answer": ...}` into one such object of lists."""
    if isinstance(cell, dict) and isinstance(cell.get("answer"), list):
        cell = cell["answer"]
    return values.answer_list(cell, where)
