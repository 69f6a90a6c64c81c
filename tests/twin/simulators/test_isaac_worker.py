"""The worker's use of Isaac Gym's API."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

import mujoco
import numpy as np
import pytest

from recorder.description import load_description
from recorder.errors import InputError
from twin.actuator import reported_torque
from twin.controller import View
from twin.parameters import batch, nominal
from twin.ranges import parse_ranges, sample
from twin.robot import Robot, load_robot
from twin.scene import Scene
from twin.simulators.isaac import urdf
from twin.simulators.mujoco_batch import MujocoSimulator
from twin.state import standing

WORKER = Path(urdf.__file__).with_name("worker.py")
KP, KD = np.full(12, 30.0), np.full(12, 1.0)


def test_the_worker_type_checks_against_the_stubs(tmp_path):
    """The published stubs name a method `lambda`, put arrays' types where their shapes belong, and lack `gymtorch`."""
    stubs = Path(distribution("isaacgym-stubs").locate_file("isaacgym-stubs/gymapi.pyi")).read_text()
    stubs = re.sub(r"numpy.ndarray\[(\w+32)\]", r"numpy.typing.NDArray[\1]", re.sub(r"def lambda\b", "def _", stubs))
    (tmp_path / "isaacgym").mkdir()
    (tmp_path / "isaacgym/gymapi.pyi").write_text("import numpy.typing\n" + stubs)
    (tmp_path / "isaacgym/gymtorch.pyi").write_text(
        "from typing import Any\nfrom .gymapi import Tensor\n"
        "def wrap_tensor(tensor: Tensor) -> Any: ...\ndef unwrap_tensor(tensor: Any) -> Tensor: ...\n"
    )
    (tmp_path / "isaacgym/__init__.pyi").touch()
    (tmp_path / "mypy.ini").write_text(
        "[mypy-isaacgym.*]\nignore_errors=True\n[mypy-torch.*]\nfollow_imports=skip\n[mypy]"
    )
    shutil.copy(WORKER, tmp_path)
    source = WORKER.read_text()
    (tmp_path / "planted.py").write_text(source.replace("fetch_results(sim, True)", "fetch_results(True, sim)"))
    command = [sys.executable, "-m", "mypy", "--disallow-untyped-defs", "worker.py", "planted.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line for line in report.splitlines() if ": error:" in line]
    assert errors and all(line.startswith("planted.py") and "fetch_results" in line for line in errors), report


def test_the_double_keeps_the_import_order_rule(isaac_python):
    done = subprocess.run([isaac_python, "-c", "import torch, isaacgym"], capture_output=True, text=True)
    assert "before torch" in done.stderr


@pytest.mark.skipif("PIETWIN_PYTHON38" not in os.environ, reason="PIETWIN_PYTHON38 is not set")
def test_the_double_runs_on_python_3_8(isaac_python):
    assert subprocess.check_output([isaac_python, "--version"], text=True).startswith("Python 3.8")


def test_torques_follow_the_actuator_law_joint_by_joint(isaac):
    robot, rng = load_robot("lite3"), np.random.default_rng(0)
    spread = {
        "kp_factor": [0.5, 2],
        "kd_factor": [0.5, 2],
        "no_load_speed_rads": [5, 20],
        "encoder_offset_rad": [-1, 1],
    }
    parameters = sample(parse_ranges(spread, "test"), nominal(robot), 3, rng)
    state = replace(standing(robot, np.tile(robot.stand_pose, (3, 1))), joint_velocity=rng.normal(0, 8, (3, 12)))
    kp, target = rng.uniform(10, 60, (3, 12)), rng.normal(0, 1, (3, 12))
    with closing(isaac(robot, Scene.empty(), 3, 0.005, True)) as simulator:
        simulator.configure(parameters, kp, KD)
        simulator.reset(state)
        torque = simulator.advance(target[:, None]).torque
    error = target - state.joint_position - parameters["encoder_offset_rad"]
    expected = reported_torque(error, state.joint_velocity, kp, KD, robot.torque_limit, parameters)
    np.testing.assert_allclose(torque, expected, atol=1e-3)


def test_heavy_damping_on_light_legs_stays_stable(isaac):
    robot = load_robot("lite3")
    state = standing(robot, robot.stand_pose[None])
    with closing(isaac(robot, Scene.empty(), 1, 0.005, True)) as simulator:
        simulator.configure(batch(nominal(robot) | {"joint_friction_nm": np.full(12, 0.5)}, 1), 3 * KP, 4 * KD)
        simulator.reset(state)
        end = simulator.advance(np.tile(robot.stand_pose + 0.1, (1, 150, 1)))
    assert np.abs(end.joint_velocity).max() < 0.01
    np.testing.assert_allclose(end.joint_position[0], robot.stand_pose + 0.1, atol=0.03)


def test_both_back_ends_tell_one_story_far_from_the_origin(isaac):
    """A crouch in front of a box, 2 km into a hike, with the front legs' shanks in view."""
    robot, place, view = load_robot("lite3"), np.array([2000, -900, 150.0]), View((60, 106), 87 / 58)
    near = Scene.slab((-2, 4), (-2, 2), (-1, 0)) + Scene.slab((1, 2), (-0.3, 0.5), (0, 0.3), yaw=0.3)
    state = standing(robot, np.tile(robot.stand_pose, (2, 1)))
    targets = np.tile(robot.stand_pose * 1.2, (2, 200, 1))
    targets[1, :, 1:3] = -0.2, 2.3
    outcomes = []
    for backend in (MujocoSimulator, isaac):
        with closing(backend(robot, replace(near, centre=near.centre + place), 2, 0.0025)) as simulator:
            simulator.configure(batch(nominal(robot), 2), 2 * KP, 2 * KD)
            simulator.reset(replace(state, position=state.position + place))
            outcomes.append((simulator.record(targets), simulator.depth(view)))
    (ours, our_depth), (theirs, their_depth) = outcomes
    np.testing.assert_allclose(theirs.position[0], ours.position[0], atol=0.003, rtol=0)
    np.testing.assert_allclose(theirs.foot_force[0, -1], ours.foot_force[0, -1], atol=3)
    assert their_depth.dtype == np.float32 and (our_depth[1] < 0.3).any()
    assert np.isclose(their_depth, our_depth, rtol=0.05).mean() > 0.95


@pytest.mark.parametrize("name", ["lite3", "go1", "go2"])
def test_the_urdf_has_the_models_inertia_limits_and_shapes(name, tmp_path):
    robot = load_robot(name)
    spec = mujoco.MjSpec.from_file(str(urdf.write_urdf(robot, tmp_path)))
    spec.compiler.fusestatic = False
    written, pose = spec.compile(), robot.stand_pose + np.random.default_rng(1).uniform(-0.3, 0.3, 12)
    joints = [written.joint(joint).id for joint in robot.joints]
    ours, theirs = robot.posed(np.zeros(12)), mujoco.MjData(written)
    ours.qpos[robot.qpos_ids] = theirs.qpos[joints] = pose
    inertias = []
    for model, data, dofs in ((robot.model, ours, robot.dof_ids), (written, theirs, joints)):
        mujoco.mj_forward(model, data)
        full = np.empty((model.nv, model.nv))
        mujoco.mj_fullM(model, data, full)
        inertias.append((full - np.diag(model.dof_armature))[np.ix_(dofs, dofs)])
    np.testing.assert_allclose(*inertias, atol=2e-4)
    np.testing.assert_allclose(written.jnt_range[joints], robot.joint_range, atol=1e-6)
    assert written.body_mass.sum() == pytest.approx(robot.mass, abs=0.006)
    for geom in range(robot.model.ngeom):
        same_place = np.linalg.norm(theirs.geom_xpos - ours.geom_xpos[geom], axis=1) < 1e-6
        same_turn = np.abs(theirs.geom_xmat - ours.geom_xmat[geom]).max(1) < 1e-6
        same_size = np.abs(written.geom_size - robot.model.geom_size[geom]).max(1) < 1e-6
        assert (same_place & same_size & (same_turn | (geom in robot.foot_geom_ids))).any()


def go2_with(tmp_path, asset, geom):
    text = load_robot("go2").model_path.read_text()
    text = text.replace("<asset>", f"<asset>{asset}").replace("<freejoint />", f"<freejoint />{geom}")
    (tmp_path / "changed.xml").write_text(text)
    return Robot(replace(load_description("go2"), model=str(tmp_path / "changed.xml")))


def test_a_collision_mesh_keeps_its_place(tmp_path):
    corners = np.array([[0, 0, 0], [0.3, 0, 0], [0, 0.2, 0], [0, 0, 0.1]])
    mesh = f'<mesh name="pack" vertex="{" ".join(map(str, corners.ravel()))}"/>'
    robot = go2_with(tmp_path, mesh, '<geom type="mesh" mesh="pack" pos="0 0 0.1"/>')
    model = mujoco.MjModel.from_xml_path(str(urdf.write_urdf(robot, tmp_path)))
    data, (geom,) = mujoco.MjData(model), np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)
    mujoco.mj_kinematics(model, data)
    placed = model.mesh_vert @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom] - [0, 0, 0.1]
    assert np.linalg.norm(placed[:, None] - corners, axis=-1).min(0).max() < 1e-5


def test_a_shape_that_urdf_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="ellipsoid"):
        urdf.write_urdf(go2_with(tmp_path, "", '<geom type="ellipsoid" size="0.1 0.2 0.1"/>'), tmp_path)
