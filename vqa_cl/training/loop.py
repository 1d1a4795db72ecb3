"""The one training loop. The objective decides the loss, and the curriculum the samples."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from vqa_cl import console, signals
from vqa_cl.curricula.base import Answers, Curriculum, Epoch, defines
from vqa_cl.data.text import answer_class
from vqa_cl.errors import UserError
from vqa_cl.evaluation.predictions import metrics_of
from vqa_cl.storage.progress import EpochRecord, OpenEpoch, Progress
from vqa_cl.training.inference import Evaluator, embed, score
from vqa_cl.training.runtime import reseed
from vqa_cl.training.selection import plan_epoch
from vqa_cl.training.steps import Trainer

# All ranks must stop to save at the same step, so the first rank decides. Asking it takes time.
STEPS_BETWEEN_VOTES = 8


@dataclass
class Loop:
    trainer: Trainer
    curriculum: Curriculum
    evaluator: Evaluator
    progress: Progress
    stage: str  # `train` or `finetune`.
    seed: int
    label: str  # What the terminal calls it.
    schedule: Callable[[float], float] = lambda _: 1.0  # From the stage's progress to a factor.

    def fit(self, on_epoch: Callable[[EpochRecord], object]) -> list[EpochRecord]:
        """Train for the set number of epochs, or the rest of them, evaluating after each."""
        progress, last = self.progress, self.trainer.settings.epochs
        progress.restore(
            self.trainer.objective, self.trainer.optimiser.inner, self.curriculum, self.label
        )
        for number in range(1, last + 1):
            title = f"{self.label} {number}/{last}"
            if number > len(progress.records):
                epoch = progress.epoch = progress.epoch or self._plan(number)
                self._train(epoch, title)
                self._close(epoch)
                console.say(f"{title}  {_describe(epoch.record)}")
            record = progress.records[number - 1]
            if "skipped" in record:
                console.warn(f"{title} is skipped: {record['skipped']}.")
            on_epoch(record)
        if last and not any(record["trained_on"] for record in progress.records):
            console.warn(
                f"No epoch of {self.label} had a sample, so it left the network unchanged."
            )
        return progress.records

    def _plan(self, number: int) -> OpenEpoch:
        network, feed = self.trainer.network, self.trainer.feed
        epoch = Epoch(
            number=number,
            last=self.trainer.settings.epochs,
            pool=feed.samples,
            rng=reseed(self.seed, self.stage, number),
            score=partial(score, network, feed),
            embed=partial(embed, network, feed),
            answers=Answers(self.evaluator.vocabulary.answers, answer_class),
        )
        return plan_epoch(self.curriculum, epoch, self.stage, feed.runtime.ranks)

    def _train(self, epoch: OpenEpoch, title: str) -> None:
        """The rest of the epoch's steps. Saves at intervals, on a signal, and at the end."""
        number, last = epoch.record["epoch"], self.trainer.settings.epochs
        seed = int(reseed(self.seed, f"{self.stage} steps", number).integers(2**31))
        weigh = self.curriculum.weigh if defines(self.curriculum, "weigh") else None

        def schedule(share: float) -> float:
            return self.schedule((number - 1 + share) / last)

        while (done := len(epoch.losses)) < len(epoch.plan.order):
            with signals.held() as caught:
                started = time.perf_counter()
                losses = self.trainer.train_on(
                    epoch.plan, title, seed, done, self._pause(caught), schedule, weigh
                )
                epoch.record["training_seconds"] += time.perf_counter() - started
                epoch.losses = np.concatenate([epoch.losses, losses])
                self._require_finite(epoch, title)
                if self.trainer.feed.runtime.ranks.first:
                    optimiser = self.trainer.optimiser.inner
                    self.progress.save(self.trainer.objective, optimiser, self.curriculum)

    def _pause(self, caught: list[int]) -> Callable[[], bool]:
        ranks, steps = self.trainer.feed.runtime.ranks, count(1)

        def pause() -> bool:
            if ranks.count > 1 and next(steps) % STEPS_BETWEEN_VOTES:
                return False
            return ranks.from_first(bool(caught) or self.progress.due)

        return pause

    def _close(self, epoch: OpenEpoch) -> None:
        metrics = metrics_of(self.evaluator.predict(self.trainer.network))
        self.curriculum.observe(epoch.plan, epoch.losses)
        loss = float(epoch.losses.mean(dtype=np.float64)) if len(epoch.losses) else None
        epoch.record |= {"loss": loss, "metrics": metrics}
        self.progress.records.append(epoch.record)
        self.progress.epoch = None

    def _require_finite(self, epoch: OpenEpoch, title: str) -> None:
        weights = self.trainer.network.parameters()
        if not (np.isfinite(epoch.losses).all() and all(w.isfinite().all() for w in weights)):
            path = self.progress.path
            kept = f" The last good checkpoint is {path}." if path and path.exists() else ""
            raise UserError(f"The loss in {title} is not finite. Lower {self.stage}.lr.{kept}")


def _describe(record: EpochRecord) -> str:
    kept = f"kept {record['trained_on']:,} of {record['pool']:,}"
    notes = [
        f"{name.replace('_', ' ')} {_shown(value)}" for name, value in record["curriculum"].items()
    ]
    parts = [f"{kept} ({', '.join(notes)})" if notes else kept]
    if record["loss"] is not None:
        parts.append(f"loss {record['loss']:.3f}")
    parts += [f"{split} {metrics['all']:.2f}" for split, metrics in record["metrics"].items()]
    return "  ".join([*parts, f"{record['planning_seconds'] + record['training_seconds']:.1f} s"])


def _shown(note: object) -> str:
    if isinstance(note, float):
        return f"{note:,.2f}"
    value = len(note) if isinstance(note, list) else note
    return f"{value:,}" if isinstance(value, int) else str(value)
