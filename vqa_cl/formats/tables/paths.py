"""A path into nested records, such as `annotations.result[type=textarea].value.text`.

A name after a dot takes that key, from each item if it meets a list. `[0]` takes one item of a
list. `[key=value]` and `[key!=value]` keep the items that fit.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

_STEP = re.compile(
    r"\[(?P<index>-?\d+)\]"
    r"|\[(?P<key>[^\]=!]+)(?P<test>!?=)(?P<value>[^\]]*)\]"
    r"|\.(?P<name>[^.\[]+)"
)


class Step(NamedTuple):
    """Either `index`, or `name`, or the other three are set."""

    index_in_list: str | None
    key: str | None
    test: str | None
    value: str | None
    name: str | None


@lru_cache(maxsize=1024)
def squashed(name: str) -> str:
    """`Question ID`, `questionId` and `question_id` are one name."""
    return re.sub(r"[\s_-]", "", name.lower())


def steps_of(path: str) -> list[Step]:
    """`path` is what follows a column's name. Empty if that is no path."""
    found = list(_STEP.finditer(path))
    if "".join(step[0] for step in found) != path:
        return []
    return [Step(*step.groups()) for step in found]


def follow(cell: Any, steps: list[Step]) -> Any:
    """What the path leads to: a list if that is several values, and None if it is none."""
    for step in steps:
        if step.name:
            cell = _under(cell, step.name)
        elif step.index_in_list:
            cell = _item(cell, int(step.index_in_list))
        else:
            cell = [item for item in as_list(cell) if _fits(item, step)]
    return cell


def as_list(cell: Any) -> list[Any]:
    if cell is None:
        return []
    return cell if isinstance(cell, list) else [cell]


def _under(cell: Any, name: str) -> Any:
    if isinstance(cell, dict):
        if name in cell:
            return cell[name]
        return next((v for key, v in cell.items() if squashed(str(key)) == squashed(name)), None)
    if not isinstance(cell, list):
        return None
    if name.isdecimal():
        return _item(cell, int(name))
    found = [value for item in cell for value in as_list(_under(item, name))]
    if len(found) == 1:
        return found[0]
    return found or None


def _item(cell: Any, index: int) -> Any:
    items = as_list(cell)
    return items[index] if -len(items) <= index < len(items) else None


def _fits(item: Any, step: Step) -> bool:
    is_equal = str(_under(item, str(step.key))).lower() == str(step.value).strip().lower()
    return is_equal if step.test == "=" else not is_equal
