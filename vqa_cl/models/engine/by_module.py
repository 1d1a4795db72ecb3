"""Runs a batch of programs one module at a time, in as few calls as possible.

A module runs several times a step on a few samples each. A weight gradient is slow to compute on
so few, so all its calls share one.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

Uses = list[tuple[Tensor, Tensor]]  # Each call's input and the gradient of its output.


class Graph(NamedTuple):
    """Nodes are numbered from 0, the images' stems first, and follow their inputs."""

    stems: int
    nodes: list[tuple[int, tuple[int, ...]]]  # The module and the inputs of each other node.
    results: list[int]  # Each program's last node.


class Call(NamedTuple):
    """One module on several nodes."""

    module: int
    nodes: list[int]
    inputs: list[tuple[int, ...]]  # For each node.


def graph_of(
    programs: Sequence[Sequence[int]], images: Sequence[int], stems: int, arities: Sequence[int]
) -> Graph:
    """`programs` are padded rows of modules in prefix order, each about one of `stems` images.

    A branch that occurs several times on one image is computed once.
    """
    numbers: dict[tuple[int, tuple[int, ...]], int] = {}
    results, padding = [], len(arities)
    for program, image in zip(programs, images, strict=True):
        stack: list[int] = []
        for module in reversed(program):
            if module < padding:
                arity = arities[module]
                inputs = (
                    (stack.pop(), stack.pop()) if arity == 2 else (stack.pop() if arity else image,)
                )
                stack.append(numbers.setdefault((module, inputs), stems + len(numbers)))
        results.append(stack.pop())
    return Graph(stems, list(numbers), results)


def in_few_calls(graph: Graph) -> list[Call]:
    """Always call the module that has the largest share of its remaining nodes ready."""
    stems, nodes, _ = graph
    users: list[list[int]] = [[] for _ in range(stems + len(nodes))]
    lacking, remaining = [0] * len(users), Counter[int]()
    for number, (module, inputs) in enumerate(nodes, start=stems):
        lacking[number] = len(inputs)
        remaining[module] += 1
        for source in inputs:
            users[source].append(number)
    ready: dict[int, list[int]] = {}
    calls: list[Call] = []
    done = list(range(stems))
    while True:
        for user in (user for number in done for user in users[number]):
            lacking[user] -= 1
            if not lacking[user]:
                ready.setdefault(nodes[user - stems][0], []).append(user)
        if not ready:
            return calls
        module = max(ready, key=lambda module: len(ready[module]) / remaining[module])
        done = ready.pop(module)
        remaining[module] -= len(done)
        calls.append(Call(module, done, [nodes[number - stems][1] for number in done]))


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
