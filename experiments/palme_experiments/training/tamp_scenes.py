"""Rendered TAMP scenes, made on first use and kept in shards. Reading them needs no pybullet."""

import functools
import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from palme_encoders.files import write_atomically
from palme_envs.seeds import scene_seeds
from palme_envs.tamp.practice import draw_moment

if TYPE_CHECKING:
    from palme_envs.tamp.stage import Stage

SHARD_SIZE = 512


@functools.cache
def _stage() -> "Stage":
    from palme_envs.tamp.stage import Stage

    return Stage()


@functools.lru_cache(maxsize=6)
def load_shard(folder: Path, split: str, cubes: tuple[int, int], shard: int) -> dict[str, np.ndarray]:
    """The `rgb` and `state` of SHARD_SIZE scenes."""
    path = folder / f"tamp-{split}-{cubes[0]}to{cubes[1]}" / f"{shard:05}.npz"
    if path.exists():
        with np.load(path) as stored:
            return dict(stored)
    scenes = [draw_moment(seed, cubes) for seed in scene_seeds(split, SHARD_SIZE, shard)]
    rgb = np.stack([_stage().frame(scene) for scene in scenes])
    state = np.stack([scene.to_state() for scene in scenes])
    content = io.BytesIO()
    np.savez_compressed(content, rgb=rgb, state=state)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.getvalue())
    return {"rgb": rgb, "state": state}
