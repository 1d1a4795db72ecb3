"""The loss without debiasing, and the default of fine-tuning."""

from collections.abc import Iterator

from torch import Tensor

from vqa_cl.models.base import Network
from vqa_cl.objectives.base import Batch, Objective


class Plain(Objective):
    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        yield batch.criterion(network(batch.tokens, batch.regions).logits, batch.targets)
