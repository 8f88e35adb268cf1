import platform
import sys
from typing import Any

import jax

from palme_encoders.errors import InputError
from palme_experiments.benchmarks import (
    commands,
    decoding,
    encoders,
    evaluation,
    language_table,
    lora,
    pretrained,
    readers,
    serving,
    simulators,
    training,
    utilisation,
)
from palme_experiments.workers import available_cores

BENCHMARKS = {
    "commands": commands.measure,
    "decoding": decoding.measure,
    "encoders": encoders.measure,
    "simulators": simulators.measure,
    "language-table": language_table.measure,
    "readers": readers.measure,
    "training": training.measure,
    "evaluation": evaluation.measure,
    "serving": serving.measure,
}
# These download, or need an accelerator.
_BY_NAME = {"pretrained": pretrained.measure, "lora": lora.measure, "utilisation": utilisation.measure}


def run_benchmarks(name: str | None) -> dict[str, Any]:
    known = BENCHMARKS | _BY_NAME
    if name is not None and name not in known:
        raise InputError(f"Unknown benchmark {name!r}. Choose from: {', '.join(known)}.")
    rows = []
    for chosen in [name] if name else BENCHMARKS:
        print(f"Timing {chosen}...", file=sys.stderr, flush=True)
        rows += known[chosen]()
    device = jax.devices()[0].device_kind
    machine = f"{available_cores()} {platform.machine()} cores, JAX {jax.__version__} on {device}."
    return {"machine": machine, "rows": rows}
