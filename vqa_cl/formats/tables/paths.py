"""A path into nested records, such as `annotations.result[type=textarea].value.text`.

A name after a dot takes that key, from each item if it meets a list. `[0]` takes one item of a
list. `[key=value]` and `[key!=value]` keep the items that fit, and `[key=*]` asks that all have
the same value. A name or a value may be several, as in `text|choices`.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from vqa_cl.errors import UserError, some

_STEP = re.compile(
    r"\[(?P<index>-?\d+)\]"
    r"|\[(?P<key>[^\]=!]+)(?P<test>!?=)(?P<value>[^\]]*)\]"
    r"|\.(?P<name>[^.\[]+)"
)


ANY = "*"


class NotOneValueError(UserError):
    """The items under `[key=*]` differ."""

    def __init__(self, values: list[str]) -> None:
        super().__init__(f"A path has {ANY} for one value, and a record has {some(values)}.")
        self.values = values


class Step(NamedTuple):
    """One step of a path. Either `index_in_list`, or `name`, or the other three are set."""

    index_in_list: str | None
    key: str | None
    test: str | None
    value: str | None
    name: str | None


@lru_cache(maxsize=1024)
def squashed(name: str) -> str:
    """A name as it is compared: `Question ID`, `questionId` and `question_id` are one."""
    return re.sub(r"[\s_-]", "", name.lower())


def steps_of(path: str) -> list[Step]:
    """Parse the part of a path that follows a column's name. Empty if it is no path."""
    found = list(_STEP.finditer(path))
    if "".join(step[0] for step in found) != path:
        return []
    return [Step(*step.groups()) for step in found]


def follow(cell: Any, steps: list[Step]) -> Any:
    """What the path leads to: a list if that is several values, and None if it is none."""
    for step in steps:
        if step.name:
            cell = _under(cell, step.name)
        elif step.value == ANY:
            values = dict.fromkeys(str(_under(item, str(step.key))) for item in as_list(cell))
            if len(values) > 1:
                raise NotOneValueError(list(values))
        elif step.index_in_list:
            cell = _item(cell, int(step.index_in_list))
        else:
            cell = [item for item in as_list(cell) if _fits(item, step)]
    return cell


def needed_paths(steps: list[Step]) -> list[list[Step]]:
    """The path, and those to the keys that it tests. A mistyped key would let every item pass."""
    keys = [
        [*steps[:at], Step(None, None, None, None, step.key)]
        for at, step in enumerate(steps)
        if step.test == "!="
    ]
    return [*keys, steps]


def as_list(cell: Any) -> list[Any]:
    """A cell's values as a list, which is empty for None."""
    if cell is None:
        return []
    return cell if isinstance(cell, list) else [cell]


def _under(cell: Any, name: str) -> Any:
    if isinstance(cell, dict):
        if name in cell:
            return cell[name]
        wanted = squashed(name).split("|")
        return next((v for key, v in cell.items() if squashed(str(key)) in wanted), None)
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
    wanted = str(step.value).strip().lower().split("|")
    is_equal = str(_under(item, str(step.key))).lower() in wanted
    return is_equal if step.test == "=" else not is_equal
