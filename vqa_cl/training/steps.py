"""Optimiser steps over the samples of one epoch, on one rank or several."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from vqa_cl import console
from vqa_cl.curricula.base import Plan
from vqa_cl.models.base import Network
from vqa_cl.objectives.base import Objective
from vqa_cl.objectives.criteria import coarsened, criterion_of
from vqa_cl.training.feed import Feed
from vqa_cl.training.optimiser import Optimiser, RegularizerSettings, TrainSettings

Losses = NDArray[np.float32]


class _Learner(nn.Module):
    """All that is trained, with one step's forward passes as one call, as DDP needs it."""

    def __init__(self, network: Network, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, next_losses: Callable[[], Tensor | None]) -> Tensor | None:
        return next_losses()


class Trainer:
    """A network, its objective and a new optimiser over both."""

    def __init__(
        self,
        network: Network,
        objective: Objective,
        feed: Feed,
        settings: TrainSettings,
        regularizer: RegularizerSettings | None = None,
    ) -> None:
        self.network, self.objective = network, objective
        self.feed, self.settings = feed, settings
        regularizer = regularizer or RegularizerSettings()
        own = network.architecture.classifier_dropout
        network.last_dropout.p = own + (1 - own) * regularizer.dropout
        self._learner: nn.Module = _Learner(network, objective).to(feed.runtime.device)
        self.optimiser = Optimiser(list(self._learner.parameters()), settings, regularizer)
        if feed.runtime.ranks.count > 1:
            unused = network.skips_parameters
            self._learner = DistributedDataParallel(self._learner, find_unused_parameters=unused)

    def train_on(
        self,
        plan: Plan,
        label: str,
        seed: int = 0,
        start: int = 0,
        pause: Callable[[], bool] = lambda: False,
    ) -> Losses:
        """A pass over `plan.order` from sample `start`, up to its end or a step at which `pause`.

        Returns the loss of each sample that it took, at its batch's first step.
        """
        self._learner.train()
        order, size = np.ascontiguousarray(plan.order, dtype=np.int64), self.settings.batch_size
        criterion, runtime = criterion_of(self.network), self.feed.runtime
        if plan.groups is not None:
            criterion = coarsened(criterion, runtime.put(plan.groups), int(plan.groups.max()) + 1)
        starts = range(start, len(order), size)
        points = np.linspace(0, len(order), len(plan.lr_factors))
        factors = np.interp(starts, points, plan.lr_factors).tolist()
        shares = [runtime.ranks.share(at, min(at + size, len(order))) for at in starts]
        batches = self.feed.gather(order, [rows for rows, _ in shares])
        losses, end = torch.zeros(len(order), device=runtime.device), start
        with console.progress(label, len(order) - start, "samples") as advance:
            for at, factor, (rows, weight), batch in zip(
                starts, factors, shares, batches, strict=True
            ):
                runtime.seed_step(seed + at // size)
                steps = self.objective.losses(self.network, batch._replace(criterion=criterion))
                learnt = self._learn(steps, weight, factor)
                if weight:
                    losses[rows] = learnt
                end = min(at + size, len(order))
                advance(end - at)
                if pause():
                    break
        return runtime.ranks.total(losses[start:end]).cpu().numpy()

    def _learn(self, steps: Iterator[Tensor], weight: float, lr_factor: float) -> Tensor:
        taken: list[Tensor] = []
        while True:
            # Autocast is entered anew for each step, since it caches its copies of the weights.
            with self.feed.runtime.autocast():
                losses = self._learner(lambda: next(steps, None))
            if losses is None:
                return taken[0]
            self.optimiser.step(losses.mean() * weight, lr_factor)
            taken.append(losses.detach())
