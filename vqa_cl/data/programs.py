"""Programs. One is kept as its modules in prefix order: `count filter_color[red] scene`.

A module that is not one of CLEVR's ends in its number of inputs: `is/2 green/0 red/0`. People may
also write a program with brackets, or in postfix order.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from vqa_cl.errors import nearest

MAX_NODES = 128
ATTRIBUTES = {
    "size": ("large", "small"),
    "color": ("blue", "brown", "cyan", "gray", "green", "purple", "red", "yellow"),
    "material": ("metal", "rubber"),
    "shape": ("cube", "cylinder", "sphere"),
}
RELATIONS = ("behind", "front", "left", "right")
# The last nodes of each kind of question.
CATEGORIES = {
    "count": ("count",),
    "exist": ("exist",),
    "compare number": ("equal_integer", "greater_than", "less_than"),
    "query attribute": tuple(f"query_{attribute}" for attribute in ATTRIBUTES),
    "compare attribute": tuple(f"equal_{attribute}" for attribute in ATTRIBUTES),
}
CATEGORY_OF = {module: name for name, modules in CATEGORIES.items() for module in modules}
# The 40 modules, one for each function and literal, with the number of their inputs.
ARITY = {
    "scene": 0,
    **{f"filter_{name}[{value}]": 1 for name, values in ATTRIBUTES.items() for value in values},
    **{f"relate[{relation}]": 1 for relation in RELATIONS},
    **{f"same_{attribute}": 1 for attribute in ATTRIBUTES},
    **dict.fromkeys(("unique", "count", "exist", *CATEGORIES["query attribute"]), 1),
    **dict.fromkeys(("intersect", "union", *CATEGORIES["compare number"]), 2),
    **dict.fromkeys(CATEGORIES["compare attribute"], 2),
}
MODULES = tuple(ARITY)
_WITH_INPUTS = re.compile(r"(.+)/([0-9]{1,3})")
_TOKEN = re.compile(r"(?:[^\s(),\[\]]|\[[^\[\]]*\])+|[^\s,]")
_LITERAL = re.compile(r"\[[^\[\]]*\]")
_NO_COMMA = re.compile(r"(?:\)|[^\s(,]\s)\s*([^\s(),]+)")
HOW_TO_STATE = "write it with brackets, as in is(green, left_of(red)), or its inputs, as in is/2"


class Node(NamedTuple):
    """A step of a program as CLEVR lists it. The one that no other takes gives the answer."""

    module: str
    inputs: tuple[int, ...]  # Positions in the list.


def module_named(name: str, inputs: int) -> str:
    """A function's name as a module. Any but CLEVR's ends in its number of inputs."""
    return name if ARITY.get(name) == inputs else f"{'_'.join(name.split())}/{inputs}"


def name_and_arity(module: str) -> tuple[str, int | None]:
    """Split a module into its name and its number of inputs.

    The number of inputs is None unless the module states it or is one of CLEVR's.
    """
    stated = None if module in ARITY else _WITH_INPUTS.fullmatch(module)
    return (stated[1], int(stated[2])) if stated else (module, ARITY.get(module))


def arity(module: str) -> int:
    """The number of inputs that a module takes. Raises ValueError if that is unknown."""
    inputs = name_and_arity(module)[1]
    if inputs is None:
        raise unknown_function(module, MODULES)
    return inputs


def unknown_function(name: str, known: Sequence[str]) -> ValueError:
    """The error for a function that is not `known`, with the closest one that is."""
    suggestion = nearest(name[:60], known).removesuffix("?").lower()
    hint = f" ({suggestion[1:]}?)" if suggestion else ""
    return ValueError(f"has the unknown function '{name:.60}'{hint}")


def from_nodes(nodes: Sequence[Node], fixed: Mapping[str, int] = ARITY) -> str:
    """Turn a list of nodes into a program in prefix order.

    Raises ValueError, with the rest of a sentence about the program, if it is not sound.

    A function takes the inputs that it is given, unless `fixed` says how many it takes.
    """
    require_size(len(nodes))
    for position, (module, inputs) in enumerate(nodes):
        if len(inputs) != fixed.get(module, len(inputs)):
            raise ValueError(
                f"gives {module} (node {position}) {len(inputs)} inputs, and it takes "
                f"{fixed[module]}"
            )
        if not all(0 <= source < len(nodes) for source in inputs):
            raise ValueError(f"gives {module} (node {position}) an input that is not in it")
    unused = {*range(len(nodes))}.difference(*(node.inputs for node in nodes))
    root = min(unused) if len(unused) == 1 else len(nodes) - 1
    modules: list[str] = []
    left_out = {*range(len(nodes))}

    def visit(position: int, above: tuple[int, ...]) -> None:
        if position in above:
            raise ValueError(f"has a cycle through node {position}")
        left_out.discard(position)
        modules.append(module_named(nodes[position].module, len(nodes[position].inputs)))
        require_size(len(modules))  # A node that is used twice is written out twice.
        for source in nodes[position].inputs:
            visit(source, (*above, position))

    visit(root, ())
    # A list of CLEVR's own functions may have spare nodes before its last one.
    if left_out and not (root == len(nodes) - 1 and root in unused and {*modules} <= ARITY.keys()):
        raise ValueError(f"has node {min(left_out)}, which is not part of its result")
    return from_prefix(modules)


def from_prefix(modules: Sequence[str]) -> str:
    """Check and join modules in prefix order. Raises ValueError as `from_nodes` does."""
    require_size(len(modules))
    wanted = 1
    for module in modules:
        if not wanted:
            raise ValueError(f"is whole before {module}, so it is not in prefix order")
        wanted += arity(module) - 1
    if wanted:
        raise ValueError(f"lacks {wanted} of the inputs that its functions take")
    if modules[0] not in CATEGORY_OF and all(module in ARITY for module in modules):
        raise ValueError(f"has {modules[0]} as its last step, which gives no answer")
    return " ".join(modules)


def to_nodes(program: str) -> list[Node]:
    """Turn a program into a list of nodes, in which the last one gives the answer."""
    nodes: list[Node] = []
    waiting: list[int] = []
    for module in reversed(program.split()):
        nodes.append(Node(module, tuple(waiting.pop() for _ in range(arity(module)))))
        waiting.append(len(nodes) - 1)
    return nodes


def split_module(module: str) -> tuple[str, str]:
    """Split `filter_color[red]` into its function and its literal, which may be empty."""
    function, _, literal = module.removesuffix("]").partition("[")
    return function, literal


def last_step(program: str) -> str:
    """The name of the module that gives a program's answer."""
    return name_and_arity(program.partition(" ")[0])[0]


