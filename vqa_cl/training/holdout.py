"""Keeps the epoch that scores best on training images that were set aside."""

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

SELECTIONS = ("last", "accuracy", "balanced")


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

    def better(
        self,
        best: dict[str, Any] | None,
        epoch: int,
        scores: Mapping[str, float],
        *parts: nn.Module,
    ) -> dict[str, Any] | None:
        """`best`, or a copy of `parts` if they score higher. Of equals, the earlier stays."""
        if self.select == "last" or (best and scores[self.select] <= best["scores"][self.select]):
            return best
        states = [deepcopy(part.state_dict()) for part in parts]
        return {"epoch": epoch, "scores": dict(scores), "states": states}
