"""The Panda on a holonomic base: two sliding joints and a turning one between it and the floor."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from palme_envs.panda import URDF, Panda
from palme_envs.poses import Pose
from palme_envs.simulation import Simulation, pybullet

_BASE_JOINTS = [0, 1, 2]
_LINK = (
    '<link name="{}"><inertial><mass value="{}"/>'
    '<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>{}</link>'
)
_JOINT = (
    '<joint name="to_{2}" type="{0}"><parent link="{1}"/><child link="{2}"/><axis xyz="{3}"/>'
    '<limit lower="-10" upper="10" effort="1e4" velocity="10"/></joint>'
)
_CART = (
    '<visual><origin xyz="0 0 -0.375"/><geometry><cylinder radius="0.2" length="0.75"/></geometry>'
    '<material name="cart"><color rgba="0.3 0.32 0.36 1"/></material></visual>'
)
_BASE = "".join(
    [
        *(_LINK.format(name, 1, "") for name in ("floor", "east", "north")),
        _LINK.format("cart", 20, _CART),
        _JOINT.format("prismatic", "floor", "east", "1 0 0"),
        _JOINT.format("prismatic", "east", "north", "0 1 0"),
        _JOINT.format("revolute", "north", "cart", "0 0 1"),
        _JOINT.format("fixed", "cart", "panda_link0", "0 0 1"),
    ]
)


class MobilePanda(Panda):
    """The hand's poses are in the base's frame."""

    def __init__(self, simulation: Simulation) -> None:
        arm = URDF.read_text("utf-8").replace("package://", f"{URDF.parent.as_posix()}/")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "mobile_panda.urdf")
            path.write_text(arm.replace("</robot>", f"{_BASE}</robot>"), "utf-8")
            super().__init__(simulation, path, joints_before=len(_BASE_JOINTS) + 1)

    def teleport_base(self, pose: Iterable[float]) -> None:
        for joint, value in zip(_BASE_JOINTS, pose, strict=True):
            self._simulation.resetJointState(self.body, joint, value)
        self.drive_base(pose)

    def drive_base(self, pose: Iterable[float]) -> None:
        self._simulation.setJointMotorControlArray(
            self.body,
            _BASE_JOINTS,
            pybullet.POSITION_CONTROL,
            list(pose),
            forces=[1500, 1500, 500],
            positionGains=[0.15] * len(_BASE_JOINTS),
        )

    def base(self) -> Pose:
        return Pose(*(state[0] for state in self._simulation.getJointStates(self.body, _BASE_JOINTS)))

    def sense(self) -> list[float]:
        *hand, opening = super().sense()
        return [*self.base().local(*hand), opening]
