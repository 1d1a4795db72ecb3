"""The contract between an objective and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from vqa_cl.data.samples import Split, answer_prior
from vqa_cl.data.store import LabelNames
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch
from vqa_cl.models.classifier import HOW_TO_OFFER

WordVectors = Callable[[Collection[str]], Mapping[str, NDArray[np.float32]]]

NEEDS = {
    "logits": "logits over a fixed list of answers.",
    "joint": f"the features before the classifier. {HOW_TO_OFFER}",
    "question": f"features of the question alone. {HOW_TO_OFFER}",
    "contributions": "each word's and region's contribution, which only the UpDn network gives.",
}


def no_vectors(words: Collection[str]) -> Mapping[str, NDArray[np.float32]]:
    """The word vectors of a run without GloVe: none."""
    return {}


@dataclass(frozen=True)
class ObjectiveTask:
    """What an objective is built from, besides its own settings.

    Example:
        self.head = nn.Linear(task.hidden, len(task.vocabulary.answers))
    """

    hidden: int  # The width of the network's `joint` and `question` features.
    vocabulary: Vocabulary
    train: Split  # What the stage trains on. In fine-tuning, the pool with its top targets.
    label_names: LabelNames | None = None  # None unless every training image has labels.
    word_vectors: WordVectors = no_vectors  # Looks words up in GloVe, if the run has it.

    @cached_property
    def prior(self) -> NDArray[np.float32]:
        """(question types, answers): the mean training target of each type."""
        return answer_prior(self.train.questions, self.vocabulary)


class Objective(nn.Module, ABC):
    """The base of your own loss. Name the class in `train.objective._target_`.

    Its parameters are trained with the network's, and dropped at the end of the stage.

    Example:
        class Halved(Objective):
            def losses(self, network, batch):
                logits = network(batch.tokens, batch.regions).logits
                yield batch.criterion(logits / 2, batch.targets)
    """

    uses_labels: ClassVar[bool] = False  # If so, its result is cached under the region labels too.
    # What it needs of a network besides logits, as keys of NEEDS. Checked before training.
    needs: ClassVar[frozenset[str]] = frozenset()
    steps_per_batch: ClassVar[int] = 1  # How often `losses` yields. A budget of steps counts all.
    single_answer = False  # If so, `Batch.criterion` takes a softmax, whatever the network's is.

    def __init__(self, task: ObjectiveTask | None = None) -> None:
        super().__init__()

    def losses_on(self, network: Any, batch: Any) -> Iterator[Tensor]:
        """What the training loop calls: `losses`, with the network bound to this batch."""
        return self.losses(network.seeing(batch), batch)

    @abstractmethod
    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        """Yield per-sample losses, (samples,). The loop takes an optimiser step after each."""
