"""The optimiser, with its regularizer and the schedule of its learning rate.

Under a budget of steps, the rate follows the step. Otherwise an epoch's size is known only when it
starts, so each epoch is an equal share of the schedule, however many samples it has.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from vqa_cl.curricula.base import Plan
from vqa_cl.training.settings import DECAYS, RegularizerSettings, TrainSettings

OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamax": torch.optim.Adamax,
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


class Optimiser:
    """Torch's optimiser, with clipping, L1 and a highest rate for some parameters."""

    def __init__(
        self,
        parameters: list[nn.Parameter],
        settings: TrainSettings,
        regularizer: RegularizerSettings,
        max_lrs: Sequence[float] = (),
    ) -> None:
        """`max_lrs` has each parameter's highest learning rate."""
        self._parameters = parameters
        self._settings = settings
        self._l1 = regularizer.l1
        by_rate: dict[float, list[nn.Parameter]] = {}
        for parameter, most in zip(
            parameters, max_lrs or [math.inf] * len(parameters), strict=True
        ):
            by_rate.setdefault(min(settings.lr, most), []).append(parameter)
        self._rates = list(by_rate)
        groups = [{"params": group} for group in by_rate.values()]
        self.inner = OPTIMISERS[settings.optimiser](groups, weight_decay=regularizer.l2)
        self.steps = 0  # Those that this process has taken.
        self._accumulating = False

    def accumulate(self, loss: Tensor) -> None:
        """Add the loss's gradient to that of the next step."""
        if not self._accumulating:
            self.inner.zero_grad()
        loss.backward(inputs=self._parameters)
        self._accumulating = True

    def step(self, loss: Tensor, lr_factor: float) -> None:
        """Take a step down the loss, at that share of the learning rate."""
        self.accumulate(loss)
        self._accumulating = False
        for parameter in self._parameters:
            if parameter.grad is None:  # Weight decay also applies to what the step did not use.
                parameter.grad = torch.zeros_like(parameter)
            if self._l1:
                parameter.grad.add_(parameter.detach().sign(), alpha=self._l1)
        for group, rate in zip(self.inner.param_groups, self._rates, strict=True):
            group["lr"] = rate * lr_factor
        if self._settings.max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self._parameters, self._settings.max_grad_norm)
        self.inner.step()
        self.steps += 1


def lr_factor(progress: float, warmup: float, decay: str) -> float:
    """It rises from 0 to 1 over the share `warmup` of the stage, and then decays to 0."""
    if progress < warmup:
        return progress / warmup
    return DECAYS[decay]((progress - warmup) / (1 - warmup or 1))


def planned_factor(plan: Plan, position: int) -> float:
    """The curriculum's own factor, for the step that starts at `plan.order[position]`."""
    points = np.linspace(0, len(plan.order), len(plan.lr_factors))
    return float(np.interp(position, points, plan.lr_factors))
