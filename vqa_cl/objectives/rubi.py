"""RUBi (Cadene et al., 2019): a question-only branch masks the logits during training."""

from collections.abc import Iterator

from torch import Tensor, nn

from vqa_cl.errors import require_choice
from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch
from vqa_cl.objectives.base import Objective, ObjectiveTask


class RUBi(Objective):
    """Scales the logits by a mask that is predicted from the question alone.

    RUBi's own code takes a `softmax` loss. The ECL paper builds on a port with a `sigmoid`.
    """

    needs = frozenset({"question"})

    def __init__(self, task: ObjectiveTask, loss: str = "softmax") -> None:
        super().__init__()
        require_choice("objective.loss", loss, ("softmax", "sigmoid"))
        self.single_answer = loss == "softmax"
        hidden = task.hidden
        answers = len(task.vocabulary.answers)
        self.mask = nn.Sequential(
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, answers),
        )
        self.question_only = nn.Linear(answers, answers)

    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        output = network(batch.tokens, batch.regions)
        mask = self.mask(output.question.detach())
        masked = output.logits.float() * mask.float().sigmoid()
        blind = self.question_only(mask)
        yield batch.criterion(masked, batch.targets) + batch.criterion(blind, batch.targets)
