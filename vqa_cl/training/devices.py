"""Choosing a device, and telling what went wrong with a GPU."""

import multiprocessing
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from getpass import getuser
from itertools import count
from pathlib import Path
from tempfile import gettempdir

import torch
from filelock import FileLock, Timeout

from vqa_cl import console
from vqa_cl.errors import UserError, require_choice
from vqa_cl.training.ranks import Ranks

OTHER_BUILD = "Install a build of torch for this GPU and driver; see docs/gpus.md."
_NO_MEMORY = re.compile(r"_STATUS_ALLOC_FAILED|CUDA error: out of memory|backend out of memory")


def choose_device(name: str) -> torch.device:
    """A numbered GPU becomes the current one, which `cuda` then stands for."""
    name = name.lower()
    numbered = re.fullmatch(r"cuda:(\d{1,4})", name)
    require_choice("device", "cuda" if numbered else name, ("auto", "cpu", "cuda", "mps"))
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not (torch.backends.mps.is_available() if name == "mps" else torch.cuda.is_available()):
        raise UserError(
            f"device={name}, but torch {torch.__version__} sees no GPU. Use device=cpu. "
            f"If there is one: {OTHER_BUILD}"
        )
    if name == "mps":
        return torch.device("mps")
    if (number := _numbered(int(numbered[1])) if numbered else _of_worker()) is not None:
        torch.cuda.set_device(number)
    _require_kernels()
    return torch.device("cuda")


def _numbered(number: int) -> int:
    if Ranks.of_process().count > 1:
        raise UserError("Under torchrun each process takes its own GPU, so set device=cuda.")
    if number >= (cards := torch.cuda.device_count()):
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
    built = [
        int(found[1])
        for name in torch.cuda.get_arch_list()
        if (found := re.match(r"sm_(\d+)", name))
    ]
    major, minor = torch.cuda.get_device_capability()
    if 10 * major + minor < min(built, default=0):
        raise UserError(
            f"{torch.cuda.get_device_name()} has compute capability {major}.{minor}, and torch "
            f"{torch.__version__} needs {min(built) / 10}. {OTHER_BUILD} Or use device=cpu."
        )


def warn_of_idle_gpu(name: str) -> None:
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


def is_out_of_memory(error: BaseException) -> bool:
    """cuBLAS and cuDNN allocate for themselves, and fail with a plain RuntimeError."""
    named = isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))
    return isinstance(error, torch.OutOfMemoryError) or bool(named)


@contextmanager
def deterministic_algorithms(wanted: bool) -> Iterator[None]:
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
