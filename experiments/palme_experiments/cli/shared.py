"""What several commands need."""

import sys
from pathlib import Path

from palme_encoders.errors import InputError
from palme_experiments.shares import Share


def tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def share_of(host: int, hosts: int, out: Path | None) -> Share:
    if hosts > 1 and out is None:
        raise InputError("Several hosts need --out: one folder that all of them reach.")
    return Share(host, hosts)
