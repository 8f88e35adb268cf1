"""The processes of one run. With a single one, each of these does nothing or gives its input back."""

import json
import re
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from palme_encoders.errors import InputError

_MESSAGE_BYTES = 2048


def join(coordinator: str, hosts: int, host: int) -> None:
    """Before JAX computes anything. Host 0 listens at `coordinator`, and at no other address."""
    if not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"Several hosts need a coordinator, as address:port of host 0; got {coordinator!r}.")
    jax.distributed.initialize(
        coordinator, hosts, host, cluster_detection_method="deactivate", coordinator_bind_address=coordinator
    )


def is_first() -> bool:
    """The first host writes what there is only one of."""
    return jax.process_index() == 0


def from_all(value: Any) -> list[Any]:
    """Each host's small JSON value. It returns only once all have called it."""
    if jax.process_count() == 1:
        return [value]
    message = np.frombuffer(json.dumps(value).encode().ljust(_MESSAGE_BYTES), np.uint8)
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(message)]


def meet() -> None:
    from_all(None)
