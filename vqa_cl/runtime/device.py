"""Where a run computes, in which precision, and from which seed."""

import logging
import multiprocessing
import os
import platform
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from getpass import getuser
from itertools import count
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import __version__, console
from vqa_cl.errors import UserError, plural
from vqa_cl.runtime.ranks import Ranks
from vqa_cl.runtime.settings import NUMBERED_GPU, RESIDENT_SHARE, Acceleration

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
OTHER_BUILD = "Install a build of torch for this GPU and driver; see docs/running.md."


@dataclass(frozen=True)
class Runtime:
    """The device, precision and ranks that a command computes with."""

    device: torch.device
    precision: str
    ranks: Ranks = field(default_factory=Ranks)
    resident_share: float = RESIDENT_SHARE
    deterministic: bool = False
    compile: bool = False
    cuda_graphs: bool = False

    @classmethod
    def choose(cls, device: str, precision: str) -> "Runtime":
        """From the settings `device` and `precision`, either of which may be `auto`."""
        chosen = choose_device(device)
        if precision == "auto":
            precision = "bf16" if has_bfloat16_hardware(chosen.type) else "fp32"
        return cls(chosen, precision)

    @classmethod
    def for_training(cls, settings: Acceleration) -> "Runtime":
        """As `choose`, with the settings that only training has."""
        chosen = cls.choose(settings.device, settings.precision)
        return replace(chosen, compile=settings.compile is True, cuda_graphs=settings.cuda_graphs)

    @classmethod
    def for_evaluation(cls, device: str, precision: str) -> "Runtime":
        """Float32 unless told otherwise, so that accuracy does not depend on the hardware."""
        return cls.choose(device, "fp32" if precision == "auto" else precision)

    def joined(self) -> "Runtime":
        """Connected with the other ranks, if `torchrun` started this process."""
        ranks = Ranks.of_process()
        local = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if self.on_gpu and ranks.count > 1 and local > torch.cuda.device_count():
            raise UserError(
                f"torchrun started {local} processes for {torch.cuda.device_count()} GPUs. "
                "Lower --nproc-per-node."
            )
        ranks.connect(self.on_gpu)
        return replace(self, ranks=ranks)

    def in_float32(self) -> "Runtime":
        """The same device, at full precision."""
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
        """As the terminal and results.json give it."""
        if self.on_gpu:
            return torch.cuda.get_device_name(self.device)
        if self.device.type == "mps":
            return "Apple GPU"
        return f"CPU, {plural(torch.get_num_threads(), 'thread')}"

    @property
    def arithmetic(self) -> str:
        """What changes a network's results by rounding, or by dropout's draws."""
        parts = [f"device={self.device.type}", f"precision={self.precision}"]
        if self.deterministic and self.device.type != "cpu":
            parts.append("deterministic=true")
        if self.compile:
            parts.append("compile=true")
        if self.cuda_graphs:
            parts.append("cuda_graphs=true")
        if self.ranks.count > 1:
            parts.append(f"on {self.ranks.count} ranks")
        return " ".join(parts)

    def describe(self) -> dict[str, Any]:
        """`runtime` in results.json."""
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

    def autocast(self, cached: bool = True) -> torch.autocast:
        """The context for forward passes. It also sets cuDNN's precision for what follows."""
        reduced = self.precision == "bf16"
        torch.backends.cudnn.allow_tf32 = reduced
        return torch.autocast(self.device.type, torch.bfloat16, reduced, cache_enabled=cached)

    def send(self, tensor: Tensor) -> Tensor:
        """To the device. A copy from pinned memory does not make the host wait for a GPU."""
        if self.on_gpu:
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def put(self, array: NDArray[Any]) -> Tensor:
        """The array on the device; on the CPU, without a copy."""
        return torch.from_numpy(array).to(self.device)


ON_CPU = Runtime(torch.device("cpu"), "fp32")


def has_bfloat16_hardware(device: str) -> bool:
    """Whether bfloat16 is fast on that kind of device."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Private, and so absent from some releases; the public check also counts slow emulation.
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device == "cpu" and bool(has_instructions())


@cache
def can_compile(device: torch.device) -> bool:
    """Whether `torch.compile` works here. On a CPU it needs a C++ compiler."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # It misses CUDA aloud.
    try:
        with torch.no_grad():
            torch.compile(lambda values: values + 1)(torch.ones(2, device=device))
    except RuntimeError as error:
        console.say(f"Going on without torch.compile, which failed: {str(error).splitlines()[0]}")
        return False
    return True


