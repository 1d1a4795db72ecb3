"""How many operations a step of the engine hands to a GPU. Counting them needs none."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from vqa_cl.bench.workload import random_program
from vqa_cl.data.programs import MODULES
from vqa_cl.data.vocabulary import ProgramVocabulary
from vqa_cl.models.base import Network, Regions

BATCHES = 3


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = {"operations": 0, "views": 0}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        self.counts["views" if func.is_view else "operations"] += 1
        return func(*args, **kwargs or {})


def count_operations(new_network: Callable[[], Network], batch_size: int) -> dict[str, int]:
    """The most in a few batches' forward and backward passes. A view starts no work on a GPU."""
    with torch.device("meta"):  # It has shapes and no values, and takes the path of a GPU.
        network = new_network()
    task, rng, found = network.task, np.random.default_rng(0), []
    regions = Regions(torch.empty(batch_size, task.grid**2, task.feature_width, device="meta"))
    for _ in range(BATCHES):
        programs = [random_program(rng) for _ in range(batch_size)]
        tokens = torch.from_numpy(ProgramVocabulary(list(MODULES), []).tokenise(programs))
        network.zero_grad()
        with _Counting() as counting:
            network(tokens, regions).logits.log_softmax(dim=1).mean().backward()
        found.append(counting.counts)
    return max(found, key=lambda counts: counts["operations"])
