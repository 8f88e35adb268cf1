"""OSRT on views that it was not given: its scores, and a picture."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
lazy from matplotlib import colormaps
lazy from matplotlib.figure import Figure

import palme
from palme import storage
from palme_encoders.compiled import compiled
from palme_encoders.osrt.mixer import Rendered
from palme_encoders.osrt.network import Osrt
from palme_encoders.osrt.rays import Rays, Samples, rays_through, sample
from palme_envs.seeds import scene_seeds
from palme_envs.tamp.problems import DEFAULT_CUBES
from palme_envs.tamp.scene import draw_scene
from palme_envs.tamp.views import degrees_between, draw_camera, rig
from palme_experiments.evaluation.statistics import adjusted_rand_index
from palme_experiments.folders import new_folder
lazy from palme_envs.tamp.stage import shared_stage

FEWEST_DEGREES = 30  # between a new view and every given one
_RAYS_A_CALL = 1024
_KINDS = {
    "3 to 5, colours differ": (DEFAULT_CUBES, False),
    "3 to 5, every colour repeats": (DEFAULT_CUBES, True),
    "8, colours differ": ((8, 8), False),
}


class NewView(NamedTuple):
    given: np.ndarray
    degrees: float  # from the nearest given view
    true: np.ndarray
    true_masks: np.ndarray
    rendered: np.ndarray
    slots: np.ndarray  # at each pixel the slot of most weight, from 1; 0 for the background


class Scores(NamedTuple):
    fg_ari: float
    psnr: float
    foreground_psnr: float  # most of a view is bare table, which flatters the other figure


class _Renderer(nnx.Module):
    def __init__(self, osrt: Osrt) -> None:
        self.osrt = osrt

    def __call__(self, samples: Samples, rays: Rays) -> Rendered:
        """Rays come in parts that fit the CPU's cache."""
        slots = self.osrt(samples)
        return jax.lax.map(lambda part: self.osrt.draw(slots, samples, part), rays)


def new_views(osrt: Osrt, seeds: Sequence[int], cubes: tuple[int, int], alike: bool) -> Iterator[NewView]:
    render = compiled(_Renderer(osrt))
    for seed in seeds:
        random, degrees = Random(seed), 0.0
        scene = draw_scene(random, random.randint(*cubes), alike)
        while degrees < FEWEST_DEGREES:
            camera = draw_camera(random)
            degrees = min(degrees_between(camera, other) for other in rig())
        sensed = shared_stage().views(scene, [*rig(), camera])
        images, cameras, masks = sensed["views"], sensed["cameras"], sensed["view_masks"][-1]
        given = jax.tree.map(lambda array: array[None], sample(images[:-1], cameras[:-1], osrt.config.tokens))
        pixels = np.indices(masks.shape).reshape(2, -1, 1, _RAYS_A_CALL).transpose(1, 2, 3, 0)
        colours, weights = (
            np.asarray(array).reshape(*masks.shape, -1)
            for array in render(given, rays_through(cameras[-1], pixels))
        )
        rendered = np.rint(255 * colours.clip(0, 1)).astype(np.uint8)
        yield NewView(images[:-1], degrees, images[-1], masks, rendered, np.roll(weights, 1, -1).argmax(-1))


def score(
    osrt: Osrt, seeds: Sequence[int], cubes: tuple[int, int] = DEFAULT_CUBES, alike: bool = False
) -> Scores:
    """Means over one new view of each scene. In FG-ARI the background's weight competes as one more slot."""
    scores = []
    for view in new_views(osrt, seeds, cubes, alike):
        errors, cubes_seen = ((view.rendered / 255 - view.true / 255) ** 2).mean(-1), view.true_masks > 0
        psnrs = -10 * np.log10([errors.mean(), errors[cubes_seen].mean()])
        scores.append((adjusted_rand_index(view.true_masks[cubes_seen], view.slots[cubes_seen]), *psnrs))
    return Scores(*np.mean(scores, 0).tolist())


def draw(views: Sequence[NewView], path: Path) -> None:
    palette = np.vstack([(1, 1, 1), colormaps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3]])
    figure = Figure((14, 1.75 * len(views)), layout="constrained")
    for view, axes in zip(views, figure.subplots(len(views), 7, squeeze=False), strict=True):
        pictures = {f"given view {number}": image for number, image in enumerate(view.given, 1)} | {
            f"new view, {view.degrees:.0f}° away": view.true,
            "rendered": view.rendered,
            "slots": palette[view.slots % len(palette)],
            "true masks": palette[view.true_masks],
        }
        for panel, (title, picture) in zip(axes, pictures.items(), strict=True):
            panel.imshow(picture, interpolation="nearest")
            panel.set(xticks=[], yticks=[])
            panel.set_title(title, fontsize=10)
    figure.savefig(path, dpi=100)


def report(
    name: str, scenes: int, seed: int, picture: Path | None, tell: Callable[[str], None]
) -> dict[str, Any]:
    """Untrained weights stand beside the trained, to show how much the built-in geometry does alone."""
    if picture and picture.suffix.lower() != ".png":
        raise palme.InputError(f"The picture's name must end in .png, and is {picture}.")
    osrt, seeds = palme.load_osrt(name), scene_seeds("test", scenes, seed)
    picture = picture or new_folder("views") / "views.png"
    picture.parent.mkdir(parents=True, exist_ok=True)
    draw([view for kind in _KINDS.values() for view in new_views(osrt, seeds[:2], *kind)], picture)
    tell(f"Picture: {picture}")
    rows = [
        {"weights": weights, "scenes": kind, **score(network, seeds, *_KINDS[kind])._asdict()}
        for weights, network, kinds in (
            ("trained", osrt, list(_KINDS)),
            ("untrained", Osrt(osrt.config, nnx.Rngs(0)), list(_KINDS)[:2]),
        )
        for kind in kinds
    ]
    identity = {"osrt_hash": storage.weights_hash(None, storage.variables(osrt)), "seed": seed}
    return identity | {"scenes": scenes, "fewest_degrees": FEWEST_DEGREES, "rows": rows}
