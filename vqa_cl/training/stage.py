"""A stage of training: what it optimises, on which samples, and how."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from torch import nn

from vqa_cl import console
from vqa_cl.curricula.base import Answers, Curriculum
from vqa_cl.data.samples import Samples, Split
from vqa_cl.data.text import class_among
from vqa_cl.errors import Caution, UserError
from vqa_cl.evaluation.results import Predictions
from vqa_cl.files import digest
from vqa_cl.models.base import Network
from vqa_cl.models.layers import add_dropout
from vqa_cl.objectives.base import NEEDS, Objective, ObjectiveTask
from vqa_cl.objectives.plain import Plain
from vqa_cl.plugins import Plugin, build_plugin, find_class
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.code import Code, code_of
from vqa_cl.storage.progress import EpochRecord, Progress
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.budget import Budget
from vqa_cl.training.history import History
from vqa_cl.training.loop import Loop
from vqa_cl.training.rounds import Reference, Replay
from vqa_cl.training.selection import Holdout, least_epochs, planned_epochs
from vqa_cl.training.settings import RegularizerSettings, StageSettings
from vqa_cl.training.steps import Trainer


class Trained(NamedTuple):
    checkpoint: Checkpoint  # Of the epoch that was kept.
    epochs: list[EpochRecord]
    last: dict[str, Predictions]  # Of the last epoch, whichever was kept.
    last_checkpoint: Checkpoint
    history: History


@dataclass(frozen=True)
class Stage:
    """An objective, a curriculum and an optimiser with its schedule. `fit` runs them."""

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
    network: Plugin | None = None  # If it is a class of the user's.
    one_pass: int | None = None  # See `for_pool`.

    def for_pool(self, samples: int, network: Network) -> "Stage":
        """A single epoch is cut into rounds, if the curriculum could not move on otherwise."""
        settings = self.settings
        is_single = settings.epochs == 1 and not settings.steps and samples > settings.batch_size
        if is_single and self.new_curriculum().needs_rounds(network.traits.pretrained):
            return replace(self, one_pass=samples)
        return self

    def objective_type(self) -> type[Objective]:
        return find_class(self.objective_key, self.objective, Objective)

    def code(self) -> Code:
        """A hash of the user's classes among its objective, curriculum and network."""
        curriculum = find_class(self.curriculum_key, self.curriculum, Curriculum)
        own = [find_class("model.network", self.network, object)] if self.network else []
        return code_of([self.objective_type(), curriculum, *own])

    def check(self, network: Network, task: ObjectiveTask, why_no_labels: str) -> None:
        """Refuse, or warn of, what does not fit the network and the data."""
        kind, key = self.objective_type(), self.objective_key
        needs = kind.needs if kind is Plain else kind.needs | {"logits"}
        if lacking := sorted(needs - network.traits.offers):
            raise UserError(
                f"{key} ({kind.__name__}) needs more of the network than it offers: "
                f"{NEEDS.get(lacking[0], lacking[0])}"
            )
        self.new_objective(task)
        if kind.uses_labels and not task.label_names:
            console.warn(
                f"{key} ({kind.__name__}) has no hint scores, so every region is a candidate: "
                f"{why_no_labels}."
            )
        curriculum = self.new_curriculum()
        if curriculum.groups_answers and "logits" not in network.traits.offers:
            raise UserError(f"{type(curriculum).__name__} needs a model with {NEEDS['logits']}")
        source = curriculum.reference_source
        if self.name == "finetune" and source and source.column:
            raise UserError(
                f"curriculum.difficulty={source.column} is taken for a column, and the samples of "
                "fine-tuning are in no table. Add augment=none, or use reference or length."
            )
        add_dropout(network, self.regularizer.dropout)
        size = len(task.train.questions.training_rows)
        with console.relayed_cautions():
            self.for_pool(size, network)._begun_curriculum(network, task.vocabulary.answers, size)

    @cached_property
    def budget(self) -> Budget | None:
        size, steps = self.settings.batch_size, self.settings.steps
        if self.one_pass:
            batches = math.ceil(self.one_pass / size)
        elif steps:
            batches = max(steps // self.objective_type().steps_per_batch, 1)
        else:
            return None
        rounds = self.settings.rounds or self.new_curriculum().rounds_within(batches)
        return Budget(batches, size, min(rounds, batches), self.seed, self.one_pass)

    def length(self, samples: int, done: Sequence[EpochRecord] = ()) -> int:
        """Its epochs or rounds. Under `auto` their number grows while the hold-out's score does."""
        if self.budget:
            return self.budget.rounds
        if self.settings.epochs != "auto":
            return self.settings.epochs
        least = least_epochs(samples, self.settings.batch_size)
        if not self.holdout:  # With no curve to go by, it errs on the long side.
            return planned_epochs([], 2 * least)
        return planned_epochs([self.holdout.merit(epoch["holdout"]) for epoch in done], least)

    def lasting(self, epochs: Sequence[EpochRecord]) -> "Stage":
        """As long as those epochs were."""
        if "spent" in epochs[0] and not self.settings.steps:  # They are the rounds of one epoch.
            return self
        settings = replace(self.settings, epochs=len(epochs))
        if settings.steps:
            settings = replace(settings, steps=sum(epoch["steps"] for epoch in epochs))
        return replace(self, settings=settings)

    def new_objective(self, task: ObjectiveTask) -> Objective:
        return build_plugin(self.objective_key, self.objective, Objective, task)

    def new_curriculum(self) -> Curriculum:
        return build_plugin(self.curriculum_key, self.curriculum, Curriculum)

    def _begun_curriculum(
        self, network: Network, answers: Sequence[str], samples: int
    ) -> Curriculum:
        curriculum = self.new_curriculum()
        curriculum.begin(
            self.length(samples), pretrained=self.name == "finetune" or network.traits.pretrained
        )
        curriculum.check(Answers(answers, class_among(answers)), self.length(samples))
        return curriculum

    def fit(
        self,
        start: Checkpoint,
        task: ObjectiveTask,
        samples: Samples,
        evaluation: Mapping[str, Split],
        workspace: Workspace,
        inputs: Sequence[object],
        replay: Replay | None = None,
        reference: Reference | None = None,
    ) -> Trained:
        """Train `start.network` in place. Saved progress must have had one of these `inputs`."""
        if self.one_pass:
            inputs = [[inputs[0], "in rounds"]]
        objective = self.new_objective(task)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Caution)  # They were shown before any training.
            curriculum = self._begun_curriculum(
                start.network, start.vocabulary.answers, len(samples)
            )
        feed = start.network.feed(samples, workspace.runtime)
        settings, regularizer = self.settings, self.regularizer
        if settings.weight_decay is not None:
            regularizer = replace(regularizer, l2=settings.weight_decay)
        trainer = Trainer(start.network, objective, feed, settings, regularizer)
        for layer in () if settings.dropout else start.network.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = 0
        if regularizer.dropout:
            add_dropout(start.network, regularizer.dropout)
        path = workspace.progress and workspace.progress / f"{self.label}.pt"
        keys = [digest(json.dumps(one, sort_keys=True)) for one in inputs]
        progress = Progress(
            path, keys, workspace.save_seconds, start, self.code().key, workspace.read
        )
        history = History((replay.pool if replay else feed).least_loss())
        if curriculum.reference_source and not reference:  # The teacher that labelled the pool.
            reference = Reference(history.least_loss)
        loop = Loop(
            self, trainer, curriculum, evaluation, progress, history, replay, self.budget, reference
        )
        with workspace.trackers.curves(self.label) as log:
            epochs = loop.fit(log)
        kept = last = replace(start, objective=objective.state_dict())
        start.network.zero_grad()  # A copy of it would otherwise hold the last gradients too.
        if states := loop.passed_over:
            last = replace(start, network=deepcopy(start.network), objective=states[1])
            last.network.load_state_dict(states[0])
        return Trained(kept, epochs, loop.latest, last, history)
