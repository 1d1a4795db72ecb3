"""The description of a stage of training: what it optimises, on which samples, and for how long."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vqa_cl import console
from vqa_cl.curricula.base import Answers, Curriculum
from vqa_cl.curricula.none import Everything
from vqa_cl.data.text import class_among
from vqa_cl.errors import UserError, require_number
from vqa_cl.models.base import Network
from vqa_cl.models.layers import add_dropout
from vqa_cl.objectives.base import NEEDS, Objective, ObjectiveTask
from vqa_cl.objectives.plain import Plain
from vqa_cl.plugins import Plugin, build_plugin, find_class, plugin_of
from vqa_cl.storage.code import Code, code_of
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.training.budget import Budget
from vqa_cl.training.selection import Holdout, least_epochs, planned_epochs
from vqa_cl.training.settings import JudgeSettings, RegularizerSettings, StageSettings

NO_CURRICULUM = plugin_of(Everything)


@dataclass(frozen=True)
class Stage:
    """An objective, a curriculum and an optimiser with its schedule. `loop.fit` runs one."""

    name: str  # `train` or `finetune`, as in the settings and in results.json.
    label: str  # For the terminal and the progress file, such as `teacher` or `refit`.
    objective: Plugin
    curriculum: Plugin
    settings: StageSettings
    regularizer: RegularizerSettings
    seed: int
    objective_key: str = "objective"  # Where the settings have these two, for messages.
    curriculum_key: str = "curriculum"
    holdout: Holdout | None = None  # It chooses the epoch that is kept.
    evaluated: bool = True  # Whether its epochs are scored on the evaluation splits.
    network: Plugin | None = None  # If it is a class of the user's.
    judge: JudgeSettings = field(default_factory=JudgeSettings)  # If the curriculum asks for one.
    one_pass: int | None = None  # See `for_pool`.

    def objective_type(self) -> type[Objective]:
        """The objective's class."""
        return find_class(self.objective_key, self.objective, Objective)

    def new_objective(self, task: ObjectiveTask) -> Objective:
        """The objective, with new weights if it has any."""
        return build_plugin(self.objective_key, self.objective, Objective, task)

    def new_curriculum(self) -> Curriculum:
        """The curriculum, before it knows anything of the stage."""
        return build_plugin(self.curriculum_key, self.curriculum, Curriculum)

    def begin_curriculum(self, network: Network, answers: Sequence[str], size: int) -> Curriculum:
        """The curriculum, ready to plan this stage on `size` samples."""
        curriculum = self.new_curriculum()
        pretrained = self.name == "finetune" or network.traits.pretrained
        curriculum.begin(self.length(size), pretrained=pretrained)
        curriculum.check(Answers(answers, class_among(answers)), self.length(size))
        return curriculum

    def code(self) -> Code:
        """A hash of the user's classes among its objective, curriculum and network."""
        kinds = [
            self.objective_type(),
            find_class(self.curriculum_key, self.curriculum, Curriculum),
        ]
        if self.network:
            kinds.append(find_class("model.network", self.network, object))
        return code_of(kinds)

    @property
    def asks_judge(self) -> bool:
        """Whether its curriculum ranks by the judge. In fine-tuning, the teacher stands in."""
        source = self.new_curriculum().reference_source
        return source is not None and not source.column and self.name == "train"

    @cached_property
    def budget(self) -> Budget | None:
        """Its steps and rounds. None if it trains in epochs."""
        size = self.settings.batch_size
        if self.one_pass:
            batches = math.ceil(self.one_pass / size)
        elif self.settings.steps:
            batches = max(self.settings.steps // self.objective_type().steps_per_batch, 1)
        else:
            return None
        rounds = self.settings.rounds or self.new_curriculum().rounds_within(batches)
        return Budget(batches, size, min(rounds, batches), self.seed, self.one_pass)

    def length(self, size: int, done: Sequence[EpochRecord] = ()) -> int:
        """Its epochs or rounds. Under `auto` their number grows while the hold-out's score does."""
        if self.budget:
            return self.budget.rounds
        if self.settings.epochs != "auto":
            return self.settings.epochs
        least = least_epochs(size, self.settings.batch_size)
        if not self.holdout:  # With no curve to go by, it errs on the long side.
            return planned_epochs([], 2 * least)
        return planned_epochs([self.holdout.merit(epoch["holdout"]) for epoch in done], least)

    @property
    def lacks_length(self) -> bool:
        """Whether it has a curriculum, which must know its length, and `epochs=auto`."""
        is_open = self.settings.epochs == "auto" and not self.budget
        return is_open and self.curriculum != NO_CURRICULUM

    def planned_samples(self, size: int) -> int:
        """About how many samples it will train on, from a set of `size`."""
        return self.budget.samples if self.budget else self.length(size) * size

    def for_pool(self, size: int, network: Network) -> "Stage":
        """The stage with a single epoch cut into rounds, if its curriculum needs them."""
        settings = self.settings
        is_single = settings.epochs == 1 and not settings.steps and size > settings.batch_size
        if is_single and self.new_curriculum().needs_rounds(network.traits.pretrained):
            return replace(self, one_pass=size)
        return self

    def lasting(self, epochs: Sequence[EpochRecord]) -> "Stage":
        """The stage with the length that those epochs had."""
        if "spent" in epochs[0] and not self.settings.steps:  # They are the rounds of one epoch.
            return self
        settings = replace(self.settings, epochs=len(epochs))
        if settings.steps:
            settings = replace(settings, steps=sum(epoch["steps"] for epoch in epochs))
        return replace(self, settings=settings)

    def as_refit(self, epochs: Sequence[EpochRecord]) -> "Stage":
        """The stage again for the `epochs` that the hold-out chose, with nothing left to judge."""
        return replace(self.lasting(epochs), label="refit", holdout=None, evaluated=False)


def check_stage(stage: Stage, network: Network, task: ObjectiveTask, why_no_labels: str) -> None:
    """Refuse, or warn of, what does not fit the network and the data."""
    kind = stage.objective_type()
    objective = f"{stage.objective_key} ({kind.__name__})"
    needs = kind.needs if kind is Plain else kind.needs | {"logits"}
    lacking = sorted(needs - network.traits.offers)
    if lacking:
        need = NEEDS.get(lacking[0], lacking[0])
        raise UserError(f"{objective} needs more of the network than it offers: {need}")
    stage.new_objective(task)
    if kind.uses_labels and not task.label_names:
        console.warn(
            f"{objective} has no hint scores, so every region is a candidate: {why_no_labels}."
        )

    curriculum = stage.new_curriculum()
    if curriculum.groups_answers and "logits" not in network.traits.offers:
        raise UserError(f"{type(curriculum).__name__} needs a model with {NEEDS['logits']}")
    source = curriculum.reference_source
    if stage.name == "finetune" and source and source.column:
        raise UserError(
            f"curriculum.difficulty={source.column} is taken for a column, and the samples of "
            "fine-tuning are in no table. Add augment=none, or use reference or length."
        )
    if stage.name == "finetune" and source and source.method:
        raise UserError(
            f"{type(curriculum).__name__} ranks the rows of the training set, and fine-tuning has "
            "other samples. Add augment=none, or set it as train.curriculum."
        )
    if source and source.epochs is not None:
        require_number("curriculum.reference_epochs", source.epochs, 1, whole=True)
    add_dropout(network, stage.regularizer.dropout)
    size = len(task.train.questions.training_rows)
    with console.relayed_cautions():
        stage.for_pool(size, network).begin_curriculum(network, task.vocabulary.answers, size)
