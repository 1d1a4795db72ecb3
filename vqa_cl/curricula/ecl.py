"""Effective Curriculum Learning: easy to hard, without the samples of lowest value."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, paced_count
from vqa_cl.errors import Caution, require_choice, require_number


def softmax_entropy(logits: Tensor) -> Tensor:
    """Eq. 3, with the softmax as the predicted probabilities."""
    log_probabilities = logits.log_softmax(dim=1)
    return -(log_probabilities.exp() * log_probabilities).sum(dim=1)


def sigmoid_entropy(logits: Tensor) -> Tensor:
    """Eq. 3, with each answer's sigmoid as its predicted probability."""
    return -(logits.sigmoid() * torch.nn.functional.logsigmoid(logits)).sum(dim=1)


ENTROPIES = {"softmax": softmax_entropy, "sigmoid": sigmoid_entropy}


def lowest(values: NDArray[np.float32], count: int) -> NDArray[np.bool_]:
    """A mask of the `count` lowest values; of equal values, the earlier sample is lower."""
    mask = np.zeros(len(values), dtype=bool)
    mask[np.argsort(values, kind="stable")[:count]] = True
    return mask


class ECL(Curriculum):
    """With `q = 0` nothing is dropped, which is the paper's CL."""

    def __init__(self, p: float = 0.1, q: float = 0.1, entropy: str = "softmax") -> None:
        require_number("curriculum.p", p, 0, 1)
        require_number("curriculum.q", q, 0, 1)
        require_choice("curriculum.entropy", entropy, ENTROPIES)
        self.p, self.q, self.entropy = p, q, entropy

    def check(self, answers: Sequence[str], epochs: int) -> None:
        if self.q * epochs >= 1:
            warnings.warn(
                f"With curriculum.q={self.q}, ECL drops every sample by epoch {epochs}. Lower "
                f"curriculum.q to well under 1/{epochs}, or use curriculum=cl.",
                Caution,
                stacklevel=2,
            )

    def plan(self, epoch: Epoch) -> Plan:
        size = len(epoch.pool)
        loss, entropy = epoch.score(ENTROPIES[self.entropy])
        easy = lowest(loss, paced_count(self.p, epoch.number, size))
        low_value = lowest(entropy, paced_count(self.q, epoch.number, size))
        reasons = {"too_hard": ~easy, "low_value": easy & low_value}
        cut = {"loss": loss[easy], "entropy": entropy[low_value]}
        return Plan(
            order=epoch.rng.permutation(np.flatnonzero(easy & ~low_value)),
            notes={name: int(mask.sum()) for name, mask in reasons.items()},
            reasons=reasons,
            scores={"loss": loss, "entropy": entropy},
            thresholds={name: float(below.max()) for name, below in cut.items() if len(below)},
            why_empty=(
                f"all {easy.sum():,} samples of lowest loss are among the {low_value.sum():,} of "
                "lowest entropy; lower curriculum.q or raise curriculum.p"
                if easy.any()
                else "curriculum.p=0 admits no sample"
            ),
        )


class CL(ECL):
    """Easy to hard, with no sample dropped. It needs no uncertainty."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p, q=0)
