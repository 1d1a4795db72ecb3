"""The one training loop. The objective decides the loss, and the curriculum the samples."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from torch import nn
from torch.optim import Optimizer

from vqa_cl import console
from vqa_cl.curricula.base import Answers, Curriculum, Epoch, Scores, Statistic, defines
from vqa_cl.data.samples import Split
from vqa_cl.data.text import class_among
from vqa_cl.errors import UserError
from vqa_cl.evaluation.results import Predictions, admitted, metrics_of
from vqa_cl.models.base import Feed
from vqa_cl.plugins import is_ours
from vqa_cl.runtime.device import generator, reseed
from vqa_cl.runtime.process import signals_held
from vqa_cl.storage.migrations import add_costs
from vqa_cl.storage.progress import EpochRecord, OpenEpoch, Progress
from vqa_cl.training.budget import Budget, is_marked
from vqa_cl.training.history import History
from vqa_cl.training.optimiser import lr_factor
from vqa_cl.training.rounds import Reference, Replay, plan_epoch, side_by_side
from vqa_cl.training.selection import Candidate, Holdout, blended, candidate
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
    history: History
    replay: Replay | None = None
    budget: Budget | None = None
    reference: Reference | None = None
    latest: dict[str, Predictions] = field(default_factory=dict)  # After the latest epoch.
    passed_over: list[Any] | None = None  # The last epoch's weights, if another was kept.

    def fit(self, on_epoch: Callable[[EpochRecord], object]) -> list[EpochRecord]:
        """Train all the epochs, or the rest of them, evaluating after each."""
        progress, started = self.progress, time.perf_counter()
        if self.stage.name == "finetune":  # The model before fine-tuning can be the best one.
            self._judge(0)
        start = progress.best
        progress.restore(*self._saved, self.stage.label)
        per_batch = self.trainer.objective.steps_per_batch
        if progress.epoch:
            size, begun = self.stage.settings.batch_size, progress.epoch
            add_costs([begun.record], size, per_batch, len(begun.losses))
            add_costs(progress.records, size, per_batch)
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
        count, unit = self._last, "epoch"
        if self.budget:
            count, unit = sum(record["steps"] for record in progress.records), "step"
        length = f"{count:,} {unit}{'s' * (count != 1)}"
        summary = [f"{length} in {time.perf_counter() - started:.0f} s", *self._select(start)]
        console.say(f"{self.stage.label}: {', '.join(summary)}")
        return progress.records

    @property
    def _last(self) -> int:
        return self.stage.length(len(self.trainer.feed.samples), self.progress.records)

    @property
    def _pool(self) -> Feed:
        """The samples that the curriculum chooses from."""
        return self.replay.pool if self.replay else self.trainer.feed

    @property
    def _saved(self) -> tuple[nn.Module, Optimizer, Curriculum, History]:
        return self.trainer.objective, self.trainer.optimiser.inner, self.curriculum, self.history

    def _evaluates(self, number: int) -> bool:
        """Rounds can be many and short, so only some of them, evenly spread, are evaluated."""
        times = 1 if self.stage.one_pass else self.stage.settings.evaluations
        return not self.budget or is_marked(number, self._last, times)

    @property
    def _parts(self) -> tuple[nn.Module, nn.Module]:
        return self.trainer.network, self.trainer.objective

    def _judge(self, epoch: int) -> dict[str, float]:
        if not (holdout := self.stage.holdout):
            return {}
        progress, scores = self.progress, self._holdout_scores(holdout)
        if holdout.select != "last" and holdout.beats(scores, progress.best):
            progress.best = candidate(epoch, scores, *self._parts)
        return scores

    def _holdout_scores(self, holdout: Holdout) -> dict[str, float]:
        """Of the network as it is now."""
        asked, runtime = {"hold-out": holdout.split}, self.trainer.feed.runtime
        return holdout.scores(self.progress.checkpoint.predict(asked, runtime)["hold-out"])

    def _blends(self, holdout: Holdout, start: Candidate, last: Candidate) -> list[Candidate]:
        """Their scores. Only the one that is kept needs its weights, so none has them here."""
        blends = []
        for share in holdout.blends:
            self._load(blended(start, last, share))
            scores = self._holdout_scores(holdout)
            console.log(f"{self.stage.label}, blend {share}  {_describe_holdout(scores)}")
            blends.append({"epoch": last["epoch"], "blend": share, "scores": scores})
        return blends

    def _load(self, states: list[Any]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)

    def _select(self, start: Candidate | None) -> list[str]:
        """Loads the model that the hold-out chooses, and describes it."""
        holdout, records, best = self.stage.holdout, self.progress.records, self.progress.best
        if not (holdout and best and records):
            return _scores(records[-1]) if records else []
        last = candidate(len(records), records[-1]["holdout"], *self._parts)
        blends = self._blends(holdout, start, last) if start else []
        kept = holdout.choose(best, last, start, blends)
        for record in records:
            record["selected"] = record["epoch"] == kept["epoch"]
        unit = "round" if self.budget else "epoch"
        which = f"{unit} {kept['epoch']}" if kept["epoch"] else "the model that it started from"
        if start and "blend" in kept:
            kept["states"] = blended(start, last, kept["blend"])
            records[-1]["blend"] = kept["blend"]
            which = f"{kept['blend']:.0%} of the way to {which}"
        if kept["epoch"] != last["epoch"] or "blend" in kept:
            self.passed_over = last["states"]
        self._load(kept["states"])
        return [f"keeps {which}", _describe_holdout(kept["scores"])]

    def _plan(self, number: int) -> OpenEpoch:
        network, feed, reference = self.trainer.network, self._pool, self.reference

        def score(
            statistic: Statistic | None = None, rows: NDArray[np.int64] | None = None
        ) -> Scores:
            part = feed if rows is None else network.feed(feed.samples[rows], feed.runtime)
            return network.score(part, statistic)

        epoch = Epoch(
            number=number,
            last=self._last,
            pool=feed.samples,
            rng=reseed(self.stage.seed, self.stage.name, number),
            score=score,
            embed=partial(network.embed, feed),
            answers=Answers(network.task.answers, class_among(network.task.answers)),
            least_loss=self.history.least_loss.copy,
            reference=reference.values if reference else None,
        )
        planned = plan_epoch(
            self.curriculum,
            epoch,
            self.stage.name,
            feed.runtime.ranks,
            replay=self.replay,
            budget=self.budget,
            done=self.progress.records,
            visits=self.history.sums[0],
            detailed=self._evaluates(number),
        )
        if number == 1 and reference and reference.cost:
            planned.record["reference"] = reference.cost
        keeps_order = self.curriculum.sorts or not is_ours(type(self.curriculum))
        if (most := self.trainer.per_image) > 1 and not keeps_order:
            rng = generator(self.stage.seed, f"{self.stage.name} images", number)
            planned.plan = side_by_side(planned.plan, self.trainer.feed.samples.image, most, rng)
        return planned

    def _train(self, epoch: OpenEpoch, title: str) -> None:
        """The rest of the epoch's steps. Saves at intervals, on a signal, and before evaluating."""
        number, last, settings = epoch.record["epoch"], self._last, self.stage.settings
        seed = int(reseed(self.stage.seed, f"{self.stage.name} steps", number).integers(2**31))
        weigh = self.curriculum.weigh if defines(self.curriculum, "weigh") else None
        size, optimiser, progress = len(epoch.plan.order), self.trainer.optimiser, self.progress
        decay = "none" if self.curriculum.sets_decay else settings.decay

        def schedule(share: float) -> float:
            spent = (number - 1 + share) / last
            if self.budget:
                spent = self.budget.share(progress.records, share * size)
            return lr_factor(spent, settings.warmup, decay)

        while (done := len(epoch.losses)) < size:
            with signals_held() as caught:
                started, before = time.perf_counter(), optimiser.steps
                losses = self.trainer.train_on(
                    epoch.plan, title, seed, done, self._pause(caught), schedule, weigh
                )
                epoch.record["training_seconds"] += time.perf_counter() - started
                epoch.record["steps"] += optimiser.steps - before
                epoch.losses = np.concatenate([epoch.losses, losses])
                self._require_finite(epoch, title)
                wanted = caught or progress.due or self._evaluates(number)
                if wanted and self.trainer.feed.runtime.ranks.first:
                    progress.save(*self._saved)

    def _pause(self, caught: list[int]) -> Callable[[], bool]:
        ranks, steps = self.trainer.feed.runtime.ranks, count(1)

        def pause() -> bool:
            if ranks.count > 1 and next(steps) % STEPS_BETWEEN_VOTES:
                return False
            return ranks.from_first(bool(caught) or self.progress.due)

        return pause

    def _close(self, epoch: OpenEpoch) -> None:
        record, own = epoch.record, (epoch.plan, epoch.losses)
        plan, losses = self.replay.left_out(*own) if self.replay else own
        self.history.add(record["epoch"], plan.order, losses)
        self.curriculum.observe(plan, losses)
        loss = None
        if len(epoch.losses):
            weights = self.trainer.feed.weights(epoch.plan.order)
            weighted = epoch.losses if weights is None else epoch.losses * weights
            loss = float(weighted.mean(dtype=np.float64))
        record |= {"loss": loss, "metrics": {}}
        if self._evaluates(record["epoch"]):
            self.latest = self.progress.checkpoint.predict(self.evaluation, self._pool.runtime)
            record["metrics"] = metrics_of(self.latest)
            if scores := self._judge(record["epoch"]):
                record["holdout"] = scores
        self.progress.records.append(record)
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
    kept = f"kept {admitted(record):,} of {record['pool']:,}"
    notes = [
        f"{name.replace('_', ' ')} {_shown(value)}" for name, value in record["curriculum"].items()
    ]
    parts = [f"{kept} ({', '.join(notes)})" if notes else kept]
    if len(kinds := record.get("kinds", {})) > 1:
        shares = (f"{kind} {count / record['trained_on']:.0%}" for kind, count in kinds.items())
        parts.append(f"[{', '.join(shares)}]")
    if "replayed" in record:
        parts.append(f"replayed {record['replayed']:,}")
    if "admitted" in record:
        parts.append(f"{record['steps']:,} steps")
    parts += _scores(record)
    if scores := record.get("holdout"):
        parts.append(_describe_holdout(scores))
    return "  ".join([*parts, f"{record['planning_seconds'] + record['training_seconds']:.1f} s"])


def _describe_holdout(scores: dict[str, float]) -> str:
    return f"hold-out {scores['accuracy']:.2f} (balanced {scores['balanced']:.2f})"


def _shown(note: object) -> str:
    if isinstance(note, float):
        return f"{note:,.2f}"
    value = len(note) if isinstance(note, list) else note
    return f"{value:,}" if isinstance(value, int) else str(value)
