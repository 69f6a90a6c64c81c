"""A simulated field test with a planted gap between the trained robot and the "real" one."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis.courses import course
from analysis.options import Options, Progress, quietly
from analysis.pipeline import analyze
from analysis.results import Results
from analysis.simulated import Truth, along_x, ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.session import Session
from recorder.writer import write_session
from twin.robot import load_robot

POLICY = "lite3_pie"
OBSTACLES = (("step", 0.3), ("gap", 0.4), ("stairs", 0.18))
PLANTED: dict[str, float | list[float]] = {
    "action_delay_s": 0.031,
    "payload_kg": 3.8,
    "kp_factor": 0.8,
    "kd_factor": 1.05,
    "joint_friction_nm": 0.25,
    "joint_damping_nms": 0.03,
    "armature_kgm2": [0.008, 0.008, 0.016],
    "camera_rpy_deg": [0.0, 15.0, 0.0],
}
_MOTORS = {"no_load_speed_rads": [36.0, 36.0, 24.0], "stall_torque_factor": [2.2]}
_SECONDS = 13.0


def demo_session(seed: int = 0) -> tuple[Session, Truth]:
    robot, ground = load_robot("lite3"), course(OBSTACLES)
    controller, stick = load_policy(POLICY).controller(robot, 1), along_x(stop_x=ground.length_m + 1)
    return simulate_session(
        robot, controller, ground.scene, ordinary_robot(robot, **_MOTORS, **PLANTED), _SECONDS, stick, seed=seed
    )


def run_demo(folder: Path | str, progress: Progress = quietly, options: Options | None = None) -> Results:
    """The results hold the session too, so the demo leaves one folder behind."""
    options = replace(options or Options(), policy=POLICY)
    progress("Simulating a field test", 0)
    with TemporaryDirectory() as scratch:
        recording = Path(scratch, "demo.mcap")
        write_session(recording, demo_session(options.seed)[0])
        return analyze(
            [recording], folder, options, lambda stage, done: progress(stage, 0.2 + 0.8 * done), keep_session=True
        )
