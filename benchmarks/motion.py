"""Our smoother beside GTSAM's legged estimators, on the same input.

python -m benchmarks.motion [--go1 FOLDER] [--minutes 40]

FOLDER holds `go1.csv` (github.com/mrsp/serow, test/data) and `reference.csv`: time, vx, vy, vz and z from its capture.
"""

import argparse
import resource
import tempfile
import time as clock
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from analysis.courses import course
from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.runtime import bundled_policies, load_policy
from recorder.importers import import_files
from recorder.reader import read_session
from twin import frames
from twin.clock import align
from twin.motion.measure import measure_motion
from twin.robot import load_robot, robot_of
from twin.scene import Scene

MAPS = Path(__file__).parents[1] / "examples/maps"
ACCEL_NOISES, CONTACT_STDS = (0.02, 0.1), (0.003, 0.02)
"""The peers run with each pair, and the best for each session is shown, which flatters them."""


def imported(log, map_name, folder):
    return align(read_session(import_files([log], folder / "log.mcap", map_file=MAPS / f"{map_name}.yaml").session))


def go1_errors(time, position, velocity, folder):
    """Velocity RMSE, with the error smoothed over 0.1 s as the capture's timing demands, and the end height's error."""
    reference = pd.read_csv(folder / "reference.csv")
    ours = frames.interpolate(reference.time.to_numpy(), time, np.column_stack([velocity, position[:, 2]]))
    error, trotting = ours - reference[["vx", "vy", "vz", "z"]].to_numpy(), reference.time.between(45.5, 64).to_numpy()
    smooth, height = gaussian_filter1d(error[:, :3], 20, axis=0)[trotting], error[trotting, 3]
    return np.sqrt(np.mean(np.sum(smooth**2, axis=1))), abs(height[-20:].mean() - height[:20].mean())


def errors_against(true_time, true_position, true_velocity, time, position, velocity):
    scored = (true_time > true_time[0] + 1) & (true_time < true_time[-1] - 0.2)
    error = frames.interpolate(true_time[scored], time, velocity) - true_velocity[scored]
    height = np.interp(true_time[scored], time, position[:, 2]) - true_position[scored, 2]
    return np.sqrt(np.mean(np.sum(error**2, axis=1))), abs(height[-1] - height[0])


def ours(session, robot):
    motion = measure_motion(session, robot)
    return motion.time, motion.state.position, motion.state.velocity


def peer(session, robot, motion, smoother, accel_noise, contact_std):
    """GTSAM gets our contacts, gyro bias and first state for free, and a foot that is held still, as it assumes."""
    import gtsam

    imu, time, offset = session.channels["imu"], motion.time, np.array(robot.description.imu_position_m)
    spacing = np.gradient(imu.time)[:, None]
    gained = np.cumsum(np.hstack([imu["gyro"], imu["accel"]]) * spacing, axis=0)
    readings = np.diff(frames.interpolate(time, imu.time, gained), axis=0) / np.diff(time)[:, None]
    readings[:, :3] -= motion.calibration["gyro_bias_rads"].value
    joints = session.channels["joints"]
    feet = robot.kinematics.feet(frames.interpolate(time, joints.time, joints["position"]))
    standing = motion.contact & ~motion.slipping
    standing[1:-1] &= standing[2:] & standing[:-2]

    settings = gtsam.LeggedEstimatorParams()
    settings.preintegrationParams = gtsam.PreintegrationParams.MakeSharedU(frames.GRAVITY)
    settings.preintegrationParams.setGyroscopeCovariance(np.eye(3) * 8e-4**2)
    settings.preintegrationParams.setAccelerometerCovariance(np.eye(3) * accel_noise**2)
    settings.preintegrationParams.setIntegrationCovariance(np.eye(3) * 1e-6)
    settings.body_P_imu, settings.contactCovariance = gtsam.Pose3(gtsam.Rot3(), offset), np.eye(3) * contact_std**2
    settings.useFullContactInitialization, settings.useRobustContactNoise = False, True
    first = motion.state[0]
    velocity = first.world_from_base @ first.velocity
    start = gtsam.NavState(gtsam.Rot3(first.world_from_base), first.to_world(offset[None])[0], velocity)
    footholds, names = first.to_world(feet[0]).T, ["FL", "FR", "HL", "HR"]
    if smoother:
        estimator = gtsam.LeggedCombinedFixedLagSmoother(start, footholds, np.eye(9) * 1e-4, settings, 1.0, names)
    else:
        estimator = gtsam.LeggedInvariantEKF(start, footholds, np.eye(21) * 1e-4, settings, names)

    every, landed, rows = 10 if smoother else 1, np.ones(4, bool), []
    for row in range(1, len(time)):
        estimator.predict(readings[row - 1, :3], readings[row - 1, 3:], time[row] - time[row - 1])
        landed |= ~standing[row - 1]
        if row % every == 0:
            contacts = []
            for leg in np.flatnonzero(standing[row]):
                contacts.append(gtsam.ContactMeasurement())
                contacts[-1].foot, contacts[-1].bodyPoint, contacts[-1].touchdown = leg, feet[row, leg], landed[leg]
            estimator.processContacts(contacts)
            landed = ~standing[row]
        state = estimator.estimate()
        rows.append(np.column_stack([state.rotation().matrix(), state.x(0), state.x(1)]))
    attitude, position, velocity = np.array(rows)[..., :3], *np.moveaxis(np.array(rows)[..., 3:], -1, 0)
    return (
        time[1:],
        position - attitude @ offset,
        frames.unrotate(attitude, velocity) - np.cross(readings[:, :3], offset),
    )


