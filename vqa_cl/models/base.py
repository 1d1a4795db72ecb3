"""All that the loop, the curricula, the teachers and evaluation ask of a model."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vqa_cl.curricula.base import Scores, Statistic
from vqa_cl.data.samples import Samples
from vqa_cl.data.store import LabelNames
from vqa_cl.data.text import class_among
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.models.settings import own_values
from vqa_cl.plugins import TARGET, Plugin
from vqa_cl.runtime.device import Runtime


@dataclass(frozen=True)
class ModelTask:
    """What a network is built for. Its constructor takes its sizes from here.

    Example:
        self.output = nn.Linear(task.feature_width, len(task.answers))
    """

    answers: Sequence[str]  # The training answers. A classifier has one logit for each.
    words: Sequence[str]  # What its tokens stand for. Token `len(words)` is padding.
    feature_width: int = 0  # 0 if it sees no features.
    grid: int = 0  # For a network that needs a feature map: its number of cells along a side.
    labels: Sequence[str] = ()  # For a network that reads them: the names of the regions' labels.
    spellings: Mapping[str, str] = field(default_factory=dict)  # How people wrote `answers`.


class Feed(ABC):
    """A set of samples, ready to be cut into one model's batches. Only that model looks inside."""

    per_image = 1  # So many neighbours in a batch may share their image.
    streams = False  # Threads read its batches ahead.

    def __init__(self, samples: Samples, runtime: Runtime) -> None:
        self.samples, self.runtime = samples, runtime

    @abstractmethod
    def gather(
        self,
        order: NDArray[np.int64],
        slices: Sequence[slice],
        groups: NDArray[np.int64] | None = None,
        softmax: bool = False,
    ) -> Iterator[Any]:
        """A batch for each slice of `order`.

        A curriculum may ask that the loss not tell apart the answers within `groups`, and an
        objective that it take a `softmax`.
        """

    def batches(self, order: NDArray[np.int64], size: int) -> Iterator[Any]:
        return self.gather(order, [slice(at, at + size) for at in range(0, len(order), size)])


class Network(nn.Module, ABC):
    """A model owns its batches, its loss and uncertainty, its answers, and what it saves.

    A subclass with a `name`, in any module of this package, is `model.network=NAME`. The fields of
    its `Settings` become keys under `model`.
    """

    name: ClassVar[str] = ""
    Settings: ClassVar[Any] = None
    vocabulary_type: ClassVar[type[Vocabulary]] = Vocabulary
    sees_images: bool = True  # Whether it needs image features.
    needs_grid: ClassVar[bool] = False  # The regions must be the cells of a square feature map.
    reads_written: ClassVar[bool] = False  # It reads the questions as people wrote them.
    reads_labels: ClassVar[bool] = False  # It reads what a detector called the regions.
    skips_parameters: ClassVar[bool] = False  # A step may leave some of them unused.
    shares_images: ClassVar[bool] = False  # Its `forward` takes `SharedRegions`.
    is_static: ClassVar[bool] = False  # On a GPU, every full batch takes the same operations.
    is_pretrained: ClassVar[bool] = False  # Its losses tell something before any training.
    pretrained_on: tuple[str, Mapping[str, str]] = "", {}  # A name, and what it saw by benchmark.
    exported: ClassVar[tuple[str, ...]] = ()  # All the names that `exports` may give.
    samples_per_pass: int | None = None  # A larger batch accumulates its gradient.
    offers: frozenset[str] = frozenset()  # What objectives may use; see `Objective.needs`.
    joint_width = 0  # The width of the features that it offers.

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        """It takes those of `settings` that are its own, and the defaults for the rest."""
        super().__init__()
        self.task = task
        self.settings = self.Settings(**own_values(self.Settings, settings))

    @abstractmethod
    def feed(self, samples: Samples, runtime: Runtime) -> Feed:
        """The samples in the form that the methods below take."""

    @abstractmethod
    def losses(self, batch: Any) -> Tensor:
        """(samples,): the plain loss, with its gradient."""

    @abstractmethod
    def score(self, feed: Any, statistic: Statistic | None = None) -> Scores:
        """Each sample's loss, and a `statistic` of its logits such as their entropy."""

    @abstractmethod
    def predict(self, feed: Any, label: str) -> list[str]:
        """Each sample's answer. `label` is the title of the progress line."""

    def answer_scores(self, feed: Any, label: str) -> NDArray[np.float32]:
        """(samples, answers): its belief in each of `task.answers`.

        By default all for the answer that it gives, in whatever spelling, if that is listed.
        """
        said = np.array([*map(class_among(self.task.answers), self.predict(feed, label))], object)
        return (said[:, None] == np.array(self.task.answers, dtype=object)).astype(np.float32)

    def least_loss(self, feed: Any) -> NDArray[np.float32]:
        """Each sample's loss under a perfect prediction."""
        return np.zeros(len(feed.samples), np.float32)

    def embed(self, feed: Any, width: int) -> NDArray[np.float32]:
        """(samples, width): features that are close for similar samples. By default all alike."""
        return np.zeros((len(feed.samples), width), np.float32)

    def attention(self, batch: Any) -> Tensor | None:
        """(samples, regions): how much it looks at each region, if it can tell."""
        return None

    def seeing(self, batch: Any) -> "Network":
        """The network as an objective calls it on this batch."""
        return self

    def to_plain(self) -> dict[str, Any]:
        """What a checkpoint needs besides the settings and the weights to build it again."""
        return {}

    def exports(self) -> dict[str, Callable[[Path], object]]:
        """Further files of the saved model, for other tools: by name, a function that writes it."""
        return {}

    @classmethod
    def restored(cls, task: ModelTask, stored: dict[str, Any], named: Plugin) -> "Network":
        """From a checkpoint. `named` is what the user typed under `model.network`."""
        if named:
            key = "network" if TARGET in named else next(iter(named))
            raise UserError(f"The checkpoint holds a {cls.name}, so leave model.{key} out.")
        return cls(task, **stored)

    def try_out(self, samples: Samples) -> None:
        """Called on the CPU before training, to refuse samples that it cannot read."""

    def calibrate(self, samples: Samples, *, softmax: bool) -> None:
        """Under its setting `calibrate`, a new network fits its first weights to the data."""

    def add_dropout(self, share: float) -> None:
        """For `regularizer=dropout`. A later call replaces an earlier one."""
        if share:
            raise UserError(
                "regularizer=dropout needs the network to have an nn.Dropout called last_dropout."
            )

    def max_lr(self, parameter: str) -> float:
        """The highest learning rate for the parameter of that name."""
        return math.inf

    @classmethod
    def check_run(cls, *, augmented: bool, glove: bool) -> None:
        """Refuse the settings of a run that this network cannot take part in."""

    def require_labels(self, found: Callable[[], LabelNames | None]) -> None:
        """Refuse region labels other than those that it was trained on."""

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


def hash_of(tensors: Iterable[Tensor], start: bytes = b"") -> str:
    combined = hashlib.sha256(start)
    for tensor in tensors:
        combined.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return combined.hexdigest()
