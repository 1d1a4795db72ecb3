"""TPCL (Akl et al., 2025): each question type is a task, and the hardest tasks come first."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan
from vqa_cl.errors import UserError, require_choice

SHARES = (1, 0.1, 0.3, 0.5, 0.7, 0.9, 1)  # Of the types, in the warm-up and in each stage.
WEIGHTS = (0.1, 0.1, 0.3, 0.5)  # Of a type's last four changes, the latest last.
BINS = 101
HIGHEST_LOSS = 100
EDGES = np.linspace(0, HIGHEST_LOSS, BINS + 1)  # The official ones, for a sum over many answers.
FINE_EDGES = np.concatenate([[0], np.geomspace(1e-4, HIGHEST_LOSS, 400)])  # For any smaller scale.
Values = NDArray[np.float64]


def histograms(losses: NDArray[np.float32], types: NDArray[Any], edges: Values = EDGES) -> Values:
    """(types, bins): how each type's losses are spread. `types` are numbered from 0."""
    bins = np.arange(types.max() + 2), edges
    found = np.histogram2d(types, losses.clip(0, HIGHEST_LOSS), bins)[0]
    return found / found.sum(axis=1, keepdims=True)


def difficulty(spreads: Values, edges: Values = EDGES) -> Values:
    """Each question type's difficulty: how much the spread of its losses still changes.

    It is a weighted sum of earth mover's distances between the `spreads`, (epochs, types, bins).
    """
    # On a line, that distance is the area between the two cumulative distributions.
    areas = np.abs(np.diff(spreads.cumsum(axis=2), axis=0)) @ np.diff(edges)
    return np.array(WEIGHTS[len(WEIGHTS) - len(areas) :]) @ areas


def stage_of(number: int, last: int) -> int:
    """The stage that epoch `number` of `last` belongs to.

    0 is the warm-up. A run of under seven epochs leaves stages out, but not the last.
    """
    return max(
        (number - 1) * len(SHARES) // last, (number - 1) * (len(SHARES) - 1) // max(last - 1, 1)
    )


@dataclass
class TPCL(Curriculum):
    """A warm-up on everything, and then six stages that take more and more of the question types.

    A type is hard if the spread of its losses still changes. The seven parts are equally long.

    Example:
        CurriculumSampler(TPCL(), len(data), epochs=35, score=losses, text=questions)
    """

    order: str = "hard"
    mixed: bool = False

    def __post_init__(self) -> None:
        require_choice("curriculum.order", self.order, ("hard", "easy"))
        require_choice("curriculum.mixed", str(self.mixed).lower(), ("true", "false"))
        self.spreads: list[NDArray[np.float64]] = []  # Before each of the last five epochs.
        self.fine_spreads: list[NDArray[np.float64]] = []
        self.ranking: list[int] = []
        self.sorts = not self.mixed

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def rounds_within(self, steps: int) -> int:
        return len(SHARES) * (len(WEIGHTS) + 1)

    def plan(self, epoch: Epoch) -> Plan:
        """Rank the question types when a stage begins, and take the stage's share of them."""
        if epoch.pool.question_type is None:
            raise UserError("TPCL ranks the question types. Give the sampler `types=` or `text=`.")
        present, types = np.unique(epoch.pool.question_type, return_inverse=True)
        before = stage_of(epoch.number - 1, epoch.last)
        stage = stage_of(epoch.number, epoch.last)
        if before < len(SHARES) - 1:
            losses = epoch.score().loss
            self.spreads = [*self.spreads[-len(WEIGHTS) :], histograms(losses, types)]
            fine = histograms(losses, types, FINE_EDGES)
            self.fine_spreads = [*self.fine_spreads[-len(WEIGHTS) :], fine]
        if stage > before:
            hardness = self._hardness(np.bincount(types)) if stage else np.zeros(len(present))
            signed = -hardness if self.order == "hard" else hardness
            self.ranking = np.argsort(signed, kind="stable").tolist()
        count = min(math.floor(SHARES[stage] * len(present)) + 1, len(present))
        place = np.argsort(self.ranking)[types]
        order = epoch.rng.permutation(np.flatnonzero(place < count))
        if not self.mixed:
            order = order[np.argsort(place[order], kind="stable")]
        return Plan(order, {"stage": stage, "types": count})

    def _hardness(self, counts: NDArray[np.int64]) -> Values:
        """If most losses share the first of the official bins, finer ones tell the types apart."""
        are_small = np.average(self.spreads[-1][:, 0], weights=counts) > 0.5
        if are_small and len(self.fine_spreads) > 1:
            return difficulty(np.array(self.fine_spreads), FINE_EDGES)
        return difficulty(np.array(self.spreads))

    def state_dict(self) -> dict[str, Any]:
        return {
            "spreads": [*map(torch.tensor, self.spreads)],
            "fine_spreads": [*map(torch.tensor, self.fine_spreads)],
            "ranking": self.ranking,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.spreads = [spread.numpy() for spread in state["spreads"]]
        self.fine_spreads = [spread.numpy() for spread in state.get("fine_spreads", ())]
        self.ranking = state["ranking"]
