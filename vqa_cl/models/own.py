"""A network that the user brings, and the adapter that lets the loop train it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from vqa_cl.data.samples import Samples
from vqa_cl.errors import UserError, nearest
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.batches import Extras, Regions, extras_of
from vqa_cl.models.classifier import HOW_TO_OFFER, WITH_QUESTION, Classifier, Output
from vqa_cl.models.traits import Traits
from vqa_cl.plugins import TARGET, Plugin, build_plugin
from vqa_cl.runtime.device import ON_CPU

KEY = "model.network"
TRIAL_ROWS = np.arange(2)  # Two samples, since batch normalisation refuses one.


class NoFeatures(UserError):
    """The network asked for image features that it was not given."""


class Inputs:
    """One batch, as a `Model` gets it. Whatever the model does not read is not gathered.

    Example:
        image = (inputs.features * inputs.mask[..., None]).sum(dim=1)
    """

    def __init__(self, tokens: Tensor, regions: Regions | None, extras: Extras, side: int) -> None:
        self.tokens = tokens  # (batch, 14 or more): positions in `task.words`, padded in front.
        self._given = regions
        self._extras = extras
        self._side = side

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
    """The base of your own network. Name the class in `model.network._target_`.

    The constructor takes a `ModelTask` and then the settings under `model.network`.

    Example:
        class Words(Model):
            def __init__(self, task):
                super().__init__()
                self.bag = nn.EmbeddingBag(len(task.words) + 1, len(task.answers))

            def forward(self, inputs):
                return self.bag(inputs.tokens)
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


@dataclass
class OwnSettings:
    """A user's network has all its settings under `model.network`."""

    network: Plugin


class _OnlyLogits(Output):
    """An objective that reads more than the network gave is told so."""

    @property
    def joint(self) -> Tensor:
        raise UserError(f"The objective reads output.joint. {HOW_TO_OFFER}")

    @property
    def question(self) -> Tensor:
        raise UserError(f"The objective reads output.question. {HOW_TO_OFFER}")


class _WidthUnknown(NamedTuple):
    """Stands in for a `ModelTask` before any features are prepared."""

    answers: Sequence[str]
    words: Sequence[str]
    grid: int = 0

    @property
    def feature_width(self) -> int:
        raise NoFeatures


class Adapter(Classifier):
    """Wraps a `Model`. `check` runs it once before training, to see what its outputs offer."""

    name = "own"
    Settings: ClassVar[Any] = OwnSettings
    traits = Traits(
        written=True,
        offers=frozenset({"logits"}),
        skips_parameters=True,
        why_no_glove="Only UpDn, the blind model and KDDAug's teacher read model.glove.",
    )

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        self.model = self.new_model()
        self.single_answer = self.model.single_answer
        self.eval_batch_size = self.model.eval_batch_size
        limits = {f"model.{part}": lr for part, lr in self.model.max_lr.items()}
        self.traits = replace(self.traits, features=bool(task.feature_width), max_lrs=limits)
        parts = [name for name, _ in (*self.model.named_modules(), *self.model.named_parameters())]
        for part in self.model.max_lr:
            if part not in parts:
                raise UserError(
                    f"max_lr names '{part}', which the network lacks.{nearest(part, parts)}"
                )

    def new_model(self) -> Model:
        """The network to wrap."""
        return build_plugin(KEY, self.settings.network, Model, self.task)

    @staticmethod
    def asks_for_features(plugin: Plugin, task: ModelTask, samples: Samples) -> bool:
        """Found by running the model on a batch without any."""
        rows = TRIAL_ROWS % len(samples)
        tokens = torch.from_numpy(samples.tokens[samples.question[rows]]).long()
        extras = extras_of(samples, rows, ON_CPU)
        try:
            model = build_plugin(KEY, plugin, Model, _WidthUnknown(task.answers, task.words))
            for training in (True, False):
                model.train(training)(Inputs(tokens, None, extras, model.picture_side))
        except NoFeatures:
            return True
        return False

    @classmethod
    def over_checkpoint(cls, settings: dict[str, Any]) -> Plugin:
        return settings.get("network", {})

    @classmethod
    def restored(cls, task: ModelTask, stored: dict[str, Any], named: Plugin) -> Network:
        if TARGET not in named:
            target = stored["network"][TARGET]
            raise UserError(
                f"The checkpoint holds a {target}, and a file alone never makes vqa-cl import "
                f"code. If you trust that class, add {KEY}._target_={target}."
            )
        return cls(task, network=stored["network"] | named)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self.settings)

    @property
    def last_dropout(self) -> nn.Dropout | None:
        layer = getattr(self.model, "last_dropout", None)
        return layer if isinstance(layer, nn.Dropout) else None

    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        assert self._extras is not None
        given = self.model(Inputs(tokens, regions, self._extras, self.model.picture_side))
        logits = given.logits if isinstance(given, Output) else given
        wanted = len(tokens), len(self.task.answers)
        if not (isinstance(logits, Tensor) and logits.shape == wanted):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise UserError(
                f"{type(self.model).__name__}.forward must return logits of shape (batch, "
                f"answers), here {wanted}, and it returned {found}."
            )
        offers_more = isinstance(given, Output) and given.joint is not None
        return given if offers_more else _OnlyLogits(logits, logits)

    @torch.no_grad()
    def check(self, samples: Samples) -> None:
        (batch,) = self.feed(samples, ON_CPU).batches(TRIAL_ROWS % len(samples), len(TRIAL_ROWS))
        output = self.eval().seeing(batch)(batch.tokens, batch.regions)
        if not isinstance(output, _OnlyLogits):
            fits = output.question is not None and output.question.shape == output.joint.shape
            offers = WITH_QUESTION if fits else WITH_QUESTION - {"question"}
            self.traits = replace(self.traits, offers=offers, joint_width=output.joint.shape[1])

    # A checkpoint has the weights under the model's own names, so that its class can load them.
    def state_dict(self, *given: Any, **named: Any) -> Any:
        return self.model.state_dict(*given, **named)

    def load_state_dict(self, *given: Any, **named: Any) -> Any:
        return self.model.load_state_dict(*given, **named)
