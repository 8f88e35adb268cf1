"""Disjoint seed ranges. Any seed that a person would type is a test seed."""

from palme_envs.errors import TaskError

SEEDS_PER_BLOCK = 10**6
_BLOCKS_PER_SPLIT = 2**32
_SPLITS = ("test", "validation", "train")


def scene_seeds(split: str, count: int, block: int = 0) -> range:
    """`count` scene seeds that no other split or block uses."""
    if split not in _SPLITS:
        raise TaskError(f"Unknown split {split!r}. Choose from: {', '.join(_SPLITS)}.")
    if not 0 <= block < _BLOCKS_PER_SPLIT:
        raise TaskError(f"The seed must be from 0 to {_BLOCKS_PER_SPLIT - 1}, not {block}.")
    if not 1 <= count <= SEEDS_PER_BLOCK:
        raise TaskError(f"The number of scenes must be from 1 to {SEEDS_PER_BLOCK}, not {count}.")
    first = (_SPLITS.index(split) * _BLOCKS_PER_SPLIT + block) * SEEDS_PER_BLOCK
    return range(first, first + count)
