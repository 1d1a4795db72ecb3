"""Paced curricula (Wu, Dyer and Neyshabur, 2021): a fixed order, admitted at a fixed pace."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, Pool, ReferenceSource
from vqa_cl.curricula.length import lengths
from vqa_cl.errors import UserError, require_choice, require_number

LEAST_SAMPLES = 256
ROUNDS = 40
STEEPNESS = 10
# From the share of the ramp that is done, to the share of the remaining samples that is in.
PACINGS: dict[str, Callable[[float], float]] = {
    "linear": lambda done: done,
    "quadratic": lambda done: done**2,
    "root": math.sqrt,
    "exponential": lambda done: math.expm1(STEEPNESS * done) / math.expm1(STEEPNESS),
    "logarithmic": lambda done: 1 + math.log(done + math.exp(-STEEPNESS)) / STEEPNESS,
    "step": math.floor,
}


def interleaved(order: NDArray[np.int64], classes: NDArray[Any]) -> NDArray[np.int64]:
    """`order` with each class spread evenly over it, so that any first part has their balance."""
    _, codes, counts = np.unique(classes[order], return_inverse=True, return_counts=True)
    place = np.empty(len(order))
    place[np.argsort(codes, kind="stable")] = np.concatenate(
        [(np.arange(n) + 0.5) / n for n in counts]
    )
    return order[np.argsort(place, kind="stable")]


def admitted(size: int, done: float, start: float, ramp: float, pacing: str) -> int:
    """How many of `size` samples are in, once the share `done` of the run is over."""
    grown = PACINGS[pacing](min(done / ramp, 1))
    count = int(size * (start + (1 - start) * grown) + 1e-6)
    return min(max(count, LEAST_SAMPLES), size)


@dataclass
class Paced(Curriculum):
    """Starts with the share `start` of the samples, and has all after the share `ramp` of the run.

    conf/curriculum/paced.yaml describes the other settings.

    Example:
        CurriculumSampler(Paced(pacing="root"), len(data), epochs=10, reference=difficulties)
    """

    pacing: str = "linear"
    start: float = 0.2
    ramp: float = 0.8
    order: str = "easy"
    difficulty: str = "reference"
    table: str | None = None
    balance: bool = True
    reference_epochs: int | None = None

    def __post_init__(self) -> None:
        require_choice("curriculum.pacing", self.pacing, PACINGS)
        require_choice("curriculum.order", self.order, ("easy", "hard", "random"))
        require_choice("curriculum.balance", str(self.balance).lower(), ("true", "false"))
        require_number("curriculum.start", self.start, 0, 1)
        require_number("curriculum.ramp", self.ramp, 1e-9)
        if self.table and self.difficulty in ("reference", "length"):
            raise UserError("Name the column of curriculum.table in curriculum.difficulty.")
        if self.order != "random" and self.difficulty != "length":
            column = None if self.difficulty == "reference" else str(self.difficulty)
            self.reference_source = ReferenceSource(self.reference_epochs, column, self.table)
        self._seed: int | None = None  # It breaks ties, and decides the random order.
        self._ranking: NDArray[np.int64] | None = None

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def rounds_within(self, steps: int) -> int:
        return ROUNDS

    def admitted(self, done: float, size: int) -> int:
        """How many samples are in, once the share `done` of the run is over."""
        return admitted(size, done, self.start, self.ramp, self.pacing)

    def plan(self, epoch: Epoch) -> Plan:
        """Take as many samples from the front of the ranking as the pace admits."""
        if self._seed is None:
            self._seed = int(epoch.rng.integers(2**31))
        if self._ranking is None:
            self._ranking = self._ranked(epoch)
        count = self.admitted((epoch.number - 1) / epoch.last, len(epoch.pool))
        return Plan(epoch.rng.permutation(self._ranking[:count]), {"admitted": count})

    def _ranked(self, epoch: Epoch) -> NDArray[np.int64]:
        ranking = np.random.default_rng(self._seed).permutation(len(epoch.pool))
        if self.order == "random":
            return ranking
        values = lengths(epoch.pool) if epoch.reference is None else epoch.reference
        ranking = ranking[np.argsort(values[ranking], kind="stable")]  # Ties stay shuffled.
        classes = _classes(epoch.pool) if self.balance else None
        if classes is not None:
            ranking = interleaved(ranking, classes)
        return ranking if self.order == "easy" else ranking[::-1]

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self._seed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._seed = state["seed"]
        self._ranking = None


def _classes(pool: Pool) -> NDArray[Any] | None:
    """Each sample's top answer, or in a user's own loop its kind."""
    if pool.targets is not None:
        return pool.targets.top
    return None if pool.kind is None else pool.kind.codes
