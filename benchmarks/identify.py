"""Identification against known truth, and beside `mujoco.sysid` on sweeps of a hanging Go2.

python -m benchmarks.identify [--robots FOLDER] [--sweeps FOLDER] [--minutes 40]

--robots holds a folder per run, with robot.pcap, controller.csv and truth/truth.json. --sweeps holds the real
sweeps of github.com/iit-DLSLab/sim2real-robot-identification as NPZ files. With no option, both are simulated here.
"""

import argparse
import contextlib
import json
import tempfile
import time as clock
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
from mujoco import sysid

from analysis.identify import hanging, identify
from analysis.identify.validation import whole_run_rmse
from analysis.simulated import along_x, ordinary_robot, simulate_session, simulate_sweep
from analysis.tuning.proposal import propose
from analysis.tuning.trial import try_ranges
from policies.runtime import load_policy
from recorder.importers import import_files
from recorder.reader import read_session
from twin.attempts import find_attempts
from twin.clock import align
from twin.motion.measure import measure_motion
from twin.motion.trajectory import Motion
from twin.parameters import nominal, with_values
from twin.ranges import parse_ranges
from twin.replay.commands import commands_of
from twin.robot import load_robot
from twin.scene import Scene
from twin.simulators.choice import backend

LITE3, GO2 = load_robot("lite3"), load_robot("go2")
MAP = Path(__file__).parents[1] / "examples/maps/go2_hanging_sweeps.yaml"
RELATIVE = ("kp_factor", "kd_factor", "motor_strength", "armature_kgm2", "no_load_speed_rads")
PIE_RANGES = {
    "payload_kg": [-1, 2],
    "torso_com_shift_m": [-0.05, 0.05],
    "friction": [0.6, 1.1],
    "action_delay_s": [0, 0.015],
} | {name: [0.9, 1.1] for name in ("kp_factor", "kd_factor", "motor_strength")}
"""The paper's Table II, with friction as Isaac Gym combines it."""
REAL_SWEEPS = ("xing_traj_0", "xing_traj_1", "xing_traj_2", "xing_traj_3", "iit_traj_0")
"""The one to fit, three repeats, and another lab's."""
SWEPT = {
    "action_delay_s": 0.009,
    "armature_kgm2": [0.012, 0.015, 0.035],
    "joint_friction_nm": [0.2, 0.25, 0.6],
    "joint_damping_nms": 0.15,
}
"""The simulated Go2 differs from its model only in what both tools fit."""


def timed(work, *arguments, **options):
    start = clock.process_time()
    return work(*arguments, **options), clock.process_time() - start


def identified(session, robot, motion=None, **options):
    return identify(session, robot, motion, None, find_attempts(session), nominal(robot), backend(), **options)


def recorded_robots(folder, scratch):
    for run in sorted(path.parents[1] for path in folder.glob("*/truth/truth.json")):
        report = import_files([run / "robot.pcap", run / "controller.csv"], scratch / f"{run.name}.mcap")
        facts = json.loads((run / "truth/truth.json").read_text())
        truth = {name: np.atleast_1d(value) for name, value in (facts["body"] | facts["observable"]).items()}
        legs = LITE3.model.body_mass[LITE3.link_ids.ravel()] @ (truth["leg_link_mass_factor"] - 1)
        yield align(read_session(report.session)), truth, LITE3.mass + truth["payload_kg"][0] + legs


def simulated_robots(count=12):
    for seed in range(count):
        uniform = np.random.default_rng(seed).uniform
        factors = {name: uniform(0.88, 1.1) for name in ("kp_factor", "kd_factor", "motor_strength")}
        body = {"payload_kg": uniform(0, 3), "torso_com_shift_m": uniform(-0.02, 0.02, 3), "friction": uniform(0.3, 1)}
        joints = {"joint_friction_nm": uniform(0.05, 0.4, 12), "action_delay_s": uniform(0.002, 0.018)}
        truth = ordinary_robot(LITE3, **factors, **body, **joints)
        controller = load_policy("lite3_vendor_ppo").controller(LITE3, 1)
        session = simulate_session(LITE3, controller, Scene.floor(), truth, 15, along_x(uniform(0.5, 1)), None, seed)[0]
        yield align(session), truth, LITE3.mass + truth["payload_kg"][0]


