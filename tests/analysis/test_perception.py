from dataclasses import replace

import pytest

from analysis.courses import course
from analysis.demo import POLICY
from analysis.options import Options
from analysis.perception import Rerun, perception_gap
from analysis.simulated import ordinary_robot, simulate_session
from analysis.study import Setup, Study
from twin.robot import load_robot

GAP, LEFT = "perception_gap_height_map_m", "perception_gap_left_height_map_m"


def rerun_with(**camera):
    setup, robot = Setup.load(Options(policy=POLICY)), load_robot("lite3")
    ground, body = course([("step", 0.15), ("stairs", 0.06)]).scene, ordinary_robot(robot, **camera)
    study = Study(simulate_session(robot, setup.policy.controller(robot, 1), ground, body, 7)[0], setup)
    beliefs = study.measured.beliefs(study.policy, study.runs[0])
    return Rerun.hardest(study.measured, study.policy, study.runs[0], beliefs, 0), study.robots


@pytest.fixture(scope="module")
def holed():
    return rerun_with(camera_hole_share=0.35)


def test_planted_holes_open_a_gap_that_the_measured_camera_closes(holed):
    sound, found = perception_gap(*rerun_with()), perception_gap(*holed)
    assert not sound.findings
    assert [finding.code for finding in found.findings] == ["perception_gap"]
    assert found.metrics[GAP] > 3 * abs(sound.metrics[GAP])
    assert abs(found.metrics[LEFT]) < found.metrics[GAP] / 3


def test_a_fault_that_calibration_missed_is_found_by_trial(holed):
    rerun, robots = holed
    found = perception_gap(rerun, replace(robots, fitted=robots.nominal))
    assert list(found.reproduces) == ["camera_hole_share"]
    assert abs(found.metrics[LEFT]) < found.metrics[GAP] / 3
