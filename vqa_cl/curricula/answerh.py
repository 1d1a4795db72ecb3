"""AnswerH-CL (Askarian et al., 2021): coarse answers first, then finer ones."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan
from vqa_cl.errors import UserError, require_number, some

CLEVR_TREE = Path(str(files("vqa_cl.conf") / "answer_trees" / "clevr.yaml"))
MAX_DEPTH = 20


class Branch(NamedTuple):
    """An inner node of the answer tree: a group of answers that is split in some round."""

    name: str
    opens: int  # The round from which its children are told apart. Training starts in round 0.
    children: "Tree"


Tree = Sequence[Branch | str]


def least_step(number: int, deadline: int, steps: int) -> int:
    """How many of the `steps` rounds must be over by epoch `number` to end all by `deadline`."""
    if number >= deadline:
        return steps
    return max(min(steps - (deadline - number), steps * (number - 1) // (deadline - 1)), 0)


class AnswerHierarchy(Curriculum):
    """Teaches groups of answers first, and splits the groups round by round.

    A round ends when training accuracy changes by more than the share `threshold` in an epoch, or
    after `patience` epochs. All answers are told apart by the share `leaves_by` of the epochs.

    Example:
        CurriculumSampler(AnswerHierarchy(patience=2), len(data), epochs=10, answers=names)
    """

    groups_answers = True

    def __init__(
        self,
        tree: str | None = None,
        threshold: float = 0.05,
        patience: int = 3,
        leaves_by: float = 0.5,
    ) -> None:
        require_number("curriculum.threshold", threshold, 0)
        require_number("curriculum.patience", patience, 1)
        require_number("curriculum.leaves_by", leaves_by, 0, 1)
        self.source = tree
        self.given = read_answer_tree(Path(str(tree))) if tree else None
        self.threshold = threshold
        self.patience = patience
        self.leaves_by = leaves_by
        self.step = 0  # How many rounds have ended.
        self.age = 0  # The epochs trained in this round.
        self.accuracy: float | None = None  # An epoch ago, over this round's groups.

    def tree(self, answers: Sequence[str]) -> Tree:
        """The tree to use: the user's, else CLEVR's if it has all answers, else one by type."""
        if self.given:
            self.given = renamed(self.given, getattr(answers, "normalise", str.lower))
            twice = [name for name, n in Counter(leaves(self.given)).items() if n > 1]
            if twice:
                raise UserError(f"{self.source} names the answer '{twice[0]}' twice. Keep one.")
        tree = self.given or read_answer_tree(CLEVR_TREE)
        missing = sorted(set(answers) - set(leaves(tree)))
        if missing and self.given:
            raise UserError(
                f"curriculum.tree={self.source} lacks {len(missing):,} of the training set's "
                f"answers: {some(missing)}. Give each a place in it."
            )
        return tree_of_types(answers) if missing else tree

    def check(self, answers: Sequence[str], epochs: int) -> None:
        if not answers:
            raise UserError("AnswerH groups the answers by name. Give the sampler `answers=`.")
        self.tree(answers)

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def plan(self, epoch: Epoch) -> Plan:
        """Take all samples, with the answers grouped as the current round has them."""
        tree = self.tree(epoch.answers)
        rounds = sorted({0, *(branch.opens for branch in branches(tree))})
        levels = [groups_in_round(tree, round_, epoch.answers) for round_ in rounds]
        last = len(rounds) - 1
        notes: dict[str, Any] = {}
        deadline = math.ceil(Fraction(str(self.leaves_by)) * epoch.last)
        step = least_step(epoch.number, deadline, last)
        if epoch.pool.targets is None:  # In a user's own loop, only time ends a round.
            reached = self.step + 1 if self.age >= self.patience else self.step
            step = min(max(step, reached), last)
        elif epoch.number > 1 and self.step < last:
            predicted, true = self._top_answers(epoch)
            accuracies = [float((groups[predicted] == groups[true]).mean()) for groups in levels]
            notes["train_accuracy"] = 100 * accuracies[self.step]
            reached = self.step + 1 if self._round_is_over(accuracies[self.step]) else self.step
            step = max(step, reached)
            self.accuracy = accuracies[step]
        self.age = self.age + 1 if step <= self.step else 1
        self.step = max(step, self.step)
        groups = levels[self.step]
        round_ = rounds[self.step]
        notes |= {
            "round": round_,
            "open_nodes": [branch.name for branch in branches(tree) if branch.opens <= round_],
            "answer_groups": groups.max() + 1,
        }
        order = epoch.rng.permutation(len(epoch.pool))
        return Plan(order, notes, groups=groups if self.step < last else None)

    def _round_is_over(self, accuracy: float) -> bool:
        before = self.accuracy
        changed = before is not None and abs(accuracy - before) > self.threshold * before
        return changed or self.age >= self.patience

    def _top_answers(self, epoch: Epoch) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Each sample's predicted answer and its true answer."""
        predicted = epoch.score(lambda logits: logits.argmax(dim=1).float()).statistic
        return predicted.astype(np.int64), epoch.pool.targets.top

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "age": self.age,
            "accuracy": self.accuracy,
            "tree": repr(self.given),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["tree"] != repr(self.given):
            raise UserError(
                f"curriculum.tree={self.source} has changed since the run was saved. "
                "Put it back as it was."
            )
        self.step = state["step"]
        self.age = state["age"]
        self.accuracy = state["accuracy"]


def leaves(tree: Tree) -> Iterator[str]:
    """Every answer in the tree."""
    for node in tree:
        yield from [node] if isinstance(node, str) else leaves(node.children)


def branches(tree: Tree) -> Iterator[Branch]:
    """Every inner node of the tree, each before its children."""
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
    """A tree for any answers, by their type.

    Yes/no opens first; then number, into 0, 1 and many, and other; then many.
    """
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
    """A copy of the tree with `name` applied to each answer."""
    return [
        name(node)
        if isinstance(node, str)
        else node._replace(children=renamed(node.children, name))
        for node in tree
    ]


def read_answer_tree(path: Path) -> Tree:
    """Read a tree from YAML: a list whose entries are answers, or nodes with children."""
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
            answer = _text(entry, "answer", where)
            if answer in met:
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
