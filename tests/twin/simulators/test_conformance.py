import os
from dataclasses import replace

import numpy as np
import pytest

from twin.robot import load_robot
from twin.simulators.conformance import Check, check_backend
from twin.simulators.mujoco_batch import MujocoSimulator

ROBOTS = ["lite3", "go1", "go2"]


def failures(backend, robot="lite3"):
    return {check.name for check in check_backend(backend, load_robot(robot)) if not check.passed}


@pytest.mark.parametrize("robot", ROBOTS)
def test_mujoco_conforms(robot):
    assert not failures(MujocoSimulator, robot)


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_worker_conforms_on_the_double(isaac, robot):
    assert not failures(isaac, robot)


@pytest.mark.skipif("PIETWIN_SAPIEN_PYTHON" not in os.environ, reason="PIETWIN_SAPIEN_PYTHON is not set")
def test_the_worker_conforms_on_physx(isaac, monkeypatch):
    monkeypatch.setenv("DOUBLE_ENGINE", "physx")
    monkeypatch.setenv("DOUBLE_PYTHON", os.environ["PIETWIN_SAPIEN_PYTHON"])
    assert not failures(isaac)


@pytest.mark.parametrize(
    ("fault", "caught_by"),
    [
        ("frozen_com", {"centre of mass and foot order"}),
        ("fixed_base_stays", {"quaternion order"}),
        ("upside_down", {"depth of a wall", "depth of the sky"}),
    ],
)
def test_an_isaac_gym_that_differs_from_its_manual_is_caught(isaac, monkeypatch, fault, caught_by):
    monkeypatch.setenv("DOUBLE_FAULT", fault)
    assert failures(isaac) >= caught_by


class SwappedLegs(MujocoSimulator):
    """Consistent on the way in and out, so that only physics can tell."""

    order = np.r_[3:6, 0:3, 6:12]

    def reset(self, state):
        super().reset(replace(state, joint_position=state.joint_position[:, self.order]))

    def record(self, targets):
        run = super().record(targets[..., self.order])
        swapped = ("joint_position", "joint_velocity", "torque")
        return replace(run, **{name: getattr(run, name)[..., self.order] for name in swapped})


class ScalarFirst(MujocoSimulator):
    def reset(self, state):
        super().reset(replace(state, quat_xyzw=np.roll(state.quat_xyzw, -1, -1)))


class WorldSpin(MujocoSimulator):
    def reset(self, state):
        spin = np.einsum("nij,nj->ni", state.world_from_base, state.angular_velocity)
        super().reset(replace(state, angular_velocity=spin))


class LateByAStep(MujocoSimulator):
    def advance(self, targets):
        return super().advance(np.concatenate([self.reading().joint_position[:, None], targets[:, :-1]], 1))


class SkyAsZero(MujocoSimulator):
    def depth(self, view):
        return np.nan_to_num(super().depth(view), posinf=0)


@pytest.mark.parametrize(
    ("backend", "caught_by"),
    [
        (SwappedLegs, "joint order"),
        (ScalarFirst, "quaternion order"),
        (WorldSpin, "velocity frames"),
        (LateByAStep, "delay"),
        (SkyAsZero, "depth of the sky"),
    ],
)
def test_a_wrong_convention_is_caught(backend, caught_by):
    assert caught_by in failures(backend)


@pytest.mark.parametrize(
    ("name", "value", "caught_by"),
    [
        ("payload_kg", 0, "standing weight"),
        ("friction", 0.5, "friction on a slope"),
        ("kp_factor", 1, "step response"),
        ("kd_factor", 1, "step response"),
        ("joint_damping_nms", 0, "step response"),
        ("encoder_offset_rad", 0, "step response"),
        ("motor_strength", 1, "torque limit and no-load speed"),
        ("no_load_speed_rads", np.inf, "torque limit and no-load speed"),
        ("joint_friction_nm", 0, "joint friction and torque bias"),
        ("joint_torque_bias_nm", 0, "joint friction and torque bias"),
        ("camera_horizontal_fov_deg", 87, "depth of a wall"),
    ],
)
def test_an_ignored_parameter_is_caught(name, value, caught_by):
    class Deaf(MujocoSimulator):
        def configure(self, parameters, kp, kd):
            super().configure(parameters | {name: np.full_like(parameters[name], value)}, kp, kd)

    assert caught_by in failures(Deaf)


def test_not_a_number_never_passes():
    assert not Check("anything", np.nan, 1, "m").passed
