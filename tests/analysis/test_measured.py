from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from analysis.measured import Measured
from analysis.results import ObstacleResult
from twin.motion.trajectory import Motion
from twin.robot import load_robot
from twin.state import standing


def test_each_fall_is_one_moment_with_or_without_an_obstacle():
    robot, time = load_robot("lite3"), np.arange(0, 20, 0.1)
    roll = np.pi * (((time > 5) & (time < 8)) | ((time > 15) & (time < 17)))
    upright = standing(robot, np.tile(robot.stand_pose, (len(time), 1)))
    state = replace(upright, quat_xyzw=Rotation.from_rotvec(np.outer(roll, [1, 0, 0])).as_quat())
    step = ObstacleResult(time=14, kind="step", size_m=0.4, outcome="fell", start=13, end=15.2, attempt=0)

    falls = Measured(robot, Motion(time, state, None, None, None, {}), None).falls([step])

    assert {fall.text: fall.time for fall in falls} == pytest.approx({"Fell at the step": 15.2, "Fell": 5.1})
    assert len(falls) == 2
