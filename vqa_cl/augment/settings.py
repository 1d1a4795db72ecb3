"""The settings under `augment`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqa_cl.data.nouns import TAGGERS
from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.formats.features.files import listed_sources
from vqa_cl.plugins import Plugin


@dataclass
class TeacherSettings:
    """A new teacher has the sizes under `model`, and is trained with the settings under `train`."""

    method: str = "lmh"  # The paper's UpDn with two branches; `auto`, our best; or `self`.
    members: int = 1  # So many are trained, and averaged.
    networks: list[str] = field(default_factory=lambda: ["updn"])  # The members take these in turn.
    objective: Plugin = field(default_factory=dict)
    epochs: int | None = None  # None is the value under `train`, here and in the next two.
    lr: float | None = None
    optimiser: str | None = None
    checkpoint: Any = None  # A run or checkpoint, or a list of them, in place of a new teacher.
    network: Plugin = field(default_factory=dict)  # Names a checkpoint's class of the user's.

    def __post_init__(self) -> None:
        require_choice("augment.teacher.method", self.method, ("lmh", "auto", "self"))
        require_number("augment.teacher.members", self.members, 1, 100)
        require_number("The number of augment.teacher.networks", len(self.networks), 1)
        if self.epochs is not None:
            require_number("augment.teacher.epochs", self.epochs, 0)
        if self.checkpoint and self.method == "self":
            raise UserError("Set augment.teacher=self or augment.teacher.checkpoint, not both.")

    @property
    def checkpoints(self) -> list[Path]:
        """The given teachers' paths."""
        if isinstance(self.checkpoint, list):
            return [Path(str(source)).expanduser() for source in self.checkpoint]
        return listed_sources(Path(str(self.checkpoint))) if self.checkpoint else []


@dataclass
class ClipSettings:
    """How many of the new pairs CLIP keeps. By default all, and CLIP is not loaded."""

    model: str = "openai/clip-vit-base-patch32"
    images: Path | None = None  # The training pictures; None is dataset.images.
    keep: float = 1.0  # The share of pairs to keep.
    trust: float = 1.0  # The share of each kind's initial answers to keep.

    def __post_init__(self) -> None:
        require_number("augment.clip.keep", self.keep, 0, 1)
        require_number("augment.clip.trust", self.trust, 0, 1)


@dataclass
class ParaphraseSettings:
    """How a question is matched with others that mean the same."""

    model: str = "google-bert/bert-base-uncased"  # Or `none`: all that pass the filter are near.
    count: int = 3  # For each question; 0 turns paraphrases off.
    filter: bool = True  # Keep only those with the same content words.

    def __post_init__(self) -> None:
        require_number("augment.paraphrase.count", self.count, 0, 100)


@dataclass
class AugmentSettings:
    """Where the samples of fine-tuning come from."""

    method: Any = "kddaug"  # A name, or the `_target_` and settings of a class of the user's.
    pool: str = "paper"  # KDDAug's rules, or `covering`, which has the training set's mix.
    pairing: str = "auto"  # From detector `labels` where there are any, else from `questions`.
    tagger: str = "textblob"
    max_pairs: int | None = None  # None goes by the size of the training set.
    images_per_question: int = 8  # In the covering pool, unless `max_pairs` is set.
    top_k: Any = "auto"  # Targets kept for each pair: a number, `auto`, or None for all.
    check_teacher: bool = False  # Refuse a leaked one, and replace one that the student beats.
    teacher: TeacherSettings = field(default_factory=TeacherSettings)
    paraphrase: ParaphraseSettings = field(default_factory=ParaphraseSettings)
    clip: ClipSettings = field(default_factory=ClipSettings)
    file: Path | None = None  # The pickle of augment=official.

    def __post_init__(self) -> None:
        if not isinstance(self.method, dict):
            require_choice("augment.method", str(self.method), ("kddaug", "official", "none"))
        if self.file and self.method != "official":
            raise UserError("augment.file is read only with augment=official.")
        require_choice("augment.pool", self.pool, ("paper", "covering"))
        require_choice("augment.pairing", self.pairing, ("auto", "labels", "questions"))
        require_choice("augment.tagger", self.tagger, TAGGERS)
        require_number("augment.images_per_question", self.images_per_question, 1)
        if self.max_pairs is not None:
            require_number("augment.max_pairs", self.max_pairs, 1, whole=True)
        if self.top_k not in (None, "auto"):
            require_number("augment.top_k", self.top_k, 1, whole=True)

    @property
    def new_teachers(self) -> int:
        """How many networks the run trains as its teacher."""
        teacher = self.teacher
        if self.method != "kddaug" or teacher.method == "self" or teacher.checkpoint:
            return 0
        return teacher.members
