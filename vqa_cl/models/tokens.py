"""The one scorer of generated text, for `model=vlm` and for the Trainer."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vqa_cl.curricula.base import Statistic
from vqa_cl.curricula.ecl import softmax_entropy


class Judged(NamedTuple):
    """Each is (samples,). Only the loss has a gradient."""

    loss: Tensor
    entropy: Tensor
    correct: Tensor  # From 0 to 1.


def score_tokens(
    logits: Tensor, wanted: Tensor, counted: Tensor, entropy: Statistic = softmax_entropy
) -> Judged:
    """Each sample's means over its tokens, so that a long reply is not hard for its length.

    `logits` (tokens, vocabulary) and `wanted` (tokens,) have a row for each true entry of
    `counted` (samples, length).
    """
    logits = logits.float()
    losses = functional.cross_entropy(logits, wanted, reduction="none")
    return token_means(counted, losses, entropy(logits.detach()), logits.argmax(dim=1) == wanted)


def token_means(counted: Tensor, *columns: Tensor) -> Judged:
    """Each column has a value for every true entry of `counted`, (samples, length)."""
    empty = torch.zeros_like(counted, dtype=torch.float32)
    counts = counted.sum(dim=1).clamp_min(1)
    sums = (empty.masked_scatter(counted, column.float()).sum(dim=1) for column in columns)
    return Judged(*(total / counts for total in sums))
