"""How several hosts divide one job."""

from collections.abc import Sequence
from dataclasses import dataclass

from palme_encoders.errors import InputError


@dataclass(frozen=True)
class Share:
    """One of several hosts that work in one folder."""

    host: int = 0
    hosts: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.host < self.hosts:
            raise InputError(f"--host counts from 0 and is below --hosts; got {self.host} and {self.hosts}.")

    def in_turn[Item](self, items: Sequence[Item]) -> list[Item]:
        """Its own, then the others' from their ends. So no host waits for one that is slow or dead."""
        turns = [list(items[(self.host + n) % self.hosts :: self.hosts]) for n in range(self.hosts)]
        return turns[0] + [item for others in turns[1:] for item in reversed(others)]


ALONE = Share()
