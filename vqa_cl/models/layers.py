"""Layers that several networks share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.errors import UserError


class NormedLinear(nn.Module):
    """A linear layer with weight normalisation over the whole weight tensor."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        start = nn.Linear(inputs, outputs)
        self.direction = nn.Parameter(start.weight.detach())
        self.gain = nn.Parameter(start.weight.detach().norm())
        self.bias = start.bias
        self.fixed: Tensor | None = None  # See `fixed_weights`.

    @property
    def weight(self) -> Tensor:
        """The direction, scaled to the length `gain`."""
        if self.fixed is not None:
            return self.fixed
        return _Normalised.apply(self.direction, self.gain)

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight, self.bias)


class _Normalised(torch.autograd.Function):
    """Torch's own weight normalisation would give the whole tensor to one thread."""

    @staticmethod
    def forward(ctx: Any, direction: Tensor, gain: Tensor) -> Tensor:
        ctx.save_for_backward(direction, gain)
        return direction * (gain * inner(direction, direction).rsqrt())

    @staticmethod
    def backward(ctx: Any, *given: Any) -> tuple[Tensor, Tensor]:
        direction, gain = ctx.saved_tensors
        (gradient,) = given
        inverse = inner(direction, direction).rsqrt()
        of_gain = inner(gradient, direction) * inverse
        scale = gain * inverse
        return (gradient * scale).addcmul_(direction, -of_gain * inverse * scale), of_gain


def inner(first: Tensor, second: Tensor) -> Tensor:
    """The sum of the two tensors' products. Autocast leaves it in float32."""
    return first.flatten().dot(second.flatten())


@contextmanager
def fixed_weights(network: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Normalise and convert the weights once, for a pass that does not change them."""
    layers = [layer for layer in network.modules() if isinstance(layer, NormedLinear)]
    try:
        for layer in layers:
            layer.fixed = layer.weight.detach().to(dtype)
        yield
    finally:
        for layer in layers:
            layer.fixed = None


class FC(NormedLinear):
    """A weight-normalised linear layer and a ReLU."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs).relu_()


class AnswerHead(nn.Module):
    """UpDn's classifier: from (samples, hidden) to a logit for each answer."""

    def __init__(self, hidden: int, answers: int, dropout: float) -> None:
        super().__init__()
        self.hidden = FC(hidden, 2 * hidden)
        self.dropout = nn.Dropout(dropout)
        self.output = NormedLinear(2 * hidden, answers)

    def forward(self, joint: Tensor) -> Tensor:
        return self.output(self.dropout(self.hidden(joint)))


def add_dropout(network: nn.Module, share: float) -> None:
    """Raise the network's `last_dropout` by `share`. A later call replaces an earlier one."""
    layer = getattr(network, "last_dropout", None)
    if layer is not None:
        own = vars(network).setdefault("_own_dropout", layer.p)
        layer.p = own + (1 - own) * share
    elif share:
        raise UserError(
            "regularizer=dropout needs the network to have an nn.Dropout called last_dropout."
        )


def projected(features: Tensor, width: int) -> Tensor:
    """(samples, any) -> (samples, width), by a fixed random projection, which keeps angles."""
    return (features @ _projection(features.shape[1], width).to(features.device)).float()


@cache
def _projection(inputs: int, width: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).standard_normal((inputs, width), np.float32))
