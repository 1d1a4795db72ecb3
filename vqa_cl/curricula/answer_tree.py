"""Answers from coarse to fine: the trees of AnswerH-CL."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from vqa_cl.errors import UserError

MAX_DEPTH = 20


class Branch(NamedTuple):
    name: str
    opens: int  # The round from which its children are told apart. Training starts in round 0.
    children: "Tree"


Tree = Sequence[Branch | str]


def leaves(tree: Tree) -> Iterator[str]:
    for node in tree:
        yield from [node] if isinstance(node, str) else leaves(node.children)


def branches(tree: Tree) -> Iterator[Branch]:
    for node in tree:
        if isinstance(node, Branch):
            yield node
            yield from branches(node.children)


def groups_in_round(tree: Tree, round_: int, answers: Sequence[str]) -> NDArray[np.int64]:
    """Each answer's group, numbered from 0: the highest node above it that is still closed."""

    def closed(nodes: Tree) -> Iterator[list[str]]:
        for node in nodes:
            if isinstance(node, Branch) and node.opens <= round_:
                yield from closed(node.children)
            else:
                yield list(leaves([node]))

    group_of = {answer: group for group, members in enumerate(closed(tree)) for answer in members}
    return np.unique([group_of[answer] for answer in answers], return_inverse=True)[1]


def tree_of_types(answers: Sequence[str]) -> Tree:
    """Yes/no opens first; then number, into 0, 1 and many, and other; then many."""
    yes_no = [answer for answer in answers if answer in ("yes", "no")]
    numbers = [answer for answer in answers if re.fullmatch(r"\d+(\.\d+)?", answer)]
    others = sorted(set(answers) - {*yes_no, *numbers})
    few = [number for number in numbers if number in ("0", "1")]
    many = Branch("many", 3, [number for number in numbers if number not in few])
    return [
        Branch("yes/no", 1, yes_no),
        Branch("number", 2, [*few, many]),
        Branch("other", 2, others),
    ]


def renamed(tree: Tree, name: Callable[[str], str]) -> Tree:
    return [
        name(node)
        if isinstance(node, str)
        else node._replace(children=renamed(node.children, name))
        for node in tree
    ]


def read_answer_tree(path: Path) -> Tree:
    """From YAML: a list whose entries are answers, or nodes with children."""
    try:
        # This loader gives only text, so that `yes` and `2` stay answers.
        document = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split()):.200}") from error
    met: set[str] = set()

    def children(listed: object, where: str, above: int, depth: int) -> Tree:
        if not (isinstance(listed, list) and listed) or depth > MAX_DEPTH:
            raise UserError(
                f"{where} should be a list of answers and nodes, at most {MAX_DEPTH} levels deep."
            )
        return [child(entry, where, above, depth) for entry in listed]

    def child(entry: object, where: str, above: int, depth: int) -> Branch | str:
        if not isinstance(entry, dict):
            # Checked here too, so that YAML's aliases cannot blow a small file up.
            if (answer := _text(entry, "answer", where)) in met:
                raise UserError(f"{path} names the answer '{answer}' twice. Keep one.")
            met.add(answer)
            return answer
        node = {key.strip().lower(): value for key, value in entry.items()}
        name = _text(node.get("name"), "name for a node", where)
        where = f"{path}, node '{name}'"
        opens = _text(node.get("opens"), "round in which it opens", where)
        if not opens.isdecimal() or int(opens) < above:
            raise UserError(f"{where}: 'opens' must be a whole number from {above}, not {opens}.")
        below = children(node.get("children"), where, int(opens), depth + 1)
        return Branch(name, int(opens), below)

    return children(document, str(path), 0, 1)


def _text(value: object, what: str, where: str) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise UserError(f"{where} has no {what}. Fill it in, or remove the entry.")
    return re.sub(r"^(\d+)\.0+$", r"\1", value.strip())
