"""The base of every configuration: immutable, and strict about names and values."""

from collections.abc import Mapping
from typing import Any, Self

import pydantic

from palme_encoders.errors import InputError


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def read(cls, values: Mapping[str, Any], origin: object) -> Self:
        """Like the constructor, with errors that name `origin` and each bad key."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: "
                + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"])
                for fault in error.errors()
            )
            raise InputError(f"{origin}: {'; '.join(faults)}") from None