def compare(name, session, errors):
    """One row per method. `errors` takes time, position and velocity."""
    robot = robot_of(session.robot)
    motion = measure_motion(session, robot)

    def scored(run):
        began = clock.process_time()
        try:
            result = run()
        except RuntimeError:  # GTSAM's smoother finds some settings indeterminate.
            return np.inf, np.inf, np.inf
        return *errors(*result), (clock.process_time() - began) / np.ptp(motion.time)

    rows = {"ours": scored(partial(ours, session, robot))}
    for method, smoother in (("GTSAM invariant EKF", False), ("GTSAM fixed-lag smoother", True)):
        run = partial(peer, session, robot, motion, smoother)
        rows[method] = min(scored(partial(run, noise, std)) for noise in ACCEL_NOISES for std in CONTACT_STDS)
    return [(name, method, speed, 1000 * height, cpu) for method, (speed, height, cpu) in rows.items()]


def simulated(policy, scene, speed, seconds=12.0, stop_x=np.inf):
    robot, rng = load_robot("lite3"), np.random.default_rng(0)
    errors = {"encoder_offset_rad": (0.008, 12), "gyro_bias_rads": (0.003, 3), "accel_bias_ms2": (0.04, 3)}
    parameters = ordinary_robot(robot, **{name: rng.normal(0, *spread) for name, spread in errors.items()})
    controller, stick = load_policy(policy).controller(robot, 1), along_x(speed, stop_x=stop_x)
    return simulate_session(robot, controller, scene, parameters, seconds, stick, depth_hz=None)


def long_session(minutes):
    """One walk from standstill to standstill, repeated, so that making it costs next to nothing."""
    session, _ = simulated("lite3_vendor_ppo", Scene.floor(), 0.7, seconds=20.0, stop_x=10.0)
    channels = {}
    for name in ("joints", "imu"):
        one = session.channels[name]
        repeats = round(60 * minutes / np.ptp(one.time))
        time = one.time[0] + np.diff(one.time).mean() * np.arange(repeats * len(one))
        signals = {signal: np.concatenate([rows] * repeats) for signal, rows in one.signals.items()}
        channels[name] = replace(one, time=time, signals=signals)
    return replace(session, channels=channels)


def time_long_session(minutes):
    session, began = long_session(minutes), clock.process_time()
    motion = measure_motion(session, robot_of(session.robot))
    cpu, peak = clock.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{minutes:g} minutes: {cpu / np.ptp(motion.time):.4f} CPU-s per s, peak {peak:.2f} GB with the session")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--go1", type=Path)
    parser.add_argument("--minutes", type=float, help="also time a session of this length")
    options, rows = parser.parse_args(), []
    runs = {"simulated trot": ("lite3_vendor_ppo", Scene.floor(), 0.7)}
    for policy in [name for name in bundled_policies() if "pie" in name][:1]:
        runs["simulated course"] = policy, course([("step", 0.25), ("gap", 0.3), ("stairs", 0.1)]).scene, 1.0
    for name, run in runs.items():
        session, truth = simulated(*run)
        rows += compare(
            name, session, partial(errors_against, truth.time, truth.reading.position, truth.reading.velocity)
        )
    if options.go1:
        with tempfile.TemporaryDirectory() as folder:
            session = imported(options.go1 / "go1.csv", "go1_trot_mocap", Path(folder))
            rows += compare("real Go1", session, partial(go1_errors, folder=options.go1))
    table = pd.DataFrame(rows, columns=["session", "method", "velocity RMSE, m/s", "end height, mm", "CPU-s per s"])
    print(table.to_string(index=False, float_format="{:.4f}".format))
    if options.minutes:
        time_long_session(options.minutes)


if __name__ == "__main__":
    main()
