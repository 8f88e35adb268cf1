"""Keeps freed memory in the process, because XLA on a CPU allocates its buffers anew in every call."""

import ctypes
import functools
import platform

from palme_encoders.layers import on_cpu

# M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD in glibc's malloc.h.
_SETTINGS = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}


@functools.cache
def keep_freed_memory() -> None:
    """By default glibc hands it back at once, and each step then pays for its page faults again."""
    if on_cpu() and platform.libc_ver()[0] == "glibc":
        for setting, size in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, size)