def reseed(seed: int, stage: str, epoch: int = 0) -> np.random.Generator:
    """Seed torch and return a generator, so that nothing depends on what ran before."""
    rng = generator(seed, stage, epoch)
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


def generator(seed: int, stage: str, epoch: int) -> np.random.Generator:
    """Random numbers that depend only on the run's seed, the stage and the epoch."""
    return np.random.default_rng([seed, zlib.crc32(stage.encode()), epoch])


def choose_device(name: str) -> torch.device:
    """The device that the setting names. A numbered GPU becomes the current one."""
    name = name.lower()
    numbered = NUMBERED_GPU.fullmatch(name)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not (torch.backends.mps.is_available() if name == "mps" else torch.cuda.is_available()):
        raise UserError(
            f"device={name}, but torch {torch.__version__} sees no GPU. Use device=cpu. "
            f"If there is one: {OTHER_BUILD}"
        )
    if name == "mps":
        return torch.device("mps")
    number = _numbered(int(numbered[1])) if numbered else _of_worker()
    if number is not None:
        torch.cuda.set_device(number)
    _require_kernels()
    return torch.device("cuda")


def _numbered(number: int) -> int:
    if Ranks.of_process().count > 1:
        raise UserError("Under torchrun each process takes its own GPU, so set device=cuda.")
    cards = torch.cuda.device_count()
    if number >= cards:
        raise UserError(f"device=cuda:{number}, but the last GPU that torch sees is {cards - 1}.")
    return number


def _of_worker() -> int | None:
    """The workers of the joblib launcher take the GPUs in turn."""
    if not multiprocessing.current_process().name.startswith("LokyProcess-"):
        return None
    return _place_among_workers(os.getppid())[0] % torch.cuda.device_count()


@cache
def _place_among_workers(parent: int) -> tuple[int, FileLock]:
    """The first free one, held until the process ends: a worker's successor then takes it."""
    for place in count():
        with suppress(Timeout):
            lock = FileLock(Path(gettempdir(), f"vqa-cl-{getuser()}-{parent}-{place}.lock"))
            lock.acquire(blocking=False)
            break
    return place, lock


def _require_kernels() -> None:
    """Torch calls a GPU available even if it is older than all that the build was compiled for."""
    built = [int(n) for n in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability()
    if 10 * major + minor < min(built, default=0):
        raise UserError(
            f"{torch.cuda.get_device_name()} has compute capability {major}.{minor}, and torch "
            f"{torch.__version__} needs {min(built) / 10}. {OTHER_BUILD} Or use device=cpu."
        )


def warn_of_idle_gpu(name: str) -> None:
    """Warn if `device=auto` takes the CPU on a machine that seems to have a GPU."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    unused = name.lower() == "auto" and not (torch.cuda.is_available() or hidden)
    if unused and shutil.which("nvidia-smi"):
        build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
        console.warn(
            f"THIS RUNS ON THE CPU. NVIDIA's driver tools are installed, but torch "
            f"{torch.__version__}, built for {build}, can use no GPU. Compare that with what "
            f"nvidia-smi shows. {OTHER_BUILD} device=cpu silences this.",
            "gpu_unused",
        )


@contextmanager
def deterministic_algorithms(wanted: bool) -> Iterator[None]:
    """If `wanted`, the block may use only operations that repeat exactly."""
    if not wanted:
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Read at cuBLAS's first use.
    before = torch.get_deterministic_debug_mode(), torch.backends.cudnn.benchmark
    torch.set_deterministic_debug_mode("error")
    torch.backends.cudnn.benchmark = False
    try:
        yield
    except RuntimeError as error:
        if "deterministic" not in str(error):
            raise
        raise UserError(
            f"This run cannot have deterministic=true: {str(error).split(', but')[0]}."
        ) from error
    finally:
        torch.set_deterministic_debug_mode(before[0])
        torch.backends.cudnn.benchmark = before[1]


@contextmanager
def without_tf32() -> Iterator[None]:
    """For outputs that are cached, and so must not depend on whether training turned TF32 on."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before
