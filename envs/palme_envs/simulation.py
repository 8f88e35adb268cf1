"""A private pybullet world and its renderer."""

import functools
import importlib
import os
import weakref
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from palme_envs.camera import Camera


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


class Picture(NamedTuple):
    rgb: np.ndarray
    depth: np.ndarray
    bodies: np.ndarray  # the body seen at each pixel, or -1


class Simulation:
    """pybullet's functions, bound to one headless client."""

    def __init__(self) -> None:
        self._client = pybullet.connect(pybullet.DIRECT)
        # Runs once only: pybullet reuses ids, so a second disconnect would end another world.
        self.close = weakref.finalize(self, pybullet.disconnect, self._client)

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self._call, getattr(pybullet, name))

    def _call(self, function: Any, *arguments: Any, **options: Any) -> Any:
        if not self.close.alive:
            raise RuntimeError("The environment is closed.")
        return function(*arguments, **options, physicsClientId=self._client)

    def photograph(self, camera: Camera, size: tuple[int, int]) -> Picture:
        width, height = size
        _, _, rgba, depth, bodies = self.getCameraImage(
            width,
            height,
            pybullet.computeViewMatrix(camera.eye, camera.target, (0, 0, 1)),
            pybullet.computeProjectionMatrixFOV(camera.vertical_fov_degrees, width / height, 0.3, 4.0),
            lightDirection=(1.0, 0.5, 2.5),
            lightAmbientCoeff=0.55,
            lightDiffuseCoeff=0.45,
            lightSpecularCoeff=0.0,
            renderer=pybullet.ER_TINY_RENDERER,
        )
        # A pybullet built without NumPy returns flat sequences.
        return Picture(
            np.asarray(rgba, np.uint8).reshape(height, width, 4)[..., :3].copy(),
            np.asarray(depth, np.float32).reshape(height, width),
            np.asarray(bodies, np.int32).reshape(height, width),
        )
