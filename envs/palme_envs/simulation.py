"""A private pybullet world and its renderer."""

import importlib
import os
import weakref
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from palme_envs.camera import Camera, Point


def _import_without_banner() -> ModuleType:
    # pybullet prints its build time from C, which would stand above every message of ours.
    standard_error = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            return importlib.import_module("pybullet")
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


pybullet = _import_without_banner()


class Light(NamedTuple):
    direction: Point
    ambient: float
    diffuse: float
    specular: float = 0.0


_DAYLIGHT = Light((1.0, 0.5, 2.5), 0.55, 0.45)
Window = tuple[int, int, int, int]  # left, top, width and height, in pixels


class Picture(NamedTuple):
    rgb: np.ndarray
    depth: np.ndarray
    bodies: np.ndarray  # the body seen at each pixel, or -1

    def masks(self, bodies: Iterable[int]) -> np.ndarray:
        """Each pixel's place among `bodies`, counted from 1; 0 where it shows none of them."""
        masks = np.zeros(self.bodies.shape, np.uint8)
        for number, body in enumerate(bodies, 1):
            masks[self.bodies == body] = number
        return masks

    def over(self, background: Picture) -> Picture:
        """Both in one picture, in which only this one's bodies are named."""
        in_front = (self.bodies >= 0) & (self.depth < background.depth)
        return Picture(
            np.where(in_front[..., None], self.rgb, background.rgb),
            np.where(in_front, self.depth, background.depth),
            np.where(in_front, self.bodies, -1),
        )


def guarded_call(close: weakref.finalize, client: int, function: Any, *arguments: Any, **options: Any) -> Any:
    if not close.alive:
        raise RuntimeError("The environment is closed.")
    return function(*arguments, **options, physicsClientId=client)


class Simulation:
    """pybullet's functions, bound to one headless client."""

    def __init__(self) -> None:
        self._client = pybullet.connect(pybullet.DIRECT)
        # Runs once only: pybullet reuses ids, so a second disconnect would end another world.
        self.close = weakref.finalize(self, pybullet.disconnect, self._client)

    def __getattr__(self, name: str) -> Any:
        # It must not hold `self`, or the world would outlive its last user.
        binding = self.close, self._client, getattr(pybullet, name)
        bound = self.__dict__[name] = lambda *arguments, **options: guarded_call(
            *binding, *arguments, **options
        )
        return bound

    def photograph(
        self, camera: Camera, size: tuple[int, int], light: Light = _DAYLIGHT, window: Window | None = None
    ) -> Picture:
        """With a `window`, only those pixels of the frame are drawn."""
        left, top, width, height = window or (0, 0, *size)
        if window:
            pixel = camera.near / camera.focal_length(size[1])
            x, y = (left - size[0] / 2) * pixel, (size[1] / 2 - top) * pixel
            lens = pybullet.computeProjectionMatrix(
                x, x + width * pixel, y - height * pixel, y, camera.near, camera.far
            )
        else:
            lens = pybullet.computeProjectionMatrixFOV(
                camera.vertical_fov_degrees, width / height, camera.near, camera.far
            )
        _, _, rgba, depth, bodies = self.getCameraImage(
            width,
            height,
            pybullet.computeViewMatrix(camera.eye, camera.target, (0, 0, 1)),
            lens,
            lightDirection=light.direction,
            lightAmbientCoeff=light.ambient,
            lightDiffuseCoeff=light.diffuse,
            lightSpecularCoeff=light.specular,
            renderer=pybullet.ER_TINY_RENDERER,
        )
        # A pybullet built without NumPy returns flat sequences.
        return Picture(
            np.asarray(rgba, np.uint8).reshape(height, width, 4)[..., :3].copy(),
            np.asarray(depth, np.float32).reshape(height, width),
            np.asarray(bodies, np.int32).reshape(height, width),
        )
