"""Looking into a forward pass that someone else makes.

The Trainer computes the model's own loss. We only watch, to learn each sample's part of it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.errors import UserError
from vqa_cl.integrations.scores import IGNORED_LABEL, aligned

TRL_SCORES = "log_probs"  # TRL's trainers never build the logits, and give this for each label.
OVERRIDE = "Override CurriculumTrainer.judge to give each sample's loss."


@dataclass
class Call:
    """One call of a module."""

    module: Any
    inputs: Mapping[str, Any]
    outputs: Any
    has_gradient: bool

    @property
    def loss(self) -> Tensor | None:
        """The loss among the outputs, if there is one."""
        if isinstance(self.outputs, Mapping):
            return self.outputs.get("loss")
        first = self.outputs[0] if isinstance(self.outputs, tuple) else None
        return first if isinstance(first, Tensor) and first.ndim == 0 else None


@contextmanager
def watching(modules: Iterable[nn.Module]) -> Iterator[list[Call]]:
    """Record the modules' calls in the order in which they end, and so the inner ones first."""
    calls: list[Call] = []

    def note(module: nn.Module, _: Any, inputs: dict[str, Any], outputs: Any) -> None:
        calls.append(Call(module, inputs, outputs, torch.is_grad_enabled()))

    with ExitStack() as hooks:
        for module in dict.fromkeys(modules):
            hooks.enter_context(module.register_forward_hook(note, with_kwargs=True))
        yield calls


def head_of(calls: list[Call]) -> Call:
    """The innermost call with a loss. It has the logits, even where its callers drop them."""
    return next((call for call in calls if call.loss is not None), calls[-1])


def scores_of(outputs: Any) -> Tensor:
    """The logits in a model's output. Under another name, they are the first after the loss."""
    if isinstance(outputs, Mapping):
        outputs = outputs.get("logits"), outputs.get(TRL_SCORES), *outputs.values()
    for value in outputs if isinstance(outputs, tuple) else [outputs]:
        if isinstance(value, Tensor) and value.ndim > 1:
            return value
    raise UserError(f"The model's output holds no logits. {OVERRIDE}")


@torch.no_grad()
def shifts_labels(head: Call, labels: Tensor) -> bool | None:
    """Whether position `t` predicts label `t + 1`. None if that cannot be told.

    The model's own loss tells. If that has further terms, the model's class does.
    """
    fitting = [shift for shift in (True, False) if _gives_loss(head, labels, shift)]
    if len(fitting) == 1:
        return fitting[0]
    module = getattr(head.module, "module", head.module)  # Inside DataParallel.
    if not hasattr(module, "can_generate"):
        return None
    return module.can_generate() and not module.config.is_encoder_decoder


def _gives_loss(head: Call, labels: Tensor, shift: bool) -> bool:
    if head.loss is None or head.loss.ndim:
        return False
    logits, labels = aligned(scores_of(head.outputs), labels, shift)
    counted = labels != IGNORED_LABEL
    total = functional.cross_entropy(logits[counted].float(), labels[counted], reduction="sum")
    divisors = counted.sum(), head.inputs.get("num_items_in_batch") or 1
    return any(abs(total / divisor - head.loss) <= 1e-5 * head.loss for divisor in divisors)


def weigh_gradient(scores: Tensor, weights: Tensor) -> list[bool]:
    """Multiplies what flows back through `scores` by `weights`, over their first dimensions.

    That weights each sample's part of any loss that is made from them, and leaves other terms
    alone. The list gets an entry once it has happened.
    """
    node: Any = scores.grad_fn
    number = scores.output_nr
    happened = []
    if node and node.name().startswith("ToCopy"):  # Mixed precision returns a float32 copy.
        ((node, number),) = node.next_functions
    weights = weights.view(*weights.shape, *[1] * (scores.ndim - weights.ndim))

    def weigh(gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        happened.append(True)
        return tuple(g * weights.to(g) if at == number else g for at, g in enumerate(gradients))

    if node:
        node.register_prehook(weigh)
    return happened
