"""Judges epochs and teachers on training questions that were set aside."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from torch import nn

from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.evaluation.baselines import Priors, holdout_scores
from vqa_cl.models.base import Network
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.runtime import Runtime

SELECTIONS = ("auto", "last", "accuracy", "balanced")
Candidate = dict[str, Any]  # An `epoch`, its `scores`, and the `states` of its weights.


def candidate(epoch: int, scores: Mapping[str, float], *parts: nn.Module) -> Candidate:
    states = [deepcopy(part.state_dict()) for part in parts]
    return {"epoch": epoch, "scores": dict(scores), "states": states}


@dataclass
class Holdout:
    split: Split
    priors: Priors
    select: str

    def scores(
        self, network: Network, vocabulary: Vocabulary, runtime: Runtime
    ) -> dict[str, float]:
        (found,) = (
            Evaluator({"hold-out": self.split}, vocabulary, runtime).predict(network).values()
        )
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
