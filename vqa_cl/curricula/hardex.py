"""HardEx-CL (Askarian et al., 2021): train on the samples whose loss keeps changing."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan
from vqa_cl.errors import Caution, require_choice, require_number

Values = NDArray[np.float64]

EMBEDDING_WIDTH = 64
LANDMARKS = 1024
BLOCK = 8192
TEMPERATURE = 0.1
LONGEST_DEFAULT_CYCLE = 5
LR_POINTS = 65
CYCLES = (1, 1, 1, 2, 2, 4, 6, 10, 14, 18)  # DIHCL's, as multiples of the first.
ROUNDS = 22  # For a warm-up of 5, and the first seven cycles.
HARDNESS_NAMES = ("easy", "medium", "hard", "very_hard")
TAIL = 0.95
_STATE = ("hardness", "loss", "visits", "density", "bounds")


def density(features: NDArray[np.float32], rng: np.random.Generator) -> Values:
    """Each sample's sum of similarities, as in Eq. 3, estimated from 1,024 random samples."""
    points = torch.nn.functional.normalize(torch.from_numpy(features - features.mean(axis=0)))
    landmarks = points[rng.permutation(len(points))[:LANDMARKS]]
    sums = [
        (block @ landmarks.T).sub_(1).div_(TEMPERATURE).exp_().sum(dim=1)
        for block in points.split(BLOCK)
    ]
    return torch.cat(sums).clamp_min(1).double().numpy()  # Each is similar to itself.


def draw(
    weights: Values, count: int, rng: np.random.Generator, tau: float | None = None
) -> NDArray[np.int64]:
    """Draw `count` samples without replacement, by a softmax of `tau * weights / mean` (DIHCL).

    Without `tau`, each draw is in proportion to `weights`.
    """
    logits = np.log(weights.clip(1e-300)) if tau is None else tau * weights / weights.mean()
    # Each sample waits a random time, shorter for a larger weight. The first to arrive are drawn.
    arrivals = np.log(rng.exponential(size=len(weights))) - logits
    return rng.permutation(np.argsort(arrivals, kind="stable")[:count])


def hardness_bounds(hardness: Values) -> Values:
    """The three values that separate easy, medium, hard and very hard samples.

    The top 5% are very hard, and the range below them is cut into equal thirds.
    """
    return np.linspace(hardness.min(), np.quantile(hardness, TAIL), len(HARDNESS_NAMES))[1:]


def _shares(values: Values) -> Values:
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))


