"""A curriculum as a `torch.utils.data.Sampler`."""

import json
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Sampler

from vqa_cl.curricula.base import Answers, Curriculum, Epoch, Plan, defines, step_weights
from vqa_cl.data.conventions import AUTO
from vqa_cl.data.questions import Record
from vqa_cl.data.text import own_answer_class
from vqa_cl.errors import Caution, UserError, require_choice, require_format, require_number
from vqa_cl.evaluation.results import Results
from vqa_cl.integrations.answers import as_predictions
from vqa_cl.integrations.folder import as_metrics, describe_curriculum, write_run
from vqa_cl.integrations.pool import OwnPool
from vqa_cl.integrations.scores import judge_answers
from vqa_cl.prepare.pictures import thumbnails
from vqa_cl.runtime.device import generator
from vqa_cl.runtime.ranks import Ranks
from vqa_cl.storage.migrations import as_it_began
from vqa_cl.storage.progress import EpochRecord, OpenEpoch, plain_state
from vqa_cl.training.budget import Budget, is_marked
from vqa_cl.training.export import history_files
from vqa_cl.training.history import History
from vqa_cl.training.optimiser import lr_factor, planned_factor
from vqa_cl.training.rounds import plan_epoch
from vqa_cl.training.settings import DECAYS

FORMAT = 1
STAGE = "train"
DETAILED_ROUNDS = 10


