"""The learning rate's warm-up and decay.

A curriculum chooses an epoch's size only when the epoch starts, so the number of steps is not known
in advance. The schedule therefore goes by `progress`: each epoch is an equal share of the stage,
however many samples it has.
"""

import math
from collections.abc import Callable

import numpy as np

from vqa_cl.curricula.base import Plan

DECAYS: dict[str, Callable[[float], float]] = {
    "none": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "late": lambda done: min(4 * (1 - done), 1.0),  # Linear, over the last quarter.
}


def lr_factor(progress: float, warmup: float, decay: str) -> float:
    """It rises from 0 to 1 over the share `warmup` of the stage, and then decays to 0."""
    if progress < warmup:
        return progress / warmup
    return DECAYS[decay]((progress - warmup) / (1 - warmup or 1))


def planned_factor(plan: Plan, position: int) -> float:
    """The curriculum's own factor, for the step that starts at `plan.order[position]`."""
    points = np.linspace(0, len(plan.order), len(plan.lr_factors))
    return float(np.interp(position, points, plan.lr_factors))
