"""The dtype in which this machine multiplies matrices fastest."""

import functools
from pathlib import Path

import jax

from palme_encoders.layers import on_cpu


@functools.cache
def fastest_dtype() -> str:
    """A CPU without instructions for bfloat16 takes twice as long over it as over float32."""
    if not on_cpu():
        return "bfloat16"
    processor = Path("/proc/cpuinfo")
    flags = set(processor.read_text().split()) if processor.exists() else set()
    alone = jax.process_count() == 1  # hosts must agree, and their CPUs may differ
    return "bfloat16" if alone and flags & {"avx512_bf16", "amx_bf16", "bf16"} else "float32"
