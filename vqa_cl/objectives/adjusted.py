"""Logit adjustment (Menon et al., 2021) by the question type's prior."""

from collections.abc import Iterator

import torch
from torch import Tensor

from vqa_cl.errors import require_number
from vqa_cl.models.base import Network
from vqa_cl.objectives.base import Batch, Objective, Task


class Adjusted(Objective):
    """Training adds the log of the prior to the logits, so the network need not learn the prior.

    Answers whose prior is well below `floor` are left alone. Evening those out too would make the
    network guess rare answers as often as plausible ones.
    """

    offsets: Tensor  # (question types, answers)

    def __init__(self, task: Task, strength: float, floor: float) -> None:
        super().__init__()
        require_number("objective.strength", strength, 0)
        require_number("objective.floor", floor, 1e-9, 1)
        offsets = strength * (torch.tensor(task.prior) / floor).log1p()
        self.register_buffer("offsets", offsets, persistent=False)

    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        logits = network(batch.tokens, batch.regions).logits.float()
        yield batch.criterion(logits + self.offsets[batch.question_type], batch.targets)
