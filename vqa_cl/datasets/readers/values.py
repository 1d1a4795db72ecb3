"""The checks on values that every question format shares."""

import reprlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from vqa_cl.data.questions import QuestionId
from vqa_cl.data.text import question_words, without_spreadsheet_zero
from vqa_cl.errors import UserError
from vqa_cl.files import parse_json, read_text

MAX_TEXT_LENGTH = 2000
MAX_ANSWERS = 100


def json_entries(
    path: Path, key: str, object_hook: Callable[[dict[str, Any]], Any]
) -> Iterator[tuple[dict[str, Any], str]]:
    """Each entry of the file's list, bare or under `key`, with its place for messages."""
    document = parse_json(read_text(path), str(path), object_hook)
    if isinstance(document, dict):
        document = tidy_keys(document, str(path)).get(key)
    if not isinstance(document, list):
        raise UserError(f"{path} should be a list of {key}, or an object with one under '{key}'.")
    for number, entry in enumerate(document, start=1):
        where = f"{path}, entry {number}"
        yield tidy_keys(entry, where), where


def tidy_keys(entry: object, where: str) -> dict[str, Any]:
    """A JSON object with its keys spelled as the official files spell them."""
    if not isinstance(entry, dict):
        raise UserError(f"{where} should be a JSON object, not {entry!r:.60}.")
    return {column_name(str(key)): value for key, value in entry.items()}


@lru_cache(maxsize=256)
def column_name(typed: str) -> str:
    return "_".join(typed.lower().replace("-", " ").split())


def text_value(value: object, what: str, where: str) -> str:
    """A string or number as text. A whole number loses the `.0` that spreadsheets give it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value != value or not (text := str(value).strip()):
        raise UserError(f"{where} has no {what}. Fill it in, or remove the entry.")
    if not isinstance(value, str | int | float):
        raise UserError(f"{where}: the {what} should be text, not {reprlib.repr(value):.60}.")
    if len(text) > MAX_TEXT_LENGTH:
        raise UserError(
            f"{where}: the {what} has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}."
        )
    return without_spreadsheet_zero(text)


def optional_text(value: object, what: str, where: str) -> str:
    return "" if value is None or not str(value).strip() else text_value(value, what, where)


def question_id(value: object, where: str) -> QuestionId:
    """`7`, `"7"` and `7.0` are the same id. `"007"` is another."""
    if type(value) is int:
        return value
    text = text_value(value, "question_id", where)
    return int(text) if text.isdecimal() and str(int(text)) == text else text


def question_text(value: object, where: str) -> str:
    text = text_value(value, "question", where)
    if not question_words(text):
        raise UserError(f"{where}: the question {text!r} has no words. Mend or remove it.")
    return text


def answer_list(value: object, where: str) -> list[str]:
    """One answer or a list of them, each a value or VQA's `{"answer": ...}`.

    Texts stay as written. Among several, even an empty one does, as VQA's metric counts it.
    """
    given = (value or [None]) if isinstance(value, list) else [value]
    if len(given) > MAX_ANSWERS:
        raise UserError(f"{where} has {len(given):,} answers; the limit is {MAX_ANSWERS}.")
    plain = [tidy_keys(one, where).get("answer") if isinstance(one, dict) else one for one in given]
    return [
        one
        if type(one) is str and (len(plain) > 1 or one.strip()) and len(one) <= MAX_TEXT_LENGTH
        else text_value(one, "answer", where)
        for one in plain
    ]
