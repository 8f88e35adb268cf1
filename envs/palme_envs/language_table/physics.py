"""The pusher and the blocks in pybullet.

Physics runs only while something can move. Each spell of motion starts from resting poses with no cached
contacts, so those poses and the pusher's targets since then are the whole state.
"""

import math
from typing import NamedTuple

import numpy as np

from palme_envs.language_table import board
from palme_envs.language_table.shapes import hull_points
from palme_envs.simulation import Simulation, pybullet

PHYSICS_HZ = 240
_SUBSTEPS = PHYSICS_HZ // board.CONTROL_HZ
_GAIN = 0.1  # the share of its error that the pusher closes in a substep, as the xArm's motors do
_GRAVITY = 9.8
_PUSHER_HEIGHT = board.PUSHER_CLEARANCE + board.PUSHER_LENGTH / 2
_TOUCH = 0.042  # the pusher touches no block whose centre is farther than this
_SETTLING_SUBSTEPS = 4  # Bullet finds one point of contact with the floor in each
_AT_REST = 2e-3  # metres a second
_UPRIGHT, _STILL = (0, 0, 0, 1), (0, 0, 0)

Pose = tuple[tuple[float, ...], tuple[float, ...]]  # a position and a quaternion
Point = tuple[float, float]


class PhysicsState(NamedTuple):
    poses: dict[int, Pose]  # when all last stood still
    pusher: Point
    targets: tuple[Point, ...] = ()  # one for each step since


def upright(x: float, y: float, yaw: float) -> Pose:
    return (x, y, 0.0), (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))


def poses_of(layout: np.ndarray) -> dict[int, Pose]:
    return {block: upright(*layout[block, 1:].tolist()) for block in board.blocks_in(layout)}


class Physics:
    def __init__(self) -> None:
        self._world = Simulation()
        self.close = self._world.close
        self._bodies: dict[int, int] = {}

    def restore(self, state: PhysicsState) -> None:
        if state.poses.keys() != self._bodies.keys():
            self._build(sorted(state.poses))
        self._take(state.poses)
        self.pusher = state.pusher
        self.state = PhysicsState(self.poses, self.pusher)
        self._moving = False
        for target in state.targets:
            self.step(target)

    def step(self, target: Point) -> None:
        start, left = self.pusher, (1 - _GAIN) ** _SUBSTEPS
        self.pusher = target[0] + left * (start[0] - target[0]), target[1] + left * (start[1] - target[1])
        if not self._moving and not self._may_touch(start, self.pusher):
            self.state = PhysicsState(self.poses, self.pusher)
            return
        if not self.state.targets:
            self._wake()
        self.state = self.state._replace(targets=(*self.state.targets, target))
        world = self._world
        world.resetBasePositionAndOrientation(self._rod, (*start, _PUSHER_HEIGHT), _UPRIGHT)
        x, y = ((end - begin) * _GAIN * PHYSICS_HZ for begin, end in zip(start, target, strict=True))
        for _ in range(_SUBSTEPS):
            world.resetBaseVelocity(self._rod, (x, y, _GRAVITY / PHYSICS_HZ), _STILL)
            world.stepSimulation()
            x, y = x * (1 - _GAIN), y * (1 - _GAIN)
        self._take({block: world.getBasePositionAndOrientation(body) for block, body in self._bodies.items()})
        self._moving = any(
            math.hypot(*world.getBaseVelocity(body)[0]) > _AT_REST for body in self._bodies.values()
        )

    def _take(self, poses: dict[int, Pose]) -> None:
        self.poses, self.layout = poses, np.zeros((board.KINDS, 4))
        self.layout[list(poses)] = [
            (1, x, y, pybullet.getEulerFromQuaternion(turn)[2]) for (x, y, _), turn in poses.values()
        ]

    def _may_touch(self, start: Point, end: Point) -> bool:
        along_x, along_y = end[0] - start[0], end[1] - start[1]
        squared = along_x**2 + along_y**2
        if squared < 1e-8:
            return False
        for (x, y, _), _ in self.poses.values():
            x, y = x - start[0], y - start[1]
            share = min(1.0, max(0.0, (x * along_x + y * along_y) / squared))
            if math.hypot(x - share * along_x, y - share * along_y) < _TOUCH:
                return True
        return False

    def _wake(self) -> None:
        world = self._world
        # A step far apart drops every cached contact, and the inertia of the last orientation.
        for index, body in enumerate((self._rod, *self._bodies.values())):
            world.resetBasePositionAndOrientation(body, (index, 0, 9), _UPRIGHT)
        world.stepSimulation()
        for block, body in self._bodies.items():
            world.resetBasePositionAndOrientation(body, *self.poses[block])
        for _ in range(_SETTLING_SUBSTEPS):
            world.stepSimulation()

    def _build(self, blocks: list[int]) -> None:
        world = self._world
        world.resetSimulation(
            pybullet.RESET_USE_DISCRETE_DYNAMICS_WORLD | pybullet.RESET_USE_SIMPLE_BROADPHASE
        )
        world.setGravity(0, 0, -_GRAVITY)
        world.setPhysicsEngineParameter(
            fixedTimeStep=1 / PHYSICS_HZ, numSolverIterations=10, deterministicOverlappingPairs=1
        )

        def add(mass: float, shape: int, friction: float, height: float = 0.0) -> int:
            body = world.createMultiBody(mass, shape, basePosition=(0, 0, height), useMaximalCoordinates=True)
            world.changeDynamics(body, -1, lateralFriction=friction)
            return body

        add(0, world.createCollisionShape(pybullet.GEOM_PLANE), 1.0, -0.001)
        rod = world.createCollisionShape(
            pybullet.GEOM_CYLINDER, radius=board.PUSHER_RADIUS, height=board.PUSHER_LENGTH
        )
        self._rod = add(100.0, rod, 1.0)  # so heavy that no block deflects it
        hulls = (hull_points(board.shape_of(block)) for block in blocks)
        shapes = [world.createCollisionShape(pybullet.GEOM_MESH, vertices=hull) for hull in hulls]
        self._bodies = {block: add(0.01, shape, 0.5) for block, shape in zip(blocks, shapes, strict=True)}
