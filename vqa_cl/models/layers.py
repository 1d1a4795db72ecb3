"""Layers that several networks share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.errors import require_number


class NormedLinear(nn.Module):
    """A linear layer with weight normalisation over the whole weight tensor."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        start = nn.Linear(inputs, outputs)
        self.direction = nn.Parameter(start.weight.detach())
        self.gain = nn.Parameter(start.weight.detach().norm())
        self.bias = start.bias
        self.fixed: Tensor | None = None  # See `fixed_weights`.

    @property
    def weight(self) -> Tensor:
        if self.fixed is not None:
            return self.fixed
        return self.direction * (self.gain / self.direction.norm())

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight, self.bias)


@contextmanager
def fixed_weights(network: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Normalise and convert the weights once, for a pass that does not change them."""
    layers = [layer for layer in network.modules() if isinstance(layer, NormedLinear)]
    try:
        for layer in layers:
            layer.fixed = layer.weight.detach().to(dtype)
        yield
    finally:
        for layer in layers:
            layer.fixed = None


def relu_with_dropout_(values: Tensor, share: float) -> Tensor:
    """In place and on the CPU, without dropout's factor `1 / (1 - share)`.

    Torch's own dropout takes longer to draw its mask there than the layer before it takes to
    compute. No mask is kept, since ReLU passes no gradient through a value that was zeroed.
    """
    if share:
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        noise = source.random_raw(values.numel() // 4 + 1).view(np.uint16)[: values.numel()]
        kept = (noise >= round(share * 2**16)).view(np.uint8)
        values.detach().mul_(torch.from_numpy(kept).view(values.shape))
    return values.relu_()


class FC(NormedLinear):
    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs).relu_()


class AnswerHead(nn.Module):
    def __init__(self, hidden: int, answers: int, dropout: float) -> None:
        super().__init__()
        self.hidden = FC(hidden, 2 * hidden)
        self.dropout = nn.Dropout(dropout)
        self.output = NormedLinear(2 * hidden, answers)

    def forward(self, joint: Tensor) -> Tensor:
        if not (joint.is_cpu and self.training):
            return self.output(self.dropout(self.hidden(joint)))
        hidden = functional.linear(joint, self.hidden.weight, self.hidden.bias)
        share = self.dropout.p
        return self.output(relu_with_dropout_(hidden, share) / (1 - share or 1))


class QuestionEncoder(nn.Module):
    """Word vectors and a GRU that also runs over the front padding."""

    def __init__(self, words: int, word_dim: int, hidden: int) -> None:
        super().__init__()
        self.padding = words
        self.embedding = nn.Embedding(words + 1, word_dim, padding_idx=words)
        self.gru = nn.GRU(word_dim, hidden, batch_first=True)

    def forward(self, tokens: Tensor, shift: Tensor | None = None) -> Tensor:
        """(questions, length) -> the last state, (questions, hidden).

        `shift` is shaped like `tokens`, and is added to every element of each word's vector.
        """
        if tokens.is_cpu:
            return self._share_padding(tokens, shift)
        # Sharing would make the host wait for the lengths. Autocast is off because it can put
        # cuDNN's GRU in float16, whose gradients underflow.
        with torch.autocast(tokens.device.type, enabled=False):
            return self.gru(self._embed(tokens, shift))[1][0]

    def _embed(self, tokens: Tensor, shift: Tensor | None) -> Tensor:
        return (
            self.embedding(tokens) if shift is None else self.embedding(tokens) + shift[..., None]
        )

    def _share_padding(self, tokens: Tensor, shift: Tensor | None) -> Tensor:
        """The GRU's result with the padding's states computed once.

        Row 0 reads only padding. A question joins at its first word, from row 0's state.
        """
        length = tokens.shape[1]
        starts, order = (tokens == self.padding).cumprod(dim=1).sum(dim=1).sort(stable=True)
        active = (1 + (starts[:, None] <= torch.arange(length)).sum(dim=0)).tolist()

        def by_step(values: Tensor, padding: int) -> Tensor:
            rows = torch.cat([values.new_full((1, length), padding), values[order]])
            return torch.cat([rows[:count, step] for step, count in enumerate(active)])

        words = self._embed(
            by_step(tokens, self.padding), None if shift is None else by_step(shift, 0)
        )
        ((input_weight, state_weight, input_bias, state_bias),) = self.gru.all_weights
        state = words.new_zeros(1, self.gru.hidden_size)
        for from_word in functional.linear(words, input_weight, input_bias).split(active):
            state = _extend(state, len(from_word))
            state = _gru_step(from_word, functional.linear(state, state_weight, state_bias), state)
        return _extend(state, 1 + len(tokens))[1:][order.argsort()]


def _extend(state: Tensor, rows: int) -> Tensor:
    return torch.cat([state, state[:1].expand(rows - len(state), -1)])


def _gru_step(from_word: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    word_reset, word_update, word_new = from_word.float().chunk(3, dim=1)
    state_reset, state_update, state_new = from_state.float().chunk(3, dim=1)
    new = torch.tanh(word_new + torch.sigmoid(word_reset + state_reset) * state_new)
    return torch.lerp(new, state, torch.sigmoid(word_update + state_update))


def require_sizes(settings: Any) -> None:
    """Each whole number of the dataclass is a size from 1, and each dropout a share."""
    for field in fields(settings):
        if field.type is int or field.name.endswith("dropout"):
            bounds = (1, math.inf) if field.type is int else (0, 1)
            require_number(f"model.{field.name}", getattr(settings, field.name), *bounds)
