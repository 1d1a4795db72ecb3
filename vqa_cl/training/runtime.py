"""Where a run computes, in which precision, and from which seed."""

import os
import platform
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import __version__
from vqa_cl.errors import UserError, require_choice
from vqa_cl.training.devices import choose_device
from vqa_cl.training.ranks import Ranks

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    ranks: Ranks = field(default_factory=Ranks)
    # Features stay on a GPU while all of them take no more than this share of its free memory.
    resident_share: float = 0.7
    deterministic: bool = False

    @classmethod
    def choose(cls, device: str, precision: str) -> "Runtime":
        require_choice("precision", precision, ("auto", *_DTYPES))
        chosen = choose_device(device)
        if precision == "auto":
            precision = "bf16" if _has_bfloat16_hardware(chosen.type) else "fp32"
        return cls(chosen, precision)

    @classmethod
    def for_evaluation(cls, device: str, precision: str) -> "Runtime":
        """Float32 unless told otherwise, so that accuracy does not depend on the hardware."""
        return cls.choose(device, "fp32" if precision == "auto" else precision)

    def joined(self) -> "Runtime":
        """Connected with the other ranks, if `torchrun` started this process."""
        ranks, local = Ranks.of_process(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if self.on_gpu and ranks.count > 1 and local > torch.cuda.device_count():
            raise UserError(
                f"torchrun started {local} processes for {torch.cuda.device_count()} GPUs. "
                "Lower --nproc-per-node."
            )
        ranks.connect(self.on_gpu)
        return replace(self, ranks=ranks)

    def in_float32(self) -> "Runtime":
        return replace(self, precision="fp32")

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def scale(self) -> str:
        """`cpu`, or `cuda` for any GPU: the key of sizes that suit the device."""
        return "cpu" if self.device.type == "cpu" else "cuda"

    @property
    def device_name(self) -> str:
        if self.on_gpu:
            return torch.cuda.get_device_name(self.device)
        if self.device.type == "mps":
            return "Apple GPU"
        threads = torch.get_num_threads()
        return f"CPU, {threads} thread{'s' * (threads > 1)}"

    @property
    def arithmetic(self) -> str:
        """What changes a network's results by rounding, or by dropout's draws."""
        ranks = f" on {self.ranks.count} ranks" if self.ranks.count > 1 else ""
        exact = " deterministic=true" * (self.deterministic and self.device.type != "cpu")
        return f"device={self.device.type} precision={self.precision}{exact}{ranks}"

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.device_name,
            "precision": self.precision,
            "ranks": self.ranks.count,
            "vqa_cl": __version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
        }

    def seed_step(self, seed: int) -> None:
        """Each step has its own seed, so that training can go on from any step.

        The host's draws are the same on all ranks, and those on their GPUs differ.
        """
        torch.default_generator.manual_seed(seed)
        if self.on_gpu:
            torch.cuda.manual_seed(seed + self.ranks.number * 2**40)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)

    def autocast(self) -> torch.autocast:
        """The context for forward passes. It also sets cuDNN's precision for what follows."""
        reduced = self.precision == "bf16"
        torch.backends.cudnn.allow_tf32 = reduced
        return torch.autocast(self.device.type, torch.bfloat16, enabled=reduced)

    def send(self, tensor: Tensor) -> Tensor:
        """To the device. A copy from pinned memory does not make the host wait for a GPU."""
        if self.on_gpu:
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def put(self, array: NDArray[Any]) -> Tensor:
        """The array on the device; on the CPU, without a copy."""
        return torch.from_numpy(array).to(self.device)


def _has_bfloat16_hardware(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Private, and so absent from some releases; the public check also counts slow emulation.
    return device == "cpu" and bool(
        getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    )


def reseed(seed: int, stage: str, epoch: int = 0) -> np.random.Generator:
    """Seed torch and return a generator, so that nothing depends on what ran before."""
    rng = generator(seed, stage, epoch)
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


def generator(seed: int, stage: str, epoch: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(stage.encode()), epoch])
