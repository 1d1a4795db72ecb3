"""Runs a program on a scene graph: the answer that CLEVR would store."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from vqa_cl.data.programs import split_module, to_nodes

Scene = Mapping[str, Any]  # `objects` and `relationships`, as in CLEVR's scene files.

_PLAIN: dict[str, Callable[..., Any]] = {
    "count": len,
    "exist": bool,
    "union": operator.or_,
    "intersect": operator.and_,
    "greater_than": operator.gt,
    "less_than": operator.lt,
}


class IllPosed(ValueError):
    """The program speaks of "the" object where there is none, or several."""


def answer(program: str, scene: Scene) -> str:
    value = evaluate(program, scene)
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)


def evaluate(program: str, scene: Scene) -> Any:
    """The value of a program or of a branch: a set of objects, an object, or an answer."""
    values: list[Any] = []
    for module, inputs in to_nodes(program):
        values.append(_apply(module, [values[source] for source in inputs], scene))
    return values[-1]


def _apply(module: str, inputs: list[Any], scene: Scene) -> Any:
    objects, (function, literal) = scene["objects"], split_module(module)
    verb, _, attribute = function.partition("_")
    match verb, inputs:
        case "scene", []:
            return set(range(len(objects)))
        case "filter", [members]:
            return {member for member in members if objects[member][attribute] == literal}
        case "unique", [members]:
            if len(members) != 1:
                raise IllPosed(f"{len(members)} objects fit where one must")
            return min(members)
        case "relate", [anchor]:
            return set(scene["relationships"][literal][anchor])
        case "same", [anchor]:
            value = objects[anchor][attribute]
            return {at for at, other in enumerate(objects) if other[attribute] == value} - {anchor}
        case "query", [member]:
            return objects[member][attribute]
        case "equal", [first, second]:
            return first == second
    return _PLAIN[function](*inputs)
