"""What happened to each sample in a stage: when it was chosen, and how well it was known."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse


@dataclass
class History:
    """Each sample's visits and losses. They come from the training steps, at no extra cost.

    A sample's confidence at one visit is `exp(least loss - loss)`. With one right answer and a
    softmax, that is the probability of that answer, as in a data map (Swayamdipta et al., 2020).
    """

    least_loss: NDArray[np.float32]
    # Sums over each sample's visits: of 1, the loss, the confidence and its square. (4, samples)
    sums: NDArray[np.float32] = field(init=False)
    chosen: dict[int, bytes] = field(default_factory=dict)  # By epoch: a compressed mask.

    def __post_init__(self) -> None:
        self.sums = np.zeros((4, len(self.least_loss)), np.float32)

    def add(self, epoch: int, order: NDArray[np.int64], losses: NDArray[np.float32]) -> None:
        """Count an epoch's visits, with the loss of each."""
        confidence = np.exp(np.minimum(self.least_loss[order] - losses, 0))
        terms = np.ones_like(losses), losses, confidence, confidence**2
        for total, values in zip(self.sums, terms, strict=True):
            np.add.at(total, order, values)
        mask = np.bincount(order, minlength=len(self.least_loss)) > 0
        self.chosen[epoch] = zlib.compress(np.packbits(mask).tobytes())

    def figures(self) -> dict[str, NDArray[Any]]:
        """One value for each sample. All but `visits` are NaN for one that was never chosen."""
        visits = self.sums[0]
        loss, confidence, square = self.sums[1:] / np.where(visits, visits, np.nan)
        return {
            "visits": visits.astype(np.int32),
            "loss": loss,
            "confidence": confidence,
            "variability": np.sqrt(np.maximum(square - confidence**2, 0)),
        }

    def epochs(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """`starts` and `numbers`: sample i was chosen in `numbers[starts[i] : starts[i + 1]]`."""
        size = len(self.least_loss)
        masks = (np.frombuffer(zlib.decompress(mask), np.uint8) for mask in self.chosen.values())
        rows = [sparse.csr_array(np.unpackbits(mask, count=size)[None]) for mask in masks]
        table = sparse.vstack(rows or [sparse.csr_array((1, size))]).tocsc()
        return table.indptr.astype(np.int64), np.array([*self.chosen], np.int32)[table.indices]

    def state_dict(self) -> dict[str, Any]:
        chosen = {n: torch.tensor(np.frombuffer(mask, np.uint8)) for n, mask in self.chosen.items()}
        return {"sums": torch.from_numpy(self.sums), "chosen": chosen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.sums = state["sums"].numpy()
        self.chosen = {number: mask.numpy().tobytes() for number, mask in state["chosen"].items()}
