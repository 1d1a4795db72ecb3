"""Logit adjustment (Menon et al., 2021) by the question type's prior."""

from collections.abc import Iterator

import torch
from torch import Tensor

from vqa_cl.errors import require_number
from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch
from vqa_cl.objectives.base import Objective, ObjectiveTask


class Adjusted(Objective):
    """Training adds the log of the prior to the logits, so the network need not learn the prior.

    Answers whose prior is well below `floor` are left alone. Evening those out too would make the
    network guess rare answers as often as plausible ones.

    With `softmax`, any network takes one, and a question's targets sum to at most 1. Questions on
    which people disagree then weigh no more than the others.
    """

    offsets: Tensor  # (question types, answers)

    def __init__(
        self, task: ObjectiveTask, strength: float, floor: float, softmax: bool = False
    ) -> None:
        super().__init__()
        require_number("objective.strength", strength, 0)
        require_number("objective.floor", floor, 1e-9, 1)
        self.single_answer = softmax
        offsets = strength * (torch.tensor(task.prior) / floor).log1p()
        self.register_buffer("offsets", offsets, persistent=False)

    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        logits = network(batch.tokens, batch.regions).logits.float()
        total = batch.targets.sum(dim=1, keepdim=True).clamp_min(1) if self.single_answer else 1
        yield batch.criterion(logits + self.offsets[batch.question_type], batch.targets / total)
