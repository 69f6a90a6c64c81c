"""Puts a session on one clock: that of its joints."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from recorder.errors import InputError
from recorder.session import Channel, Depth, Event, Session
from twin.clock import matching, ticks
from twin.clock.cleaning import NOT_ANALYSED, cleaned, completed, covers, in_order, without_repeats, without_strays
from twin.clock.matching import NoMatch, Trace

_SAME_CLOCK_WITHIN_S = 0.25
_FRAMES_TO_CHECK = 450
_RAW_STAMPS = ("arrival", "domain", "sensor_time")


def align(session: Session) -> Session:
    """Every channel comes back in order, finite and without repeats, and `policy` gains `state_time` where ticks allow.

    Events say what was shifted or left out, and why. A source whose clock cannot be matched is an InputError.
    """
    events = list(session.events)
    channels = {
        name: _by_arrival(without_strays(name, channel, events))
        for name, channel in session.channels.items()
        if len(channel) and not name.startswith("undecoded/")
    }
    depth = session.depth and replace(session.depth, time=_on_host(session.depth.time, session.depth.stamps), stamps={})
    channels, depth = _without_steps({name: each for name, each in channels.items() if len(each)}, depth, events)
    channels = {name: cleaned(name, _by_tick(name, channel), events) for name, channel in channels.items()}
    channels = {name: channel for name, channel in channels.items() if len(channel) and channel.signals}
    depth = depth and _ordered(depth)
    channels, depth = _on_one_clock(channels, depth or None, events)
    channels = completed(channels, events)
    force, joints = channels.get("foot_force"), channels.get("joints")
    if force and joints and not covers(force, joints, 0.99):
        text = "The feet's force sensors are not used: they are silent for part of the session."
        events.append(Event(channels.pop("foot_force").time[0], "motion_note", text))
    if not channels and not depth:
        raise InputError("The session holds no usable samples.")
    return replace(session, channels=_with_state_time(channels), depth=depth, events=events)


def _leader(channels: dict[str, Channel]) -> Channel:
    return channels.get("joints") or channels.get("imu") or max(channels.values(), key=len)


def _ordered(depth: Depth) -> Depth:
    timed = np.flatnonzero(np.isfinite(depth.time))
    return depth.rows(timed[in_order(depth.time[timed])])


def _by_arrival(channel: Channel) -> Channel:
    signals = {name: values for name, values in channel.signals.items() if name not in _RAW_STAMPS}
    return replace(channel, time=_on_host(channel.time, channel.signals), signals=signals)


def _on_host(time: np.ndarray, stamps: dict[str, np.ndarray]) -> np.ndarray:
    """A camera's stamps, kept where they follow the host's clock. Where they changed domain, wrapped or stepped, they
    are fitted to the arrival times, less the delay that the good stamps show."""
    arrival = stamps.get("arrival", np.empty(0))
    if not len(arrival) or not np.isfinite(arrival).all():
        return time
    delay, domain = arrival - time, np.nan_to_num(stamps.get("domain", np.ones(len(time))), nan=1)
    jumps = ticks.lasting_jumps(delay, ticks.samples_in(2, time))[0]
    breaks = np.r_[
        jumps, np.flatnonzero((np.diff(domain) != 0) | (np.diff(time) < -0.1) | (np.abs(np.diff(delay)) > 5))
    ]
    parts = [slice(*edges) for edges in pairwise(np.unique(np.r_[0, breaks + 1, len(time)]))]
    usual = next(
        (delay[part][:500].min() for part in parts if domain[part.start] and _is_latency(delay[part][:500].min())), 0.0
    )
    fitted = [ticks.smoothed(arrival[part], time[part]) - usual for part in parts]
    return np.concatenate(
        [
            time[part] if np.abs(own - time[part]).max() < ticks.SMALLEST_STEP_S else own
            for part, own in zip(parts, fitted, strict=True)
        ]
    )


def _is_latency(delay: float) -> bool:
    return -0.05 < delay < _SAME_CLOCK_WITHIN_S


def _without_steps(
    channels: dict[str, Channel], depth: Depth | None, events: list[Event]
) -> tuple[dict[str, Channel], Depth | None]:
    for clock in {channel.clock: None for channel in channels.values()}:
        own = {name: channel for name, channel in channels.items() if channel.clock == clock}
        leader = _leader(own)
        seconds = ticks.tick_seconds(leader) if leader is not own.get("policy") else None
        if seconds is None:
            steps = ticks.steps_by_overlap(without_repeats(leader).time)
        else:
            steps = ticks.steps_by_tick(leader.time, seconds)
        for step in steps:
            text = f"The clock stepped by {step.size:+.3f} s. Times after it are continued smoothly."
            events.append(Event(step.time, "clock_step", text))
        channels |= {name: replace(each, time=ticks.without_steps(each.time, steps)) for name, each in own.items()}
        if depth and depth.clock == clock:
            depth = replace(depth, time=ticks.without_steps(depth.time, steps))
    return channels, depth


def _by_tick(name: str, channel: Channel) -> Channel:
    seconds = None if name.startswith("policy") else ticks.tick_seconds(channel)
    return channel if seconds is None else replace(channel, time=ticks.smoothed(channel.time, seconds))


def _on_one_clock(
    channels: dict[str, Channel], depth: Depth | None, events: list[Event]
) -> tuple[dict[str, Channel], Depth | None]:
    if not channels:
        return channels, depth
    leader = _leader(channels)
    start = float(leader.time[0])
    groups: dict[str, dict[str, Channel]] = {}
    for name, channel in channels.items():
        # A source that never comes within a second of the joints cannot have had their clock, whatever it claims.
        apart = channel.clock == leader.clock and max(channel.time[0] - leader.time[-1], start - channel.time[-1]) > 1
        groups.setdefault(name if apart and "/" not in name else channel.clock, {})[name] = channel
    aligned = groups.pop(leader.clock)
    if depth and depth.clock == leader.clock and _is_on_another_clock(depth, aligned):
        depth = replace(depth, clock=next((name for name in groups if name == "camera_imu"), "depth"))
    if depth and depth.clock != leader.clock:
        groups.setdefault(depth.clock, {})

    for clock, group in groups.items():
        frames = depth if depth and depth.clock == clock else None
        names = ", ".join([*group, *["depth"] * bool(frames)])
        try:
            offset, evidence = _offset(aligned, group, frames)
        except NoMatch as reason:
            kinds = dict.fromkeys(name.split("/")[0] for name in [*group, *["depth"] * bool(frames)])
            if kinds.keys() <= NOT_ANALYSED:
                events.append(Event(start, "import_note", f"Not used: {names}, whose clock cannot be matched."))
                continue
            raise InputError(_unmatched(list(kinds), frames or _leader(group), leader, str(reason))) from None
        for name, channel in group.items():
            moved = replace(channel, time=channel.time + offset(channel.time), clock=leader.clock)
            aligned[name] = moved.rows(in_order(moved.time))
        if frames:
            depth = replace(frames, time=frames.time + offset(frames.time), clock=leader.clock)
        first = next(source.time[:1] for source in (*group.values(), frames) if source)
        events.append(Event(start, "clock_matched", f"Shifted by {offset(first)[0]:+.4f} s, from {evidence}: {names}."))
    return aligned, depth


def _unmatched(kinds: list[str], theirs: Channel | Depth, ours: Channel, reason: str) -> str:
    spans = [f"{each.clock} ({each.time[0]:.1f} to {each.time[-1]:.1f} s)" for each in (theirs, ours)]
    return (
        f"The times of {', '.join(kinds)} on the clock {spans[0]} cannot be matched to the robot's on {spans[1]}: "
        f"{reason}. Are they of the same run? If one clock stamped both, give a --map with `clock: shared`. "
        f"To go on without them, leave out their file, or give a --map with `ignore: [{', '.join(kinds)}]`."
    )


def _is_on_another_clock(depth: Depth, channels: dict[str, Channel]) -> bool:
    """Two computers both stamp with the date, and may still disagree by seconds."""
    time = _leader(channels).time
    if depth.time[0] > time[-1] or depth.time[-1] < time[0]:
        return True
    if "depth_frame" in channels.get("policy", ()):
        log = channels["policy"]
        _, steps, frames = np.intersect1d(log["depth_frame"], depth.number, return_indices=True)
        if len(steps) and 0 <= (log.time[steps] - depth.time[frames]).min() < 1:
            return False  # the controller took these frames in just after their stamps
    if "gyro" not in channels.get("imu", ()) or len(depth) < 60:
        return False
    gyro = channels["imu"]
    activity = np.abs(gyro.latest("gyro", depth.time)[:, 1])
    first = int(np.convolve(activity, np.ones(min(_FRAMES_TO_CHECK, len(depth))), "valid").argmax())
    seen = matching.pitch_rate_seen(depth, np.arange(len(depth))[first : first + _FRAMES_TO_CHECK])
    near = gyro.between(depth.time[first] - 120, depth.time[first] + 135)
    return matching.refutes(Trace(near.time, near["gyro"][:, 1]), seen, _SAME_CLOCK_WITHIN_S)


def _offset(
    ours: dict[str, Channel], theirs: dict[str, Channel], depth: Depth | None
) -> tuple[Callable[[np.ndarray], np.ndarray], str]:
    """What to add to their times, and the evidence for it."""
    log, state = theirs.get("policy"), ours.get("joints")
    if (
        log
        and "action" in log
        and "position" in ours.get("targets", ())
        and not (state and "tick" in log and "tick" in state)
    ):
        traces = matching.change_rate(ours["targets"], "position"), matching.change_rate(log, "action")
        return matching.match(*traces), "the actions and the targets sent"
    if (
        log
        and state
        and "tick" in log
        and "tick" in state
        and (offsets := ticks.offset_by_tick(log, state)) is not None
    ):
        if targets := ours.get("targets"):  # a step is logged as its target leaves
            sent = targets.time[np.minimum(np.searchsorted(targets.time, log.time + offsets - 5e-4), len(targets) - 1)]
            offsets = offsets + np.clip(np.median(sent - log.time - offsets), 0, 0.02)
        return lambda time: np.interp(time, log.time, offsets), "the robot's ticks"
    turning = [next(filter(None, map(matching.turn_rate, _gyros_first(side))), None) for side in (ours, theirs)]
    if turning[0] and turning[1]:
        return matching.match(turning[0], turning[1]), "the rate of turn"
    if depth and len(depth) > 20 and "gyro" in ours.get("imu", ()):
        pitching = Trace(ours["imu"].time, ours["imu"]["gyro"][:, 1])
        return matching.match(pitching, matching.pitch_rate_seen(depth, np.arange(len(depth)))), "the ground's motion"
    raise NoMatch("the two share no motion to compare")


def _gyros_first(channels: dict[str, Channel]) -> list[Channel]:
    return sorted(channels.values(), key=lambda channel: "gyro" not in channel)


def _with_state_time(channels: dict[str, Channel]) -> dict[str, Channel]:
    log, state = channels.get("policy"), channels.get("joints")
    if not (log and state and "tick" in log and "tick" in state) or ticks.tick_seconds(state) is None:
        return channels
    time = ticks.state_times(log, state)
    known = np.isfinite(time)
    if known.mean() < 0.5:
        return channels
    time = np.where(known, time, log.time - np.median((log.time - time)[known]))
    return channels | {"policy": replace(log, signals=log.signals | {"state_time": time})}
