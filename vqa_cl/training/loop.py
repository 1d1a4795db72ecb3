"""The one training loop. The objective decides the loss, and the curriculum the samples."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import nn

from vqa_cl import console
from vqa_cl.curricula.base import Answers, Curriculum, Epoch, defines
from vqa_cl.data.samples import Split
from vqa_cl.data.text import class_among
from vqa_cl.errors import UserError
from vqa_cl.evaluation.results import Predictions, metrics_of
from vqa_cl.runtime.device import generator, reseed
from vqa_cl.runtime.process import signals_held
from vqa_cl.storage.progress import EpochRecord, OpenEpoch, Progress
from vqa_cl.training.optimiser import lr_factor
from vqa_cl.training.rounds import Replay, plan_epoch
from vqa_cl.training.selection import Candidate, candidate
from vqa_cl.training.steps import Trainer

if TYPE_CHECKING:
    from vqa_cl.training.stage import Stage

# All ranks must stop to save at the same step, so the first rank decides. Asking it takes time.
STEPS_BETWEEN_VOTES = 8


@dataclass
class Loop:
    """Runs one stage: plans each epoch, trains on it, evaluates, and keeps the best."""

    stage: "Stage"
    trainer: Trainer
    curriculum: Curriculum
    evaluation: Mapping[str, Split]  # The splits to score after each epoch.
    progress: Progress
    replay: Replay | None = None
    latest: dict[str, Predictions] = field(default_factory=dict)  # After the latest epoch.
    passed_over: list[Any] | None = None  # The last epoch's weights, if another was kept.

    def fit(self, on_epoch: Callable[[EpochRecord], object]) -> list[EpochRecord]:
        """Train all the epochs, or the rest of them, evaluating after each."""
        progress, started = self.progress, time.perf_counter()
        if self.stage.name == "finetune":  # The model before fine-tuning can be the best one.
            self._judge(0)
        start = progress.best
        progress.restore(
            self.trainer.objective, self.trainer.optimiser.inner, self.curriculum, self.stage.label
        )
        with console.one_line() as line:
            number = 0
            while (number := number + 1) <= self._last:
                title = f"{self.stage.label} {number}/{self._last}"
                if number > len(progress.records):
                    epoch = progress.epoch = progress.epoch or self._plan(number)
                    self._train(epoch, title)
                    self._close(epoch)
                    console.log(f"{title}  {_describe(epoch.record)}")
                record = progress.records[number - 1]
                if "skipped" in record:
                    console.warn(f"{title} is skipped: {record['skipped']}.")
                line.status = ", ".join(_scores(record))
                on_epoch(record)
        if progress.records and all("skipped" in record for record in progress.records):
            console.warn(
                f"No epoch of {self.stage.label} had a sample, so it left the network unchanged."
            )
        length = f"{self._last} epoch{'s' * (self._last != 1)}"
        summary = [f"{length} in {time.perf_counter() - started:.0f} s", *self._select(start)]
        console.say(f"{self.stage.label}: {', '.join(summary)}")
        return progress.records

    @property
    def _last(self) -> int:
        return self.stage.length(len(self.trainer.feed.samples), self.progress.records)

    @property
    def _parts(self) -> tuple[nn.Module, nn.Module]:
        return self.trainer.network, self.trainer.objective

    def _judge(self, epoch: int) -> dict[str, float]:
        if not (holdout := self.stage.holdout):
            return {}
        runtime, progress = self.trainer.feed.runtime, self.progress
        scores = holdout.scores(progress.checkpoint, runtime)
        if holdout.select != "last" and holdout.beats(scores, progress.best):
            progress.best = candidate(epoch, scores, *self._parts)
        return scores

    def _select(self, start: Candidate | None) -> list[str]:
        """Goes back to the epoch that the hold-out chooses, and describes it."""
        records, best = self.progress.records, self.progress.best
        if not (self.stage.holdout and best and records):
            return _scores(records[-1]) if records else []
        last = candidate(len(records), records[-1]["holdout"], *self._parts)
        kept = self.stage.holdout.choose(best, last, start)
        self.passed_over = last["states"] if kept["epoch"] != last["epoch"] else None
        for part, state in zip(self._parts, kept["states"], strict=True):
            part.load_state_dict(state)
        for record in records:
            record["selected"] = record["epoch"] == kept["epoch"]
        which = f"epoch {kept['epoch']}" if kept["epoch"] else "the model that it started from"
        return [
            f"keeps {which}",
            f"hold-out {self.stage.holdout.measure} {self.stage.holdout.merit(kept['scores']):.2f}",
        ]

    def _plan(self, number: int) -> OpenEpoch:
        network, feed = self.trainer.network, self.replay.pool if self.replay else self.trainer.feed
        epoch = Epoch(
            number=number,
            last=self._last,
            pool=feed.samples,
            rng=reseed(self.stage.seed, self.stage.name, number),
            score=partial(network.score, feed),
            embed=partial(network.embed, feed),
            answers=Answers(network.task.answers, class_among(network.task.answers)),
            least_loss=partial(network.least_loss, feed),
        )
        planned = plan_epoch(self.curriculum, epoch, self.stage.name, feed.runtime.ranks)
        if self.replay:
            planned.plan = self.replay.mixed_in(
                planned.plan, generator(self.stage.seed, "replay", number)
            )
            planned.record["replayed"] = len(planned.plan.order) - planned.record["trained_on"]
            planned.record.pop("skipped", None)
        return planned

    def _train(self, epoch: OpenEpoch, title: str) -> None:
        """The rest of the epoch's steps. Saves at intervals, on a signal, and at the end."""
        number, last, settings = epoch.record["epoch"], self._last, self.stage.settings
        seed = int(reseed(self.stage.seed, f"{self.stage.name} steps", number).integers(2**31))
        weigh = self.curriculum.weigh if defines(self.curriculum, "weigh") else None

        def schedule(share: float) -> float:
            return lr_factor((number - 1 + share) / last, settings.warmup, settings.decay)

        while (done := len(epoch.losses)) < len(epoch.plan.order):
            with signals_held() as caught:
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
        self.latest = self.progress.checkpoint.predict(self.evaluation, self.trainer.feed.runtime)
        own = epoch.plan, epoch.losses
        self.curriculum.observe(*(self.replay.left_out(*own) if self.replay else own))
        loss = float(epoch.losses.mean(dtype=np.float64)) if len(epoch.losses) else None
        epoch.record |= {"loss": loss, "metrics": metrics_of(self.latest)}
        if scores := self._judge(epoch.record["epoch"]):
            epoch.record["holdout"] = scores
        self.progress.records.append(epoch.record)
        self.progress.epoch = None

    def _require_finite(self, epoch: OpenEpoch, title: str) -> None:
        weights = self.trainer.network.parameters()
        if not (np.isfinite(epoch.losses).all() and all(w.isfinite().all() for w in weights)):
            path = self.progress.path
            kept = f" The last good checkpoint is {path}." if path and path.exists() else ""
            raise UserError(f"The loss in {title} is not finite. Lower {self.stage.name}.lr.{kept}")


