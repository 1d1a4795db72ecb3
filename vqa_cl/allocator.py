"""How the command line has its process manage memory."""

import atexit
import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings.


def keep_freed_memory() -> None:
    """So that a step does not ask the system for it again. It holds for the whole process."""
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Torch then asks for huge pages.
        library = ctypes.CDLL(None)
        library.mallopt(MMAP_THRESHOLD, 32 * 2**20)
        library.mallopt(TRIM_THRESHOLD, 256 * 2**20)


@contextmanager
def without_collecting() -> Iterator[None]:
    """For a short command, which would spend a third of its time searching imports for garbage."""
    before = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*before)
