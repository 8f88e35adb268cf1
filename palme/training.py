"""The training loop: progress, metrics, validation, checkpoints and exact resume."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from palme import hosts
from palme.loss import Sums
from palme.trainer import Trainer
from palme_encoders.errors import InputError
from palme_encoders.files import METRICS, write_atomically

CHECKPOINTS = "checkpoints"


class TrainingError(InputError):
    """The run stopped. Its last checkpoint is whole."""


def steps(
    trainer: Trainer, batches: Callable[[int], Any], start: int, until: int
) -> Iterator[tuple[int, Sums]]:
    """Each step's batches are made while the device works on the one before."""

    def made_for(step: int) -> list[Any]:
        return [batches(n) for n in range(*map(trainer.config.batches_in, (step - 1, step)))]

    ready = made_for(start + 1)
    for step in range(start + 1, until + 1):
        pending = trainer.step(step, *ready)
        ready = made_for(step + 1) if step < until else []
        yield step, jax.device_get(pending)


def train(
    trainer: Trainer,
    batches: Callable[[int], Any],
    folder: Path,
    until: int | None = None,
    validate: Callable[[], Mapping[str, float]] = dict,
    publish: Callable[[], None] = lambda: None,
) -> None:
    """Trains `trainer.module` up to step `until`, from the folder's last checkpoint if it has one.

    `batches` maps a number to its batch, or to this host's rows of it. `validate` and `publish` run at each
    checkpoint, on the first host.
    """
    config, console = trainer.config, Console(stderr=True, quiet=not hosts.is_first())
    if not hosts.is_first():
        validate, publish = dict, lambda: None
    until = config.steps if until is None else until
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    progress = Progress(*columns, console=console, disable=not console.is_terminal)
    with ocp.CheckpointManager((folder / CHECKPOINTS).resolve(), options=options) as checkpoints, progress:
        start = _restore(trainer, checkpoints)
        if start >= until:
            console.print(f"The run is already at step {start}.")
            publish()
            hosts.meet()
            return
        log = _Log(folder / METRICS, start)
        bar = progress.add_task("training", total=until, completed=start)
        for step, sums in steps(trainer, batches, start, until):
            saving = step % config.save_every == 0 or step == until
            if not np.isfinite(float(sums["loss"][0])) or (saving and not _finite(trainer.state)):
                raise TrainingError(
                    f"The loss or the weights stopped being finite at step {step}, and nothing after step "
                    f"{checkpoints.latest_step() or 0} was saved. Lower the learning rate, or check the data."
                )
            log.add(sums)
            if saving:
                trainer.update_module()
                scores = {f"validation/{name}": score for name, score in validate().items()}
                record = log.write(step, scores)
                _save(trainer, checkpoints, step)
                publish()
                shown = [name for name in record if name.startswith(("share/", "loss"))] + list(scores)
                summary = "  ".join(f"{name} {record[name]:.3f}" for name in shown)
                console.print(f"step {step}: {summary}", markup=False, highlight=False, soft_wrap=True)
            elif step % config.log_every == 0:
                progress.update(bar, description=f"loss {log.write(step, {})['loss']:.4f}")
            progress.advance(bar)
        hosts.meet()


@jax.jit
def _finite(state: Any) -> Any:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


def _restore(trainer: Trainer, checkpoints: ocp.CheckpointManager) -> int:
    step = checkpoints.latest_step()
    if step is None:
        return 0
    leaves, tree = jax.tree.flatten(trainer.state)
    try:
        restored = checkpoints.restore(step, args=ocp.args.StandardRestore({"leaves": leaves}))
    except Exception as error:  # Orbax raises many kinds for a damaged file, plain Exception among them
        raise TrainingError(
            f"The checkpoint {checkpoints.directory / str(step)} is damaged ({str(error)[:160]}). "
            "Move it away to resume from the one before."
        ) from None
    trainer.state = jax.tree.unflatten(tree, restored["leaves"])
    trainer.update_module()
    return step


def _save(trainer: Trainer, checkpoints: ocp.CheckpointManager, step: int) -> None:
    try:
        checkpoints.save(step, args=ocp.args.StandardSave({"leaves": jax.tree.leaves(trainer.state)}))
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as ValueError
        raise TrainingError(
            f"Cannot save step {step} in {checkpoints.directory}: {str(error)[:300]}"
        ) from None


class _Log:
    """Means since the last record, one JSON object a line."""

    def __init__(self, path: Path, step: int) -> None:
        self._path = path if hosts.is_first() else Path(os.devnull)
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() else []
        # Steps past the checkpoint will run again, and a kill may have cut the last line short.
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
        if hosts.is_first():
            write_atomically(path, "".join(kept).encode())
        self._started = time.monotonic() - (json.loads(kept[-1])["seconds"] if kept else 0)
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def add(self, sums: Mapping[str, Any]) -> None:
        for name, total_and_count in sums.items():
            self._sums[name] += total_and_count

    def write(self, step: int, scores: Mapping[str, float]) -> dict[str, float]:
        means = {name: total / count for name, (total, count) in self._sums.items() if count}
        record = {
            "step": step,
            "seconds": round(time.monotonic() - self._started, 2),
            "loss": 0.0,
            **means,
            **scores,
        }
        self._sums.clear()
        with self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        return record
