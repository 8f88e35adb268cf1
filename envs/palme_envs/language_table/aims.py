"""A command as numbers: where its block should go, given where the blocks are."""

from typing import NamedTuple

import numpy as np

from palme_envs.language_table import goals
from palme_envs.language_table.board import KINDS, MIDDLE, PLACES, length
from palme_envs.language_table.goals import ALONG, BESIDE, SEPARATE, TO_BLOCK, TO_PLACE, Goal

# Inside each place's circle, and where the pusher can still get behind the block.
AIMED_AREA = np.array([[0.185, -0.255], [0.53, 0.255]])
_ARRIVED = {
    TO_BLOCK: 0.0462,
    TO_PLACE: 0.02,
    ALONG: 0.025,
    BESIDE: 0.014,
    SEPARATE: 0.01,
    goals.TO_ROW: 0.008,
}
_BESIDE_DISTANCE = 0.062
TO_CONTACT = 0.035  # a wider tolerance than this means "until it touches the block at the target"


class Aim(NamedTuple):
    """The expert works this out from the true command. The learned policy predicts it from the text."""

    block: int
    references: np.ndarray  # a weight for each kind of block; the target is measured from their mean
    from_start: float  # 1 if it is measured from where the block started; with neither, from the middle
    sliding: float  # 1 if any y will do
    offset: np.ndarray
    outward: float  # a further offset, along the line from the references to the block
    tolerance: float

    def target(self, centres: np.ndarray, start: np.ndarray) -> np.ndarray:
        """`centres` are all blocks' now, and `start` is the block's when the command began."""
        block = centres[self.block]
        origin = MIDDLE + self.references @ (centres - MIDDLE) / max(1.0, self.references.sum())
        origin += self.from_start * (start - MIDDLE)
        target = origin + self.offset + self.outward * (block - origin) / max(length(block - origin), 1e-6)
        target[1] += self.sliding * (block[1] - target[1])
        return target.clip(*AIMED_AREA) if self.tolerance < TO_CONTACT else target


def aim_of(command: Goal, start: np.ndarray) -> Aim:
    assert command.block is not None
    references = np.zeros(KINDS)
    references[command.references(start)] = 1
    offset = np.zeros(2)
    if command.task == TO_PLACE:
        offset = PLACES[command.where].clip(*AIMED_AREA) - MIDDLE
    elif command.task == ALONG:
        offset = command.offset
    elif command.task == BESIDE:
        offset = command.offset * _BESIDE_DISTANCE / length(command.offset)
    separating = command.task == SEPARATE and references.any()
    return Aim(
        command.block,
        references,
        from_start=float(command.task == ALONG or (command.task == SEPARATE and not separating)),
        sliding=float(command.task == goals.TO_ROW),
        offset=offset,
        outward=goals.SEPARATED * separating,
        tolerance=_ARRIVED[command.task],
    )