def require_size(count: int) -> None:
    """Raise ValueError if a program has no nodes, or too many."""
    if not 1 <= count <= MAX_NODES:
        raise ValueError(f"has {count:,} nodes, and the limit is 1 to {MAX_NODES}")


# A row of functions does not show how many inputs each takes. These are CLEVR's, whatever their
# literal, and those of the layouts in ronghanghu/n2nmn.
_USUAL = {
    **{split_module(module)[0]: inputs for module, inputs in ARITY.items()},
    **dict.fromkeys(("_find", "_scene"), 0),
    **dict.fromkeys(("_filter", "_findsameproperty", "_transform"), 1),
    **dict.fromkeys(("_answer", "_count", "_describe", "_exist"), 1),
    **dict.fromkeys(("_and", "_or", "_equalnum", "_morethan", "_lessthan", "_sameproperty"), 2),
}


def from_text(text: str, known: Mapping[str, int] | None = None) -> str:
    """Read a program in any notation that people may write.

    `(is green (left_of red))`, `is(green, left_of(red))`, or a row in prefix or postfix order.

    `known` has the inputs of a trained model's modules. Raises ValueError as `from_nodes` does.
    """
    tokens = _TOKEN.findall(text.lower())
    stray = {"[", "]"} & {*tokens}
    if stray:
        raise ValueError(f"has a {min(stray)} without its partner")
    require_size(sum(token not in "()" for token in tokens))
    if not {"(", ")"} & {*tokens}:
        return from_row(tokens, known)
    modules = list(_bracketed(tokens))
    without_literals = _LITERAL.sub("", text)
    gap = _NO_COMMA.search(without_literals) if tokens[0] != "(" else None
    if gap:
        raise ValueError(f"has no comma before {gap[1]:.60}, and a name cannot hold a space")
    if tokens[0] == "(" and re.search(r"[^\s(),]\(", without_literals):
        raise ValueError("mixes two notations: write either (is a b) or is(a, b)")
    return from_prefix(modules)


def from_row(tokens: Sequence[str], known: Mapping[str, int] | None = None) -> str:
    """Read a program from a row of functions in prefix or postfix order."""
    require_size(len(tokens))
    modules = [_with_inputs(token, known) for token in tokens]
    if arity(modules[0]) or not arity(modules[-1]):
        return from_prefix(modules)
    waiting: list[list[str]] = []  # Only in postfix order does a leaf come first.
    for module in modules:
        start = len(waiting) - arity(module)
        if start < 0:
            raise ValueError(f"is in postfix order, and lacks an input of {module}")
        waiting[start:] = [[module, *(inner for branch in waiting[start:] for inner in branch)]]
    if len(waiting) > 1:
        raise ValueError(f"is in postfix order, and ends with {len(waiting)} results, not one")
    return from_prefix(waiting[0])


def _with_inputs(token: str, known: Mapping[str, int] | None) -> str:
    name, inputs = name_and_arity(token)
    if known is not None:
        inputs = known.get(name)
        if inputs is None:
            raise unknown_function(name, list(known))
    if inputs is None:
        inputs = _USUAL.get(split_module(name)[0])
    if inputs is None:
        unknown = unknown_function(name, MODULES)
        raise ValueError(f"{unknown}. For a function of your own, {HOW_TO_STATE}")
    return module_named(name, inputs)


def _bracketed(tokens: list[str]) -> Iterator[str]:
    """The modules of a program that is written with brackets.

    Both notations list their functions in prefix order, so only the inputs must be counted.
    """
    names: list[str] = []
    inputs: list[int] = []
    open_calls: list[int] = []
    name_follows = tokens[0] == "("  # As in (count scene), not count(scene).
    for before, token, after in zip(["(", *tokens], tokens, [*tokens[1:], ")"], strict=False):
        if token == "(":
            if (after if name_follows else before) in "()":
                raise ValueError("has a bracket with no function")
            open_calls.append(len(names) if name_follows else len(names) - 1)
        elif token == ")":
            if not open_calls:
                raise ValueError("has a ) without its partner")
            open_calls.pop()
        else:
            callers = [call for call in open_calls if call < len(names)]
            if callers:
                inputs[callers[-1]] += 1
            elif names:
                raise ValueError(f"goes on with {token:.60} after its last bracket")
            names.append(token)
            inputs.append(0)
    if open_calls:
        raise ValueError("has a ( without its partner")
    for token, count in zip(names, inputs, strict=True):
        name, stated = name_and_arity(token)
        if name != token and stated != count:
            raise ValueError(f"gives {token:.60} {count} inputs")
        yield module_named(name, count)
