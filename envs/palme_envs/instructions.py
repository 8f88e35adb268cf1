"""The space of instructions, which also works in Gymnasium's subprocess vector environment."""

import string
from collections.abc import Sequence
from typing import Any

from gymnasium import spaces
from gymnasium.vector.utils import read_from_shared_memory


class InstructionSpace(spaces.Text):
    def __init__(self) -> None:
        super().__init__(1000, min_length=0, charset=string.printable)


class _SharedInstructions(Sequence[str]):
    """Gymnasium reads shared memory once and expects a live view; its own `Text` gives a stale copy."""

    def __init__(self, space: InstructionSpace, memory: Any, n: int = 1) -> None:
        self._space, self._memory, self._count = space, memory, n

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self.__deepcopy__({})[index]

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return read_from_shared_memory.dispatch(spaces.Text)(self._space, self._memory, self._count)


read_from_shared_memory.register(InstructionSpace, _SharedInstructions)  # type: ignore[arg-type]
