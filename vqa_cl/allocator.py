"""Has the C library keep freed memory, so that a step does not ask the system for it again."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings.


def keep_freed_memory() -> None:
    """It holds for the whole process, so only the command line calls it."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(MMAP_THRESHOLD, 32 * 2**20)
        library.mallopt(TRIM_THRESHOLD, 256 * 2**20)
