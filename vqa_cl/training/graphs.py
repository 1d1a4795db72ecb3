"""A step's forward and backward passes as CUDA graphs, which the host starts with one call each."""

from typing import Any

import torch
from torch import Tensor, nn

from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch, Regions
from vqa_cl.objectives.base import Objective
from vqa_cl.runtime.device import Runtime


class _Losses(nn.Module):
    """Takes a batch as tensors alone, since only those can change from one replay to the next."""

    def __init__(self, network: Network, objective: Objective, like: Batch) -> None:
        super().__init__()
        self.network = network
        self.objective = objective
        self.criterion = like.criterion

    def forward(
        self, tokens: Tensor, types: Tensor, targets: Tensor, samples: Tensor, *regions: Any
    ) -> Tensor:
        seen = Regions(*regions) if regions else None
        batch = Batch(tokens, seen, types, targets, samples, self.criterion)
        return next(self.objective.losses(self.network, batch))


class GraphedLosses:
    """Captures the first batch that it is given. Later ones must be like it."""

    def __init__(self, network: Network, objective: Objective, runtime: Runtime) -> None:
        self._parts = (network, objective)
        self._runtime = runtime
        self._replay: Any = None

    def __call__(self, batch: Batch) -> Tensor:
        regions = (tensor for tensor in batch.regions or () if tensor is not None)
        tensors = batch.tokens, batch.question_type, batch.targets, batch.samples, *regions
        with self._runtime.autocast(cached=False):
            if self._replay is None:
                # Capturing runs a few trial steps, which must not use up dropout's draws.
                with torch.random.fork_rng([torch.cuda.current_device()]):
                    self._replay = torch.cuda.make_graphed_callables(
                        _Losses(*self._parts, batch),
                        tuple(tensor.clone() for tensor in tensors),
                        allow_unused_input=True,
                    )
            return self._replay(*tensors)
