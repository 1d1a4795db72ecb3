"""What a user's network is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType

import torch
from torch import Tensor, nn

from vqa_cl.errors import UserError
from vqa_cl.models.base import Extras, ModelTask, Output, Regions


class NoFeatures(UserError):
    """The network asked for image features that it was not given."""


class Inputs:
    """One batch. Whatever a network does not read is not gathered."""

    def __init__(self, tokens: Tensor, regions: Regions | None, extras: Extras, side: int) -> None:
        self.tokens = tokens  # (batch, 14): positions in `task.words`, padded in front.
        self._given, self._extras, self._side = regions, extras, side

    @cached_property
    def text(self) -> list[str]:
        """The questions as people wrote them."""
        return self._extras.text()

    @cached_property
    def features(self) -> Tensor:
        """(batch, regions, width), and 0 where `mask` is false."""
        return self._masked(self._regions.features)

    @cached_property
    def mask(self) -> Tensor:
        """(batch, regions): true for a real region, and false for padding."""
        features, mask = self._regions
        return features.new_ones(features.shape[:2], dtype=torch.bool) if mask is None else mask

    @cached_property
    def boxes(self) -> Tensor:
        """(batch, regions, 4): left, top, right and bottom, from 0 to 1."""
        return self.mask[..., None] * self._extras.boxes()

    @cached_property
    def pixels(self) -> Tensor:
        """(batch, 3, side, side): red, green and blue, from 0 to 1."""
        return self._extras.pixels(self._side)

    @property
    def _regions(self) -> Regions:
        if self._given is None:
            raise NoFeatures(
                "The network asks for image features, and this run has none. Set dataset.features "
                "or dataset.images. If it asks only sometimes, read task.feature_width in __init__."
            )
        return self._given

    def _masked(self, values: Tensor) -> Tensor:
        return values if self._regions.mask is None else values * self._regions.mask[..., None]


class Model(nn.Module, ABC):
    """Extend this, and name the class in `model.network._target_`.

    The constructor takes a `ModelTask` and then the settings under `model.network`.
    """

    single_answer = False  # Train with a softmax and cross-entropy, not a sigmoid for each answer.
    picture_side = 224  # Of `inputs.pixels`.
    eval_batch_size = 256
    # The highest learning rate for each submodule that is named here, such as a pretrained one.
    max_lr: Mapping[str, float] = MappingProxyType({})

    def __init__(self, task: ModelTask | None = None) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, inputs: Inputs) -> Tensor | Output:
        """The logits, (batch, answers); or an `Output`, for objectives that need more."""
