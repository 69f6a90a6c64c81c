"""Twins: their speed beside a plain loop, planted depth faults, and how well they foretell outcomes.

python -m benchmarks.twins [RESULTS...]. Outcomes are scored on the results folders given.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np
import onnxruntime
import pandas as pd

from analysis.courses import course
from analysis.demo import OBSTACLES, POLICY
from analysis.options import Options
from analysis.perception import Rerun, perception_gap
from analysis.results import ObstacleResult, find_results
from analysis.simulated import ordinary_robot, simulate_session
from analysis.study import Setup, Study
from policies.depth import prepare_depth
from policies.logged import replay_logged
from policies.observation import History
from recorder.reader import read_session
from recorder.writer import write_session
from twin import frames
from twin.controller import Sensors
from twin.depth import pixel_tangents
from twin.parameters import batch
from twin.robot import load_robot
from twin.simulators.mujoco_batch import MujocoSimulator

SECONDS, REPEATS = 12, 3
DEPTH_FAULTS = {
    "none": {},
    "30% holes": {"camera_hole_share": 0.3},
    "2 px of noise": {"camera_subpixel_noise_px": 2.0},
    "frames 200 ms old": {"depth_age_s": 0.2},
}


def study_of(seed: int = 0, **values: float) -> Study:
    setup = Setup.load(Options(policy=POLICY))
    robot = load_robot("lite3")
    ground = course([(kind, size / 2) for kind, size in OBSTACLES if kind != "gap"] * 2)
    controller, body = setup.policy.controller(robot, 1), ordinary_robot(robot, **values)
    return Study(simulate_session(robot, controller, ground.scene, body, SECONDS, seed=seed)[0], setup)


def plain_loop(study: Study) -> float:
    """What one would write by hand: `mj_step`, MuJoCo's rays and the whole graph each step. Gives the distance."""
    policy, robot, controller = study.policy, study.robot, study.controller
    simulator = MujocoSimulator(robot, study.measured.terrain.scene(), 1, policy.physics_dt)
    simulator.configure(batch(study.nominal, 1), controller.kp, controller.kd)
    model = simulator.batch.get_model(0)
    data, options = mujoco.MjData(model), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network = onnxruntime.InferenceSession(policy.folder / policy.manifest.network, options)
    data.qpos[2], data.qpos[7:] = robot.standing_height(controller.default_pose), controller.default_pose
    shape, mount = controller.view.shape, frames.matrix_from_rpy_deg(robot.description.camera_rpy_deg)
    left, up = pixel_tangents(study.nominal["camera_horizontal_fov_deg"], shape, controller.view.aspect)
    rays = np.stack(np.broadcast_arrays(1, left, up.T), -1).reshape(-1, 3) @ mount.T
    hit, metres = np.zeros(len(rays), np.int32), np.zeros(len(rays))
    history, images, action = History(1, 10, (45,)), History(1, 2, shape), np.zeros((1, 12))
    memory = np.zeros((1, network.get_inputs()[-1].shape[-1]), np.float32)
    for step in range(round(SECONDS / policy.period_s)):
        axes = frames.matrix(np.roll(data.qpos[3:7], -1))
        if step % controller.depth_every_steps == 0:
            eye, turned = data.qpos[:3] + axes @ robot.description.camera_position_m, (rays @ axes.T).ravel()
            mujoco.mj_forward(model, data)
            mujoco.mj_multiRay(model, data, eye, turned, None, 1, robot.base_id, hit, metres, None, len(rays), 10)
            images.push(prepare_depth(policy.manifest.depth, metres.reshape(1, *shape).clip(0)))
        sensors = Sensors(data.qvel[None, 3:6], -axes[None, 2], data.qpos[None, 7:], data.qvel[None, 6:])
        seen = controller.builder.build(sensors, np.array([[1, 0, -frames.heading(axes)]]), action)
        inputs = {"history": history.push(seen), "depth": images.values, "memory": memory}
        action, memory = network.run(["action", "next_memory"], inputs)
        data.ctrl[:] = controller.builder.target(action)[0]
        mujoco.mj_step(model, data, round(policy.period_s / policy.physics_dt))
    return float(data.qpos[0])


def speeds(folder: Path) -> pd.Series:
    """Simulated seconds per CPU second, summed over the robots: the best of a few turns each."""
    made = study_of()
    write_session(folder / "session.mcap", made.session)
    study = Study(read_session(folder / "session.mcap"), made.setup)
    twins, obstacle, (first, *_, last) = study.twins.as_trained(), study.obstacles[0], study.runs[0].state_time
    whole_run = obstacle.model_copy(update={"start": first, "end": last, "goal": None})

    def by_hand() -> float:
        assert plain_loop(study) > 3, "the plain loop must get over the first step"
        return SECONDS

    def on_the_log() -> float:
        return np.ptp(replay_logged(study.policy, study.robot, study.session, study.attempts[0]).time)

    def run(where: ObstacleResult, count: int) -> float:
        return twins.attempt(where, batch(study.nominal, count))[0].steps.sum() * study.policy.period_s

    def pace(job: Callable[[], float]) -> float:
        start = time.process_time()
        return job() / (time.process_time() - start)

    jobs = {"policy on the log": on_the_log, "plain loop, the whole run": by_hand}
    jobs |= {f"{count} twin(s), the whole run": partial(run, whole_run, count) for count in (1, 3, 8)}
    jobs |= {f"{count} twin(s), one obstacle": partial(run, obstacle, count) for count in (1, 8, 64)}
    return pd.DataFrame([{name: pace(job) for name, job in jobs.items()} for _ in range(REPEATS)]).max()


def planted_gaps(seeds: range) -> pd.DataFrame:
    """The height map's perception gap in mm, and what is left of it with the sensors that the proposal covers."""
    rows = []
    for (fault, values), seed in product(DEPTH_FAULTS.items(), seeds):
        study = study_of(seed, **values)
        measured, run = study.measured, study.runs[0]
        rerun = Rerun.hardest(measured, study.policy, run, measured.beliefs(study.policy, run), seed)
        metrics = perception_gap(rerun, study.robots).metrics
        rows.append(
            (fault, 1000 * metrics["perception_gap_height_map_m"], 1000 * metrics["perception_gap_left_height_map_m"])
        )
    return pd.DataFrame(rows, columns=["fault", "gap", "left"]).groupby("fault", sort=False).mean()


def foretelling(folders: list[Path]) -> str:
    obstacles = [one for folder in folders for results in find_results(folder) for one in results.summary.obstacles]
    rows = [(one.outcome == "cleared", one.success_as_trained, one.success_as_fitted) for one in obstacles]
    cleared, trained, fitted = pd.DataFrame(rows, dtype=float).dropna().to_numpy().T
    scores = {"base rate": cleared.mean(), "as trained": trained, "as fitted": fitted}
    briers = ", ".join(f"{name} {np.mean((share - cleared) ** 2):.3f}" for name, share in scores.items())
    causes = Counter(one.causes[0].change if one.causes else "none" for one in obstacles if one.outcome != "cleared")
    return f"{len(cleared)} attempts, {1 - cleared.mean():.0%} failures. Brier: {briers}. First causes: {dict(causes)}"


def main(folders: list[Path]) -> None:
    if folders:
        print(foretelling(folders))
        return
    with TemporaryDirectory() as scratch:
        print(f"Times real time, on one core\n{speeds(Path(scratch)).round(1).to_string()}\n")
    print(planted_gaps(range(3)).round(1).to_string())


if __name__ == "__main__":
    main([Path(folder) for folder in sys.argv[1:]])
