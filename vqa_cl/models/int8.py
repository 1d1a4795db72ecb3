"""A linear layer in 8-bit integers, for long scoring passes on a CPU.

Each row of the weights and of the inputs has a scale of its own, so a sample's result does not
depend on the others in its batch.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from vqa_cl.runtime.fusing import fused

LEAST_WEIGHTS = 2**18  # A smaller layer would spend more on rounding than it saves.
TINY = 1e-20


class Int8Linear(NamedTuple):
    levels: Tensor  # (inputs, outputs), from -127 to 127.
    scales: Tensor  # (outputs,), like the next two.
    sums: Tensor  # Of the rounded weights.
    bias: Tensor

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor) -> "Int8Linear":
        scales = weight.abs().amax(dim=1).clamp_min(TINY) / 127
        levels = (weight / scales[:, None]).round_()
        return cls(levels.to(torch.int8).T, scales, levels.sum(dim=1) * scales, bias.detach())

    def __call__(self, inputs: Tensor, relu: bool) -> Tensor:
        levels, steps, middles = _rounded(inputs.flatten(0, -2))
        found = _restored(torch._int_mm(levels, self.levels), steps, middles, *self[1:], relu)
        return found.unflatten(0, inputs.shape[:-1])


@fused
def _rounded(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row as `levels * step + middle`, with its 256 levels from its least to its largest."""
    rows = rows.float()
    least = rows.amin(dim=1, keepdim=True)
    steps = (rows.amax(dim=1, keepdim=True) - least).clamp_min(TINY) / 255
    levels = ((rows - least) * (1 / steps)).round() - 128
    return levels.to(torch.int8), steps, least + 128 * steps


@fused
def _restored(
    products: Tensor,
    steps: Tensor,
    middles: Tensor,
    scales: Tensor,
    sums: Tensor,
    bias: Tensor,
    relu: bool,
) -> Tensor:
    found = products * steps * scales + middles * sums + bias
    return found.relu() if relu else found
