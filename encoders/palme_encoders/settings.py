"""The base of every configuration: immutable, and strict about names and values."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import pydantic

from palme_encoders.errors import InputError


def _keys(location: Sequence[int | str], values: Any) -> Iterator[str]:
    """Without the `type` that pydantic puts in for a choice of tables: no file has that key."""
    for key in location:
        if isinstance(values, Mapping) and key == values.get("type") and key not in values:
            continue
        yield str(key)
        with contextlib.suppress(LookupError, TypeError):
            values = values[key]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def read(cls, values: Mapping[str, Any], origin: object) -> Self:
        """Like the constructor, with errors that name `origin` and each bad key."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            faults = (
                f"{'.'.join(_keys(fault['loc'], values))}: "
                + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"])
                for fault in error.errors()
            )
            raise InputError(f"{origin}: {'; '.join(faults)}") from None
