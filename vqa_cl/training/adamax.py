"""Torch's Adamax, bit for bit, in blocks that stay in a CPU's cache."""

from typing import Any

import torch
from torch import Tensor

BLOCK_VALUES = 2**17


class BlockedAdamax(torch.optim.Adamax):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Torch takes the first step, which makes the state, and those on a GPU."""
        every = [(p, group) for group in self.param_groups for p in group["params"]]
        if closure or not all(self._is_plain(parameter) for parameter, _ in every):
            return super().step(closure)
        for parameter, group in every:
            state, (fading, forgetting) = self.state[parameter], group["betas"]
            rate = group["lr"] / (1 - fading ** state["step"].add_(1).item())
            whole = parameter, parameter.grad, state["exp_avg"], state["exp_inf"]
            for weights, gradient, mean, peak in zip(*map(_blocks, whole), strict=True):
                if group["weight_decay"]:
                    gradient = gradient.add(weights, alpha=group["weight_decay"])
                mean.lerp_(gradient, 1 - fading)
                torch.maximum(peak.mul_(forgetting), gradient.abs().add_(group["eps"]), out=peak)
                weights.addcdiv_(mean, peak, value=-rate)
        return None

    def _is_plain(self, parameter: Tensor) -> bool:
        gradient = parameter.grad
        dense = gradient is not None and not gradient.is_sparse
        return (
            dense and parameter.is_cpu and parameter.is_floating_point() and parameter in self.state
        )


def _blocks(values: Tensor) -> tuple[Tensor, ...]:
    if values.numel() <= BLOCK_VALUES:
        return (values,)
    return values.split(max(BLOCK_VALUES // values[0].numel(), 1))