def score_robots(robots):
    rows, runs, trained = defaultdict(list), [], parse_ranges(PIE_RANGES, "PIE")
    for session, truth, mass in robots:
        motion = measure_motion(session, LITE3)
        found, seconds = timed(identified, session, LITE3, motion)
        weighed = identified(session, LITE3, motion, mass_kg=mass).estimates["motor_strength"]
        for label, estimate in [*found.estimates.items(), ("motor_strength, weighed", weighed)]:
            name = label.split(",")[0]
            if name in truth:
                true = truth[name][: len(estimate.value)]
                unit, held = true if name in RELATIVE else 1, ~((true < estimate.low) | (true > estimate.high))
                parts = np.abs(estimate.value - true) / unit, (estimate.high - estimate.low) / unit, held
                rows[label].append(np.column_stack(parts)[np.isfinite(estimate.low)])
        proposed = propose([found.estimates | motion.calibration], trained, nominal(LITE3))
        shares = try_ranges(found.held_out, trained, proposed, nominal(LITE3), backend())
        runs.append(found.metrics | shares | {"cpu_s": seconds})
    table = {label: _scores(np.vstack(parts)) for label, parts in rows.items()}
    pooled = np.vstack([part for label, parts in rows.items() if "," not in label for part in parts])
    print(f"{len(runs)} robots. Errors and widths are medians, and shares of the truth for {', '.join(RELATIVE)}.")
    print(pd.DataFrame(table).T.to_string(float_format="{:.4g}".format))
    print(f"pooled coverage: {pooled[np.isfinite(pooled[:, 1]), 2].mean():.3f}")
    print(pd.DataFrame(runs).median().to_string(float_format="{:.4g}".format), "\n")


def _scores(rows):
    closed = np.isfinite(rows[:, 1])
    values, bounds = pd.DataFrame(rows[closed]), rows[~closed, 2]
    medians = {"error": values[0].median(), "width": values[1].median(), "coverage": values[2].mean()}
    return {"intervals": closed.sum(), **medians, "bounds": len(bounds), "bounds held": bounds.sum()}


def sysid_problem(session):
    """Armature, damping and friction of each joint, and one delay, at 5 ms steps. Needs `mujoco[sysid]`."""
    spec, joints, targets = GO2.spec(), session.channels["joints"], session.channels["targets"]
    spec.delete(spec.worldbody.first_body().joints[0])
    spec.option.timestep, spec.option.integrator = 0.005, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    for name, kp, kd in zip(GO2.joints, targets["kp"][0], targets["kd"][0], strict=True):
        spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(kp, kv=kd)
        spec.add_sensor(
            name=name, type=mujoco.mjtSensor.mjSENS_JOINTPOS, objtype=mujoco.mjtObj.mjOBJ_JOINT, objname=name
        )
    model, time = spec.compile(), joints.time - joints.time[0]
    fields = {
        "armature_kgm2": ("armature", 0.1),
        "joint_damping_nms": ("damping", 2),
        "joint_friction_nm": ("frictionloss", 3),
    }
    start = sysid.ParameterDict()
    for name, (_, most) in fields.items():
        start.add(sysid.Parameter(name, nominal(GO2)[name], np.zeros(12), np.full(12, most)))
    start.add(sysid.Parameter("action_delay_s", 0.002, 0, 0.03))

    def build(values, _):
        for name, (field, _) in fields.items():
            getattr(model, f"dof_{field}")[:] = values[name].value
        return model.__copy__()

    def residual(values, predicted, measured, *_, **__):
        late = sysid.apply_resample_and_delay(predicted, measured.times, float(values["action_delay_s"].value[0]))
        return late.data - measured.data, late, measured

    state = sysid.create_initial_state(model, joints["position"][0].astype(float), np.zeros(12), np.zeros(0))
    control = sysid.TimeSeries(time, targets["position"].astype(float))
    angles = sysid.TimeSeries.from_names(time, joints["position"].astype(float), model)
    sequences = sysid.ModelSequences("go2", spec, "sweep", state, control, angles)
    errors = sysid.build_residual_fn(
        models_sequences=[sequences], build_model=build, modify_residual=residual, n_threads=1
    )
    return start, errors


