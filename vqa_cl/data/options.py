"""Multiple choice: which option an answer names, by its text, its letter or its index."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

Options = Sequence[str]
_LETTER = re.compile(r"\W*([A-Za-z])\W*")
_INDEX = re.compile(r"-?\d{1,3}(?:\.0+)?")
# Where a reply in full puts its letter, the surest place first. The last one found counts.
_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"(?i:answer|option|choice)(?: is)?[\s:*$(\[]+([A-Z])(?![\w']| [a-z]{3})",
        r"^[\s*(]*([A-Z])[.):]",
        r"\(([A-Z])\)",
    )
]
_LONE_LETTER = re.compile(r"(?<![\w'])(?![AI] [a-z])([A-Z])(?![\w'])")


def named_options(answers: Sequence[str], options: Sequence[Options]) -> list[str | None]:
    """The text of the option that each answer names, or None.

    "2" and "B" may be an option's text too, so the form that fits most answers goes first.
    """
    rows = list(zip((answer.strip() for answer in answers), options, strict=True))
    forms = [[_by_text(*row) for row in rows], [_by_letter(*row) for row in rows], _by_index(rows)]
    forms.sort(key=lambda found: found.count(None))
    return [
        next((text for text in found if text is not None), None) or _in_reply(*row)
        for row, *found in zip(rows, *forms, strict=True)
    ]


def _by_text(answer: str, options: Options) -> str | None:
    alike = (option for option in options if option and _plain(option) == _plain(answer))
    return answer if answer and answer in options else next(alike, None)


def _by_letter(answer: str, options: Options) -> str | None:
    found = _LETTER.fullmatch(answer)
    return _at(ascii_uppercase.index(found[1].upper()), options) if found else None


def _by_index(rows: Sequence[tuple[str, Options]]) -> list[str | None]:
    """Only if all answers are indices. They count from 1 if they cannot count from 0."""
    numbers = [int(float(answer)) if _INDEX.fullmatch(answer) else None for answer, _ in rows]
    given = [
        (n, len(o)) for n, (a, o) in zip(numbers, rows, strict=True) if any(map(str.isalnum, a))
    ]
    if any(n is None or n > size for n, size in given):
        return [None] * len(rows)
    first = 0 not in numbers and any(n == size for n, size in given)
    return [
        None if n is None else _at(n - first, o) for n, (_, o) in zip(numbers, rows, strict=True)
    ]


def _in_reply(reply: str, options: Options) -> str | None:
    """A letter in a telling place, or else the only option quoted, or else a letter by itself."""

    def lettered(pattern: re.Pattern[str]) -> str | None:
        found = (_at(ascii_uppercase.index(letter), options) for letter in pattern.findall(reply))
        return [None, *filter(None, found)][-1]

    plain = _plain(reply)
    quoted = {
        o
        for o in options
        if len(o) > 1
        and _plain(o) in plain
        and re.search(rf"(?<![\w.]){re.escape(_plain(o))}(?!\w|\.\d)", plain)
    }
    longest = [
        o for o in quoted if not any(o != other and _plain(o) in _plain(other) for other in quoted)
    ]
    only = longest[0] if len(longest) == 1 else None
    return next(filter(None, map(lettered, _PLACES)), None) or only or lettered(_LONE_LETTER)


def _at(index: int, options: Options) -> str | None:
    return options[index] or None if 0 <= index < len(options) else None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".").removesuffix(".0")
