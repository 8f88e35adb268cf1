import platform
import sys
from typing import Any

import jax

from palme_encoders.errors import InputError
from palme_experiments.benchmarks import decoding, evaluation, language_table, training
from palme_experiments.evaluation.pool import available_cores

BENCHMARKS = {
    "training": training.measure,
    "evaluation": evaluation.measure,
    "decoding": decoding.measure,
    "language-table": language_table.measure,
}


def run_benchmarks(name: str | None) -> dict[str, Any]:
    if name is not None and name not in BENCHMARKS:
        raise InputError(f"Unknown benchmark {name!r}. Choose from: {', '.join(BENCHMARKS)}.")
    rows = []
    for chosen in [name] if name else BENCHMARKS:
        print(f"Timing {chosen}...", file=sys.stderr, flush=True)
        rows += BENCHMARKS[chosen]()
    machine = (
        f"{available_cores()} {platform.machine()} cores, JAX {jax.__version__} on {jax.default_backend()}."
    )
    return {"machine": machine, "rows": rows}
