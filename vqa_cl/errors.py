"""Mistakes that the user can mend, and the checks that find them."""

import difflib
import importlib
import math
import re
from collections.abc import Collection, Iterable, Sequence
from types import ModuleType

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class UserError(Exception):
    """A mistake that the user can mend. The command shows its message, and exits with status 2.

    Example:
        raise UserError("curriculum.share must be below 1.")
    """


def printable(text: str) -> str:
    """Escape control characters and halves of an emoji, so that a terminal can show the text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def some(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    shown = ", ".join(str(item) for item in items[:limit])
    return f"{shown}, ..." if len(items) > limit else shown


def nearest(typed: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that suggests the closest known name, or nothing if none is close."""
    close = difflib.get_close_matches(typed.lower(), list(known), n=1)
    return f" Did you mean {prefix}{close[0]}?" if close else ""


def require_choice(key: str, value: str, choices: Collection[str]) -> None:
    """Refuse a setting that is not among the choices, and suggest the closest one."""
    if value not in choices:
        raise UserError(
            f"{key}={value} is not one of {', '.join(choices)}.{nearest(str(value), choices)}"
        )


def require_number(
    key: str, value: object, low: float, high: float = math.inf, *, whole: bool = False
) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int if whole else int | float)
        or not (math.isfinite(value) and low <= value <= high)
    ):
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        kind = "whole number" if whole else "number"
        raise UserError(f"{key} must be a {kind} {bounds}, not {value!r}.")


def missing_extra(extra: str, purpose: str) -> UserError:
    """The error that tells the user which optional dependencies to install."""
    return UserError(
        f"{purpose} needs the '{extra}' extra. In the vqa-cl folder, run `make install` "
        f'or `pip install ".[{extra}]"`.'
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or tell the user how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(extra, purpose) from error


def require_format(found: object, newest: int, what: str) -> None:
    """Refuse a stored file whose format number this release does not know."""
    if not isinstance(found, int):
        raise UserError(f"{what} has no format number, which all of vqa-cl's files have.")
    if found > newest:
        raise UserError(
            f"{what} has format {found}, and this release reads up to {newest}. Upgrade vqa-cl."
        )


class Caution(UserWarning):
    """A warning from a curriculum. In a run of vqa-cl it is shown and recorded with the others."""


def plural(count: int, noun: str) -> str:
    """A count with its noun, as in "1 epoch" and "1,200 epochs"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
