"""The question-only baseline: UpDn without the image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vqa_cl.data.samples import Samples
from vqa_cl.models.base import ModelTask
from vqa_cl.models.batches import Batch, Grouping, Regions
from vqa_cl.models.classifier import WITH_QUESTION, Classifier, Output, frequency_logits
from vqa_cl.models.gru import QuestionEncoder
from vqa_cl.models.layers import FC, AnswerHead
from vqa_cl.models.settings import require_sizes
from vqa_cl.runtime.device import ON_CPU

CALIBRATION_SAMPLES = 256
WORD_DEVIATION = 0.3


@dataclass
class BlindSettings:
    """The keys under `model` of the blind model, which UpDn has too."""

    word_dim: int = 300
    hidden: int = 1024
    classifier_dropout: float = 0.5
    calibrate: bool = False  # Start from scales that suit the data.

    def __post_init__(self) -> None:
        require_sizes(self)


class Calibrated(Classifier):
    """What UpDn and the blind model share: their kinds of layer, and so `model.calibrate`."""

    traits = replace(Classifier.traits, offers=WITH_QUESTION, static=True)
    eval_batch_size = None
    encoder: QuestionEncoder
    classifier: AnswerHead

    @torch.no_grad()
    def calibrate(self, samples: Samples, *, softmax: bool) -> None:
        """Gives each hidden layer outputs of deviation 1, and each answer its frequency as a bias.

        Under torch's own initialisation the layers give outputs of about 0.1, and training spends
        many epochs on growing them (Salimans and Kingma, 2016). A softmax loss gets no bias, since
        RUBi's mask does badly on negative logits.
        """
        words = self.encoder.embedding.weight
        words *= min(WORD_DEVIATION / float(words.std()), 1)
        if not softmax:
            self.classifier.output.bias.copy_(frequency_logits(samples, len(self.task.answers)))
        rows = np.random.default_rng(0).permutation(len(samples))[:CALIBRATION_SAMPLES]
        (batch,) = self.feed(samples, ON_CPU).batches(rows, len(rows))
        self.rescale_layers(batch, [layer for layer in self.modules() if isinstance(layer, FC)])

    def rescale_layers(self, batch: Batch, layers: list[FC]) -> None:
        """Run the batch once, and rescale each of the layers when its input arrives."""
        hooks = [layer.register_forward_pre_hook(rescale) for layer in layers]
        self.eval()(batch.tokens, batch.regions)
        for hook in hooks:
            hook.remove()


def rescale(layer: FC, inputs: tuple[Tensor, ...]) -> None:
    """Give the layer outputs of deviation 1 on these inputs."""
    deviation = functional.linear(inputs[0], layer.weight).std()
    if deviation > 0:
        layer.gain.div_(deviation)


class Blind(Calibrated):
    """Answers from the question alone."""

    name = "blind"
    Settings = BlindSettings
    traits = replace(Calibrated.traits, features=False)

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        sizes = self.settings
        hidden = self.settings.hidden
        self.encoder = QuestionEncoder(len(task.words), sizes.word_dim, hidden)
        self.joint_question = FC(hidden, hidden)
        self.classifier = AnswerHead(hidden, len(task.answers), sizes.classifier_dropout)

    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        question = self.encoder(tokens)
        joint = self.joint_question(question)
        return Output(self.classifier(joint), joint, question)

    def encode(self, tokens: Tensor) -> Tensor:
        return self.joint_question(self.encoder(tokens))

    def answer(self, encoded: Tensor, regions: Regions | None, grouping: Grouping) -> Output:
        return Output(self.classifier(encoded), encoded)
