"""Rendered TAMP scenes, made on first use and kept in shards. Reading them needs no pybullet."""

import functools
import io
from pathlib import Path
from random import Random

import numpy as np

from palme_encoders.errors import InputError
from palme_encoders.files import write_atomically
from palme_envs.seeds import scene_seeds
from palme_envs.tamp.practice import draw_moment
from palme_envs.tamp.scene import Scene
lazy from palme_envs.tamp.stage import shared_stage

SHARD_SIZE = 512
_SHIFT = 4  # pixels, within which every cube stays in view


def _sense(scene: Scene, keys: tuple[str, ...]) -> dict[str, np.ndarray]:
    sensed = shared_stage().sense(scene, keys) | {"state": scene.to_state()}
    if missing := set(keys) - sensed.keys():
        raise InputError(f"An encoder reads {', '.join(sorted(missing))}, which TAMP's scenes do not have.")
    return sensed


@functools.lru_cache(maxsize=4)
def load_shard(
    folder: Path,
    split: str,
    cubes: tuple[int, int],
    shard: int,
    keys: tuple[str, ...],
    alike: float,
    two_piles: float = 0.0,
) -> dict[str, np.ndarray]:
    """The `state` and `keys` of SHARD_SIZE scenes, of which the share `alike` repeat colours, and so on."""
    name = [f"tamp-{split}-{cubes[0]}to{cubes[1]}"]
    name += [] if (keys, alike) == (("rgb",), 0) else [*keys, f"{alike}alike"]
    name += [f"{two_piles}two-piles"] * (two_piles > 0)
    path = folder / "-".join(name) / f"{shard:05}.npz"
    if path.exists():
        with np.load(path) as stored:
            return dict(stored)
    scenes = [
        _sense(
            draw_moment(
                seed,
                cubes,
                Random(f"alike {seed}").random() < alike,
                Random(f"piles {seed}").random() < two_piles,
            ),
            keys,
        )
        for seed in scene_seeds(split, SHARD_SIZE, shard)
    ]
    arrays = {key: np.stack([scene[key] for scene in scenes]) for key in scenes[0]}
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.getvalue())
    return arrays


def jittered(frame: np.ndarray, random: Random) -> np.ndarray:
    """Moved sideways and down, lit more or less, and perhaps mirrored. A held cube is at the very top."""
    left, top = random.randint(0, 2 * _SHIFT), random.randint(0, _SHIFT)
    padded = np.pad(frame, ((_SHIFT, 0), (_SHIFT, _SHIFT), (0, 0)), "edge")
    moved = padded[top : top + frame.shape[0], left : left + frame.shape[1]][:, :: random.choice((1, -1))]
    return (moved * random.uniform(0.88, 1.12)).clip(0, 255).astype(np.uint8)
