"""Learned-Mixin+H (Clark et al., 2019): train in an ensemble with the question type's prior."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.errors import require_number
from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch
from vqa_cl.models.classifier import Output
from vqa_cl.objectives.base import Objective, ObjectiveTask


class LMH(Objective):
    """Adds a gated prior to the logits in training, so that the network learns what it misses."""

    needs = frozenset({"joint"})
    prior: Tensor  # (question types, answers)

    def __init__(self, task: ObjectiveTask, entropy_penalty: float) -> None:
        super().__init__()
        require_number("objective.entropy_penalty", entropy_penalty, 0)
        self.entropy_penalty = entropy_penalty
        self.gate = nn.Linear(task.hidden, 1)
        self.smoothing = nn.Parameter(torch.tensor([-1.0]))
        self.register_buffer("prior", torch.tensor(task.prior), persistent=False)

    def bias_logits(self, joint: Tensor, question_type: Tensor) -> Tensor:
        """`d`, which the ensemble adds to the network's logits: (samples, answers)."""
        smoothing = self.smoothing.sigmoid()
        log_odds = (self.prior + smoothing).log() - (1 - self.prior + smoothing).log()
        gate = functional.softplus(self.gate(joint).float())
        return gate * functional.embedding(question_type, log_odds)

    def ensemble_loss(self, output: Output, batch: Batch) -> Tensor:
        """Each sample's loss for the network plus the bias, with the entropy penalty."""
        bias = self.bias_logits(output.joint, batch.question_type)
        entropy = functional.softplus(bias) - bias * bias.sigmoid()  # Of sigmoid(bias).
        penalty = self.entropy_penalty * entropy.mean(dim=1)
        return batch.criterion(output.logits + bias, batch.targets) + penalty

    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        yield self.ensemble_loss(network(batch.tokens, batch.regions), batch)
