"""What the hold-out decides: how long a stage trains, and which of its epochs is kept.

Under `epochs=auto`, a stage trains at its full rate for as long as the hold-out's score rises. That
is three quarters of it. In the last quarter, `decay=late` lowers the rate to 0.
"""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from torch import nn

from vqa_cl.data.samples import Split
from vqa_cl.evaluation.baselines import Priors, holdout_scores
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.checkpoint import Checkpoint

Candidate = dict[str, Any]  # An `epoch`, its `scores`, and the `states` of its weights.
LEAST_STEPS, LEAST_EPOCHS, MOST_EPOCHS = 500, 7, 90  # At the full rate.
TINY_SET_EPOCHS = 24  # A set of a few batches does not need LEAST_STEPS.
LEAST_RISE = 0.5  # In points.


def candidate(epoch: int, scores: Mapping[str, float], *parts: nn.Module) -> Candidate:
    states = [deepcopy(part.state_dict()) for part in parts]
    return {"epoch": epoch, "scores": dict(scores), "states": states}


@dataclass
class Holdout:
    """Training questions that were set aside, to judge epochs and teachers by."""

    split: Split
    priors: Priors
    select: str

    def scores(self, model: Checkpoint, runtime: Runtime) -> dict[str, float]:
        (found,) = model.predict({"hold-out": self.split}, runtime).values()
        return holdout_scores(found.questions, found.answers, self.priors)

    @property
    def measure(self) -> str:
        """The score that counts."""
        return "accuracy" if self.select == "accuracy" else "balanced"

    def merit(self, scores: Mapping[str, float]) -> float:
        return scores[self.measure]

    def beats(self, scores: Mapping[str, float], other: Candidate | None, by: float = 0) -> bool:
        return other is None or self.merit(scores) > self.merit(other["scores"]) + by

    def choose(self, best: Candidate, last: Candidate, start: Candidate | None) -> Candidate:
        """`start` is the model before fine-tuning, and is among those that `best` is the best of.

        The best of many epochs is partly luck. So `auto` takes the last epoch, or `start` if that
        is as good, unless `best` is ahead by more than the standard error of a score.
        """
        if self.select != "auto":
            return best
        plain = start if start and not self.beats(last["scores"], start) else last
        percent = self.merit(plain["scores"])
        error = math.sqrt(percent * max(100 - percent, 0) / len(self.split.questions))
        return best if self.beats(best["scores"], plain, by=error) else plain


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
