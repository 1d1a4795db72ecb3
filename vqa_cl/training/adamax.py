"""Clipping and Adamax's step, compiled into one pass. Torch has no fused kernel for Adamax."""

import torch
from torch import Tensor

from vqa_cl.models.layers import inner
from vqa_cl.runtime.fusing import fused


@torch.no_grad()
def clipped_step(optimiser: torch.optim.Adamax, max_norm: float) -> None:
    """It keeps the state that torch's own step does, so either can follow the other."""
    every = [(group, weight) for group in optimiser.param_groups for weight in group["params"]]
    norm = torch.stack([inner(weight.grad, weight.grad) for _, weight in every]).sum().sqrt()
    scale = (max_norm / (norm + 1e-6)).clamp_max(1)
    for group, weight in every:
        if not (state := optimiser.state[weight]):
            state |= {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_inf")}
            state["step"] = torch.tensor(0.0)
        rate = group["lr"] / (1 - group["betas"][0] ** float(state["step"].add_(1)))
        numbers = torch.tensor([rate, group["weight_decay"], *group["betas"], group["eps"]])
        tensors = weight, weight.grad, state["exp_avg"], state["exp_inf"]
        _update(*(tensor.view(-1).detach() for tensor in tensors), scale, numbers)


@fused
def _update(
    weight: Tensor, gradient: Tensor, mean: Tensor, peak: Tensor, scale: Tensor, numbers: Tensor
) -> None:
    rate, decay, of_mean, of_peak, least = numbers.unbind()
    gradient = gradient * scale + decay * weight
    mean.lerp_(gradient, 1 - of_mean)
    peak.copy_(torch.maximum(peak * of_peak, gradient.abs() + least))
    weight.sub_(rate * mean / peak)
