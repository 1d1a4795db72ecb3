"""The question encoder: word vectors and a GRU.

On a CPU the GRU is written out. Torch's own spends most of its time on the padding, and on adding
up the weights' gradient word by word.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ROWS = 16  # Products have a multiple of this many rows, since each new shape takes time to set up.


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
        if tokens.is_cpu and not torch.compiler.is_compiling():  # Its shapes change in each step.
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

        Row 0 reads only padding. A question joins by its first word, from row 0's state.
        """
        count, length = tokens.shape
        starts, order = (tokens == self.padding).cumprod(dim=1).sum(dim=1).sort(stable=True)
        needed = 1 + (starts[:, None] <= torch.arange(length)).sum(dim=0)
        active = (needed + -needed % ROWS).clamp_max(1 + count)
        active[-1] = 1 + count
        reading = torch.arange(1 + count) < active[:, None]  # (length, rows)

        def by_step(values: Tensor, padding: int) -> Tensor:
            return torch.cat([values.new_full((1, length), padding), values[order]]).T[reading]

        words = self._embed(
            by_step(tokens, self.padding), None if shift is None else by_step(shift, 0)
        )
        ((input_weight, state_weight, input_bias, state_bias),) = self.gru.all_weights
        inputs = functional.linear(words, input_weight, input_bias)
        weight = state_weight.to(inputs.dtype)
        bias = state_bias.to(inputs.dtype)
        last = _Steps.apply(inputs, weight, bias, active.tolist(), torch.is_grad_enabled())
        return last[1:][order.argsort()]


class _Steps(torch.autograd.Function):
    """From the words' part of the gates, (sum of `active`, 3 * hidden), to the last states.

    Step t has `active[t]` rows. A row that is new in a step starts from the state of row 0.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, active: list[int], learns: bool
    ) -> Tensor:
        exact = torch.promote_types(inputs.dtype, torch.float32)
        states = inputs.new_empty(len(inputs), weight.shape[1], dtype=exact)
        state = states.new_zeros(1, weight.shape[1])
        ctx.steps = []
        for of_words, before in zip(inputs.split(active), states.split(active), strict=True):
            before[: len(state)] = state
            before[len(state) :] = state[0]
            of_state = torch.addmm(bias, before.to(weight.dtype), weight.T)
            state, *kept = _step(of_words, of_state, before)
            if learns:
                ctx.steps.append((before, of_state, *kept))
        ctx.active = active
        ctx.save_for_backward(states, weight)
        return state

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *given: Any) -> tuple[Tensor | None, ...]:
        (states, weight) = ctx.saved_tensors
        (gradient,) = given
        of_words, of_state = (weight.new_empty(len(states), len(weight)) for _ in range(2))
        parts = zip(ctx.steps, of_words.split(ctx.active), of_state.split(ctx.active), strict=True)
        for kept, to_words, to_state in reversed([*parts]):
            gradient, joined = gradient[: len(to_words)].clone(), gradient[len(to_words) :]
            gradient[0] += joined.sum(dim=0)
            gradient = _step_back(gradient, to_words, to_state, *kept).add_(to_state @ weight)
        return of_words, of_state.T @ states.to(weight.dtype), of_state.sum(dim=0), None, None


def _step(of_words: Tensor, of_state: Tensor, before: Tensor) -> tuple[Tensor, ...]:
    """The next state, the reset and update gates, and the proposed state."""
    words, state = (part.to(before.dtype).chunk(3, dim=1) for part in (of_words, of_state))
    reset = (words[0] + state[0]).sigmoid_()
    update = (words[1] + state[1]).sigmoid_()
    new = torch.addcmul(words[2], reset, state[2]).tanh_()
    return torch.lerp(new, before, update), reset, update, new


def _step_back(
    gradient: Tensor,
    to_words: Tensor,
    to_state: Tensor,
    before: Tensor,
    of_state: Tensor,
    reset: Tensor,
    update: Tensor,
    new: Tensor,
) -> Tensor:
    """Fills `to_words` and `to_state` with `_step`'s first two gradients. Returns its third."""
    aten = torch.ops.aten
    kept = gradient * update
    of_new = aten.tanh_backward(gradient - kept, new)
    of_reset = aten.sigmoid_backward(of_new * of_state.chunk(3, dim=1)[2], reset)
    of_update = aten.sigmoid_backward((before - new).mul_(gradient), update)
    torch.cat([of_reset, of_update, of_new], dim=1, out=to_words)
    torch.cat([of_reset, of_update, of_new * reset], dim=1, out=to_state)
    return kept
