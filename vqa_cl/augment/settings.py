"""The settings under `augment`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqa_cl.augment.base import Augmentation
from vqa_cl.augment.kddaug.clip import ClipSettings
from vqa_cl.augment.kddaug.paraphrases import ParaphraseSettings
from vqa_cl.data.nouns import TAGGERS
from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.plugins import Plugin, find_class


@dataclass
class TeacherSettings:
    """An UpDn of the model's size, trained with the settings under `train`."""

    objective: Plugin = field(default_factory=dict)
    epochs: int | None = None  # None is the value under `train`, here and in the next two.
    lr: float | None = None
    optimiser: str | None = None
    checkpoint: Path | None = None  # Use this in place of training one.

    def __post_init__(self) -> None:
        if self.epochs is not None:
            require_number("augment.teacher.epochs", self.epochs, 1)


@dataclass
class AugmentSettings:
    method: Any = "kddaug"  # A name, or the `_target_` and settings of a class of the user's.
    pairing: str = "auto"  # From detector `labels` where there are any, else from `questions`.
    tagger: str = "textblob"
    min_confidence: float = 0.8
    min_color_count: int = 20
    max_pairs: int | None = None  # None is no cap with labels, else 10 per training question.
    top_k: Any = "auto"  # Targets kept for each pair: a number, `auto`, or None for all.
    balance: bool = False  # As many yes/no as number as other pairs.
    mask_targets: bool = False  # No target on an answer that does not fit the question.
    teacher: TeacherSettings = field(default_factory=TeacherSettings)
    paraphrase: ParaphraseSettings = field(default_factory=ParaphraseSettings)
    clip: ClipSettings = field(default_factory=ClipSettings)
    file: Path | None = None  # The pickle of augment=official.

    def __post_init__(self) -> None:
        if isinstance(self.method, dict):
            find_class("augment.method", self.method, Augmentation)
        else:
            require_choice("augment.method", str(self.method), ("kddaug", "official", "none"))
        if self.file and self.method != "official":
            raise UserError("augment.file is read only with augment=official.")
        require_choice("augment.pairing", self.pairing, ("auto", "labels", "questions"))
        require_choice("augment.tagger", self.tagger, TAGGERS)
        require_number("augment.min_confidence", self.min_confidence, 0, 1)
        require_number("augment.min_color_count", self.min_color_count, 1)
        for key, value in (("max_pairs", self.max_pairs), ("top_k", self.top_k)):
            if value is not None and (key, value) != ("top_k", "auto"):
                require_number(f"augment.{key}", value, 1, whole=True)
