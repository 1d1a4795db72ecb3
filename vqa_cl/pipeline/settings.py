"""The settings of a run. The defaults here are the ECL paper's; `conf/` holds what differs."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from vqa_cl.augment.settings import AugmentSettings
from vqa_cl.curricula.none import Everything
from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.formats.official import OfficialSettings
from vqa_cl.models.registry import NETWORK_KEYS, NETWORKS, ModelSection, ModelSettings
from vqa_cl.objectives.plain import Plain
from vqa_cl.plugins import TARGET, Plugin, overlaid, plugin_of
from vqa_cl.prepare.dataset import Prepared
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.prepare.splits import is_small
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.migrations import upgraded_settings
from vqa_cl.training.optimiser import RegularizerSettings
from vqa_cl.training.selection import SELECTIONS
from vqa_cl.training.stage import FinetuneSettings, Stage, StageSettings


@dataclass
class Environment:
    """Settings that every command has."""

    device: str = "auto"
    precision: str = "auto"
    cache: str = "outputs/cache"


@dataclass
class RunSettings(Environment):
    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    model: ModelSettings = field(default_factory=ModelSection)
    augment: AugmentSettings = field(default_factory=AugmentSettings)
    curriculum: Plugin = field(default_factory=dict)
    regularizer: RegularizerSettings = field(default_factory=RegularizerSettings)
    train: StageSettings = field(default_factory=StageSettings)
    finetune: FinetuneSettings = field(default_factory=FinetuneSettings)
    official: OfficialSettings = field(default_factory=OfficialSettings)
    amended: bool = False  # With our amendments to the papers' methods. The recipe sets it.
    holdout: Any = 0.0  # The share of the training set that is set aside, or `auto`.
    holdout_by: str = "auto"  # Whole `images`, or `questions`.
    select: str = "last"  # Or the hold-out's choice: `auto`, best `accuracy` or best `balanced`.
    seed: int = 0
    resident_share: float = Runtime.resident_share
    deterministic: bool = False  # On a GPU, only algorithms that repeat exactly.

    def __post_init__(self) -> None:
        self.train.check("train")
        self.finetune.check("finetune")
        require_number("finetune.replay", self.finetune.replay, 0, 100)
        if self.holdout != "auto":
            require_number("holdout", self.holdout, 0, 0.9)
        require_choice("holdout_by", self.holdout_by, ("auto", "images", "questions"))
        require_choice("select", self.select, SELECTIONS)
        if self.select in ("accuracy", "balanced") and not self.holdout:
            raise UserError(
                f"select={self.select} never looks at a test split, so it needs training questions "
                "to judge by. Add holdout=auto, or set select=last."
            )
        require_number("seed", self.seed, 0)
        require_number("resident_share", self.resident_share, 0, 1)
        augmented, model = self.augment.method != "none", self.model
        model.kind.check_run(augmented=augmented, glove=bool(model.glove))
        if self.dataset.features and self.dataset.images and not model.plugin:
            raise UserError("Set dataset.features or dataset.images, not both.")
        if self.model.checkpoint and self.augment.method == "none":
            raise UserError(
                "model.checkpoint is fine-tuned on augmented samples, and augment=none makes "
                "none. augment=originals takes the training set itself. To score the model, use "
                "`vqa-cl eval`."
            )

    @property
    def holdout_share(self) -> float | str:
        """`auto` sets nothing aside if it has neither a length nor fine-tuning to judge."""
        judges = self.train.epochs == "auto" or self.augment.method != "none"
        idle = self.holdout == "auto" and not judges and self.select in ("auto", "last")
        return 0 if idle else self.holdout

    def refits(self, data: Prepared) -> bool:
        """Whether the set is so small that the saved model should learn from its hold-out too."""
        return self.holdout == "auto" and bool(data.whole and is_small(data.whole.questions))

    def plugins(self) -> dict[str, Plugin]:
        """Every class that the run names, by its key."""
        found: dict[str, Any] = {
            "model.network": self.model.network,
            "dataset.reader": self.dataset.reader,
            "augment.method": self.augment.method,
        }
        if self.augment.method == "kddaug":
            found["augment.teacher.objective"] = self.augment.teacher.objective
            found["augment.teacher.network"] = self.augment.teacher.network
        for stage in self.stages():
            found |= {stage.objective_key: stage.objective, stage.curriculum_key: stage.curriculum}
        return {key: p for key, p in found.items() if isinstance(p, dict) and TARGET in p}

    def runtime(self) -> Runtime:
        chosen = Runtime.choose(self.device, self.precision).joined()
        return replace(chosen, resident_share=self.resident_share, deterministic=self.deterministic)

    def stages(self, *, unused: bool = False) -> list[Stage]:
        """`train`, and `finetune` if there is augmentation or `unused` asks for it."""
        objectives = {"train": self.model.objective, "finetune": plugin_of(Plain)}
        names, stages = ["train"] if self.augment.method == "none" else list(objectives), []
        for name in objectives if unused else names:
            own, is_last = getattr(self, name), name == names[-1]
            curriculum = self.curriculum if is_last else plugin_of(Everything)
            stage = Stage(
                name=name,
                label=name,
                objective=overlaid(objectives[name], own.objective),
                curriculum=overlaid(curriculum, own.curriculum),
                settings=own,
                regularizer=self.regularizer,
                seed=self.seed,
                objective_key=f"{name if own.objective or name != 'train' else 'model'}.objective",
                curriculum_key="curriculum" if is_last else f"{name}.curriculum",
                network=self.model.plugin,
            )
            stages.append(stage)
        return stages


def completed(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's settings from any release, in a form that can be compared.

    One that it lacks has its default here, which is the papers'. One that nothing reads is dropped.
    """
    settings = upgraded_settings(stored)
    if "model" not in settings:  # It is from a loop of the user's.
        return settings
    settings = _filled(settings, asdict(RunSettings()))
    for key in unread_model_keys(settings):
        del settings["model"][key]
    if not settings["holdout"]:
        settings["holdout_by"] = RunSettings.holdout_by
    if not settings["augment"]["paraphrase"]["count"]:
        del settings["augment"]["paraphrase"]["filter"]
    return settings


def unread_model_keys(settings: dict[str, Any]) -> set[str]:
    """The networks' keys under `model` that neither the student nor a teacher reads."""
    augment = settings["augment"]
    teachers = augment["teacher"]["networks"] if augment["method"] == "kddaug" else []
    kinds = [NETWORKS.get(str(name)) for name in (settings["model"]["network"], *teachers)]
    return NETWORK_KEYS - {key.name for kind in kinds if kind for key in fields(kind.Settings)}


def _filled(given: Any, default: Any) -> Any:
    if not (isinstance(given, dict) and isinstance(default, dict)):
        return given
    return default | {key: _filled(value, default.get(key)) for key, value in given.items()}
