"""What several commands need."""

import sys
from pathlib import Path
from typing import Any

from palme_encoders.errors import InputError


def tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def share_of(host: int, hosts: int, out: Path | None) -> Any:
    from palme_experiments.evaluation.pool import Share

    if hosts > 1 and out is None:
        raise InputError("Several hosts need --out: one folder that all of them reach.")
    return Share(host, hosts)
