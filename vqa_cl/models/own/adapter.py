"""Lets the loop train a `Model` like any other network."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from vqa_cl.compat import Architecture
from vqa_cl.errors import UserError, nearest
from vqa_cl.models.base import HOW_TO_OFFER, Extras, ModelTask, Network, Output, Regions
from vqa_cl.models.own.contract import Inputs, Model, NoFeatures
from vqa_cl.plugins import TARGET, Plugin, build_plugin

KEY = "model.network"


@dataclass
class OwnSettings:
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


class Adapter(Network):
    """It learns what the model offers from its outputs, so `try_out` calls it before training."""

    name = "own"
    Settings: ClassVar[Any] = OwnSettings
    skips_parameters = reads_written = True

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        self.model = self.new_model()
        self.sees_images, self.single_answer = bool(task.feature_width), self.model.single_answer
        self.eval_batch_size, self.offers, self.hidden = self.model.eval_batch_size, frozenset(), 0
        parts = [name for name, _ in (*self.model.named_modules(), *self.model.named_parameters())]
        for part in self.model.max_lr:
            if part not in parts:
                raise UserError(
                    f"max_lr names '{part}', which the network lacks.{nearest(part, parts)}"
                )
        self._own_dropout = getattr(getattr(self.model, "last_dropout", None), "p", 0.0)

    def new_model(self) -> Model:
        return build_plugin(KEY, self.settings.network, Model, self.task)

    @staticmethod
    def asks_for_features(plugin: Plugin, task: ModelTask, tokens: Tensor, extras: Extras) -> bool:
        """Found by running the model on a batch without any."""
        try:
            model = build_plugin(KEY, plugin, Model, _WidthUnknown(task.answers, task.words))
            for training in (True, False):
                model.train(training)(Inputs(tokens, None, extras, model.picture_side))
        except NoFeatures:
            return True
        return False

    @classmethod
    def restored(cls, task: ModelTask, stored: dict[str, Any], named: Plugin) -> Network:
        if TARGET not in named:
            target = stored["network"][TARGET]
            raise UserError(
                f"The checkpoint holds a {target}, and a file alone never makes vqa-cl import "
                f"code. If you trust that class, add {KEY}._target_={target}."
            )
        return cls(task, network=stored["network"] | named)

    @classmethod
    def check_run(cls, *, augmented: bool, glove: bool, init: str) -> None:
        super().check_run(augmented=augmented, glove=glove, init=init)
        if glove and not augmented:
            raise UserError("Only UpDn, the blind model and KDDAug's teacher read model.glove.")

    def to_plain(self) -> dict[str, Any]:
        return asdict(self.settings)

    @property
    def architecture(self) -> Architecture:
        return replace(super().architecture, hidden=self.hidden)

    def add_dropout(self, share: float) -> None:
        layer = getattr(self.model, "last_dropout", None)
        if isinstance(layer, nn.Dropout):
            layer.p = self._own_dropout + (1 - self._own_dropout) * share
        elif share:
            raise UserError(
                "regularizer=dropout needs the network to have an nn.Dropout called last_dropout."
            )

    def max_lr(self, parameter: str) -> float:
        limits = self.model.max_lr.items()
        fitting = (lr for part, lr in limits if f"{parameter}.".startswith(f"model.{part}."))
        return min(fitting, default=math.inf)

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
    def try_out(self, tokens: Tensor, regions: Regions | None, extras: Extras | None) -> None:
        output = self.eval().seeing(extras)(tokens, regions)
        if not isinstance(output, _OnlyLogits):
            self.hidden = output.joint.shape[1]
            fits = output.question is not None and output.question.shape == output.joint.shape
            self.offers = frozenset({"joint", "question"} if fits else {"joint"})

    # A checkpoint has the weights under the model's own names, so that its class can load them.
    def state_dict(self, *given: Any, **named: Any) -> Any:
        return self.model.state_dict(*given, **named)

    def load_state_dict(self, *given: Any, **named: Any) -> Any:
        return self.model.load_state_dict(*given, **named)