@dataclass
class HardExamples(Curriculum):
    """Draws a shrinking share of the samples, and favours those whose loss keeps changing.

    conf/curriculum/hardex.yaml describes the settings.

    Example:
        CurriculumSampler(HardExamples(warmup=2, cycle=2), len(data), epochs=10)
    """

    warmup: int | None = None
    cycle: int | None = None
    gamma: float = 0.95
    exploration: float = 0.001
    shrink: float = 0.9
    min_share: float = 0.3
    diversity: float = 1.0
    diversity_decay: float = 0.8
    favour: str = "rare"
    min_lr: float = 0.01
    tau: float | None = 20
    tau_decay: float = 0.8
    schedule: str = "dihcl"

    def __post_init__(self) -> None:
        for name in ("gamma", "shrink", "min_share", "diversity_decay", "min_lr", "tau_decay"):
            require_number(f"curriculum.{name}", getattr(self, name), 0, 1)
        for name in ("exploration", "diversity"):
            require_number(f"curriculum.{name}", getattr(self, name), 0)
        for name, low in (("warmup", 0), ("cycle", 1)):
            if getattr(self, name) is not None:
                require_number(f"curriculum.{name}", getattr(self, name), low, whole=True)
        if self.tau is not None:
            require_number("curriculum.tau", self.tau, 1)
        require_choice("curriculum.schedule", self.schedule, ("dihcl", "even"))
        self.sets_decay = self._as_dihcl = self.schedule == "dihcl"
        require_choice("curriculum.favour", self.favour, ("rare", "similar"))
        self.hardness = self.loss = self.visits = self.density = self.bounds = np.zeros(0)

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def rounds_within(self, steps: int) -> int:
        return ROUNDS

    def check(self, answers: Sequence[str], epochs: int) -> None:
        """Warn if the run ends within the warm-up."""
        if 0 < epochs <= self._lengths(epochs)[0]:
            warnings.warn(
                f"HardEx only warms up in {epochs} epochs, and never selects. Lower "
                "curriculum.warmup, or train for longer.",
                Caution,
                stacklevel=2,
            )

    def plan(self, epoch: Epoch) -> Plan:
        """Take all samples in the warm-up, and afterwards draw them by hardness and diversity."""
        size = len(epoch.pool)
        if not len(self.hardness):
            self.hardness = np.ones(size)
            self.loss = np.zeros(size)
            self.visits = np.zeros(size)
        cycle, position, length = self._place(epoch)
        angles = np.linspace(position, position + 1, LR_POINTS) * math.pi / length
        factors = (self.min_lr + (1 - self.min_lr) * (1 + np.cos(angles)) / 2).tolist()
        if not cycle:
            return Plan(epoch.rng.permutation(size), {"cycle": 0}, lr_factors=factors)
        if self._as_dihcl and not position and epoch.can_score:
            self._update(np.arange(size), epoch.score().loss)
        weight = self.diversity * self.diversity_decay ** (cycle - 1)
        if weight and not position and epoch.embed:
            self.density = density(epoch.embed(EMBEDDING_WIDTH), epoch.rng)
        if not len(self.density):  # A loop that gives no features gets no diversity term.
            weight = 0
        if not len(self.bounds):
            self.bounds = hardness_bounds(self.hardness)
        share = max(Fraction(str(self.shrink)) ** cycle, Fraction(str(self.min_share)))
        tau = None if self.tau is None else max(self.tau * self.tau_decay**cycle, 1)
        order = draw(self.weights(epoch.last, weight), math.ceil(share * size), epoch.rng, tau)
        counts = np.bincount(self.bounds.searchsorted(self.hardness[order]), minlength=4)
        mix = dict(zip(HARDNESS_NAMES, counts / max(len(order), 1), strict=True))
        why_empty = "curriculum.shrink and curriculum.min_share are 0"
        return Plan(order, {"cycle": cycle, **mix}, why_empty, lr_factors=factors)

    def weights(self, epochs: int, diversity: float) -> Values:
        """Each sample's weight in the draw.

        Normalised hardness under its upper confidence bound, plus the diversity term.
        """
        bonus = self.exploration * np.sqrt(math.log(epochs) / np.maximum(self.visits, 1))
        weights = _shares(self.hardness + bonus)
        if diversity:
            weights += diversity * _shares(self.density ** (-1 if self.favour == "rare" else 1))
        return weights

    def observe(self, plan: Plan, losses: NDArray[np.float32]) -> None:
        """Update the hardness of the samples that were trained on."""
        self._update(plan.order, losses)
        self.visits[plan.order] += 1

    def _update(self, seen: NDArray[np.int64], losses: NDArray[np.float32]) -> None:
        """Eq. 1 and 2. Before its first visit, a sample's loss counts as 0."""
        change = np.abs(losses - self.loss[seen])
        self.hardness[seen] = self.gamma * change + (1 - self.gamma) * self.hardness[seen]
        self.loss[seen] = losses

    def _lengths(self, epochs: int) -> tuple[int, int]:
        """The epochs of the warm-up, and those of the first cycle."""

        def default(parts: int) -> int:
            return min(LONGEST_DEFAULT_CYCLE, max(math.ceil(epochs / parts), 1))

        warmup = default(5) if self.warmup is None else self.warmup
        cycle = self.cycle or default(ROUNDS if self._as_dihcl else 5)
        return warmup, cycle

    def _place(self, epoch: Epoch) -> tuple[int, int, int]:
        """The epoch's cycle, where the warm-up is 0; its position from 0; the cycle's length."""
        length, first = self._lengths(epoch.last)
        cycle = start = 0
        while epoch.number > start + length:
            start += length
            length = first * (CYCLES[min(cycle, len(CYCLES) - 1)] if self._as_dihcl else 1)
            cycle += 1
        return cycle, epoch.number - 1 - start, min(length, epoch.last - start)

    def state_dict(self) -> dict[str, Any]:
        return {name: torch.tensor(getattr(self, name)) for name in _STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in _STATE:
            setattr(self, name, state[name].numpy().copy())
