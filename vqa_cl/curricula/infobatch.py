"""InfoBatch (Qin et al., 2024): leave out some well-learnt samples, and weigh up the others."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan
from vqa_cl.errors import require_number

FIRST_SCORE = 3.0  # What the official code gives a sample before its first visit.
LEAST_KEPT = 0.1


class InfoBatch(Curriculum):
    """Leaves out the share `prune` of the samples whose latest loss is below the mean.

    The rest of those weigh more, so the expected gradient stays that of the whole pool. After the
    share `delta` of the epochs, nothing is left out.

    Example:
        CurriculumSampler(InfoBatch(prune=0.5), len(data), epochs=10)
    """

    def __init__(self, prune: float = 0.5, delta: float = 0.875) -> None:
        require_number("curriculum.prune", prune, 0, 1)
        require_number("curriculum.delta", delta, 0, 1)
        self.keep = max(1 - Fraction(str(prune)), Fraction(str(LEAST_KEPT)))
        self.delta = delta
        self.scores = np.zeros(0, np.float32)

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def plan(self, epoch: Epoch) -> Plan:
        """Prune well-learnt samples at random, and weigh up the well-learnt ones that stay."""
        size = len(epoch.pool)
        if not len(self.scores):
            self.scores = np.full(size, FIRST_SCORE, np.float32)
        if epoch.number > Fraction(str(self.delta)) * epoch.last:
            return Plan(epoch.rng.permutation(size), {"pruned": 0})
        mean = self.scores.mean(dtype=np.float64)
        learnt = self.scores < mean
        pruned = np.zeros(size, bool)
        shuffled = epoch.rng.permutation(np.flatnonzero(learnt))
        pruned[shuffled[math.floor(self.keep * len(shuffled)) :]] = True
        order = epoch.rng.permutation(np.flatnonzero(~pruned))
        weights = np.where(learnt[order], float(1 / self.keep), 1.0)
        return Plan(order, {"pruned": pruned.sum()}, reasons={"pruned": pruned}, weights=weights)

    def observe(self, plan: Plan, losses: NDArray[np.float32]) -> None:
        """Remember each sample's latest loss."""
        self.scores[plan.order] = losses

    def state_dict(self) -> dict[str, Any]:
        return {"scores": torch.tensor(self.scores)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scores = state["scores"].numpy().copy()
