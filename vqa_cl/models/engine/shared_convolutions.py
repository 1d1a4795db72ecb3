"""Convolutions that a step calls many times, with one weight gradient for all the calls.

A module of the engine runs several times a step on a few samples each, and a weight gradient is
slow to compute on so few.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Uses = list[tuple[Tensor, Tensor]]  # Each call's input and the gradient of its output.


class SharedConvolutions:
    """For one forward pass. Layers must have a bias, stride 1, and keep the size of their input."""

    def __init__(self) -> None:
        self._layers: dict[nn.Conv2d, tuple[Tensor, Tensor, Uses]] = {}

    def __call__(self, layer: nn.Conv2d, maps: Tensor) -> Tensor:
        if layer not in self._layers:
            uses: Uses = []
            weight, bias = _Weights.apply(layer.weight, layer.bias, uses, maps.dtype)
            self._layers[layer] = weight, bias, uses
        return _Call.apply(maps, *self._layers[layer])


class _Weights(torch.autograd.Function):
    """Every call depends on it, so its backward pass comes after theirs."""

    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, bias: Tensor, uses: Uses, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.uses, ctx.weight = uses, weight.detach().to(dtype)
        return ctx.weight.detach(), bias.detach().to(dtype)

    @staticmethod
    def backward(ctx: Any, *_: Any) -> tuple[Tensor | None, ...]:
        maps, gradient = (torch.cat(side) for side in zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        return *_gradients(gradient, maps, ctx.weight, of_input=False)[1:], None, None


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, uses: Uses) -> Tensor:
        ctx.uses = uses
        ctx.save_for_backward(maps, weight)
        return functional.conv2d(maps, weight, bias, padding=weight.shape[-1] // 2)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        (maps, weight), (gradient,) = ctx.saved_tensors, gradients
        ctx.uses.append((maps, gradient))
        return _gradients(gradient, maps, weight, of_input=True)[0], None, None, None


def _gradients(
    gradient: Tensor, maps: Tensor, weight: Tensor, of_input: bool
) -> tuple[Tensor, ...]:
    """Of input, weight and bias: only the first, or only the other two."""
    one, padding, wanted = [1, 1], [weight.shape[-1] // 2] * 2, [of_input, *[not of_input] * 2]
    return torch.ops.aten.convolution_backward(
        gradient, maps, weight, [len(weight)], one, padding, one, False, [0, 0], 1, wanted
    )
