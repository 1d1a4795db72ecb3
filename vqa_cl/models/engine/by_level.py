"""Runs a batch of programs level by level, so that a step is a few hundred operations.

A 3 x 3 convolution is a matrix product over each cell's patch of nine cells. Every node of a level
brings its own module's weights to one batched product. The backward pass is written out, since
autograd would record several times as many operations.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl.models.engine.by_module import Graph

TAPS = 9
CHUNK = 8  # Nodes of one module whose weight gradient is one matrix product.
Index = NDArray[np.int64]
BLOCK_VALUES = {True: 2**17, False: 2**28}  # Of patches at once: in a CPU's cache, or on a GPU.


class Levels(NamedTuple):
    """Each map has a slot: 0 holds zeros, the stems follow, and then the nodes, level by level."""

    sizes: list[tuple[int, int]]  # Each level's number of nodes with one input, and with two.
    modules: Index  # This and the next two are by node, in the order of their slots.
    first: Index  # The slot of its first input.
    second: Index  # Of its second, or 0.
    results: Index  # The slot of each program's last node.


def levels_of(graph: Graph) -> Levels:
    """A node runs as late as it can, which gathers the two-input nodes in the last few levels."""
    stems = graph.stems
    height = [0] * (graph.stems + len(graph.nodes))
    for number in reversed(range(stems, len(height))):
        for source in graph.nodes[number - stems][1]:
            height[source] = max(height[source], height[number] + 1)
    modules, first, second = np.array([(m, *inputs, -1)[:3] for m, inputs in graph.nodes]).T
    heights = np.array(height[stems:])
    group = 2 * (heights.max() - heights) + (second >= 0)
    order = np.lexsort((modules, group))
    # The last entry turns -1, which stands for no input, into slot 0.
    slot = 1 + np.concatenate([np.arange(stems), stems + order.argsort(), [-1]])
    sizes = np.bincount(group, minlength=2 * heights.max() + 2).reshape(-1, 2).tolist()
    return Levels(
        [(unary, binary) for unary, binary in sizes],
        modules[order],
        slot[first[order]],
        slot[second[order]],
        slot[graph.results],
    )


def chunks_of(modules: Index, *columns: Index) -> Sequence[Index]:
    """The nodes in chunks of one module: each chunk's module, then `columns` padded with 0."""
    order = modules.argsort(kind="stable")
    counts = np.bincount(modules)
    chunks = -(-counts // CHUNK)
    padding = chunks * CHUNK - counts
    places = np.arange(len(order)) + (padding.cumsum() - padding)[modules[order]]
    padded = np.zeros((len(columns), chunks.sum() * CHUNK), np.int64)
    padded[:, places] = np.array(columns)[:, order]
    return [np.arange(len(counts)).repeat(chunks), *padded]


class Weights(NamedTuple):
    """One layer of every module that has it."""

    weight: Tensor  # (modules, outputs, taps * inputs)
    bias: Tensor  # (modules, 1, outputs)

    @classmethod
    def of(cls, layers: Sequence[torch.nn.Conv2d], dtype: torch.dtype) -> "Weights":
        """Stack the weights of those layers."""
        weight = torch.cat([layer.weight for layer in layers]).permute(0, 2, 3, 1)
        bias = torch.cat([layer.bias for layer in layers if layer.bias is not None])
        shape = len(layers), layers[0].out_channels
        return cls(weight.reshape(*shape, -1).to(dtype), bias.view(shape[0], 1, -1).to(dtype))


def run_levels(stems: Tensor, levels: Levels, joins: Index, layers: Sequence[Weights]) -> Tensor:
    """(stems, side, side, width) -> each program's last map.

    `layers` are the first and second convolutions and, if a module has two inputs, the
    projections. `joins` has each module's position among the projections.
    """
    flat = [tensor for layer in layers for tensor in layer]
    return _Levels.apply(stems, _Plan(levels, joins, stems), *flat)


class _Plan:
    """The indices that a step needs, on the device, and cut into levels."""

    def __init__(self, levels: Levels, joins: Index, stems: Tensor) -> None:
        self.device = stems.device
        self.cells = stems.shape[1] ** 2
        self.levels = levels
        self.start = 1 + len(stems)
        self.slots = self.start + len(levels.modules)
        self.whole = [unary + binary for unary, binary in levels.sizes]
        self.halves = [count for level in levels.sizes for count in level]
        self.joins = joins[levels.modules]
        pairs = np.stack([levels.first, levels.second], axis=1)
        sent = self.send(
            levels.modules, self.joins, levels.first, pairs, levels.results, _taps(stems.shape[1])
        )
        self.modules, self.projections, self.first, self.pairs, self.results, self._taps = sent
        patches = self.patches_of(torch.arange(self.start, self.slots, device=self.device))
        on_host = np.split(levels.modules, np.cumsum(self.whole)[:-1])
        self.each = [
            _Level(own, modules, Counter(listed.repeat(self.cells).tolist()))
            for (own, modules), listed in zip(
                self.by_level(patches, self.modules), on_host, strict=True
            )
        ]

    def send(self, *arrays: Index) -> list[Tensor]:
        """In one copy, for which the host does not wait."""
        joined = torch.from_numpy(np.concatenate([array.ravel() for array in arrays]))
        pinned = self.device.type == "cuda"
        joined = joined.pin_memory() if pinned else joined
        parts = joined.to(self.device, non_blocking=pinned).split([array.size for array in arrays])
        return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]

    def patches_of(self, slots: Tensor) -> Tensor:
        """The rows that make up each patch, where a row is a cell. Row 0 is the zero padding."""
        offset, stride = self._taps
        return torch.addcmul(offset, slots[:, None], stride).flatten()

    def by_level(self, *by_node: Tensor) -> list[tuple[Tensor, ...]]:
        """Cut tensors that go by node into each level's part."""
        scales = [len(tensor) // sum(self.whole) for tensor in by_node]
        cut = (t.split([n * k for n in self.whole]) for t, k in zip(by_node, scales, strict=True))
        return list(zip(*cut, strict=True))

    def by_arity(self, inputs: int, *by_node: Tensor) -> list[tuple[Tensor, ...]]:
        """The same for only the nodes with that many inputs."""
        return list(zip(*(t.split(self.halves)[inputs - 1 :: 2] for t in by_node), strict=True))


@cache
def _taps(side: int) -> Index:
    """For each cell's nine neighbours: its row within a map, and the rows between two maps."""
    numbers = np.pad(np.arange(side**2).reshape(side, side), 1, constant_values=-1)
    taps = np.lib.stride_tricks.sliding_window_view(numbers, (3, 3)).ravel()
    return np.stack([taps.clip(min=0), (taps >= 0) * side**2])


class _Kernels:
    def __init__(self, stacked: Tensor) -> None:
        """(modules, taps * inputs, outputs)"""
        self.stacked = stacked
        self.each = stacked.unbind()


class _Level(NamedTuple):
    patches: Tensor
    modules: Tensor  # Of each node.
    runs: Counter[int]  # The same on the host: each module in turn, and its number of cells.

    def add_convolved(self, rows: Tensor, kernels: _Kernels, out: Tensor) -> Tensor:
        """Adds to `out` the convolutions of the level's maps, whose cells are among `rows`."""
        patches = rows.index_select(0, self.patches)
        if not copies_are_slow(out.device):
            own = kernels.stacked.index_select(0, self.modules)
            return out.baddbmm_(patches.view(*out.shape[:2], -1), own)
        sizes = list(self.runs.values())
        parts = patches.view(-1, TAPS * out.shape[2]).split(sizes), out.flatten(0, 1).split(sizes)
        for module, part, target in zip(self.runs, *parts, strict=True):
            target.addmm_(part, kernels.each[module])
        return out


def copies_are_slow(device: torch.device) -> bool:
    """A CPU would rather make a call for each module than copy the weights for each node."""
    return device.type == "cpu"


def _side_by_side(maps: Tensor, pairs: Tensor) -> Tensor:
    """(nodes, cells, both inputs' channels)"""
    return maps[pairs].transpose(1, 2).flatten(2)


def _through_relu(gradient: Tensor, output: Tensor, out: Tensor) -> None:
    torch.ops.aten.threshold_backward.grad_input(gradient, output, 0, grad_input=out)


class _Levels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stems: Tensor, plan: _Plan, *layers: Tensor) -> Tensor:
        maps = stems.new_empty(3, plan.slots, plan.cells, stems.shape[-1])
        maps[:, 0] = 0
        # Each node's input, the output of its first convolution, and its own output.
        (inputs, hidden, outputs) = maps[:, plan.start :]
        rows = maps.flatten(1, 2).unbind()
        values = maps[2]
        values[1 : plan.start] = stems.flatten(1, 2)
        first, second = (_Kernels(weight.mT.contiguous()) for weight in layers[:4:2])
        for target, bias in zip((hidden, outputs), layers[1::2], strict=False):
            target.copy_(bias.index_select(0, plan.modules))
        for level, (x, h, y), (unary, source), (binary, pairs, joins) in zip(
            plan.each,
            plan.by_level(inputs, hidden, outputs),
            plan.by_arity(1, inputs, plan.first),
            plan.by_arity(2, inputs, plan.pairs, plan.projections),
            strict=True,
        ):
            torch.index_select(values, 0, source, out=unary)
            if len(binary):
                weight, bias = (tensor.index_select(0, joins) for tensor in layers[4:])
                torch.baddbmm(bias, _side_by_side(values, pairs), weight.mT, out=binary).relu_()
            level.add_convolved(rows[0], first, out=h).relu_()
            level.add_convolved(rows[1], second, out=y).add_(x).relu_()
        ctx.plan = plan
        ctx.save_for_backward(maps, *layers[::2])
        return values.index_select(0, plan.results).view(-1, *stems.shape[1:])

    @staticmethod
    def backward(ctx: Any, *given: Any) -> tuple[Tensor | None, ...]:
        plan = ctx.plan
        (maps, *weights) = ctx.saved_tensors
        (gradient,) = given
        # The gradients of the three kinds of map, each before its ReLU.
        found = torch.zeros_like(maps)
        of_values = found[2]
        rows = found.flatten(1, 2).unbind()
        of_values.index_add_(0, plan.results, gradient.flatten(1, 2))
        first, second = (_Kernels(_mirrored(weight)) for weight in weights[:2])
        (inputs, hidden, outputs) = maps[:, plan.start :]
        own = found[:, plan.start :].unbind()
        steps = zip(
            plan.each,
            plan.by_level(hidden, outputs, *own),
            plan.by_arity(1, own[0], plan.first),
            plan.by_arity(2, inputs, own[0], plan.pairs, plan.projections),
            strict=True,
        )
        for level, (h, y, dx, dh, dy), unary, binary in reversed(list(steps)):
            _through_relu(dy, y, out=dy)
            _through_relu(level.add_convolved(rows[2], second, out=dh), h, out=dh)
            level.add_convolved(rows[1], first, out=dx.copy_(dy))
            of_values.index_add_(0, unary[1], unary[0])
            x, dx, pairs, joins = binary
            if len(x):
                _through_relu(dx, x, out=dx)
                both = dx.bmm(weights[2].index_select(0, joins)).unflatten(2, (2, -1))
                of_values.index_add_(0, pairs.flatten(), both.transpose(1, 2).flatten(0, 1))
        of_stems = of_values[1 : plan.start].view(-1, *gradient.shape[1:])
        return of_stems, None, *_of_weights(plan, maps, found, weights)


