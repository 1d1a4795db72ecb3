"""SuperLoss (Castells et al., 2020): a sample's weight falls as its loss rises."""

import math
from typing import Any

import torch
from torch import Tensor

from vqa_cl.curricula.base import Curriculum, Epoch, Plan
from vqa_cl.errors import require_number

NEWTON_STEPS = 10


def lambert_w(values: Tensor) -> Tensor:
    """Solve `w * exp(w) = values` for `w` from -1 up. Unlike SciPy's, it stays on the device."""
    near_lowest = (2 * (math.e * values + 1)).clamp_min(0).sqrt() - 1
    w = torch.where(values < 0, near_lowest, values.clamp_min(0).log1p())
    for _ in range(NEWTON_STEPS):
        w = (w - (w - values * (-w).exp()) / (w + 1).clamp_min(1e-6)).clamp_min(-1)
    return w


def confidence(losses: Tensor, tau: Tensor, lam: float) -> Tensor:
    """The paper's sigma*, from 0 to e. SuperLoss's gradient is the loss's times this."""
    beta = ((losses.double() - tau) / lam).clamp_min(-2 / math.e)
    return (-lambert_w(beta / 2)).exp().to(losses.dtype)


class SuperLoss(Curriculum):
    """Every sample in every epoch. One whose loss is below `tau` counts more, and above it less.

    `tau` starts at the first batch's mean loss, and moves by the share `fac` towards each next.

    Example:
        CurriculumSampler(SuperLoss(lam=0.5), len(data), epochs=5)
    """

    tau: Tensor | None

    def __init__(self, tau: float | None = None, lam: float = 1.0, fac: float = 0.1) -> None:
        if tau is not None:
            require_number("curriculum.tau", tau, 0)
        require_number("curriculum.lam", lam, 1e-9)
        require_number("curriculum.fac", fac, 0, 1)
        self.lam = lam
        self.fac = fac
        self.load_state_dict({"tau": tau})

    def plan(self, epoch: Epoch) -> Plan:
        notes = {} if self.tau is None else {"tau": float(self.tau)}
        return Plan(epoch.rng.permutation(len(epoch.pool)), notes)

    def weigh(self, losses: Tensor) -> Tensor:
        """Move `tau` towards the batch's mean loss, and weigh each sample by its confidence."""
        mean = losses.double().mean()
        self.tau = mean if self.tau is None else self.fac * mean + (1 - self.fac) * self.tau
        return confidence(losses, self.tau, self.lam)

    def state_dict(self) -> dict[str, Any]:
        return {"tau": None if self.tau is None else float(self.tau)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        tau = state["tau"]
        self.tau = None if tau is None else torch.tensor(tau, dtype=torch.float64)
