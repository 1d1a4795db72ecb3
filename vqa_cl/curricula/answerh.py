"""AnswerH-CL (Askarian et al., 2021): coarse answers first, then finer ones."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.answer_tree import (
    Tree,
    branches,
    groups_in_round,
    leaves,
    read_answer_tree,
    renamed,
    tree_of_types,
)
from vqa_cl.curricula.base import Curriculum, Epoch, Plan
from vqa_cl.errors import UserError, require_number, some

CLEVR_TREE = Path(str(files("vqa_cl.conf") / "answer_trees" / "clevr.yaml"))


def least_step(number: int, deadline: int, steps: int) -> int:
    """How many of the `steps` openings epoch `number` needs, to have them all by `deadline`."""
    if number >= deadline:
        return steps
    return max(min(steps - (deadline - number), steps * (number - 1) // (deadline - 1)), 0)


class AnswerHierarchy(Curriculum):
    """A round ends once training accuracy changes by more than `threshold` of its last value
    between two epochs, or after `patience` epochs, or when the leaves would otherwise not be
    reached by the share `leaves_by` of all epochs.
    """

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
        self.threshold, self.patience, self.leaves_by = threshold, patience, leaves_by
        self.step = 0  # How many rounds have ended.
        self.age = 0  # The epochs trained in this round.
        self.accuracy: float | None = None  # An epoch ago, over this round's groups.

    def tree(self, answers: Sequence[str]) -> Tree:
        """The user's; else CLEVR's if it has all the answers; else one of answer types."""
        if self.given:
            self.given = renamed(self.given, getattr(answers, "normalise", str.lower))
            if twice := [name for name, n in Counter(leaves(self.given)).items() if n > 1]:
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

    def plan(self, epoch: Epoch) -> Plan:
        tree = self.tree(epoch.answers)
        rounds = sorted({0, *(branch.opens for branch in branches(tree))})
        levels = [groups_in_round(tree, round_, epoch.answers) for round_ in rounds]
        last, notes = len(rounds) - 1, dict[str, Any]()
        deadline = math.ceil(Fraction(str(self.leaves_by)) * epoch.last)
        step = least_step(epoch.number, deadline, last)
        if epoch.pool.targets is None:  # In a user's own loop, only time ends a round.
            step = min(max(step, self.step + (self.age >= self.patience)), last)
        elif epoch.number > 1 and self.step < last:
            predicted, true = self._top_answers(epoch)
            accuracies = [float((groups[predicted] == groups[true]).mean()) for groups in levels]
            notes["train_accuracy"] = 100 * accuracies[self.step]
            step = max(step, self.step + self._round_is_over(accuracies[self.step]))
            self.accuracy = accuracies[step]
        self.age = self.age + 1 if step <= self.step else 1
        self.step = max(step, self.step)
        groups, round_ = levels[self.step], rounds[self.step]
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
        """The network's and the targets', for each sample."""
        predicted = epoch.score(lambda logits: logits.argmax(dim=1).float()).statistic
        targets = epoch.pool.targets
        true = targets.answers[np.arange(len(predicted)), targets.scores.argmax(axis=1)]
        return predicted.astype(np.int64), true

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
        self.step, self.age, self.accuracy = state["step"], state["age"], state["accuracy"]
