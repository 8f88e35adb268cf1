"""Whole commands, from start to exit, beside a Python that only imports their libraries."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from palme_experiments.benchmarks.measure import PALME, Row, row, seconds


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        cache = {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "compiled"))}

        def timed(*command: str, repeats: int = 3) -> float:
            def run() -> None:
                subprocess.run(command, check=True, capture_output=True, cwd=folder, env=os.environ | cache)

            return seconds(run, repeats, 0)

        def importing(libraries: str) -> tuple[str, float]:
            return f"importing {libraries}", timed(sys.executable, "-c", f"import {libraries}")

        for_models, for_plots = importing("flax.nnx"), importing("matplotlib.pyplot")
        rows = [row("palme --help", timed(*PALME, "--help"), "s", *importing("tyro"))]
        for command in ("run tamp", "run language-table --task closest", "ask hello"):
            for which in ("first", "second"):
                elapsed = timed(*PALME, *command.split(), repeats=1)
                rows.append(row(f"palme {command}, the {which} time", elapsed, "s", *for_models))
        for episodes in ("200", "2000"):
            evaluate = f"eval tamp --planner oracle --rows p2 --episodes {episodes} --out {episodes}"
            timed(*PALME, *evaluate.split(), repeats=1)
            elapsed = timed(*PALME, "report", episodes, repeats=1)
            rows.append(row(f"palme report, {episodes} episodes", elapsed, "s", *for_plots))
    return rows
