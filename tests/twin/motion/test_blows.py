import mujoco
import numpy as np
import pytest

from recorder.session import Channel
from twin import frames
from twin.motion.blows import lost_to_clipping

DT, RANGE_MS2, ARMATURE = 0.001, 157.0, np.tile([0.008, 0.008, 0.016], 4)


def struck_in_flight(robot, force):
    """MuJoCo's limp robot, hit on the torso for 2 ms. Gives the clipped IMU, the joints, and what was cut off."""
    model = robot.spec().compile()
    model.opt.timestep, model.dof_armature[robot.dof_ids] = DT, ARMATURE
    data, rows = mujoco.MjData(model), []
    data.qpos[robot.qpos_ids] = robot.stand_pose
    for step in range(20):
        data.xfrc_applied[robot.base_id, :3] = np.multiply(force, step in (9, 10))
        mujoco.mj_step(model, data)
        accel = data.qacc[:3] + np.cross(data.qacc[3:6], robot.description.imu_position_m) + [0, 0, frames.GRAVITY]
        rows.append((accel, data.qvel[3:6].copy(), data.qpos[robot.qpos_ids], data.qvel[robot.dof_ids]))
    (accel, gyro, position, velocity), time = map(np.array, zip(*rows, strict=True)), DT * np.arange(20)
    shown = np.clip(accel, -RANGE_MS2, RANGE_MS2)
    joints = Channel(time, {"position": position, "velocity": velocity, "torque": 0 * position})
    return Channel(time, {"accel": shown, "gyro": gyro}), joints, (accel - shown).sum(0) * DT


@pytest.mark.parametrize("force", [(-7000, 0, 0), (2500, 0, 6000), (0, 2200, 0)])
def test_free_legs_measure_what_was_cut_off(robot, force):
    imu, joints, true = struck_in_flight(robot, force)
    lost = lost_to_clipping(robot, imu, joints, ARMATURE)
    assert np.abs(true).max() > 0.05
    assert lost.accel.sum(0) * DT == pytest.approx(true, rel=0.1, abs=0.03)


def test_without_the_legs_the_loss_is_a_guess_that_admits_it(robot):
    imu, joints, true = struck_in_flight(robot, (-4000, 0, 0))
    lost = lost_to_clipping(robot, imu, joints, None)
    assert lost.accel[:, 0].sum() < 0
    assert abs(lost.accel[:, 0].sum() * DT - true[0]) < 1.645 * np.sqrt(lost.variance[:, 0].sum())
