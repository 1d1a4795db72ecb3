"""What every network takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from vqa_cl.compat import Architecture
from vqa_cl.data.vocabulary import ProgramVocabulary, Vocabulary
from vqa_cl.errors import UserError


@dataclass(frozen=True)
class ModelTask:
    """What a network is built for."""

    answers: Sequence[str]  # What the columns of its logits stand for.
    words: Sequence[str]  # What its tokens stand for. Token `len(words)` is padding.
    feature_width: int = 0  # 0 if it sees no features.
    grid: int = 0  # For a network that needs a feature map: its number of cells along a side.


class Regions(NamedTuple):
    features: Tensor  # (images, regions, width)
    mask: Tensor | None = None  # (images, regions), false where a region is padding.


class Grouping(NamedTuple):
    """Sample `i` asks about image `slot[i] // width`, and no two samples share a slot."""

    slot: Tensor
    width: int
    image: NDArray[np.int64]  # `slot // width`, on the host.


class Output(NamedTuple):
    logits: Tensor  # (samples, answers)
    joint: Tensor  # (samples, hidden): image and question, fused.
    question: Tensor | None = None  # (samples, hidden); only `forward` gives it.


class Network(nn.Module, ABC):
    """What the loop trains. The class attributes tell the rest of the code how to serve it.

    `forward` trains. `encode` and `answer` give the same output while sharing work.
    """

    name: ClassVar[str] = ""
    Settings: ClassVar[Any] = None  # Its dataclass of settings.
    vocabulary_type: ClassVar[type[Vocabulary]] = Vocabulary
    sees_images: bool = True
    needs_grid: ClassVar[bool] = False  # The regions must be the cells of a square feature map.
    single_answer: bool = False  # One softmax over the answers, not a sigmoid for each.
    tokens_on_host: ClassVar[bool] = False  # Python code reads them, so they stay off a GPU.
    skips_parameters: ClassVar[bool] = False  # A step may leave some of them unused.

    def __init__(self, task: ModelTask | Architecture, **settings: Any) -> None:
        """It takes those of `settings` that are its own, and the defaults for the rest."""
        super().__init__()
        if isinstance(task, Architecture):  # How networks were built in release 0.1.
            settings = asdict(task)
            task = ModelTask([""] * task.answers, [""] * task.words, task.feature_width, task.grid)
        self.task = task
        self.settings = self.Settings(**own_values(self.Settings, settings))

    @classmethod
    def check_run(cls, *, augmented: bool, glove: bool, init: str) -> None:
        """Refuse the settings of a run that this network cannot take part in."""
        if init != "default":
            raise UserError(f"model.init={init} is for model=execution_engine only.")

    @property
    def architecture(self) -> Architecture:
        task, sizes = self.task, own_values(Architecture, asdict(self.settings))
        counts = len(task.words), len(task.answers), task.feature_width
        return Architecture(self.name, *counts, grid=task.grid, **sizes)

    @property
    def runs_programs(self) -> bool:
        """Kept for objectives that were written against release 0.1."""
        return self.vocabulary_type is ProgramVocabulary

    @property
    def values_per_sample(self) -> int:
        """About how many activations `answer` holds for each sample."""
        return 8 * self.settings.hidden

    @property
    @abstractmethod
    def last_dropout(self) -> nn.Dropout:
        """The one before the last layer."""

    def require_features(self, width: int, grid: Callable[[], int]) -> None:
        """Refuse features of another shape than those that it was trained on."""
        remedy, trained = "Use features from the same extractor.", self.task
        if self.sees_images and width != trained.feature_width:
            raise UserError(
                f"The checkpoint was trained on features of width {trained.feature_width}, and "
                f"this data set's have width {width}. {remedy}"
            )
        if self.needs_grid and (side := grid()) != trained.grid:
            raise UserError(
                f"The checkpoint was trained on feature maps of {trained.grid} x {trained.grid}, "
                f"and this data set's are {side} x {side}. {remedy}"
            )

    def attention(self, tokens: Tensor, regions: Regions) -> Tensor | None:
        """(samples, regions): how much it looks at each region, if it can tell."""
        return None

    @abstractmethod
    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        """One image for each row of `tokens` (samples, length)."""

    @abstractmethod
    def encode(self, tokens: Tensor) -> Tensor:
        """Everything that depends on the question alone, one row per question."""

    @abstractmethod
    def answer(self, encoded: Tensor, regions: Regions | None, grouping: Grouping) -> Output:
        """Answer rows of `encode`, several of which may ask about the same image."""


def own_values(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that are fields of the dataclass `kind`."""
    return {field.name: values[field.name] for field in fields(kind) if field.name in values}