def real_sweeps(folder, scratch):
    reports = (import_files([folder / f"{name}.npz"], scratch / f"{name}.mcap", map_file=MAP) for name in REAL_SWEEPS)
    return {report.session.stem: align(read_session(report.session)) for report in reports}


def simulated_sweeps():
    """Without torques, as the real ones are."""
    sessions = {
        f"simulated_{seed}": simulate_sweep(GO2, with_values(nominal(GO2), SWEPT), seed=seed) for seed in (0, 1)
    }
    for session in sessions.values():
        del session.channels["joints"].signals["torque"]
    return sessions


def score_sweeps(sessions):
    """The first is fitted. Each fit is replayed by its own tool, with the time step that it was fitted at."""
    names = list(sessions)
    problems, rows = {name: sysid_problem(session) for name, session in sessions.items()}, {}
    for iterations in (1, 2, 3, 4):
        with contextlib.redirect_stdout(None):
            (found, _), seconds = timed(
                sysid.optimize, *sysid_problem(sessions[names[0]]), verbose=False, max_iters=iterations
            )
        errors = [np.concatenate(problems[name][1](found.as_vector(), found)[0]) for name in names]
        rows[f"mujoco.sysid, {iterations} iterations"] = [*(np.sqrt(np.mean(error**2)) for error in errors), seconds]

    def replayed(fitted):
        runs = ((one, commands_of(one), one.channels["joints"].time[[0, -1]]) for one in sessions.values())
        return [whole_run_rmse(one, GO2, told, span, {"": fitted}, backend())[""] for one, told, span in runs]

    rows["go2.xml as it is"] = [*replayed(nominal(GO2)), 0]
    for rounds in range(1, hanging.ROUNDS + 1):
        hanging.ROUNDS = rounds
        found, seconds = timed(identified, sessions[names[0]], GO2)
        rows[f"ours, {rounds} rounds and the validation"] = [*replayed(found.fitted), seconds]
    table = pd.DataFrame(rows, [*names, "cpu_s"]).T
    table[names] *= 1000
    print(f"Whole-run joint RMSE in mrad, fitted to {names[0]}\n{table.round(2).to_string()}\n")


def score_length(minutes):
    """One run, repeated end to end."""
    session = next(simulated_robots(1))[0]
    motion, shifts = measure_motion(session, LITE3), 15.02 * np.arange(round(minutes * 4))

    def repeated(name, rows):
        return np.concatenate([rows + shift if name.endswith("time") else rows for shift in shifts])

    channels = {
        name: replace(one, time=repeated("time", one.time), signals={k: repeated(k, v) for k, v in one.signals.items()})
        for name, one in session.channels.items()
    }
    state = motion.state[np.tile(np.arange(len(motion.time)), len(shifts))]
    rest = (repeated("", part) for part in (motion.velocity_std, motion.contact, motion.slipping))
    long = Motion(repeated("time", motion.time), state, *rest, motion.calibration)
    print(f"{minutes:g} minutes: {timed(identified, replace(session, channels=channels), LITE3, long)[1]:.1f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--robots", type=Path)
    parser.add_argument("--sweeps", type=Path)
    parser.add_argument("--minutes", type=float)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.robots:
            score_robots(recorded_robots(options.robots, Path(scratch)))
        if options.sweeps:
            score_sweeps(real_sweeps(options.sweeps, Path(scratch)))
    if options.minutes:
        score_length(options.minutes)
    if not any(vars(options).values()):
        score_robots(simulated_robots())
        score_sweeps(simulated_sweeps())


if __name__ == "__main__":
    main()
