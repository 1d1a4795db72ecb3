"""What every network takes and gives."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from vqa_cl.compat import Architecture
from vqa_cl.data.store import LabelNames
from vqa_cl.data.vocabulary import ProgramVocabulary, Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.plugins import Plugin


@dataclass(frozen=True)
class ModelTask:
    """What a network is built for."""

    answers: Sequence[str]  # What the columns of its logits stand for.
    words: Sequence[str]  # What its tokens stand for. Token `len(words)` is padding.
    feature_width: int = 0  # 0 if it sees no features.
    grid: int = 0  # For a network that needs a feature map: its number of cells along a side.
    labels: Sequence[str] = ()  # For a network that reads them: the names of the regions' labels.


class Regions(NamedTuple):
    features: Tensor  # (images, regions, width)
    mask: Tensor | None = None  # (images, regions), false where a region is padding.


class Grouping(NamedTuple):
    """Sample `i` asks about image `slot[i] // width`, and no two samples share a slot."""

    slot: Tensor
    width: int
    image: NDArray[np.int64]  # `slot // width`, on the host.


class Extras(NamedTuple):
    """What a batch has besides tokens and features. Each is gathered only when it is called."""

    text: Callable[[], list[str]]
    boxes: Callable[[], Tensor]
    pixels: Callable[[int], Tensor]  # Takes the side of the square.
    labels: Callable[[], Tensor]  # Positions in `ModelTask.labels`, or -1.


class Output(NamedTuple):
    logits: Tensor  # (samples, answers)
    joint: Tensor  # (samples, hidden): image and question, fused.
    question: Tensor | None = None  # (samples, hidden): the question alone.


HOW_TO_OFFER = (
    "A network of your own offers it by returning vqa_cl.api.Output(logits, joint, question), with "
    "`joint` and `question` of one width."
)


class Network(nn.Module, ABC):
    """What the loop trains. The class attributes tell the rest of the code how to serve it.

    `forward` trains. Passes without gradients use `encode` and `answer`, which give the same output
    while sharing the work on each question and image, unless `eval_batch_size` is set.
    """

    name: ClassVar[str] = ""
    Settings: ClassVar[Any] = None  # Its dataclass of settings.
    vocabulary_type: ClassVar[type[Vocabulary]] = Vocabulary
    sees_images: bool = True
    needs_grid: ClassVar[bool] = False  # The regions must be the cells of a square feature map.
    single_answer: bool = False  # One softmax over the answers, not a sigmoid for each.
    tokens_on_host: ClassVar[bool] = False  # Python code reads them, so they stay off a GPU.
    skips_parameters: ClassVar[bool] = False  # A step may leave some of them unused.
    reads_written: ClassVar[bool] = False  # It reads the questions as people wrote them.
    reads_labels: ClassVar[bool] = False
    eval_batch_size: int | None = None
    _extras: Extras | None = None
    offers: frozenset[str] = frozenset({"joint", "question"})  # See `Objective.needs`.

    def __init__(self, task: ModelTask | Architecture, **settings: Any) -> None:
        """It takes those of `settings` that are its own, and the defaults for the rest."""
        super().__init__()
        if isinstance(task, Architecture):  # The released way to build a network.
            settings = asdict(task)
            task = ModelTask([""] * task.answers, [""] * task.words, task.feature_width, task.grid)
        self.task = task
        self.settings = self.Settings(**own_values(self.Settings, settings))

    @classmethod
    def restored(cls, task: ModelTask, stored: dict[str, Any], named: Plugin) -> "Network":
        """From a checkpoint's settings. `named` is what the user typed under `model.network`."""
        if named:
            raise UserError(f"The checkpoint holds a {cls.name}, so leave model.network out.")
        return cls(task, **stored)

    def to_plain(self) -> dict[str, Any]:
        """What a checkpoint needs besides `architecture` and the weights to build it again."""
        return {}

    @classmethod
    def check_run(cls, *, augmented: bool, glove: bool, init: str) -> None:
        """Refuse the settings of a run that this network cannot take part in."""

    @property
    def architecture(self) -> Architecture:
        task, sizes = self.task, own_values(Architecture, vars(self.settings))
        sizes.pop("network", None)
        counts = len(task.words), len(task.answers), task.feature_width
        return Architecture(self.name, *counts, grid=task.grid, **sizes)

    @property
    def runs_programs(self) -> bool:
        return self.vocabulary_type is ProgramVocabulary

    @property
    def values_per_sample(self) -> int:
        """About how many activations `answer` holds for each sample."""
        return 8 * self.settings.hidden

    @property
    def last_dropout(self) -> nn.Dropout:
        """The one before the last layer."""
        raise NotImplementedError

    def add_dropout(self, share: float) -> None:
        """Before the last layer, on top of its own. A later call replaces an earlier one."""
        own = self.settings.classifier_dropout
        self.last_dropout.p = own + (1 - own) * share

    def max_lr(self, parameter: str) -> float:
        """The highest learning rate for the parameter of that name."""
        return math.inf

    def seeing(self, extras: Extras | None) -> "Network":
        """The network, for calls on the batch that `extras` belongs to."""
        if not (self.reads_written or self.reads_labels):
            return self
        view = copy.copy(self)  # It shares the layers, and so their weights.
        view._extras = extras
        return view

    def require_labels(self, found: Callable[[], LabelNames | None]) -> None:
        """Refuse region labels other than those that it was trained on."""

    def try_out(self, tokens: Tensor, regions: Regions | None, extras: Extras | None) -> None:
        """Called with a small batch before training, for a network that must be checked."""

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
                f"and this data set's are {side} x {side}. {remedy} With scene files, the fullest "
                "scene sets the size, so add the training scenes: dataset.features=[FILE,FILE]."
            )

    def attention(self, tokens: Tensor, regions: Regions) -> Tensor | None:
        """(samples, regions): how much it looks at each region, if it can tell."""
        return None

    @abstractmethod
    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        """One image for each row of `tokens` (samples, length)."""

    def encode(self, tokens: Tensor) -> Tensor:
        """Everything that depends on the question alone, one row per question."""
        raise NotImplementedError

    def answer(self, encoded: Tensor, regions: Regions | None, grouping: Grouping) -> Output:
        """Answer rows of `encode`, several of which may ask about the same image."""
        raise NotImplementedError


def own_values(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that are fields of the dataclass `kind`."""
    return {field.name: values[field.name] for field in fields(kind) if field.name in values}
