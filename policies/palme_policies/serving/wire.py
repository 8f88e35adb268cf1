"""openpi's messages: msgpack maps that hold NumPy arrays."""

import itertools
from typing import Any

import msgpack
import numpy as np

from palme_encoders.errors import InputError

MAX_MESSAGE_BYTES = 16 * 2**20
# A byte can stand for a whole Python list, so the size alone would not bound the memory.
_MAX_CONTAINERS, _MAX_ITEMS = 256, 4096


def key_header(api_key: str) -> str:
    if not (api_key.isascii() and api_key.isprintable()) or api_key != api_key.strip():
        raise InputError("An API key is printable ASCII, with no space at either end.")
    return f"Api-Key {api_key}"


def _packed_array(value: Any) -> dict[bytes, Any]:
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": value.dtype.str}
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _unpacked_array(values: dict[Any, Any]) -> Any:
    if b"__npgeneric__" in values:
        return values[b"data"]
    if b"__ndarray__" not in values:
        return values
    dtype = np.dtype(values[b"dtype"])
    if dtype.kind not in "biufU":
        raise ValueError(f"an array of dtype {dtype.str} holds neither numbers nor text")
    return np.frombuffer(values[b"data"], dtype).reshape(values[b"shape"])


def pack(message: dict[str, Any]) -> bytes:
    return msgpack.packb(message, default=_packed_array)


def unpack(message: bytes | str) -> dict[str, Any]:
    if isinstance(message, str):
        raise InputError("A message is a binary frame of msgpack, and this one is text.")
    containers = itertools.count(1)

    def counted(container: Any) -> Any:
        if next(containers) > _MAX_CONTAINERS:
            raise ValueError(f"it holds more than {_MAX_CONTAINERS} maps and lists")
        return container

    try:
        values = msgpack.unpackb(
            message,
            object_hook=lambda values: _unpacked_array(counted(values)),
            list_hook=counted,
            max_array_len=_MAX_ITEMS,
            max_map_len=_MAX_ITEMS,
        )
    except (ValueError, TypeError, KeyError, SyntaxError, OverflowError) as error:
        cause = f"an array lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"The message is not openpi's msgpack: {cause or type(error).__name__}.") from None
    if not isinstance(values, dict):
        raise InputError(f"A message is a map, and this one is of type {type(values).__name__}.")
    return values


def request_key(key: str) -> str:
    """openpi's name for an observation's key."""
    return f"observation/{'image' if key == 'rgb' else key}"
