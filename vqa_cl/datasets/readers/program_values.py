"""A program as a file holds it: CLEVR's list of nodes, a list of functions, or text."""

import ast
import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

from vqa_cl.data import programs
from vqa_cl.data.program_text import from_text
from vqa_cl.data.programs import Node
from vqa_cl.datasets.readers import values
from vqa_cl.errors import UserError

_FUNCTION_KEYS = ("function", "type")  # The second is that of CLEVR's question generator.
_LITERAL_KEYS = ("value_inputs", "side_inputs", "args", "arguments", "value", "values")
_OTHERS = ("inputs", "output", "_output", "id", "index")
MAX_LENGTH = 50_000


def program_of(value: object) -> str:
    """Raises ValueError, with the rest of a sentence about the program, if it is not sound."""
    if isinstance(value, str) and value.strip():
        return _of_cell(value.strip())
    if value and isinstance(value, list) and all(isinstance(token, str) for token in value):
        return from_text(" ".join(value))
    if value and isinstance(value, list):
        return programs.from_nodes(listed_nodes(value), fixed={})
    raise ValueError("is missing, or neither text nor a list")


def bad_program(where: str, key: object, text: str, error: ValueError) -> UserError:
    return UserError(
        f'{where}: the program of question {key} ("{text:.80}") {error}. Mend or remove it.'
    )


@lru_cache(maxsize=2**14)
def _of_cell(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
    if not text.startswith("["):
        return from_text(text)
    with suppress(json.JSONDecodeError, RecursionError):
        return program_of(json.loads(text))
    try:
        listed = ast.literal_eval(text)  # As Python prints a list.
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("starts like a list, and cannot be read as one") from error
    return program_of(listed)


def listed_nodes(listed: object) -> tuple[Node, ...]:
    if not isinstance(listed, list):
        raise ValueError("is missing, or not a list")
    nodes = tuple(
        shrink_node(_as_in_clevr(node)) if isinstance(node, dict) else node for node in listed
    )
    if not all(isinstance(node, Node) for node in nodes):
        raise ValueError("has a node without a function, or whose inputs are not a list of numbers")
    return nodes  # type: ignore[return-value]


def _as_in_clevr(node: dict[str, Any]) -> dict[str, Any]:
    """A field that is not read could be what tells two functions apart, so it is refused."""
    filled = {values.column_name(k): v for k, v in node.items() if v not in (None, "", [])}
    function = filled.get("function") or filled.get("type")
    if function and (unread := sorted(filled.keys() - {*_FUNCTION_KEYS, *_LITERAL_KEYS, *_OTHERS})):
        raise ValueError(
            f"has a node with the unknown field {unread[0]}; a function's values, such as red, "
            "go under value_inputs"
        )
    given = [filled[key] for key in _LITERAL_KEYS if key in filled]
    literals = given[0] if given and isinstance(given[0], list) else given[:1]
    return {"function": function, "inputs": filled.get("inputs", []), "value_inputs": literals}


def shrink_node(entry: dict[str, Any]) -> object:
    """Make equal nodes one object while parsing: CLEVR's training set has 8 million nodes."""
    function = entry.get(_FUNCTION_KEYS[0]) or entry.get(_FUNCTION_KEYS[1])
    inputs = entry.get("inputs")
    literals = entry.get("value_inputs") or entry.get("side_inputs", [])
    if not (type(function) is str and type(inputs) is list and type(literals) is list):
        return entry
    if not all(type(source) is int for source in inputs) or _has_other_values(entry):
        return entry
    return _node(function, ",".join(map(str, literals)), tuple(inputs))


def _has_other_values(entry: dict[str, Any]) -> bool:
    return not entry.keys().isdisjoint(_LITERAL_KEYS[2:])


@lru_cache(maxsize=2**16)
def _node(function: str, literal: str, inputs: tuple[int, ...]) -> Node:
    module = f"{function.strip()}[{literal.strip()}]" if literal else function.strip()
    return Node(module.lower(), inputs)
