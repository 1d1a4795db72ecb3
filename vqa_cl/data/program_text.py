"""Programs as people write them: with brackets, or as a row of functions."""

import re
from collections.abc import Iterator, Mapping, Sequence

from vqa_cl.data import programs

# A row of functions does not show how many inputs each takes. These are CLEVR's, whatever their
# literal, and those of the layouts in ronghanghu/n2nmn.
_USUAL = {
    **{programs.split_module(module)[0]: inputs for module, inputs in programs.ARITY.items()},
    **dict.fromkeys(("_find", "_scene"), 0),
    **dict.fromkeys(("_filter", "_findsameproperty", "_transform"), 1),
    **dict.fromkeys(("_answer", "_count", "_describe", "_exist"), 1),
    **dict.fromkeys(("_and", "_or", "_equalnum", "_morethan", "_lessthan", "_sameproperty"), 2),
}
_TOKEN = re.compile(r"(?:[^\s(),\[\]]|\[[^\[\]]*\])+|[^\s,]")
_LITERAL = re.compile(r"\[[^\[\]]*\]")
_NO_COMMA = re.compile(r"(?:\)|[^\s(,]\s)\s*([^\s(),]+)")
HOW_TO_STATE = "write it with brackets, as in is(green, left_of(red)), or its inputs, as in is/2"


def from_text(text: str, known: Mapping[str, int] | None = None) -> str:
    """`(is green (left_of red))`, `is(green, left_of(red))`, or a row in prefix or postfix order.

    `known` has the inputs of a trained model's modules. Raises ValueError as `from_nodes` does.
    """
    tokens = _TOKEN.findall(text.lower())
    if stray := {"[", "]"} & {*tokens}:
        raise ValueError(f"has a {min(stray)} without its partner")
    programs.require_size(sum(token not in "()" for token in tokens))
    if not {"(", ")"} & {*tokens}:
        return from_row(tokens, known)
    modules = list(_bracketed(tokens))
    if tokens[0] != "(" and (gap := _NO_COMMA.search(_LITERAL.sub("", text))):
        raise ValueError(f"has no comma before {gap[1]:.60}, and a name cannot hold a space")
    if tokens[0] == "(" and re.search(r"[^\s(),]\(", _LITERAL.sub("", text)):
        raise ValueError("mixes two notations: write either (is a b) or is(a, b)")
    return programs.from_prefix(modules)


def from_row(tokens: Sequence[str], known: Mapping[str, int] | None = None) -> str:
    programs.require_size(len(tokens))
    modules = [_with_inputs(token, known) for token in tokens]
    if programs.arity(modules[0]) or not programs.arity(modules[-1]):
        return programs.from_prefix(modules)
    waiting: list[list[str]] = []  # Only in postfix order does a leaf come first.
    for module in modules:
        if (start := len(waiting) - programs.arity(module)) < 0:
            raise ValueError(f"is in postfix order, and lacks an input of {module}")
        waiting[start:] = [[module, *(inner for branch in waiting[start:] for inner in branch)]]
    if len(waiting) > 1:
        raise ValueError(f"is in postfix order, and ends with {len(waiting)} results, not one")
    return programs.from_prefix(waiting[0])


def _with_inputs(token: str, known: Mapping[str, int] | None) -> str:
    name, inputs = programs.name_and_arity(token)
    if known is not None and (inputs := known.get(name)) is None:
        raise programs.unknown_function(name, list(known))
    if inputs is None and (inputs := _USUAL.get(programs.split_module(name)[0])) is None:
        unknown = programs.unknown_function(name, programs.MODULES)
        raise ValueError(f"{unknown}. For a function of your own, {HOW_TO_STATE}")
    return programs.module_named(name, inputs)


def _bracketed(tokens: list[str]) -> Iterator[str]:
    """Both notations list their functions in prefix order, so only the inputs must be counted."""
    names: list[str] = []
    inputs: list[int] = []
    open_calls: list[int] = []
    name_follows = tokens[0] == "("  # As in (count scene), not count(scene).
    for before, token, after in zip(["(", *tokens], tokens, [*tokens[1:], ")"], strict=False):
        if token == "(":
            if (after if name_follows else before) in "()":
                raise ValueError("has a bracket with no function")
            open_calls.append(len(names) - (not name_follows))
        elif token == ")":
            if not open_calls:
                raise ValueError("has a ) without its partner")
            open_calls.pop()
        else:
            if callers := [call for call in open_calls if call < len(names)]:
                inputs[callers[-1]] += 1
            elif names:
                raise ValueError(f"goes on with {token:.60} after its last bracket")
            names.append(token)
            inputs.append(0)
    if open_calls:
        raise ValueError("has a ( without its partner")
    for token, count in zip(names, inputs, strict=True):
        name, stated = programs.name_and_arity(token)
        if name != token and stated != count:
            raise ValueError(f"gives {token:.60} {count} inputs")
        yield programs.module_named(name, count)
