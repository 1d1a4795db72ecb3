"""`torch.compile` for the arithmetic between the matrix products.

Run as written, each operation makes its own pass over memory. Compiled, a function makes one.
Torch keeps what it has compiled in its own cache, for later jobs and other processes.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch

from vqa_cl import console

F = TypeVar("F", bound=Callable[..., Any])
_fusing = ContextVar("fusing", default=False)


@cache
def fused(function: F) -> F:
    """The function is compiled within `fusing`, once for all sizes of its tensors."""
    compiled = cache(lambda: torch.compile(function, dynamic=True))

    @wraps(function)
    def run(*given: Any) -> Any:
        if not _fusing.get():
            return function(*given)
        call = compiled()
        with torch._dynamo.config.patch(suppress_errors=True):  # What fails runs as written.
            return call(*given)

    return cast(F, run)


def is_fusing() -> bool:
    return _fusing.get()


@contextmanager
def fusing(wanted: bool) -> Iterator[None]:
    token = _fusing.set(wanted)
    try:
        yield
    finally:
        _fusing.reset(token)


@cache
def can_compile(device: torch.device) -> bool:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # It misses CUDA aloud.
    try:
        with torch.no_grad():
            torch.compile(lambda values: values + 1)(torch.ones(2, device=device))
    except RuntimeError as error:
        console.say(f"Going on without torch.compile, which failed: {str(error).splitlines()[0]}")
        return False
    return True
