"""Optimiser steps over the samples of one epoch, on one rank or several."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from vqa_cl import console
from vqa_cl.curricula.base import Plan, step_weights
from vqa_cl.errors import UserError
from vqa_cl.models.base import Feed, Network
from vqa_cl.models.layers import add_dropout
from vqa_cl.objectives.base import Objective
from vqa_cl.plugins import is_ours
from vqa_cl.runtime.device import can_compile
from vqa_cl.runtime.process import give_back_memory
from vqa_cl.training.graphs import GraphedLosses
from vqa_cl.training.optimiser import Optimiser, planned_factor
from vqa_cl.training.settings import RegularizerSettings, TrainSettings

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
        runtime, per_image = feed.runtime, settings.samples_per_image(network.task.feature_width)
        self.per_image = per_image if network.traits.shares_images else 1
        # CSS and a user's objective may read each sample's regions, and take gradients of their
        # own. They get the same batches as the others, but none of the shortcuts below.
        is_simple = is_ours(type(objective)) and "contributions" not in objective.needs
        feed.per_image = self.per_image if is_simple else 1
        self._graphed = None
        if runtime.cuda_graphs:
            alone = runtime.on_gpu and runtime.ranks.count == 1 and not feed.streams
            if alone and is_simple and network.traits.static and self.per_image == 1:
                self._graphed = GraphedLosses(network, objective, runtime)
            else:
                console.warn("This stage cannot have CUDA graphs; docs/gpus.md says which can.")
        # Batch normalisation refuses one sample, so a last batch that small joins the one before.
        self._needs_pairs = any(isinstance(layer, _BatchNorm) for layer in network.modules())
        add_dropout(network, regularizer.dropout)
        self._learner: nn.Module = _Learner(network, objective).to(feed.runtime.device)
        limits = {id(p): network.traits.max_lr(name) for name, p in network.named_parameters()}
        trained = [p for p in self._learner.parameters() if p.requires_grad]
        if not trained:
            raise UserError("The network has no parameter that requires a gradient.")
        if is_simple and runtime.compile and can_compile(runtime.device):
            network.compile()
        max_lrs = [limits.get(id(parameter), math.inf) for parameter in trained]
        self.optimiser = Optimiser(trained, settings, regularizer, max_lrs)
        if feed.runtime.ranks.count > 1:
            unused = network.traits.skips_parameters
            self._learner = DistributedDataParallel(self._learner, find_unused_parameters=unused)

    def train_on(
        self,
        plan: Plan,
        label: str,
        seed: int = 0,
        start: int = 0,
        pause: Callable[[], bool] = lambda: False,
        schedule: Callable[[float], float] = lambda _: 1.0,
        weigh: Callable[[Tensor], Tensor] | None = None,
    ) -> Losses:
        """A pass over `plan.order` from sample `start`, up to its end or a step at which `pause`.

        `schedule` turns the share of the epoch that is done into a factor of the learning rate.
        Returns the unweighted loss of each sample that it took, at its batch's first step.
        """
        self._learner.train()
        order, size = np.ascontiguousarray(plan.order, dtype=np.int64), self.settings.batch_size
        runtime = self.feed.runtime
        planned = None if plan.weights is None else runtime.put(plan.weights.astype(np.float32))
        spans = [(at, min(at + size, len(order))) for at in range(start, len(order), size)]
        ends_small = len(spans) > 1 and len(order) - spans[-1][0] < 2 * runtime.ranks.count
        if self._needs_pairs and ends_small:
            spans[-2:] = [(spans[-2][0], len(order))]
        slices = [runtime.ranks.share(*span)[0] for span in spans]
        batches = self.feed.gather(order, slices, plan.groups, self.objective.single_answer)
        losses, end = torch.zeros(len(order), device=runtime.device), start

        def weights_of(first: int, last: int, found: Tensor) -> Tensor | None:
            """For this rank's share of a batch, whose losses are `found`. They are noted too."""
            rows, share = runtime.ranks.share(first, last)
            own = slice(rows.start - first, rows.stop - first, rows.step)
            if share:
                losses[rows] = found.detach()
            factors = [] if planned is None else [planned[rows]]
            if weigh:  # It sees the whole batch, on every rank.
                whole = step_weights(weigh, runtime.ranks.total(losses[first:last].clone()))
                factors.append(whole[own])
            of_feed = self.feed.weights(order[first:last])
            if of_feed is not None:
                factors.append(runtime.put(of_feed)[own])
            return reduce(torch.mul, factors) if factors else None

        def at_once(batch: Any, first: int, last: int) -> Iterator[Tensor]:
            """The batch's mean loss, for each of the objective's steps."""
            rows, share = runtime.ranks.share(first, last)
            weights, is_usual = None, last - first == size and plan.groups is None
            graphed = [self._graphed(batch)] if self._graphed and is_usual else None
            for number, found in enumerate(graphed or self._steps(batch, len(order[rows]))):
                if number == 0:
                    weights = weights_of(first, last, found)
                yield (found if weights is None else found * weights).mean() * share

        def in_passes(batch: Any, first: int, last: int) -> Iterator[Tensor]:
            """The last pass's part of the mean loss. The gradients of the others are added up."""
            rows, share = runtime.ranks.share(first, last)
            passes, found = self.feed.passes(batch), torch.zeros_like(losses[rows])
            for places, part in passes if weigh else ():  # It needs all losses before any gradient.
                with torch.no_grad(), runtime.autocast():
                    found[places] = self.network.losses(part)
            weights = weights_of(first, last, found)
            for number, (places, part) in enumerate(passes, start=1):
                is_last = number == len(passes)
                with nullcontext() if is_last else self._without_sharing():
                    own = next(self._steps(part, len(places)))  # The plain objective has one.
                    found[places] = own.detach()
                    own = own if weights is None else own * weights[places]
                    if is_last:
                        yield own.sum() * (share / len(found))
                    else:
                        self.optimiser.accumulate(own.sum() * (share / len(found)))
            if share:
                losses[rows] = found
            if not runtime.on_gpu:
                give_back_memory()

        mean_losses = in_passes if self.feed.takes_passes else at_once
        progress = console.progress(label, len(order), "samples", start)
        with progress as advance:
            for at, end in spans:
                runtime.seed_step(seed + at // size)
                # The middle of the step counts, so that neither the first nor the last has rate 0.
                factor = planned_factor(plan, at) * schedule((at + end) / 2 / len(order))
                for loss in mean_losses(next(batches), at, end):
                    self.optimiser.step(loss, factor)
                advance(end - at)
                if pause():
                    break
        return runtime.ranks.total(losses[start:end]).cpu().numpy()

    def _without_sharing(self) -> AbstractContextManager[None]:
        """Ranks take different numbers of passes, so they share gradients only after the last."""
        if isinstance(self._learner, DistributedDataParallel):
            return self._learner.no_sync()
        return nullcontext()

    def _steps(self, batch: Any, size: int) -> Iterator[Tensor]:
        """The objective's per-sample losses for each of its steps on the batch."""
        with self.feed.runtime.autocast():
            steps = self.objective.losses_on(self.network, batch)
        if not isinstance(steps, Iterator):
            raise UserError(f"{type(self.objective).__name__}.losses must yield, not return.")
        while True:
            # Autocast is entered anew for each step, since it caches its copies of the weights.
            with self.feed.runtime.autocast():
                losses = self._learner(lambda: next(steps, None))
            if losses is None:
                return
            if losses.shape != (size,):
                raise UserError(
                    f"{type(self.objective).__name__}.losses must yield one loss for each of the "
                    f"{size} samples, and yielded shape {tuple(losses.shape)}."
                )
            yield losses
