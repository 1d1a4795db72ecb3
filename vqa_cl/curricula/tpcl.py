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
BINS, HIGHEST_LOSS = 101, 100


def histograms(losses: NDArray[np.float32], types: NDArray[Any]) -> NDArray[np.float64]:
    """(types, bins): how each type's losses are spread. `types` are numbered from 0."""
    count = types.max() + 1
    ranges = [(0, count), (0, HIGHEST_LOSS)]
    found = np.histogram2d(types, losses.clip(0, HIGHEST_LOSS), (count, BINS), ranges)[0]
    return found / found.sum(axis=1, keepdims=True)


def difficulty(spreads: NDArray[np.float64]) -> NDArray[np.float64]:
    """From (epochs, types, bins): the weighted earth mover's distances from epoch to epoch."""
    # On a line, that distance is the area between the two cumulative distributions.
    areas = np.abs(np.diff(spreads.cumsum(axis=2), axis=0)).sum(axis=2) * HIGHEST_LOSS / BINS
    return np.array(WEIGHTS[len(WEIGHTS) - len(areas) :]) @ areas


def stage_of(number: int, last: int) -> int:
    """0 is the warm-up. A run of under seven epochs leaves stages out, but not the last."""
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
        self.ranking: list[int] = []
        self.sorts = not self.mixed

    def rounds_within(self, steps: int) -> int:
        return len(SHARES) * (len(WEIGHTS) + 1)

    def plan(self, epoch: Epoch) -> Plan:
        if epoch.pool.question_type is None:
            raise UserError("TPCL ranks the question types. Give the sampler `types=` or `text=`.")
        present, types = np.unique(epoch.pool.question_type, return_inverse=True)
        before, stage = (stage_of(n, epoch.last) for n in (epoch.number - 1, epoch.number))
        if before < len(SHARES) - 1:
            latest = histograms(epoch.score().loss, types)
            self.spreads = [*self.spreads[-len(WEIGHTS) :], latest]
        if stage > before:
            hardness = difficulty(np.array(self.spreads)) if stage else np.zeros(len(present))
            signed = -hardness if self.order == "hard" else hardness
            self.ranking = np.argsort(signed, kind="stable").tolist()
        count = min(math.floor(SHARES[stage] * len(present)) + 1, len(present))
        place = np.argsort(self.ranking)[types]
        order = epoch.rng.permutation(np.flatnonzero(place < count))
        if not self.mixed:
            order = order[np.argsort(place[order], kind="stable")]
        return Plan(order, {"stage": stage, "types": count})

    def state_dict(self) -> dict[str, Any]:
        return {"spreads": [*map(torch.tensor, self.spreads)], "ranking": self.ranking}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.spreads, self.ranking = [s.numpy() for s in state["spreads"]], state["ranking"]
