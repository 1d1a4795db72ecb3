"""Convolutions for layers that run several times a step, on a few maps each.

A weight gradient is slow to compute on so few, so all of a layer's calls share one. Maps have
their channels last. Layers must have a bias and stride 1, and keep the size of their input.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.runtime.device import has_bfloat16_hardware

# Winograd's method evaluates polynomials at these points and at infinity. With more of them it
# would take fewer products, and lose more digits.
POINTS = (0, 1, -1, 2, -0.5, 0.5)
LEAST_SAVING = 1.5  # Its products are small and so less efficient.


class Direct:
    """Torch's own. Maps are (maps, rows, columns, channels)."""

    axis = 0  # The one along which maps are stacked.

    def kernels(self, weight: Tensor) -> Tensor:
        return weight

    def forward(self, maps: Tensor, kernels: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The result, and what `of_weight` needs of the input."""
        found = functional.conv2d(maps.movedim(3, 1), kernels, bias, padding=1)
        return found.movedim(1, 3), maps

    def of_products(self, gradient: Tensor) -> Tensor:
        """The result's gradient, as the next two take it."""
        return gradient

    def of_maps(self, gradient: Tensor, kept: Tensor, kernels: Tensor) -> Tensor:
        return _gradients(gradient, kept, kernels, [True, False, False])[0].movedim(1, 3)

    def of_weight(self, uses: list[tuple[Tensor, Tensor]], kernels: Tensor) -> Tensor:
        gradient, kept = (torch.cat(side) for side in zip(*uses, strict=True))
        return _gradients(gradient, kept, kernels, [False, True, False])[1]


def _gradients(gradient: Tensor, maps: Tensor, weight: Tensor, wanted: list[bool]) -> list[Tensor]:
    one, both = [1, 1], (gradient.movedim(3, 1), maps.movedim(3, 1))
    return torch.ops.aten.convolution_backward(
        *both, weight, None, one, one, one, False, [0, 0], 1, wanted
    )


class Winograd(Direct):
    """Lavin and Gray (2016). Maps are (rows, columns, maps, channels).

    A map is cut into tiles. A fixed matrix turns each tile, and another each kernel, into values at
    some points. There the convolution is one product over the channels for each point, and a third
    matrix leads back to the cells. On 14 x 14 cells that takes a quarter of the products.
    """

    axis = 2

    def __init__(self, side: int, dtype: torch.dtype) -> None:
        self.side, self.tiles = side, -(-side // (len(POINTS) - 1))
        cells = -(-side // self.tiles)  # Along a tile.
        self.points = cells + 2
        of_cells = np.linalg.inv(_powers(self.points, self.points)).T
        self.inward = self._for_all_tiles(of_cells, cells, 1, dtype)
        self.outward = self._for_all_tiles(_powers(self.points, cells), cells, 0, dtype)
        of_taps = _powers(self.points, 3)
        self.of_taps = torch.tensor(np.kron(of_taps, of_taps), dtype=dtype)

    def _for_all_tiles(
        self, matrix: NDArray[Any], cells: int, padding: int, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        """From (points, a tile's cells) to the two matrices of `_to_points`."""
        line = np.zeros((self.points, self.tiles, self.tiles * cells + 2))
        for tile in range(self.tiles):
            line[:, tile, tile * cells : tile * cells + matrix.shape[1]] = matrix
        line = line[..., padding : padding + self.side]
        # The second also reorders (row tile, column point) to (column point, row tile), so that
        # all tiles of one point lie together.
        second = np.einsum("ptc,rs->prtsc", line, np.eye(self.tiles))
        both = line.reshape(-1, self.side), second.reshape(-1, self.tiles * self.side)
        return torch.tensor(both[0], dtype=dtype), torch.tensor(both[1], dtype=dtype)

    def _to_points(self, maps: Tensor, matrices: tuple[Tensor, Tensor]) -> Tensor:
        """Maps -> (points squared, tiles squared * maps, channels)"""
        rows, columns = matrices
        half = (rows @ maps.reshape(self.side, -1)).view(self.points, columns.shape[1], -1)
        return columns.expand(self.points, -1, -1).bmm(half).view(self.points**2, -1, maps.shape[3])

    def _to_cells(self, values: Tensor, matrices: tuple[Tensor, Tensor]) -> Tensor:
        """The transpose of `_to_points`."""
        rows, columns = matrices
        half = columns.T.expand(self.points, -1, -1).bmm(values.view(self.points, len(columns), -1))
        return (rows.T @ half.view(len(rows), -1)).view(self.side, self.side, -1, values.shape[2])

    def products(self, channels: int) -> tuple[int, int]:
        """For one map and output channel: over the channels, and to the points and back."""
        rows, columns = self.inward
        moving = rows.numel() * self.side + columns.numel() * self.points
        return (self.points * self.tiles) ** 2 * channels, 2 * moving

    def kernels(self, weight: Tensor) -> Tensor:
        """(points squared, outputs, inputs)"""
        taps = weight.permute(2, 3, 0, 1).reshape(9, -1)
        return (self.of_taps @ taps).view(-1, *weight.shape[:2])

    def forward(self, maps: Tensor, kernels: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        values = self._to_points(maps, self.inward)
        return self._to_cells(values.bmm(kernels.mT), self.outward).add_(bias), values

    def of_products(self, gradient: Tensor) -> Tensor:
        return self._to_points(gradient, self.outward)

    def of_maps(self, gradient: Tensor, kept: Tensor, kernels: Tensor) -> Tensor:
        return self._to_cells(gradient.bmm(kernels), self.inward)

    def of_weight(self, uses: list[tuple[Tensor, Tensor]], kernels: Tensor) -> Tensor:
        total = torch.empty_like(kernels)
        for number, (gradient, kept) in enumerate(uses):
            total.baddbmm_(gradient.mT, kept, beta=number > 0)
        return (self.of_taps.T @ total.flatten(1)).view(3, 3, *total.shape[1:]).permute(2, 3, 0, 1)


def _powers(points: int, terms: int) -> NDArray[np.float64]:
    """From a polynomial's coefficients to its values. That at infinity is the highest one."""
    return np.vstack([np.vander(POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])


@cache
def method_for(side: int, channels: int, dtype: torch.dtype) -> Direct:
    """Bfloat16 has too few digits for Winograd's.

    CPUs that have bfloat16 do without it in float32 too. On a Zen 5, torch runs plain products at
    under half the rate of convolutions, which costs more than the method saves.
    """
    if dtype == torch.bfloat16 or has_bfloat16_hardware("cpu"):
        return Direct()
    method = Winograd(side, dtype)
    saves = LEAST_SAVING * sum(method.products(channels)) <= 9 * side**2 * channels
    return method if saves else Direct()


class SharedConvolutions:
    """For one forward pass."""

    def __init__(self, method: Direct) -> None:
        self.method, self._layers = method, dict[nn.Conv2d, tuple[Tensor, Tensor, list[Any]]]()

    def __call__(self, layer: nn.Conv2d, maps: Tensor) -> Tensor:
        if layer.kernel_size == (1, 1):
            return functional.linear(maps, layer.weight.flatten(1), layer.bias)
        if layer not in self._layers:
            uses: list[Any] = []
            kernels = _Kernels.apply(layer.weight.to(maps.dtype), self.method, uses)
            assert layer.bias is not None
            self._layers[layer] = kernels, layer.bias.to(maps.dtype), uses
        return _Call.apply(maps, self.method, *self._layers[layer])


class _Kernels(torch.autograd.Function):
    """Every call depends on it, so its backward pass comes after theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, method: Direct, uses: list[Any]) -> Tensor:
        ctx.set_materialize_grads(False)
        kernels = method.kernels(weight.detach())
        ctx.method, ctx.uses = method, uses
        ctx.save_for_backward(kernels)
        return kernels.detach()

    @staticmethod
    def backward(ctx: Any, *_: Any) -> tuple[Tensor | None, ...]:
        gradient = ctx.method.of_weight(ctx.uses, *ctx.saved_tensors)
        ctx.uses.clear()
        return gradient, None, None


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, method: Direct, kernels: Tensor, bias: Tensor, uses: list[Any]
    ) -> Tensor:
        found, kept = method.forward(maps, kernels, bias)
        ctx.method, ctx.uses = method, uses
        ctx.save_for_backward(kept, kernels)
        return found.detach()  # Autograd allows no change in place to a view.

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, ...]:
        (kept, kernels), gradient = ctx.saved_tensors, ctx.method.of_products(*gradients)
        ctx.uses.append((gradient, kept))
        of_maps = ctx.method.of_maps(gradient, kept, kernels) if ctx.needs_input_grad[0] else None
        return of_maps, None, None, gradients[0].sum(dim=(0, 1, 2)), None
