"""MuJoCo as the double's physics. Velocities are in the world frame and, as in PhysX, of the root's centre of mass."""

import copy
from xml.etree import ElementTree

import mujoco
import numpy as np

from . import geometry


def load(sim, asset):
    """Gives a function that makes one robot."""
    urdf = ElementTree.parse(asset.path).getroot()
    kind = "fixed" if asset.options.fix_base_link else "floating"
    ground = "".join(_collision(*box) for box in sim.boxes)
    additions = f"""<robot>
        <mujoco><compiler fusestatic="false" meshdir="{asset.path.parent}"/></mujoco>
        <link name="world">{ground}</link>
        <joint name="base" type="{kind}"><parent link="world"/><child link="{asset.bodies[0]}"/></joint>
    </robot>"""
    urdf.extend(ElementTree.fromstring(additions))
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(urdf, encoding="unicode"))
    model.opt.timestep, model.opt.gravity = sim.params.dt, sim.params.gravity
    model.opt.cone, model.opt.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    model.geom_contype, model.geom_conaffinity = model.geom_bodyid == 0, model.geom_bodyid != 0
    model.geom_solref[:, 0] = model.jnt_solref[:, 0] = max(2 * sim.params.dt, 0.005)
    # These shortcuts assume that no centre of mass moves.
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    model.body_sameframe = model.geom_sameframe = 0
    scratch = mujoco.MjData(model)
    return lambda: Robot(copy.copy(model), scratch, asset)


def _collision(centre, half, axes):
    rpy = np.arctan2(axes[2, 1], axes[2, 2]), -np.arcsin(axes[2, 0].clip(-1, 1)), np.arctan2(axes[1, 0], axes[0, 0])
    xyz, rpy, size = (" ".join(map(str, numbers)) for numbers in (centre, rpy, 2 * half))
    return f'<collision><origin xyz="{xyz}" rpy="{rpy}"/><geometry><box size="{size}"/></geometry></collision>'


class Robot:
    def __init__(self, model, scratch, asset):
        self.model, self.scratch, self.fixed = model, scratch, asset.options.fix_base_link
        self.bodies = np.array([model.body(name).id for name in asset.bodies])
        joints = [model.joint(name).id for name in asset.joints]
        self.angles, self.rates = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.qpos, self.qvel, self.warm = model.qpos0.copy(), np.zeros(model.nv), np.zeros(model.nv)
        self.forces = np.zeros((len(self.bodies), 3))

    def set_mass(self, index, mass, com):
        self.model.body_mass[self.bodies[index]], self.model.body_ipos[self.bodies[index]] = mass, com

    def set_friction(self, friction):
        self.model.geom_friction[:, 0] = max(friction, 1e-3)

    def set_armature(self, armature):
        self.model.dof_armature[self.rates] = armature
        mujoco.mj_setConst(self.model, self.scratch)

    def set_root(self, root):
        base, turn, wxyz = self.bodies[0], geometry.matrix(root[3:7]), np.roll(root[3:7], 1)
        self.warm[:] = 0
        if self.fixed:
            self.model.body_pos[base], self.model.body_quat[base] = root[:3], wxyz
            mujoco.mj_setConst(self.model, self.scratch)
        else:
            velocity = root[7:10] - np.cross(root[10:], turn @ self.model.body_ipos[base])
            self.qpos[:7], self.qvel[:6] = [*root[:3], *wxyz], [*velocity, *root[10:] @ turn]

    def root(self):
        base = self.bodies[0]
        if self.fixed:
            return np.array([*self.model.body_pos[base], *self.model.body_quat[base, [1, 2, 3, 0]], *[0] * 6])
        xyzw, swing = self.qpos[[4, 5, 6, 3]], np.empty(3)
        turn = geometry.matrix(xyzw)
        mujoco.mju_cross(swing, self.qvel[3:6], self.model.body_ipos[base])
        return np.concatenate([self.qpos[:3], xyzw, self.qvel[:3] + turn @ swing, turn @ self.qvel[3:6]])

    def set_dofs(self, angles, rates):
        self.qpos[self.angles], self.qvel[self.rates] = angles, rates

    def dofs(self):
        return np.array([self.qpos[self.angles], self.qvel[self.rates]]).T

    def contact(self):
        return self.forces

    def step(self, effort):
        data = self.scratch
        data.qpos, data.qvel, data.qacc_warmstart = self.qpos, self.qvel, self.warm
        data.qfrc_applied[self.rates] = effort
        mujoco.mj_step(self.model, data)
        mujoco.mj_rnePostConstraint(self.model, data)
        self.qpos[:], self.qvel[:], self.warm[:] = data.qpos, data.qvel, data.qacc_warmstart
        self.forces = data.cfrc_ext[self.bodies, 3:]
