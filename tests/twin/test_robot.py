from dataclasses import replace

import numpy as np
import pytest
import yaml

from recorder.description import RobotDescription, load_description
from recorder.errors import InputError
from twin.parameters import nominal
from twin.robot import Robot, load_robot
from twin.simulators.conformance import check_backend
from twin.simulators.mujoco_batch import MujocoSimulator

GO2 = load_description("go2").to_dict()


def own_robot(folder, edit=("", ""), **changes):
    """A user's copy of the Go2, with an edit to its model and changes to its description."""
    (folder / "mine.xml").write_text(load_robot("go2").model_path.read_text().replace(*edit))
    entries = {key: value for key, value in (GO2 | {"model": "mine.xml"} | changes).items() if value is not None}
    (folder / "mine.yaml").write_text(yaml.safe_dump(entries))
    return load_robot(folder / "mine.yaml")


def test_a_users_robot_needs_only_two_files(tmp_path):
    robot = own_robot(tmp_path, ('mass="6.921"', 'mass="8.921"'), name="heavy")
    assert robot.mass == pytest.approx(load_robot("Go2").mass + 2)
    assert RobotDescription.from_dict(robot.description.to_dict(), "session") == robot.description


def test_joints_are_matched_by_name(tmp_path):
    text = load_robot("go2").model_path.read_text()
    front_left = text[text.index('      <body name="FL_hip"') : text.index('      <body name="FR_hip"')]
    front_right = text[text.index('      <body name="FR_hip"') : text.index('      <body name="RL_hip"')]
    robot, angles = own_robot(tmp_path, (front_left + front_right, front_right + front_left)), np.linspace(-1, 1, 12)
    assert robot.joint_ids[0] > robot.joint_ids[3]
    np.testing.assert_allclose(robot.kinematics.feet(angles), load_robot("go2").kinematics.feet(angles))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format_version"),
        ({"stand_pose": None}, "has no stand_pose"),
        ({"stand_poses": [0, 0, 0]}, "unknown key 'stand_poses'"),
        ({"stand_pose": [0, 1]}, "stand_pose must be a list of 3 or 12"),
        ({"camera_rpy_deg": [0, "down", 0]}, "camera_rpy_deg must be a list of 3"),
        ({"torque_limit_nm": [1, float("nan"), 1]}, "torque_limit_nm"),
        ({"torque_limit_nm": [20, -20, 20]}, "torque_limit_nm"),
        ({"joints": GO2["joints"][:11]}, "12 different names"),
        ({"joints": [*GO2["joints"], GO2["joints"][0]]}, "12 different names"),
        ({"joints": ["elbow", *GO2["joints"][1:]]}, "FL_hip_joint.*elbow"),
        ({"joints": [GO2["joints"][n] for n in (1, 0, *range(2, 12))]}, "from the hip outwards"),
        (
            {"joints": [GO2["joints"][3 * leg + joint] for joint in range(3) for leg in range(4)]},
            "from the hip outwards",
        ),
        ({"joints": GO2["joints"][3:6] + GO2["joints"][:3] + GO2["joints"][6:]}, "FL, FR, HL, HR"),
        ({"model": "missing.urdf"}, "Cannot load the robot model.*missing.urdf"),
        ({"model": "mine.yaml"}, "Cannot load the robot model"),
    ],
)
def test_a_bad_description_names_its_fault(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        own_robot(tmp_path, **changes)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("</worldbody>", ""), "Cannot load the robot model"),
        (('size="0.022" pos="-0.002', 'type="box" size="0.02 0.02 0.02" pos="-0.002'), "no collision sphere"),
    ],
)
def test_a_bad_model_names_its_fault(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        own_robot(tmp_path, edit)


def test_an_unknown_name_lists_the_bundled_robots():
    with pytest.raises(InputError, match="go1, go2, lite3"):
        load_robot("spot")


def test_the_torso_is_all_that_is_fixed_to_the_root(tmp_path):
    """As in Unitree's URDFs, whose trunk hangs from an empty link, and ANYmal's, with a part of impossible inertia."""
    lite3 = load_robot("lite3")
    root = '<link name="base"/><joint name="j" type="fixed"><parent link="base"/><child link="TORSO"/></joint>'
    root += """<link name="lamp"><inertial><mass value="0.01"/><inertia ixx="1e-6" iyy="1e-6" izz="9e-6" ixy="0" ixz="0"
        iyz="0"/></inertial></link><joint name="k" type="fixed"><parent link="TORSO"/><child link="lamp"/></joint>"""
    text = lite3.model_path.read_text().replace('<link name="TORSO">', root + '<link name="TORSO">')
    (tmp_path / "rooted.urdf").write_text(text.replace("../meshes/", f"{lite3.model_path.parents[1]}/meshes/"))
    rooted = Robot(replace(lite3.description, model=str(tmp_path / "rooted.urdf")))
    assert [check.name for check in check_backend(MujocoSimulator, rooted) if not check.passed] == []
    assert rooted.model.body_mass[rooted.base_id] == pytest.approx(5.6056 + 0.01)


def test_a_rotor_that_the_actuator_declares_stays_with_its_joint(tmp_path):
    rotor = '<actuator><motor joint="FL_calf_joint" gear="10" armature="0.0002" damping="0.001"/></actuator></mujoco>'
    theirs, plain = nominal(own_robot(tmp_path, ("</mujoco>", rotor))), nominal(load_robot("go2"))
    added = [theirs[name] - plain[name] for name in ("armature_kgm2", "joint_damping_nms")]
    np.testing.assert_allclose(added, np.outer([0.02, 0.1], np.arange(12) == 2), atol=1e-12)
