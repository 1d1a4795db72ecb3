"""UpDn without the image: what the questions alone give away."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from vqa_cl.models.base import Grouping, ModelTask, Network, Output, Regions
from vqa_cl.models.layers import FC, Classifier, QuestionEncoder, require_sizes


@dataclass
class BlindSettings:
    word_dim: int = 300
    hidden: int = 1024
    classifier_dropout: float = 0.5

    def __post_init__(self) -> None:
        require_sizes(self, "word_dim", "hidden", "classifier_dropout")


class Blind(Network):
    name, Settings, sees_images = "blind", BlindSettings, False

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        sizes, task, hidden = self.settings, self.task, self.settings.hidden
        self.encoder = QuestionEncoder(len(task.words), sizes.word_dim, hidden)
        self.joint_question = FC(hidden, hidden)
        self.classifier = Classifier(hidden, len(task.answers), sizes.classifier_dropout)

    @property
    def last_dropout(self) -> nn.Dropout:
        return self.classifier.dropout

    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        question = self.encoder(tokens)
        joint = self.joint_question(question)
        return Output(self.classifier(joint), joint, question)

    def encode(self, tokens: Tensor) -> Tensor:
        return self.joint_question(self.encoder(tokens))

    def answer(self, encoded: Tensor, regions: Regions | None, grouping: Grouping) -> Output:
        return Output(self.classifier(encoded), encoded)
