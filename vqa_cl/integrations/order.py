"""The sampler as `CurriculumTrainer` needs it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from vqa_cl.curricula.base import Curriculum, Epoch, Plan
from vqa_cl.curricula.none import Everything
from vqa_cl.errors import UserError
from vqa_cl.integrations.sampler import CurriculumSampler


class TrainerSampler(CurriculumSampler):
    """A sampler sized by `TrainingArguments`. `Everything` gets `Trainer`'s own order."""

    def __init__(
        self, curriculum: Curriculum, size: int, args: Any, rounds: int | None, **given: Any
    ) -> None:
        self._args = args
        self.is_plain = type(curriculum) is Everything
        self.at_once = args.train_batch_size * args.world_size  # In one pass, on all processes.
        self._in_step = self.at_once * args.gradient_accumulation_steps
        self.whole_epoch = math.ceil(size / self._in_step)  # In steps.
        epochs: Any = math.ceil(args.num_train_epochs)
        steps = args.max_steps if args.max_steps > 0 else None
        if not steps and args.num_train_epochs % 1:
            steps = math.ceil(args.num_train_epochs * self.whole_epoch)
        if rounds and not steps:
            raise UserError("rounds= divides a budget, so it needs max_steps.")
        if steps and self.is_plain:
            epochs = math.ceil(steps / self.whole_epoch)
        elif steps:
            epochs = rounds
            given = given | {"steps": steps, "batch_size": self._in_step}
        super().__init__(curriculum, size, epochs, seed=args.seed, **given)
        self.steps = steps
        self.accumulation = args.gradient_accumulation_steps
        self.grouped = True

    @property
    def next_batch(self) -> int:
        """The size of the next batch on this process."""
        left = self._padded - self.position
        return min(self.at_once, left) // self._args.world_size

    @property
    def has_batches_left(self) -> bool:
        """Whether an epoch has begun and has samples left."""
        return self.position > 0 and self.position < len(self.plan.order)

    @property
    def step_of_schedule(self) -> float:
        """The step that a run over whole epochs would have reached at this point."""
        done, steps = (math.ceil(n / self._in_step) for n in (self.position, len(self.plan.order)))
        return len(self.records) * self.whole_epoch + done * self.whole_epoch / steps

    @property
    def epochs_done(self) -> float:
        """The progress in epochs, with a fraction, for `TrainerState.epoch`."""
        if not self.is_plain:
            return self.progress * self.last
        done, batches = (math.ceil(n / self.at_once) for n in (self.position, self.size))
        return len(self.records) + done / batches

    @property
    def _padded(self) -> int:
        """The epoch's size, with the samples that fill the last batches.

        Several processes fill their last batches from the epoch's start, as Accelerate does.
        """
        size = len(self.plan.order)
        if self._args.world_size > 1:
            return size + -size % self.at_once
        return size

    def __len__(self) -> int:
        if not super().__len__():
            return 0
        return self._padded - self._resumed_at

    def __iter__(self) -> Iterator[int]:
        return iter(np.resize(self.plan.order, self._padded)[self.position :].tolist())

    def _planner(self) -> Curriculum:
        if not self.is_plain:
            return self.curriculum
        seed = self.seed if self._args.data_seed is None else self._args.data_seed
        done = len(self.records) * self.whole_epoch
        samples_left = (self.steps - done) * self._in_step if self.steps else None
        return _AsInTrainer(seed, samples_left)


class _AsInTrainer(Curriculum):
    def __init__(self, seed: int, most: int | None) -> None:
        self._seed = seed
        self._most = most

    def plan(self, epoch: Epoch) -> Plan:
        source = torch.Generator().manual_seed(self._seed + epoch.number - 1)
        return Plan(torch.randperm(len(epoch.pool), generator=source).numpy()[: self._most])