def _mirrored(weight: Tensor) -> Tensor:
    """The weights that take a gradient's patches to the gradient of the input."""
    return weight.unflatten(2, (TAPS, -1)).flip(2).transpose(1, 2).flatten(1, 2)


def _of_weights(plan: _Plan, maps: Tensor, found: Tensor, weights: list[Tensor]) -> list[Tensor]:
    """The gradient of each layer's weight and bias, from all the levels at once."""
    levels = plan.levels
    slots = np.arange(plan.start, plan.slots)
    modules, nodes = plan.send(*chunks_of(levels.modules, slots))
    patches = plan.patches_of(nodes)
    gradients = []
    for layer, rows in enumerate(maps[:2].flatten(1, 2)):
        read = partial(torch.index_select, rows, 0)
        gradients += _summed(weights[layer], modules, found[layer + 1], nodes, read, patches)
    if len(weights) > 2:
        two = levels.second > 0
        columns = plan.joins[two], slots[two], levels.first[two], levels.second[two]
        modules, nodes, *sides = plan.send(*chunks_of(*columns))
        read = partial(_side_by_side, maps[2])
        pairs = torch.stack(sides, dim=1)
        gradients += _summed(weights[2], modules, found[0], nodes, read, pairs)
    return gradients


def _summed(
    weight: Tensor,
    modules: Tensor,
    found: Tensor,
    nodes: Tensor,
    read: Callable[[Tensor], Tensor],
    sources: Tensor,
) -> list[Tensor]:
    """Adds up chunks, in 32 bits or more. `read(sources)` is what `nodes` took as their input."""
    exact = torch.promote_types(weight.dtype, torch.float32)
    (count, outputs, inputs) = weight.shape
    of_weight = weight.new_zeros(count, inputs, outputs, dtype=exact)
    of_bias = weight.new_zeros(count, 1, outputs, dtype=exact)
    rows = CHUNK * found.shape[1]
    gradient = found.index_select(0, nodes).view(-1, rows, outputs)
    at_once = max(BLOCK_VALUES[weight.is_cpu] // (rows * inputs), 1)
    for start in range(0, len(modules), at_once):
        block = slice(start, start + at_once)
        each = len(sources) // len(modules)
        taken = read(sources[start * each : block.stop * each]).reshape(-1, rows, inputs)
        of_weight.index_add_(0, modules[block], taken.mT.bmm(gradient[block]).to(exact))
    of_bias.index_add_(0, modules, gradient.sum(dim=1, keepdim=True, dtype=exact))
    return [of_weight.mT, of_bias]
