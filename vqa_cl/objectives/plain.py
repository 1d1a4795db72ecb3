"""The model's own loss, without debiasing. It works for any kind of model."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch
from vqa_cl.objectives.base import Objective


class Plain(Objective):
    """Trains on the network's own loss."""

    def losses_on(self, network: Any, batch: Any) -> Iterator[Tensor]:
        return self.losses(network, batch)

    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        yield network.losses(batch)
