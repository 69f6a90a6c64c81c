"""Configs are written, run against stand-ins for the trainers' classes, saved as those trainers save, and read back."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import yaml

from analysis.tuning.saved import read_ranges, read_saved
from analysis.tuning.setup import Setup
from analysis.tuning.trainers import TRAINERS, write_for
from recorder.errors import InputError
from twin.parameters import nominal
from twin.ranges import parse_ranges, plain_ranges
from twin.robot import load_robot

ROBOT = load_robot("lite3")
SETUP = Setup(ROBOT, nominal(ROBOT))
PLAIN = {
    "friction": [0.3, 1.1],
    "payload_kg": [-1, 2],
    "torso_com_shift_m": [[-0.04, 0.05], [-0.02, 0.02], [-0.01, 0.03]],
    "kp_factor": [0.9, 1.1],
    "kd_factor": [0.8, 1.2],
    "motor_strength": [0.8, 1],
    "armature_kgm2": [[0.004, 0.02], [0.004, 0.02], [0.01, 0.03]],
    "joint_friction_nm": [0.1, 0.3],
    "joint_damping_nms": [0, 0.06],
    "no_load_speed_rads": [[1000, 1000], [1000, 1000], [20, 25]],
    "stall_torque_factor": [1.8, 2.2],
    "action_delay_s": [0.007, 0.022],
    "camera_rpy_deg": [[0, 0], [19, 23], [0, 0]],
    "camera_horizontal_fov_deg": [86, 88],
    "joint_velocity_noise_rads": [0, 0.2],
    "depth_age_s": [0.02, 0.09],
}
RANGES = parse_ranges(PLAIN, "test")
ANGLES = {"camera_rpy_deg": PLAIN["camera_rpy_deg"]}


class Names:
    def __getattr__(self, name):
        return f"module:{name}"


def run(text):
    module = SimpleNamespace(mdp=Names(), dr=Names(), EventTermCfg=dict, configclass=lambda cls: cls)
    module.SceneEntityCfg = lambda name, **selection: {"name": name, **selection}
    imported = [line.split()[1] for line in text.splitlines() if line.startswith("from ")]
    scope = {"LeggedRobotCfg": SimpleNamespace(domain_rand=object, terrain=object)}
    with patch.dict(sys.modules, dict.fromkeys(imported, module)):
        exec(text, scope)
    return scope


def members(cls):
    return {name: value for name, value in vars(cls).items() if not name.startswith("_")}


def read(folder, name, text):
    (folder / name).write_text(text)
    return plain_ranges(read_ranges(folder / name, ROBOT))


def assert_ranges(found, **expected):
    for name, pairs in expected.items():
        assert np.allclose(found[name], pairs, atol=1e-3 * np.abs(pairs).max()), (name, found[name])


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("ranges", [RANGES, {}])
def test_each_format_parses_and_names_what_the_trainer_lacks(trainer, ranges):
    text = write_for(trainer, ranges, SETUP)
    if trainer == "yaml":
        assert yaml.safe_load(text) == {"format_version": 1, **plain_ranges(ranges)}
    else:
        run(text)
        assert ("#   depth_age_s: [0.02, 0.09]" in text) == bool(ranges)


def test_isaac_gym_averages_friction_so_the_ground_comes_down_for_ice():
    scope = run(write_for("legged_gym", RANGES, SETUP))
    foot, ground = np.array(scope["domain_rand"].friction_range), scope["terrain"].static_friction
    assert np.allclose((foot + ground) / 2, [0.3, 1.1]) and foot.min() >= 0


@pytest.mark.parametrize(
    ("fork", "expected"),
    {
        "upstream": {},
        "lite3": {name: PLAIN[name] for name in ("torso_com_shift_m", "motor_strength", "kp_factor", "kd_factor")},
        "extreme-parkour": {"kp_factor": [0.64, 1.2], "action_delay_s": [0.02, 0.02], **ANGLES},
        "wmp": {
            "kd_factor": [0.64, 1.2],
            "action_delay_s": [0.007, 0.02],
            "torso_com_shift_m": PLAIN["torso_com_shift_m"],
            **ANGLES,
        },
        "pie": {"action_delay_s": [0, 0.025], "kp_factor": [0.8, 1.2], **ANGLES},
    }.items(),
)
def test_each_fork_gets_its_own_meaning(tmp_path, fork, expected):
    text = write_for("legged_gym", RANGES, replace(SETUP, fork=fork))
    source = "class Cfg(LeggedRobotCfg):\n" + "".join(f"    {line}\n" for line in text.splitlines())
    found = read(tmp_path, "config.py", source)
    assert_ranges(found, friction=[0.3, 1.1], payload_kg=[-1, 2], **expected)
    assert ("motor_strength" in found) == (fork in ("lite3", "pie"))
    assert ("#   motor_strength" in text) == (fork == "upstream")
    assert ("#   action_delay_s" in text) == (fork in ("upstream", "lite3", "wmp"))


def test_walk_these_ways_is_set_by_assignments_and_read_from_a_dump(tmp_path):
    config = SimpleNamespace(domain_rand=SimpleNamespace(), terrain=SimpleNamespace())
    exec(write_for("legged_gym", RANGES, replace(SETUP, fork="walk-these-ways")), {"Cfg": config})
    dump = {name: vars(section) for name, section in vars(config).items()} | {"noise_scales": {"dof_vel": 3**0.5}}
    assert_ranges(
        read(tmp_path, "cfg.json", json.dumps({"Cfg": dump})),
        friction=[0.3, 1.1],
        torso_com_shift_m=[-0.04, 0.05],
        action_delay_s=[0.015, 0.015],
        joint_velocity_noise_rads=[0, 1],
    )


def test_mjlab_ranges_by_pattern_are_read(tmp_path):
    events = {
        "feet": {"func": "dr:geom_friction", "params": {"ranges": {"F._foot": [0.3, 1], "H._foot": [0.5, 1.2]}}},
        "mass": {"func": "dr:body_mass", "params": {"ranges": {"TORSO": [0, 2], ".*HIP": [0, 9]}, "operation": "add"}},
    }
    assert_ranges(read(tmp_path, "env.yaml", yaml.dump({"events": events})), friction=[0.3, 1.2], payload_kg=[0, 2])


FOLDED = {"kp_factor": [0.72, 1.1], "kd_factor": [0.64, 1.2], "action_delay_s": [0.005, 0.025]}
KEPT = {
    name: PLAIN[name] for name in ("friction", "payload_kg", "torso_com_shift_m", "armature_kgm2", "joint_friction_nm")
}
KNEE_LINE = {"no_load_speed_rads": [[1000, 1000], [1000, 1000], [22.5, 22.5]]}


def test_isaac_lab_round_trip(tmp_path):
    scope = run(write_for("isaaclab", RANGES, replace(SETUP, ground_friction=0.5)))
    actuators = {str(n): {"joint_names_expr": list(j), **f} for n, (j, f) in enumerate(scope["ACTUATORS"].items())}
    ground = {"friction_combine_mode": "multiply", "static_friction": 0.5, "dynamic_friction": 0.5}
    scene = {"robot": {"actuators": actuators}, "terrain": {"physics_material": ground}}
    saved = {"sim": {"dt": 0.005}, "scene": scene, "events": members(scope["ProposedEventsCfg"]) | {"off": None}}
    assert_ranges(read(tmp_path, "env.yaml", yaml.dump(saved)), **KEPT, **FOLDED, **KNEE_LINE)


def test_mjlab_round_trip(tmp_path):
    scope = run(write_for("mjlab", RANGES, SETUP))
    assert np.isclose(scope["EVENTS"]["camera_view"]["params"]["ranges"][0], 55.65, atol=0.05)
    actuators = tuple({"target_names_expr": joints, **fields} for joints, fields in scope["ACTUATORS"].items())
    scene = {"entities": {"robot": {"articulation": {"actuators": actuators}}}}
    saved = {"sim": {"mujoco": {"timestep": 0.005}}, "scene": scene, "events": scope["EVENTS"]}
    more = {name: PLAIN[name] for name in ("joint_damping_nms", "camera_rpy_deg", "camera_horizontal_fov_deg")}
    assert_ranges(read(tmp_path, "env.yaml", yaml.dump(saved)), **KEPT, **FOLDED, **KNEE_LINE, **more)


def test_events_are_matched_by_function_and_operation(tmp_path):
    (tmp_path / "env.yaml").write_text("""
