"""A stage of training: what it optimises, on which samples, and how."""

import json
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from torch import nn

from vqa_cl import console
from vqa_cl.curricula.base import Answers, Curriculum
from vqa_cl.data.samples import Samples
from vqa_cl.data.text import class_among
from vqa_cl.errors import Caution, UserError, require_choice, require_number
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.files import digest
from vqa_cl.models.base import Network
from vqa_cl.objectives.base import NEEDS, Objective, Task
from vqa_cl.plugins import Plugin, build_plugin, find_class
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.code import Code, code_of
from vqa_cl.storage.progress import EpochRecord, Progress
from vqa_cl.training.feed import Feed
from vqa_cl.training.holdout import Holdout
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.length import least_epochs, planned_epochs
from vqa_cl.training.loop import Loop
from vqa_cl.training.optimiser import RegularizerSettings, TrainSettings
from vqa_cl.training.replay import Replay
from vqa_cl.training.runtime import Runtime
from vqa_cl.training.schedule import DECAYS, lr_factor
from vqa_cl.training.steps import Trainer
from vqa_cl.training.tracking import Tracking


@dataclass
class StageSettings(TrainSettings):
    warmup: float = 0.0  # The share of the stage over which the learning rate rises.
    decay: str = "none"  # How it then falls to 0: `linear`, `cosine` or `late`.
    weight_decay: float | None = None  # None is regularizer.l2.
    dropout: bool = True  # False turns the network's own off.
    objective: Plugin = field(default_factory=dict)  # Empty is the stage's default.
    curriculum: Plugin = field(default_factory=dict)

    def check(self, key: str) -> None:
        super().check(key)
        require_number(f"{key}.warmup", self.warmup, 0, 1)
        require_choice(f"{key}.decay", self.decay, DECAYS)
        if self.weight_decay is not None:
            require_number(f"{key}.weight_decay", self.weight_decay, 0)


class Trained(NamedTuple):
    checkpoint: Checkpoint  # Of the epoch that was kept.
    epochs: list[EpochRecord]
    last: dict[str, Predictions]  # Of the last epoch, whichever was kept.
    last_checkpoint: Checkpoint


@dataclass(frozen=True)
class Stage:
    name: str  # `train` or `finetune`, as in the settings and in results.json.
    label: str  # For the terminal and the progress file. The teacher's stage has its own.
    objective: Plugin
    curriculum: Plugin
    settings: StageSettings
    regularizer: RegularizerSettings
    seed: int
    objective_key: str = "objective"  # Where the settings have these two, for messages.
    curriculum_key: str = "curriculum"
    holdout: Holdout | None = None

    def objective_type(self) -> type[Objective]:
        return find_class(self.objective_key, self.objective, Objective)

    def code(self, network: Plugin | None) -> Code:
        """Of its objective and curriculum, and of a `network` of the user's."""
        curriculum = find_class(self.curriculum_key, self.curriculum, Curriculum)
        own = [find_class("model.network", network, object)] if network else []
        return code_of([self.objective_type(), curriculum, *own])

    def check(self, network: Network, task: Task, why_no_labels: str) -> None:
        """Refuse, or warn of, what does not fit the network and the data."""
        kind, key = self.objective_type(), self.objective_key
        if lacking := sorted(kind.needs - network.offers):
            raise UserError(
                f"{key} ({kind.__name__}) needs more of the network than its logits: "
                f"{NEEDS.get(lacking[0], lacking[0])}"
            )
        build_objective(key, self.objective, task)
        if kind.uses_labels and not task.label_names:
            console.warn(
                f"{key} ({kind.__name__}) has no hint scores, so every region is a candidate: "
                f"{why_no_labels}."
            )
        network.add_dropout(self.regularizer.dropout)
        with console.relayed_cautions():
            self.new_curriculum(task.vocabulary.answers, len(task.train.questions))

    def length(self, samples: int, done: Sequence[EpochRecord] = ()) -> int:
        """Its number of epochs. Under `auto` that grows while the hold-out's score rises."""
        if self.settings.epochs != "auto":
            return self.settings.epochs
        least = least_epochs(samples, self.settings.batch_size)
        if not self.holdout:  # With no curve to go by, it errs on the long side.
            return planned_epochs([], 2 * least)
        return planned_epochs([self.holdout.merit(epoch["holdout"]) for epoch in done], least)

    def lasting(self, epochs: int) -> "Stage":
        return replace(self, settings=replace(self.settings, epochs=epochs))

    def new_curriculum(self, answers: Sequence[str], samples: int) -> Curriculum:
        curriculum = build_curriculum(self.curriculum, self.curriculum_key)
        curriculum.begin(self.length(samples), pretrained=self.name == "finetune")
        curriculum.check(Answers(answers, class_among(answers)), self.length(samples))
        return curriculum

    def fit(
        self,
        start: Checkpoint,
        task: Task,
        samples: Samples,
        evaluator: Evaluator,
        runtime: Runtime,
        tracking: Tracking,
        inputs: object,
        network: Plugin | None,
        replay: Replay | None = None,
    ) -> Trained:
        """Train `start.network` in place. It goes on from saved progress with the same `inputs`."""
        objective = build_objective(self.objective_key, self.objective, task)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Caution)  # They were shown before any training.
            curriculum = self.new_curriculum(start.vocabulary.answers, len(samples))
        feed = Feed(samples, start.network, runtime)
        settings, regularizer = self.settings, self.regularizer
        if settings.weight_decay is not None:
            regularizer = replace(regularizer, l2=settings.weight_decay)
        trainer = Trainer(start.network, objective, feed, settings, regularizer)
        for layer in () if settings.dropout else start.network.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = 0
        if regularizer.dropout:
            start.network.add_dropout(regularizer.dropout)
        schedule = partial(lr_factor, warmup=settings.warmup, decay=settings.decay)
        path = tracking.progress and tracking.progress / f"{self.label}.pt"
        key = digest(json.dumps(inputs, sort_keys=True))
        progress = Progress(path, key, tracking.save_seconds, start, self.code(network).key)
        loop = Loop(
            trainer,
            curriculum,
            evaluator,
            progress,
            self.name,
            self.seed,
            self.label,
            partial(self.length, len(samples)),
            schedule,
            self.holdout,
            replay,
        )
        with tracking.curves(self.label) as log:
            epochs = loop.fit(log)
        kept = last = replace(start, objective=objective.state_dict())
        start.network.zero_grad()  # A copy of it would otherwise hold the last gradients too.
        if states := loop.passed_over:
            last = replace(start, network=deepcopy(start.network), objective=states[1])
            last.network.load_state_dict(states[0])
        return Trained(kept, epochs, loop.latest, last)


def build_curriculum(plugin: Plugin, key: str = "curriculum") -> Curriculum:
    return build_plugin(key, plugin, Curriculum)


def build_objective(key: str, plugin: Plugin, task: Task) -> Objective:
    return build_plugin(key, plugin, Objective, task)
