"""The settings of a run. The defaults here are the ECL paper's; `conf/` holds what differs."""

from dataclasses import dataclass, field
from typing import Any

from vqa_cl.augment.settings import AugmentSettings
from vqa_cl.curricula.base import Curriculum
from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.formats.official_settings import OfficialSettings
from vqa_cl.models.settings import ModelSettings
from vqa_cl.plugins import Plugin, build_plugin
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.runtime.settings import RESIDENT_SHARE, Acceleration
from vqa_cl.training.settings import (
    SELECTIONS,
    FinetuneSettings,
    JudgeSettings,
    RegularizerSettings,
    StageSettings,
)


@dataclass
class RunSettings(Acceleration):
    """All that decides the result of `vqa-cl train`."""

    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    augment: AugmentSettings = field(default_factory=AugmentSettings)
    curriculum: Plugin = field(default_factory=dict)
    regularizer: RegularizerSettings = field(default_factory=RegularizerSettings)
    train: StageSettings = field(default_factory=StageSettings)
    finetune: FinetuneSettings = field(default_factory=FinetuneSettings)
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    official: OfficialSettings = field(default_factory=OfficialSettings)
    holdout: Any = 0.0  # The share of the training set that is set aside, or `auto`.
    holdout_by: str = "auto"  # Whole `images`, or `questions`.
    select: str = "last"  # Or the hold-out's choice: `auto`, `accuracy`, `balanced` or `robust`.
    seed: int = 0
    resident_share: float = RESIDENT_SHARE
    deterministic: bool = False  # On a GPU, only algorithms that repeat exactly.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.train.check("train")
        self.finetune.check("finetune")
        require_number("finetune.replay", self.finetune.replay, 0, 100)
        if self.holdout != "auto":
            require_number("holdout", self.holdout, 0, 0.9)
        require_choice("holdout_by", self.holdout_by, ("auto", "images", "questions"))
        require_choice("select", self.select, SELECTIONS)
        if self.select not in ("auto", "last") and not self.holdout:
            raise UserError(
                f"select={self.select} never looks at a test split, so it needs training questions "
                "to judge by. Add holdout=auto, or set select=last."
            )
        require_number("seed", self.seed, 0)
        require_number("resident_share", self.resident_share, 0, 1)
        if self.curriculum:
            build_plugin("curriculum", self.curriculum, Curriculum)  # It checks its own values.
        if self.dataset.features and self.dataset.images and not self.uses_pictures_too:
            raise UserError("Set dataset.features or dataset.images, not both.")
        if self.model.checkpoint and self.augment.method == "none":
            raise UserError(
                "model.checkpoint is fine-tuned on augmented samples, and augment=none makes "
                "none. augment=originals takes the training set itself. To score the model, use "
                "`vqa-cl eval`."
            )

    @property
    def uses_pictures_too(self) -> bool:
        """Whether anything could read pictures beside given features."""
        return bool(self.model.plugin) or self.judge.network == "vlm"

    @property
    def holdout_share(self) -> float | str:
        """`auto` sets nothing aside if it has neither a length nor fine-tuning to judge."""
        has_a_choice = self.train.epochs == "auto" or self.augment.method != "none"
        if self.holdout == "auto" and not has_a_choice and self.select in ("auto", "last"):
            return 0
        return self.holdout

    @property
    def networks(self) -> list[Any]:
        """The student's, teachers' and judge's networks, which share the keys under `model`."""
        teachers = self.augment.teacher.networks if self.augment.method == "kddaug" else []
        return [self.model.network, *teachers, self.judge.network]
