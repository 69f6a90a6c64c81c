import re

import numpy as np
import pytest

from benchmarks import motion as benchmark
from twin.motion.measure import measure_motion


def test_the_documented_command_runs_and_ours_has_under_half_the_peers_error(monkeypatch, capsys):
    pytest.importorskip("gtsam")
    monkeypatch.setattr("sys.argv", ["benchmarks.motion"])
    monkeypatch.setattr(benchmark, "ACCEL_NOISES", (0.02,))
    monkeypatch.setattr(benchmark, "CONTACT_STDS", (0.02,))
    benchmark.main()
    ours, *peers = map(float, re.findall(r"simulated trot\D+([\d.]+)", capsys.readouterr().out))
    assert len(peers) == 2
    assert ours < min(peers) / 2


def test_a_session_of_several_windows_keeps_its_height(robot):
    motion = measure_motion(benchmark.long_session(minutes=1.4), robot)
    soles = motion.state.feet(robot)[..., 2].min(1) - robot.foot_radius
    assert np.isfinite(motion.velocity_std).all()
    assert np.abs(soles).max() < 0.015
