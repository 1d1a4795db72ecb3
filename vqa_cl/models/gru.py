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
        weight, bias = state_weight.to(inputs.dtype), state_bias.to(inputs.dtype)
        return _Steps.apply(inputs, weight, bias, active.tolist())[1:][order.argsort()]


class _Steps(torch.autograd.Function):
    """From the words' part of the gates, (sum of `active`, 3 * hidden), to the last states.

    Step t has `active[t]` rows. A row that is new in a step starts from the state of row 0.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, active: list[int]
    ) -> Tensor:
        exact, size = torch.promote_types(inputs.dtype, torch.float32), weight.shape[1]
        gates = inputs.to(
            exact, copy=True
        )  # They become the reset gate, update gate and new state.
        states, recalled = gates.new_empty(2, len(gates), size)
        state = gates.new_zeros(1, size)
        for own, before, recall in zip(
            *(values.split(active) for values in (gates, states, recalled)), strict=True
        ):
            before[: len(state)], before[len(state) :] = state, state[0]
            from_state = torch.addmm(bias, before.to(weight.dtype), weight.T).to(exact)
            own[:, : 2 * size].add_(from_state[:, : 2 * size]).sigmoid_()
            reset, update, new = own.chunk(3, dim=1)
            new.addcmul_(reset, recall.copy_(from_state[:, 2 * size :])).tanh_()
            state = torch.lerp(new, before, update)
        ctx.active = active
        ctx.save_for_backward(gates, states, recalled, weight)
        return state

    @staticmethod
    def backward(ctx: Any, *given: Any) -> tuple[Tensor | None, ...]:
        (gates, states, recalled, weight), (gradient,) = ctx.saved_tensors, given
        aten = torch.ops.aten
        # Gradients of: the state's part of the new state's sum, the two gates' sums, and the
        # words' part. The first three belong to the state's product, the last three to the words'.
        size = weight.shape[1]
        sums, rolled = weight.new_empty(len(gates), 4 * size), weight.roll(size, dims=0)
        parts = (values.split(ctx.active) for values in (gates, states, recalled, sums))
        for own, before, recall, found in reversed([*zip(*parts, strict=True)]):
            gradient, joined = gradient[: len(own)].clone(), gradient[len(own) :]
            gradient[0] += joined.sum(dim=0)
            reset, update, new = own.chunk(3, dim=1)
            of_recall, of_reset, of_update, of_new = found.chunk(4, dim=1)
            kept = gradient * update
            aten.tanh_backward(gradient - kept, new, grad_input=of_new)
            aten.sigmoid_backward(of_new * recall, reset, grad_input=of_reset)
            aten.sigmoid_backward(gradient.mul_(before - new), update, grad_input=of_update)
            torch.mul(of_new, reset, out=of_recall)
            gradient = kept.add_(found[:, : 3 * size] @ rolled)
        of_state = sums[:, : 3 * size]
        of_weight, of_bias = of_state.T @ states.to(weight.dtype), of_state.sum(dim=0)
        return sums[:, size:], of_weight.roll(-size, dims=0), of_bias.roll(-size), None
