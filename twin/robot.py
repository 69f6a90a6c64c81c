"""A quadruped: its description joined to its model."""

from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from recorder.description import RobotDescription, load_description
from recorder.errors import InputError
from twin.kinematics import Kinematics

MODELS = Path(__file__).parent / "models"


class Robot:
    """Per-joint arrays follow the description's order, whatever the model's own is."""

    def __init__(self, description: RobotDescription) -> None:
        self.description = description
        self.name, self.joints = description.name, description.joints
        self.model_path = MODELS / description.model
        self.stand_pose = np.array(description.stand_pose)
        self.torque_limit = np.array(description.torque_limit_nm)
        self.speed_limit = np.array(description.speed_limit_rads)
        try:
            self.model = self.spec().compile()
        except ValueError as error:
            raise InputError(f"Cannot load the robot model {self.model_path}: {error}") from error
        model = self.model
        self.joint_ids = np.array([model.joint(name).id for name in self.joints])
        self.qpos_ids, self.dof_ids = model.jnt_qposadr[self.joint_ids], model.jnt_dofadr[self.joint_ids]
        self.link_ids = model.jnt_bodyid[self.joint_ids].reshape(4, 3)
        self.base_id = int(model.body_rootid[self.link_ids[0, 0]])
        self.joint_range = model.jnt_range[self.joint_ids]
        self.mass = float(model.body_subtreemass[self.base_id])

        zero_pose = self.posed(np.zeros(12))
        self._check_legs(zero_pose.xanchor[self.joint_ids[::3]])
        self.foot_geom_ids = np.array([self._foot_geom(zero_pose, knee) for knee in self.joint_ids[2::3]])
        self.foot_radius = float(model.geom_size[self.foot_geom_ids, 0].mean())
        anchors, axes = (part[self.joint_ids].reshape(4, 3, 3) for part in (zero_pose.xanchor, zero_pose.xaxis))
        self.kinematics = Kinematics(anchors, axes, zero_pose.geom_xpos[self.foot_geom_ids])

    def spec(self, visuals: bool = False) -> mujoco.MjSpec:
        """A fresh copy of the model on a free base, without the file's own ground, contacts, actuators and sensors."""
        spec = mujoco.MjSpec.from_file(str(self.model_path))
        hinges = [joint.name for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_HINGE]
        if set(hinges) != set(self.joints):
            raise InputError(f"{self.model_path} has the joints {hinges}, but the description has {list(self.joints)}.")
        for drive in spec.actuators:
            if drive.trntype == mujoco.mjtTrn.mjTRN_JOINT and drive.target in hinges:
                joint = spec.joint(drive.target)
                joint.armature += drive.armature * drive.gear[0] ** 2
                joint.damping[0] += drive.damping[0] * drive.gear[0] ** 2
        looks = [geom for geom in spec.geoms if not (visuals or geom.contype or geom.conaffinity)]
        for element in [*spec.sensors, *spec.actuators, *spec.keys, *spec.pairs, *spec.excludes, *looks]:
            spec.delete(element)
        used = {geom.meshname for geom in spec.geoms}
        for element in [*spec.worldbody.geoms, *(mesh for mesh in spec.meshes if mesh.name not in used)]:
            spec.delete(element)
        for number, geom in enumerate(geom for geom in spec.geoms if geom.contype or geom.conaffinity):
            geom.name = geom.name or f"solid_{number}"
        base = spec.worldbody.first_body()
        if not base.joints:
            base.add_freejoint()
        # Many URDFs hang their trunk from an empty root link. The torso is all that is fixed to the root, as one body.
        spec.compiler.fusestatic = True
        spec.compiler.balanceinertia = True  # PhysX accepts impossible inertias, so trainers' URDFs have them
        for hip in self.joints[::3]:
            for link in spec.joint(hip).parent.find_all("body"):
                link.fuse = False
        return spec

    def posed(self, joint_position: np.ndarray) -> mujoco.MjData:
        """Where the links are, in the base frame."""
        data = mujoco.MjData(self.model)
        data.qpos[:7], data.qpos[self.qpos_ids] = [0, 0, 0, 1, 0, 0, 0], joint_position
        mujoco.mj_fwdPosition(self.model, data)
        return data

    def _check_legs(self, hips: np.ndarray) -> None:
        """Joints in another order would give wrong kinematics without any other sign."""
        carriers = self.model.body_weldid[self.model.body_parentid[self.link_ids]]
        if (carriers != np.column_stack([np.full(4, self.base_id), self.link_ids[:, :2]])).any():
            raise InputError(f"The description of {self.name} must list each leg's three joints from the hip outwards.")
        if (np.sign(hips[:, :2] - hips[:, :2].mean(0)) != [[1, 1], [1, -1], [-1, 1], [-1, -1]]).any():
            raise InputError(f"The description of {self.name} must list the legs in the order FL, FR, HL, HR.")

    def _foot_geom(self, data: mujoco.MjData, knee: int) -> int:
        """The sphere that is farthest from the knee, among the shapes that move with the shank."""
        model = self.model
        on_shank = model.body_weldid[model.geom_bodyid] == model.jnt_bodyid[knee]
        spheres = np.flatnonzero(on_shank & (model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE))
        if not len(spheres):
            raise InputError(f"{self.model_path} has no collision sphere for the foot below {model.joint(knee).name}.")
        return int(spheres[np.linalg.norm(data.geom_xpos[spheres] - data.xanchor[knee], axis=1).argmax()])

    def standing_height(self, joint_position: np.ndarray) -> np.ndarray:
        """The height of a level base whose lowest foot touches the ground."""
        return self.foot_radius - self.kinematics.feet(joint_position)[..., 2].min(-1)


@cache
def robot_of(description: RobotDescription) -> Robot:
    return Robot(description)


def load_robot(name_or_file: str | Path) -> Robot:
    return robot_of(load_description(name_or_file))
