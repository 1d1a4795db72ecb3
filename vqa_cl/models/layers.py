"""Layers that several networks share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.errors import UserError
from vqa_cl.models.int8 import LEAST_WEIGHTS, Int8Linear
from vqa_cl.runtime.fusing import fused


class NormedLinear(nn.Module):
    """A linear layer with weight normalisation over the whole weight tensor."""

    has_relu = False

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        start = nn.Linear(inputs, outputs)
        self.direction = nn.Parameter(start.weight.detach())
        self.gain = nn.Parameter(start.weight.detach().norm())
        self.bias = start.bias
        self.fixed: Tensor | None = None  # See `fixed_weights` for these two.
        self.in_int8: Int8Linear | None = None

    @property
    def weight(self) -> Tensor:
        if self.fixed is not None:
            return self.fixed
        return _Normalised.apply(self.direction, self.gain)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.in_int8:
            return self.in_int8(inputs, self.has_relu)
        outputs = functional.linear(inputs, self.weight, self.bias)
        return outputs.relu_() if self.has_relu else outputs


class _Normalised(torch.autograd.Function):
    """Torch's own weight normalisation would give the whole tensor to one thread."""

    @staticmethod
    def forward(ctx: Any, direction: Tensor, gain: Tensor) -> Tensor:
        ctx.save_for_backward(direction, gain)
        return direction * (gain * inner(direction, direction).rsqrt())

    @staticmethod
    def backward(ctx: Any, *given: Any) -> tuple[Tensor, Tensor]:
        (direction, gain), (gradient,) = ctx.saved_tensors, given
        inverse = inner(direction, direction).rsqrt()
        of_gain, scale = inner(gradient, direction) * inverse, gain * inverse
        return (gradient * scale).addcmul_(direction, -of_gain * inverse * scale), of_gain


def inner(first: Tensor, second: Tensor) -> Tensor:
    """Autocast leaves `dot` in float32."""
    return first.flatten().dot(second.flatten())


@contextmanager
def fixed_weights(network: nn.Module, dtype: torch.dtype, int8: bool) -> Iterator[None]:
    """Normalise and convert the weights once, for a pass that does not change them."""
    layers = [layer for layer in network.modules() if isinstance(layer, NormedLinear)]
    try:
        for layer in layers:
            weight = layer.weight.detach()
            if int8 and weight.numel() >= LEAST_WEIGHTS:
                layer.in_int8 = Int8Linear.of(weight, layer.bias)
            layer.fixed = weight.to(dtype)
        yield
    finally:
        for layer in layers:
            layer.fixed = layer.in_int8 = None


def relu_with_dropout_(values: Tensor, share: float) -> Tensor:
    """In place and on the CPU, without dropout's factor `1 / (1 - share)`.

    Torch's own dropout takes longer to draw its mask there than the layer before it takes to
    compute. No mask is kept, since ReLU passes no gradient through a value that was zeroed.
    """
    if share:
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        noise = source.random_raw(values.numel() // 4 + 1).view(np.uint16)[: values.numel()]
        kept = (noise >= round(share * 2**16)).view(np.uint8)
        _multiply(values.view(-1).detach(), torch.from_numpy(kept))
    return values.relu_()


@fused
def _multiply(values: Tensor, factors: Tensor) -> None:
    values.mul_(factors)


class FC(NormedLinear):
    has_relu = True


class AnswerHead(nn.Module):
    def __init__(self, hidden: int, answers: int, dropout: float) -> None:
        super().__init__()
        self.hidden = FC(hidden, 2 * hidden)
        self.dropout = nn.Dropout(dropout)
        self.output = NormedLinear(2 * hidden, answers)

    def forward(self, joint: Tensor) -> Tensor:
        if not (joint.is_cpu and self.training):
            return self.output(self.dropout(self.hidden(joint)))
        hidden = functional.linear(joint, self.hidden.weight, self.hidden.bias)
        share = self.dropout.p
        return self.output(relu_with_dropout_(hidden, share) / (1 - share or 1))


def add_dropout(network: nn.Module, share: float) -> None:
    """For `regularizer=dropout`, on its `last_dropout`. A later call replaces an earlier one."""
    layer = getattr(network, "last_dropout", None)
    if layer is not None:
        own = vars(network).setdefault("_own_dropout", layer.p)
        layer.p = own + (1 - own) * share
    elif share:
        raise UserError(
            "regularizer=dropout needs the network to have an nn.Dropout called last_dropout."
        )
