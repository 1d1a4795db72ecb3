"""The contract between an objective and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from vqa_cl.compat import Architecture
from vqa_cl.data.samples import Split, answer_prior
from vqa_cl.data.store import LabelNames
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.models.base import HOW_TO_OFFER, Extras, Network, Regions
from vqa_cl.objectives.criteria import Criterion, bce

WordVectors = Callable[[Collection[str]], Mapping[str, NDArray[np.float32]]]

NEEDS = {
    "joint": f"the features before the classifier. {HOW_TO_OFFER}",
    "question": f"features of the question alone. {HOW_TO_OFFER}",
    "contributions": "each word's and region's contribution, which only the UpDn network gives.",
}


def no_vectors(words: Collection[str]) -> Mapping[str, NDArray[np.float32]]:
    return {}


class Batch(NamedTuple):
    tokens: Tensor  # (samples, length)
    regions: Regions | None
    question_type: Tensor  # (samples,)
    targets: Tensor  # (samples, answers), from 0 to 1.
    samples: Tensor  # (samples,): their rows in the set that is trained on.
    criterion: Criterion = bce  # The network's loss, at the granularity that the curriculum set.
    extras: Extras | None = None


@dataclass(frozen=True)
class Task:
    """What an objective is built from, besides its own settings."""

    architecture: Architecture  # The network's sizes, such as `hidden` and `answers`.
    vocabulary: Vocabulary
    train: Split  # What the stage trains on. In fine-tuning, the pool with its top targets.
    label_names: LabelNames | None = None  # None unless every training image has labels.
    word_vectors: WordVectors = no_vectors  # Looks words up in GloVe, if the run has it.

    @cached_property
    def prior(self) -> NDArray[np.float32]:
        """(question types, answers): the mean training target of each type."""
        return answer_prior(self.train.questions, self.vocabulary)


class Objective(nn.Module, ABC):
    """Its parameters are trained with the network's, and dropped at the end of the stage."""

    uses_labels: ClassVar[bool] = False  # If so, its result is cached under `Task.label_names` too.
    # What it needs of a network besides logits, as keys of NEEDS. Checked before training.
    needs: ClassVar[frozenset[str]] = frozenset()
    single_answer = False  # If so, `Batch.criterion` takes a softmax, whatever the network's is.

    def __init__(self, task: Task | None = None) -> None:
        super().__init__()

    @abstractmethod
    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        """Yield per-sample losses, (samples,). The loop takes an optimiser step after each."""
