"""A budget of steps, cut into equal rounds.

A curriculum chooses the samples of each round. The round takes just as many as fill its steps, so
every curriculum trains for the same number of steps, at the same learning rates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.base import Plan
from vqa_cl.runtime.device import generator
from vqa_cl.storage.progress import EpochRecord


def is_marked(number: int, rounds: int, times: int) -> bool:
    """Whether round `number` is one of `times` evenly spread ones, of which the last is one."""
    return number * times // rounds > (number - 1) * times // rounds


def _spent(done: Sequence[EpochRecord]) -> dict[str, Any]:
    """The samples so far, and how often that was around the circle of `Budget._next`."""
    return done[-1]["spent"] if done else {"samples": 0, "laps": 0.0}


@dataclass(frozen=True)
class Budget:
    """How many steps a stage takes, and how they are shared among its rounds."""

    batches: int
    batch_size: int
    rounds: int
    seed: int
    # For one epoch that is cut into rounds: its number of samples. A round then takes those that
    # have been seen least, so that each comes once if the curriculum admits it in time.
    one_pass: int | None = None

    @property
    def samples(self) -> int:
        """How many samples all its steps take."""
        return self.one_pass or self.batches * self.batch_size

    def room(self, done: Sequence[EpochRecord]) -> int:
        """How many samples the next round takes. It makes up for any round that had none."""
        due = math.ceil(self.batches * (len(done) + 1) / self.rounds)
        return min(due * self.batch_size, self.samples) - _spent(done)["samples"]

    def share(self, done: Sequence[EpochRecord], samples: float) -> float:
        """The part of the budget that is spent after that many samples of the next round."""
        return (_spent(done)["samples"] + samples) / self.samples

    def filled(
        self,
        plan: Plan,
        done: Sequence[EpochRecord],
        replayed: int = 0,
        visits: NDArray[np.float32] | None = None,
    ) -> tuple[Plan, dict[str, Any]]:
        """The plan, repeated or thinned out to fit the next round, and what is then spent."""
        room = self.room(done) - replayed
        before = _spent(done)
        size = len(plan.order)
        if not size:
            return plan, before
        if self.one_pass and visits is not None:
            rest = self._least_seen(plan.order, room % size, visits)
        else:
            rest = self._next(plan.order, room % size, before["laps"])
        places = np.concatenate([np.tile(np.arange(size), room // size), rest])
        weights = None if plan.weights is None else plan.weights[places]
        samples = before["samples"] + replayed + room
        laps = before["laps"] + room / size
        plan = replace(plan, order=plan.order[places], weights=weights)
        return plan, {"samples": samples, "laps": laps}

    def _least_seen(
        self, order: NDArray[np.int64], count: int, visits: NDArray[np.float32]
    ) -> NDArray[np.int64]:
        """The places in `order` of `count` samples with the fewest visits, in a random choice."""
        turns = generator(self.seed, "turns", 0).random(len(visits))
        return np.sort(np.lexsort((turns[order], visits[order]))[:count])

    def _next(self, order: NDArray[np.int64], count: int, laps: float) -> NDArray[np.int64]:
        """The places in `order` of the `count` samples whose turn it is.

        All samples stand in one random circle, and each round goes on where the last one stopped.
        So plain training takes every sample once before it takes any twice.
        """
        turns = generator(self.seed, "turns", 0).random(order.max() + 1)
        circle = np.argsort(turns[order], kind="stable")
        return np.sort(np.roll(circle, -round(laps * len(order)))[:count])
