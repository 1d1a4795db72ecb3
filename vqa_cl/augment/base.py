"""What fine-tuning takes from any kind of augmentation, and the base of a user's own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from vqa_cl.data.questions import Record
from vqa_cl.data.samples import Samples
from vqa_cl.evaluation.leaks import Seen
from vqa_cl.storage.checkpoint import Checkpoint


class PoolSource(Protocol):
    """Building one does all that can fail on bad input; `pool` does the rest."""

    summary: dict[str, Any]  # `augment` in results.json; `pool` adds to it.
    seen: list[Seen]

    def pool(self, student: Checkpoint) -> Samples: ...


class Augmentation(ABC):
    """Extend this, and name the class in `augment.method._target_`.

    The constructor takes the settings under `augment.method`.
    """

    @abstractmethod
    def augment(self, train: Sequence[Record], rng: np.random.Generator) -> Iterable[Record]:
        """The samples of fine-tuning: questions with answers, about training images."""


class Originals(Augmentation):
    """The training set again: the control for "was it the new pairs, or only more steps?"."""

    def augment(self, train: Sequence[Record], rng: np.random.Generator) -> Iterable[Record]:
        return train
