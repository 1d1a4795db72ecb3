"""What the hold-out decides: how long a stage trains, and which of its models is kept.

Under `epochs=auto`, a stage trains at its full rate for as long as the hold-out's score rises. That
is three quarters of it. In the last quarter, `decay=late` lowers the rate to 0.
"""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from statistics import harmonic_mean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vqa_cl.data.samples import Split
from vqa_cl.evaluation.metric import question_accuracy
from vqa_cl.evaluation.results import Predictions, measure_of

Scores = dict[str, float]
State = dict[str, Any]
# An `epoch`, its `scores`, and the `states` of its weights. A blend has its share as `blend`.
Candidate = dict[str, Any]
# How far a blend lies from the model before fine-tuning towards the last epoch. Such a model is
# often better than both (Wortsman et al., 2022).
BLENDS = (0.85, 0.7, 0.55, 0.4, 0.25)
# At the full rate.
LEAST_STEPS = 500
LEAST_EPOCHS = 7
MOST_EPOCHS = 90
TINY_SET_EPOCHS = 24  # A set of a few batches does not need LEAST_STEPS.
LEAST_RISE = 0.5  # In points.


def candidate(epoch: int, scores: Mapping[str, float], *parts: nn.Module) -> Candidate:
    """An epoch's scores, with a copy of its weights."""
    states = [deepcopy(part.state_dict()) for part in parts]
    return {"epoch": epoch, "scores": dict(scores), "states": states}


def blended(start: Candidate, end: Candidate, share: float) -> list[State]:
    """The states that lie that `share` of the way from the network of `start` to that of `end`."""
    network, *others = end["states"]
    return [blended_state(start["states"][0], network, share), *others]


def blended_state(start: State, end: State, share: float) -> State:
    """The weights that lie that `share` of the way from `start` to `end`."""
    state = dict(end)
    for name, value in end.items():
        if isinstance(value, Tensor) and value.is_floating_point():
            state[name] = torch.lerp(start[name].to(value), value, share)
    return state


@dataclass
class Holdout:
    """Training questions that were set aside, to judge epochs and teachers by."""

    split: Split
    weights: NDArray[np.float64]  # See `shifted_weights`.
    select: str
    refits: bool = False  # Whether the chosen model's stage will be run again with these questions.

    def scores(self, found: Predictions) -> Scores:
        """The plain `accuracy`, the `robust` one under other priors, and their harmonic mean."""
        percent = 100 * question_accuracy(found.questions, found.answers)
        plain = float(percent.mean())
        robust = float(np.average(percent, weights=self.weights))
        return {
            "accuracy": plain,
            "robust": robust,
            "balanced": float(harmonic_mean([plain, robust])),
        }

    @property
    def measure(self) -> str:
        """The name of the score that counts."""
        return measure_of(self.select)

    def merit(self, scores: Mapping[str, float]) -> float:
        """The one score that counts."""
        return scores[self.measure]

    def beats(self, scores: Mapping[str, float], other: Candidate | None, by: float = 0) -> bool:
        """Whether the scores are ahead of the other model's by more than `by` points."""
        return other is None or self.merit(scores) > self.merit(other["scores"]) + by

    def choose(
        self,
        best: Candidate,
        last: Candidate,
        start: Candidate | None = None,
        blends: Sequence[Candidate] = (),
    ) -> Candidate:
        """`start` is the model before fine-tuning, and is among those that `best` is the best of.

        The best of many models is partly luck. So under `auto` and `robust`, an earlier epoch must
        be ahead by more than the standard error of a score. So must a blend before a refit, since
        it would learn less from the hold-out than `start` would.
        """
        if self.select in ("accuracy", "balanced"):
            return self._best_of([best, *blends])
        base = start or last
        kept = last if self._improves(last, base) else base
        margin = self._error(base) if self.refits else 0
        clear = [one for one in blends if self._improves(one, base, margin)]
        kept = self._best_of([kept, *clear])
        is_ahead = self.beats(best["scores"], kept, self._error(kept))
        return best if is_ahead and self._improves(best, base) else kept

    @property
    def blends(self) -> Sequence[float]:
        """The shares to try. `robust` tries none, since a blend gives back some of its gain."""
        return () if self.select == "robust" else BLENDS

    def _best_of(self, candidates: Sequence[Candidate]) -> Candidate:
        return max(candidates, key=lambda one: self.merit(one["scores"]))

    def _improves(self, one: Candidate, base: Candidate, by: float = 0) -> bool:
        """`auto` gives up no plain accuracy."""
        if self.select == "auto" and one["scores"]["accuracy"] < base["scores"]["accuracy"]:
            return False
        return self.beats(one["scores"], base, by)

    def _error(self, one: Candidate) -> float:
        percent = self.merit(one["scores"])
        return math.sqrt(percent * max(100 - percent, 0) / len(self.split.questions))


def least_epochs(samples: int, batch_size: int) -> int:
    """A network learns the priors first, so its curve says little before this many epochs."""
    steps = math.ceil(samples / batch_size)
    return min(max(math.ceil(LEAST_STEPS / steps), LEAST_EPOCHS), TINY_SET_EPOCHS)


def planned_epochs(curve: Sequence[float], least: int) -> int:
    """The stage's length, given the hold-out's score after each epoch so far."""
    steady = least
    while steady < MOST_EPOCHS and steady <= len(curve) and _still_rises(curve[:steady]):
        steady += 1
    return steady + math.ceil(steady / 3)


def _still_rises(curve: Sequence[float]) -> bool:
    """Whether the last quarter of the curve, and at least two epochs, beat all before."""
    recent = max(len(curve) // 4, 2)
    return max(curve[-recent:]) >= max(curve[:-recent]) + LEAST_RISE
