"""Original samples mixed into each epoch of fine-tuning, whatever the curriculum chose."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.base import Plan
from vqa_cl.training.feed import Feed


@dataclass(frozen=True)
class Replay:
    """The trainer's samples are the curriculum's `pool` and then `originals` more."""

    pool: Feed
    originals: int
    share: float  # Of the originals, in each epoch. Above 1 they repeat.

    def mixed_in(self, plan: Plan, rng: np.random.Generator) -> Plan:
        """The curriculum's samples keep their order and weights."""
        count = math.ceil(Fraction(str(self.share)) * self.originals)
        rounds = [rng.permutation(self.originals) for _ in range(math.ceil(self.share))]
        is_original = rng.permutation(count + len(plan.order)) < count
        order, weights = np.empty(len(is_original), np.int64), np.ones(len(is_original), np.float32)
        order[is_original] = len(self.pool.samples) + np.concatenate(rounds)[:count]
        order[~is_original] = plan.order
        if plan.weights is not None:
            weights[~is_original] = plan.weights
        return replace(plan, order=order, weights=None if plan.weights is None else weights)

    def left_out(self, plan: Plan, losses: NDArray[np.float32]) -> tuple[Plan, NDArray[np.float32]]:
        """The curriculum's own part of a mixed plan, and of its losses."""
        own = plan.order < len(self.pool.samples)
        weights = None if plan.weights is None else plan.weights[own]
        return replace(plan, order=plan.order[own], weights=weights), losses[own]
