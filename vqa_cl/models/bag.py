"""A quick network: the question as a bag of words, and the image as one pooled vector."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vqa_cl.data.samples import Samples
from vqa_cl.data.store import BLANK, FeatureStore
from vqa_cl.models.base import ModelTask
from vqa_cl.models.batches import RegionFeed, Regions
from vqa_cl.models.classifier import Classifier, Output, frequency_logits
from vqa_cl.runtime.device import ON_CPU, Runtime

HIDDEN = 256
DROPOUT = 0.3
WORD_DEVIATION = 0.1
CALIBRATION_SAMPLES = 2048


@dataclass
class BagSettings:
    """The bag's keys under `model`. Its sizes are fixed, so that a judge is alike in every run."""

    calibrate: bool = False  # Start from scales that suit the data.


class Pooled:
    """A store's images as one vector each: the root of the regions' sum, and their maximum.

    The sum lets a network count. An image is pooled when it is first asked for.
    """

    def __init__(self, store: FeatureStore) -> None:
        size = len(store.keys) + 1  # The last row stays 0, and is that of BLANK.
        self._vectors = np.zeros((size, 2 * store.width), np.float16)
        self._done = np.zeros(size, bool)
        self._done[BLANK] = True

    def of(self, store: FeatureStore, images: NDArray[np.int64]) -> Tensor:
        """(images, twice the store's width)"""
        new = np.unique(images[~self._done[images]])
        store.will_read(new)
        for image in new.tolist():
            stored = store.features[store.offsets[image] : store.offsets[image + 1]]
            regions = torch.tensor(stored).float()
            total = regions.sum(dim=0)
            both = torch.cat([total.sign() * total.abs().sqrt(), regions.amax(dim=0)])
            self._vectors[image] = both.half().numpy()
        self._done[new] = True
        return torch.from_numpy(self._vectors[images]).float()


_pooled: WeakKeyDictionary[FeatureStore, Pooled] = WeakKeyDictionary()


class PooledFeed(RegionFeed):
    """Gives each image as a single region, so that a step reads little."""

    def regions_of(self, batches: Iterable[NDArray[np.int64]]) -> Iterator[Regions | None]:
        store = self.samples.store
        if store and store not in _pooled:
            _pooled[store] = Pooled(store)
        for images in batches:
            vectors = _pooled[store].of(store, images) if store else torch.zeros(len(images), 0)
            yield Regions(self.runtime.send(vectors[:, None]))


class Bag(Classifier):
    """The question's words shift and scale what the image says."""

    name = "bag"
    Settings = BagSettings
    traits = replace(Classifier.traits, optional_pictures=True)
    centre: Tensor
    scale: Tensor

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        self.traits = replace(self.traits, joint_width=HIDDEN)
        width = 2 * task.feature_width
        self.words = nn.Embedding(len(task.words) + 1, HIDDEN, padding_idx=len(task.words))
        self.words.weight.data *= WORD_DEVIATION
        self.shift = nn.Linear(HIDDEN, HIDDEN)
        self.gate = nn.Linear(HIDDEN, HIDDEN)
        self.image = nn.Linear(width, HIDDEN) if width else None
        self.dropout = nn.Dropout(DROPOUT)
        self.output = nn.Linear(HIDDEN, len(task.answers))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def feed(self, samples: Samples, runtime: Runtime) -> RegionFeed:
        return PooledFeed(
            samples,
            runtime,
            answers=len(self.task.answers),
            softmax=False,
            with_features=False,  # It reads them itself.
            tokens_on_host=False,
        )

    @torch.no_grad()
    def calibrate(self, samples: Samples, *, softmax: bool) -> None:
        """Centres the image's vector and gives each half deviation 1. Biases are frequencies."""
        self.output.bias.copy_(frequency_logits(samples, len(self.task.answers)))
        if self.image is None:
            return
        rows = np.random.default_rng(0).permutation(len(samples))[:CALIBRATION_SAMPLES]
        (regions,) = self.feed(samples, ON_CPU).regions_of([samples.image[rows]])
        assert regions is not None
        vectors = regions.features[:, 0]
        self.centre.copy_(vectors.mean(dim=0))
        for half, scale in zip(
            (vectors - self.centre).chunk(2, 1), self.scale.chunk(2), strict=True
        ):
            if half.any():
                scale.fill_(1 / half.std())

    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        count = (tokens != len(self.task.words)).sum(dim=1, keepdim=True).clamp_min(1)
        question = self.words(tokens).sum(dim=1) / count.sqrt()
        joint = self.shift(question)
        if self.image is not None:
            assert regions is not None
            image = (regions.features[:, 0] - self.centre) * self.scale
            joint = joint + self.gate(question) * self.image(image)
        joint = joint.relu()
        return Output(self.output(self.dropout(joint)), joint)