def _scores(record: EpochRecord) -> list[str]:
    loss = [] if record["loss"] is None else [f"loss {record['loss']:.3f}"]
    return loss + [f"{split} {metrics['all']:.2f}" for split, metrics in record["metrics"].items()]


def _describe(record: EpochRecord) -> str:
    kept = f"kept {record['trained_on']:,} of {record['pool']:,}"
    notes = [
        f"{name.replace('_', ' ')} {_shown(value)}" for name, value in record["curriculum"].items()
    ]
    parts = [f"{kept} ({', '.join(notes)})" if notes else kept]
    if len(kinds := record.get("kinds", {})) > 1:
        shares = (f"{kind} {count / record['trained_on']:.0%}" for kind, count in kinds.items())
        parts.append(f"[{', '.join(shares)}]")
    if "replayed" in record:
        parts.append(f"replayed {record['replayed']:,}")
    parts += _scores(record)
    if scores := record.get("holdout"):
        parts.append(f"hold-out {scores['accuracy']:.2f} (balanced {scores['balanced']:.2f})")
    return "  ".join([*parts, f"{record['planning_seconds'] + record['training_seconds']:.1f} s"])


def _shown(note: object) -> str:
    if isinstance(note, float):
        return f"{note:,.2f}"
    value = len(note) if isinstance(note, list) else note
    return f"{value:,}" if isinstance(value, int) else str(value)
