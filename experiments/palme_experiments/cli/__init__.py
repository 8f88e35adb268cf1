"""The `palme` command. The subcommands import lazily, so that --help needs no JAX."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tyro

from palme_encoders.errors import InputError
from palme_envs.errors import TaskError
from palme_experiments.cli import acting, learning, measuring
from palme_experiments.cli.shared import tell

_COMMANDS: dict[str, Any] = {
    "demo": acting.demo,
    "run": acting.run,
    "eval": measuring.evaluate,
    "replay": measuring.replay,
    "collect": learning.collect,
    "train": learning.train,
    "examples": learning.examples,
    "compare": measuring.compare,
    "transfer": measuring.transfer,
    "retention": measuring.retention,
    "views": measuring.views,
    "ask": acting.ask,
    "serve": acting.serve,
    "report": measuring.report,
    "bench": measuring.bench,
}


def _keep_compiled_code() -> None:
    """In variables, so that workers inherit them and the user's own settings win."""
    # With a size limit, JAX would read the whole folder for each new entry.
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(caches / "palme/compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def main(arguments: Sequence[str] | None = None) -> int:
    _keep_compiled_code()
    try:
        tyro.extras.subcommand_cli_from_dict(
            _COMMANDS,
            prog="palme",
            description="An open PaLM-E: run episodes, train mixtures and make planning-success tables.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (InputError, TaskError, OSError) as error:
        tell(f"palme: {error}")
        return 2
    except KeyboardInterrupt:
        tell("palme: interrupted. Training and evaluation resume with the same --out.")
        return 130
    return 0
