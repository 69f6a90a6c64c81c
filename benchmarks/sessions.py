"""The simulated sessions that the timings use: python -m benchmarks.sessions FOLDER SECONDS...

The robot meets an obstacle about every two seconds. A session over two minutes is the two-minute run again and again,
each time as a new attempt after a pause. Motion, terrain and twins all work in pieces of 30 s or less, so that is as
much work as one unbroken run. A session that the folder holds for the present policy is not made again.
"""

import sys
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from analysis.courses import course
from analysis.demo import POLICY
from analysis.simulated import ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.reader import read_session
from recorder.session import Channel, Session
from recorder.writer import frames_of, new_session, write_session
from twin.robot import load_robot

_OBSTACLES = (("step", 0.2), ("stairs", 0.08))
_LAP_S, _PAUSE_S, _TRIES = 120, 3, 4


def session_file(folder: Path, seconds: int) -> Path:
    path = folder / f"{seconds}s-{load_policy(POLICY).sha256[:8]}.mcap"
    if path.exists():
        return path
    if seconds <= _LAP_S:
        write_session(path, _run(seconds))
    else:
        write_repeated(path, read_session(session_file(folder, _LAP_S)), round(seconds / _LAP_S))
    return path


def _run(seconds: int) -> Session:
    robot, ground = load_robot("lite3"), course(list(islice(cycle(_OBSTACLES), seconds // 2)))
    for seed in range(_TRIES):
        controller, body = load_policy(POLICY).controller(robot, 1), ordinary_robot(robot, payload_kg=1.5)
        session, truth = simulate_session(robot, controller, ground.scene, body, seconds, seed=seed)
        if not truth.fell:
            return session
    raise SystemExit(f"The simulated robot fell in each of {_TRIES} runs of {seconds} s.")


def write_repeated(path: Path, lap: Session, times: int) -> None:
    joints = lap.channels["joints"].time
    period_s = round(joints[-1] - joints[0]) + _PAUSE_S
    with new_session(path, lap.robot) as writer:
        writer.add_metadata(lap.metadata)
        for count in range(times):
            session = _later(lap, count * period_s, count * len(lap.need_depth()))
            for name, channel in session.channels.items():
                writer.add(name, channel)
            for frame in frames_of(session):
                writer.add_frame(frame)


def _later(session: Session, seconds: int, frames: int) -> Session:
    counters, depth = {"tick": 1000 * seconds, "depth_frame": frames}, session.need_depth()

    def shifted(channel: Channel) -> Channel:
        signals = {name: channel[name] + step for name, step in counters.items() if name in channel}
        return replace(channel, time=channel.time + seconds, signals=channel.signals | signals)

    channels = {name: shifted(channel) for name, channel in session.channels.items()}
    depth = replace(depth, time=depth.time + seconds, number=depth.number + frames)
    return replace(session, channels=channels, depth=depth)


if __name__ == "__main__":
    for length in sys.argv[2:]:
        made = session_file(Path(sys.argv[1]), int(length))
        print(f"{made}: {made.stat().st_size / 1e9:.2f} GB", flush=True)