class CurriculumSampler(Sampler[int]):
    """Gives the sample numbers that `curriculum` chooses, for `epochs` epochs.

    With `steps` and `batch_size`, that budget is cut into `epochs` equal rounds, or by default
    into as many as the curriculum likes.

    `score()` runs the model over all `size` samples in order. It returns their losses, or their
    losses and uncertainties. `embed()` returns a row of features for each. Only curricula that
    use them need those two, or `text`, `kinds`, `types`, `answers` and `reference`. Several
    processes share the work of a `score(rows)`.

    Example:
        sampler = CurriculumSampler(InfoBatch(), len(data), epochs=5)
        for epoch in sampler.epochs():
            for inputs, labels in DataLoader(data, batch_size=64, sampler=sampler):
                sampler.update(cross_entropy(model(inputs), labels, reduction="none")).backward()
    """

    position: int  # How many of this epoch's samples `update` has had.
    _open: OpenEpoch | None
    _losses: list[Tensor]
    _served: bool  # Whether a loader has gone through the open epoch.
    _clock: float

    def __init__(
        self,
        curriculum: Curriculum,
        size: int,
        epochs: int | None = None,
        *,
        steps: int | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        score: Callable[..., Any] | None = None,
        embed: Callable[[], Any] | None = None,
        text: Sequence[str] | None = None,
        kinds: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
        answers: Sequence[str] = (),
        reference: Any = None,
    ) -> None:
        if not isinstance(curriculum, Curriculum):
            raise UserError(f"The sampler takes a curriculum such as ECL(), not {curriculum!r}.")
        require_number("seed", seed, 0, whole=True)
        counts = {"size": size, "epochs": epochs, "steps": steps, "batch_size": batch_size}
        for name, value in counts.items():
            if value is not None:
                require_number(name, value, 1, whole=True)
        self._budget = None
        self.steps = steps
        if steps and batch_size:
            epochs = min(epochs or curriculum.rounds_within(steps), steps)
            self._budget = Budget(steps, batch_size, epochs, seed)
        elif steps or not epochs:
            raise UserError("Give the sampler `epochs=`, or `steps=` with `batch_size=`.")
        self.curriculum = curriculum
        self.size = size
        self.last = epochs
        self.seed = seed
        self._pool = OwnPool(size, text, kinds, types, score, embed)
        self._reference = None
        if curriculum.reference_source:
            if reference is None:
                raise UserError(
                    f"{type(curriculum).__name__} needs `reference=`: each sample's loss under a "
                    "model that has not trained on it, or another difficulty."
                )
            self._reference = self._pool.values("reference", reference, 1)
        self._history = History(np.zeros(size, np.float32))
        self.accumulation = 1  # How many calls of `update` make one optimiser step.
        self._answers = Answers([own_answer_class(str(a)) for a in answers], own_answer_class)
        self.records: list[EpochRecord] = []  # Of the epochs that have ended.
        self.grouped = False  # Whether the loop's loss follows `plan.groups`.
        self._first_batches: int | None = None  # Of the first epoch, or 0 if it was cut short.
        self._begin(None)
        # A curriculum that an earlier run used starts again from the state that it had before it.
        first = vars(curriculum).setdefault("_first_state", plain_state(curriculum))
        curriculum.load_state_dict(deepcopy(first))
        curriculum.begin(epochs, pretrained=True)
        curriculum.check(self._answers, epochs)

    @property
    def plan(self) -> Plan:
        """The current epoch's plan. If no epoch is open, the curriculum plans the next now."""
        return self._epoch().plan

    @property
    def progress(self) -> float:
        """The share of the run that is done. Without a budget, all epochs count the same."""
        if self._budget:
            return self._budget.share(self.records, self.position)
        within = self.position / max(len(self._open.plan.order), 1) if self._open else 0
        return (len(self.records) + within) / self.last

    @property
    def is_evaluated(self) -> bool:
        """Whether to evaluate after this epoch. Of a budget's many rounds, only some are."""
        return not self._budget or is_marked(len(self.records) + 1, self.last, DETAILED_ROUNDS)

    def epochs(self) -> Iterator[int]:
        """The numbers, from 1, of the epochs that are left."""
        while len(self.records) < self.last:
            ended = len(self.records)
            self._epoch()
            yield ended + 1
            if len(self.records) == ended:
                self.end_epoch()

    def __len__(self) -> int:
        """The size of this epoch, or after a resume of what was left of it."""
        if len(self.records) == self.last:
            return 0
        return len(self.plan.order) - self._resumed_at

    def __iter__(self) -> Iterator[int]:
        if self._served:
            self.end_epoch()
        yield from self.plan.order[self.position :].tolist()
        self._served = True

    def lr_factor(self, warmup: float = 0.0, decay: str = "none") -> float:
        """The next step's learning-rate factor: the curriculum's, times warm-up and decay."""
        require_number("warmup", warmup, 0, 1)
        require_choice("decay", decay, DECAYS)
        own = planned_factor(self.plan, self.position)
        return own * lr_factor(self.progress, warmup, decay)

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        """A classifier's per-sample losses, over the groups of answers that AnswerH has set."""
        self.grouped = True
        return judge_answers(logits, labels, self.plan.groups).loss

    def update(self, losses: Tensor) -> Tensor:
        """Takes the per-sample losses of the next batch, and returns the loss to minimise."""
        return (losses * self.weights_for(losses)).mean()

    def weights_for(self, losses: Tensor) -> Tensor:
        """Records the next batch's losses, and gives each sample's weight.

        Under Accelerate, the processes' batches follow each other in the plan. The samples that
        it repeats to fill the last ones get no weight.
        """
        epoch = self._epoch()
        start = self.position
        ranks = Ranks.of_group()
        plan = epoch.plan
        left = len(epoch.plan.order) - start
        if losses.ndim != 1 or not left or (len(losses) > left and ranks.count == 1):
            shared = ""
            if ranks.count > 1 and left < 1:
                shared = " Pass the loader through accelerator.prepare."
            raise UserError(
                f"update takes one loss for each sample of a batch (reduction='none'), once. It "
                f"got shape {tuple(losses.shape)}, with {left:,} samples left in the epoch.{shared}"
            )
        if plan.groups is not None and not self.grouped:
            raise UserError(
                "This curriculum groups the answers, so use sampler.losses for the loss."
            )
        every = ranks.joined(losses.detach().float().clone())
        plain = every[:left]
        self._losses.append(plain)
        self.position += len(plain)
        epoch.record["batches"] = epoch.record.get("batches", 0) + 1
        now = time.perf_counter()
        epoch.record["training_seconds"] += now - self._clock
        self._clock = now
        weights = step_weights(self.curriculum.weigh, plain)
        if plan.weights is not None:
            weights = weights * torch.from_numpy(plan.weights[start : self.position]).to(weights)
        filled = functional.pad(weights * (len(every) / len(plain)), (0, len(every) - len(plain)))
        return filled.view(ranks.count, -1)[ranks.number]

    def end_epoch(self, **accuracies: float | Mapping[str, float]) -> None:
        """Close the epoch, and record its accuracies.

        Each split's is in percent: a number, or a dict with "all" and any types.
        """
        if self._open is None:
            raise UserError("No epoch has begun since the last call of end_epoch.")
        metrics = {split: as_metrics(split, value) for split, value in accuracies.items()}
        plan = self._open.plan
        record = self._open.record
        losses = self._seen()
        reads_losses = any(defines(self.curriculum, method) for method in ("observe", "weigh"))
        if len(losses):  # A loader may have dropped the last batch.
            self._refuse_stale_length(record.get("batches", 0), len(plan.order) - len(losses))
            weights = None if plan.weights is None else plan.weights[: len(losses)]
            plan = replace(plan, order=plan.order[: len(losses)], weights=weights)
        elif any(earlier["loss"] is not None for earlier in self.records):
            plan = replace(plan, order=plan.order[:0], weights=None)
        elif len(plan.order) and (
            reads_losses or plan.weights is not None or plan.groups is not None
        ):
            raise UserError("This curriculum needs each batch's losses: call sampler.update.")
        self.curriculum.observe(plan, losses)
        self._history.add(record["epoch"], plan.order[: len(losses)], losses)
        batches = record.pop("batches", 0)  # A loop that never calls `update` does not tell.
        record["steps"] = (
            math.ceil(batches / self.accumulation) if batches or not len(plan.order) else None
        )
        loss = float(losses.mean(dtype=np.float64)) if len(losses) else None
        self.records.append(
            record | {"trained_on": len(plan.order), "loss": loss, "metrics": metrics}
        )
        if len(losses):
            for earlier in self.records:
                if earlier["loss"] is None:  # That epoch had no full batch.
                    earlier["trained_on"] = 0
        self._begin(None)

    def write(
        self,
        out: Path | str,
        *,
        model: str,
        dataset: str,
        generated: bool = False,
        records: Mapping[str, Sequence[Record]] | None = None,
        predictions: Mapping[str, Sequence[str]] | None = None,
        metric: str = AUTO,
        images: Path | str | None = None,
        **settings: object,
    ) -> Path:
        """Writes a run folder. `vqa-cl report` compares runs that differ only in `out` here.

        `records` has each split's questions. Those of `train` are the report's examples, with
        their pictures in `images`. The others' `predictions` are scored by `metric`, and kept.
        """
        if len(self.records) < self.last:
            raise UserError(f"Only {len(self.records)} of the {self.last} epochs have ended.")
        out = Path(out).expanduser()
        records = records or {}
        if not records and (images or metric != AUTO):
            raise UserError("`metric` and `images` go with `records`. Give a setting another name.")
        if not Ranks.of_group().first:
            return out
        results = Results(epochs=self.records)
        for split, said in (predictions or {}).items():
            asked = records.get(split, ())
            results.predictions[split] = as_predictions(asked, said, metric, f"records['{split}']")
        about = self._pool.about(records.get(STAGE))
        pictures = partial(thumbnails, Path(images)) if images and "image" in about else None
        results.files = history_files(self._history, about, pictures)
        length = {"steps": self.steps} if self.steps else {"epochs": self.last}
        names = {"model": model, "dataset": dataset}
        write_run(out, self.curriculum, results, self.seed, names, length | settings, generated)
        return out

    def state_dict(self) -> dict[str, Any]:
        """Plain data and tensors, at any step. Save it with the model and the optimiser."""
        epoch = replace(self._open, losses=self._seen()).to_plain() if self._open else None
        state = {"format": FORMAT, "run": self._identity, "records": self.records, "epoch": epoch}
        state["history"] = self._history.state_dict()
        return deepcopy(state) | {"curriculum": plain_state(self.curriculum)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` gave. The sampler must have the same settings."""
        require_format(state.get("format"), FORMAT, "The sampler's state")
        settings, end = json.JSONDecoder().raw_decode(state["run"])
        self.curriculum = as_it_began(self.curriculum, settings)
        now = describe_curriculum(self.curriculum)
        if now | settings != now or not self._identity.endswith(state["run"][end:]):
            raise UserError(f"The saved sampler was {state['run']}, and this is {self._identity}.")
        state = deepcopy(state)
        self._history.load_state_dict(state.get("history", self._history.state_dict()))
        self.curriculum.load_state_dict(state["curriculum"])
        self.records = state["records"]
        self._begin(OpenEpoch.from_plain(state["epoch"]) if state["epoch"] else None)

    @property
    def _identity(self) -> str:
        settings = json.dumps(describe_curriculum(self.curriculum))
        length = f"{self.last} epochs"
        budget = self._budget
        if budget:
            length = f"{budget.batches:,} steps of {budget.batch_size:,} in {self.last} rounds"
        return f"{settings} on {self.size:,} samples for {length} with seed {self.seed}"

    def _refuse_stale_length(self, batches: int, left: int) -> None:
        """Lightning measures a loader once, and would cut every epoch to the first one's size."""
        is_cut = left >= max(map(len, self._losses))
        if self._first_batches is None:
            self._first_batches = 0 if is_cut else batches
        elif is_cut and batches == self._first_batches:
            raise UserError(
                f"Epoch {len(self.records) + 1} ended after as many batches as the first, with "
                f"{left:,} of its samples left. Measure the loader anew in each epoch; under "
                "Lightning, set reload_dataloaders_every_n_epochs=1."
            )

    def _begin(self, epoch: OpenEpoch | None) -> None:
        self._open = epoch
        self._served = False
        self._clock = time.perf_counter()
        self._losses = [torch.from_numpy(epoch.losses)] if epoch else []
        self.position = self._resumed_at = len(epoch.losses) if epoch else 0

    def _seen(self) -> NDArray[np.float32]:
        return torch.cat([torch.zeros(0), *(losses.cpu() for losses in self._losses)]).numpy()

    def _planner(self) -> Curriculum:
        return self.curriculum

    def _epoch(self) -> OpenEpoch:
        if self._open is None:
            number = len(self.records) + 1
            if number > self.last:
                raise UserError(f"The sampler was made for {self.last} epochs, and all have ended.")
            rng = generator(self.seed, STAGE, number)
            pool = self._pool
            score = partial(pool.score, self.curriculum)
            embed = pool.embed if pool.embeds else None
            epoch = Epoch(number, self.last, pool, rng, score, embed, self._answers)
            epoch = replace(epoch, reference=self._reference, can_score=pool.scores)
            before = pool.unasked
            planned = plan_epoch(
                self._planner(),
                epoch,
                STAGE,
                Ranks.of_group(),
                budget=self._budget,
                done=self.records,
                detailed=self.is_evaluated,
            )
            planned.record["scored"] += pool.unasked - before
            why = planned.record.get("skipped")
            if why:
                warnings.warn(f"Epoch {number} is skipped: {why}.", Caution, stacklevel=2)
            self._begin(planned)
            return planned
        return self._open
