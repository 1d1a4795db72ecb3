"""Losses of logits against targets, in float32: (samples, answers) twice -> (samples,)."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

Criterion = Callable[[Tensor, Tensor], Tensor]


def bce(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy, summed over answers."""
    logits = logits.float()
    return (functional.softplus(logits) - logits * targets).sum(dim=1)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy under a softmax over the answers."""
    return functional.cross_entropy(logits.float(), targets, reduction="none")


def sparse_loss(logits: Tensor, answers: Tensor, scores: Tensor, softmax: bool) -> Tensor:
    """`cross_entropy` or `bce`, for targets that are 0 but for the `scores` of some `answers`."""
    if softmax:
        chosen = logits.log_softmax(dim=1).gather(1, answers)
        return -chosen.where(scores > 0, 0).mul(scores).sum(dim=1)
    # The two large terms go first, so that an easy sample's tiny loss keeps its digits.
    large = logits.relu().sum(dim=1) - (logits.gather(1, answers) * scores).sum(dim=1)
    return large + logits.abs().neg_().exp_().log1p_().sum(dim=1)


def coarsened(criterion: Criterion, groups: Tensor, count: int) -> Criterion:
    """`criterion` over `count` groups of answers; `groups` gives each answer's.

    A group's logit is the log-sum-exp of its members', and its target their largest. Under a
    softmax the loss is then minus the log of the probability summed over the true group.
    """

    def largest(values: Tensor) -> Tensor:
        start = values.new_full((len(values), count), -torch.inf)
        return start.scatter_reduce(1, groups.expand_as(values), values, "amax")

    def loss(logits: Tensor, targets: Tensor) -> Tensor:
        logits = logits.float()
        peaks = largest(logits.detach())
        sums = torch.zeros_like(peaks).index_add(1, groups, (logits - peaks[:, groups]).exp())
        return criterion(peaks + sums.log(), largest(targets))

    return loss


def target_entropy(scores: NDArray[np.float32], *, softmax: bool) -> NDArray[np.float32]:
    """The loss of a perfect prediction: the entropy of each row of sparse target `scores`."""
    found = []
    for block in np.array_split(scores, len(scores) // 2**16 + 1):
        targets = torch.tensor(block).clamp(0, 1)
        if softmax:
            terms = -targets.xlogy(targets / targets.sum(dim=1, keepdim=True).clamp_min(1e-12))
        else:
            terms = -targets.xlogy(targets) - (1 - targets).xlogy(1 - targets)
        found.append(terms.sum(dim=1))
    return torch.cat(found).numpy()