scene: {robot: {actuators: {legs: {joint_names_expr: ['.*'], stiffness: {'.*Hip.*': 20, '.*Knee.*': 40}}}}}
observations: {policy: {enable_corruption: true, joint_vel: {noise: {n_min: -1.5, n_max: 1.5}}}}
events:
  anything:
    func: isaaclab.envs.mdp.events:randomize_rigid_body_mass
    params:
      asset_cfg: {name: robot, body_names: TORSO, body_ids: !!python/object/apply:builtins.slice [null, null, null]}
      mass_distribution_params: !!python/tuple [0.8, 1.25]
      operation: scale
  legs:
    func: !!python/name:mjlab.envs.mdp.dr.body.body_mass ''
    params: {asset_cfg: {body_names: ['.*THIGH']}, ranges: [0.5, 2]}
  gains: {func: 'x:randomize_actuator_gains', params: {stiffness_distribution_params: [20, 30]}}
  push: {func: 'x:push_by_setting_velocity', params: {}}
  wind: {func: 'mine:gusts', params: {}}
""")
    saved = read_saved(tmp_path / "env.yaml", SETUP)
    assert_ranges(
        plain_ranges(saved.ranges),
        payload_kg=5.6056 * np.array([-0.2, 0.25]),
        kp_factor=[[1, 1.5], [1, 1.5], [0.5, 0.75]],
        joint_velocity_noise_rads=[0, 0.866],
    )
    assert saved.unread == ["legs", "wind"]


def test_a_python_config_inherits_from_its_base_file_and_is_never_run(tmp_path):
    (tmp_path / "gym/base").mkdir(parents=True)
    (tmp_path / "gym/base/robot_config.py").write_text(
        "class Base:\n  class domain_rand:\n    randomize_base_mass = True\n    added_mass_range = [-1., 3 / 2]\n"
        "    randomize_Kp_factor = True\n    Kp_factor_range = [0.9, 1.1]\n"
    )
    source = f"""
