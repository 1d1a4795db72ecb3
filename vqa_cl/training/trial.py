"""A network's first batch, before any training: what it asks for, and whether it works."""

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.data.samples import Samples
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.datasets.prepare import Prepared
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.own.adapter import Adapter
from vqa_cl.models.registry import ModelSettings
from vqa_cl.training.feed import Feed, extras_of
from vqa_cl.training.runtime import Runtime

ON_CPU = Runtime(torch.device("cpu"), "fp32")


def asks_for_features(model: ModelSettings, data: Prepared, vocabulary: Vocabulary) -> bool:
    if not model.plugin:
        return model.kind.sees_images
    if not data.has_images:
        return False
    samples = data.train.samples(vocabulary)
    rows, task = _first_rows(samples), ModelTask(vocabulary.answers, vocabulary.words)
    tokens = torch.from_numpy(samples.tokens[samples.question[rows]]).long()
    return Adapter.asks_for_features(model.plugin, task, tokens, extras_of(samples, rows, ON_CPU))


def tried_out(network: Network, samples: Samples) -> Network:
    """The network, which must be on the CPU, once it has had a batch."""
    (batch,) = Feed(samples, network, ON_CPU).batches(_first_rows(samples), 2)
    network.try_out(batch.tokens, batch.regions, batch.extras)
    return network


def _first_rows(samples: Samples) -> NDArray[np.int64]:
    """Two, since batch normalisation refuses one."""
    return np.arange(2) % len(samples)
