"""`model.calibrate`: a start for UpDn and the blind model that suits the data.

Under torch's own initialisation their layers give outputs of about 0.1, and UpDn multiplies two of
those. It then spends many epochs on growing them, and on learning that most answers are rare.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vqa_cl.data.samples import Samples
from vqa_cl.models.base import Network
from vqa_cl.models.blind.network import Blind
from vqa_cl.models.layers import FC
from vqa_cl.models.updn.network import UpDn
from vqa_cl.training.feed import Feed
from vqa_cl.training.trial import ON_CPU

SAMPLES, WORD_DEVIATION = 256, 0.3


@torch.no_grad()
def calibrate(network: Network, samples: Samples, *, sigmoid: bool) -> None:
    """Gives each hidden layer outputs of deviation 1 on a batch, and each answer its frequency.

    The first follows Salimans and Kingma (2016), who proposed weight normalisation.
    The second is for a `sigmoid` loss only: RUBi's mask does badly on negative logits.
    """
    if not isinstance(network, UpDn | Blind):
        return
    network.single_answer = isinstance(network, UpDn) and not sigmoid  # Later stages keep to it.
    words = network.encoder.embedding.weight
    words *= min(WORD_DEVIATION / float(words.std()), 1)
    if sigmoid:
        targets, bias = samples.targets, network.classifier.output.bias
        totals = np.bincount(targets.answers.ravel(), targets.scores.ravel(), len(bias))
        bias.copy_(torch.tensor((totals + 1) / (len(samples) + 2)).logit())

    def rescale(layer: FC, inputs: tuple[Tensor, ...]) -> None:
        if (deviation := functional.linear(inputs[0], layer.weight).std()) > 0:
            layer.gain.div_(deviation)

    rows = np.random.default_rng(0).permutation(len(samples))[:SAMPLES]
    (batch,) = Feed(samples, network, ON_CPU).batches(rows, SAMPLES)
    if isinstance(network, UpDn) and batch.regions:  # It uses this layer without calling it.
        rescale(network.attention_regions, (batch.regions.features,))
    hooks = [m.register_forward_pre_hook(rescale) for m in network.modules() if isinstance(m, FC)]
    network.eval()(batch.tokens, batch.regions)
    for hook in hooks:
        hook.remove()