from gym.base.robot_config import Base
open({str(tmp_path / "ran")!r}, "w")
LOW = 0.2
class Mine(Base):
    class domain_rand(Base.domain_rand):
        friction_range = [LOW, 1.2]
        randomize_Kp_factor = False
        randomize_gravity = True
class MinePPO:
    seed = 1
"""
    found = read(tmp_path, "gym/mine.py", source)
    assert_ranges(found, friction=[0.6, 1.1], payload_kg=[-1, 1.5], initial_joint_factor=[0.5, 1.5])
    assert "kp_factor" not in found and not (tmp_path / "ran").exists()
    assert read_saved(tmp_path / "gym/mine.py", SETUP).unread == ["randomize_gravity"]


def test_dumps_and_a_manifest_are_read(tmp_path):
    typed = "domain_rand: {randomize_lag_timesteps: true, lag_timesteps: 2}\nsim: {dt: 5e-3}\nterrain:"
    assert_ranges(read(tmp_path, "CONFIG.YML", typed), action_delay_s=[0.01, 0.01])
    dump = {"domain_rand": {"randomize_lag_timesteps": True, "lag_timesteps": 6}, "sim": {"dt": 0.002}}
    assert_ranges(read(tmp_path, "env_cfg.json", json.dumps({"Cfg": dump})), action_delay_s=[0.012, 0.012])
    assert read(tmp_path, "policy.yaml", "network: a.onnx\ntrained_ranges: {friction: [0.5, 1]}") == {
        "friction": [0.5, 1]
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("parameters.pkl", "", "pickle"),
        ("empty.yaml", "", "holds no ranges"),
        ("other.py", "x = 1", "holds no ranges"),
        ("broken.py", "class (", "Cannot parse"),
        ("broken.yaml", "a: [", "not valid YAML"),
        ("twice.yaml", "events: {}\nevents: {}", "given twice"),
        pytest.param(
            "huge.json", f'{{"domain_rand": {{"friction_range": [0, {10**400}]}}}}', "not plain numbers", id="huge"
        ),
        ("computed.py", "class A:\n class domain_rand:\n  friction_range = [f(), 1]", "not plain numbers"),
        ("switch.py", "class A:\n class domain_rand:\n  randomize_base_mass = a or b", "not True or False"),
        ("part.json", '{"domain_rand": {"randomize_Kp_factor": true}}', "Kp_factor_range"),
        ("typo.yaml", "fricton: [0, 1]", "no parameter 'fricton'"),
        ("newer.yaml", "format_version: 2", "newer"),
    ],
)
def test_a_wrong_file_gets_a_clear_message(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


def test_a_joint_name_stays_text():
    names = tuple(f"j{n}\"'\n+x" for n in range(12))
    robot = SimpleNamespace(**vars(ROBOT) | {"joints": names})
    (first, *_) = run(write_for("mjlab", RANGES, replace(SETUP, robot=robot)))["ACTUATORS"]
    assert first[0].replace("\\", "") == names[0]
