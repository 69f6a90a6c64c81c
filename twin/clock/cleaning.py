"""Channels in order of time, finite, and with one sample at a time."""

from dataclasses import replace

import numpy as np

from recorder.errors import InputError
from recorder.session import CHANNELS, Channel, Event
from twin.clock.ticks import steps_by_overlap
from twin.frames import interpolate

NOT_ANALYSED = {"camera_imu", "odometry"}
"""Trouble with these is no reason to stop."""
_COVERAGE = 0.8
_RECENT_S = 0.25
_DAY_S = 86_400


def in_order(time: np.ndarray) -> np.ndarray | slice:
    """The first sample at each time. A slice, which copies nothing, where all is well."""
    return slice(None) if (np.diff(time) > 0).all() else np.unique(time, return_index=True)[1]


def cleaned(name: str, channel: Channel, events: list[Event]) -> Channel:
    """A signal that is mostly missing goes. For the others, the samples go in which one is missing."""
    usable, signals, start = np.ones(len(channel), bool), {}, float(channel.time[0])
    for signal, values in channel.signals.items():
        rows = values.reshape(len(values), -1)
        known = np.isfinite(rows).all(1)
        if signal == "quat_xyzw":
            known &= np.abs(np.einsum("ij,ij->i", rows, rows) - 1) < 0.5
        if known.mean() >= 0.5 or (known.any() and name == "mocap"):
            usable, signals[signal] = usable & known, values
        else:
            events.append(Event(start, "left_out", f"{name}.{signal} is left out: most of it is not a number."))
    astray = np.abs(channel.time - np.median(channel.time[:: len(channel) // 1000 + 1])) > _DAY_S
    channel = _without(~usable, name, replace(channel, signals=signals), events, "they are not numbers")
    if astray.mean() < 0.1:
        channel = _without(astray[usable], name, channel, events, "their times are days from the rest")
    channel = without_repeats(channel)
    ordered = channel.rows(in_order(channel.time))
    if name.split("/")[0] not in NOT_ANALYSED:
        _check_times(name, channel.time, len(ordered))
    if len(ordered) < 0.99 * len(channel):
        text = f"{len(channel) - len(ordered)} samples of {name} are left out: each repeats another's time."
        events.append(Event(start, "left_out", text))
    return ordered


def _check_times(name: str, time: np.ndarray, different: int) -> None:
    """Sorting would throw most samples away, or shuffle two stretches into each other."""
    way_out = f"or go on with `ignore: [{name.split('/')[0]}]` in a map"
    if different + 10 < 0.75 * len(time):
        raise InputError(
            f"{name} has {len(time)} samples, but only {different} different times. Save the times with all their "
            f"digits, give the table a `rate_hz`, {way_out}."
        )
    if steps := steps_by_overlap(time):
        raise InputError(
            f"The time of {name} goes back by {-steps[0].size:.2f} s at {steps[0].time:.2f} s, and that of the "
            f"joints does not. Give one recording of it, {way_out}."
        )


def without_repeats(channel: Channel) -> Channel:
    """Drops the samples that are an earlier one's in time and value, as where a logger wrote its buffer twice."""
    if (np.diff(channel.time) > 0).all():
        return channel
    _, first, group = np.unique(channel.time, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[group] != np.arange(len(channel)))
    for values in channel.signals.values():
        own, earlier = values[later], values[first[group[later]]]
        later = later[((own == earlier) | (own != own)).all(tuple(range(1, values.ndim)))]
    return channel.rows(np.delete(np.arange(len(channel)), later)) if len(later) else channel


def without_strays(name: str, channel: Channel, events: list[Event]) -> Channel:
    """Drops samples with no time, and single ones whose time is far from that of both neighbours."""
    time = channel.time
    stray = ~np.isfinite(time)
    if len(time) > 10:
        steps = np.diff(time)
        far = max(1.0, 100 * abs(np.nanmedian(steps)))
        jumps = np.abs(steps) > far
        alone = np.r_[steps[0] < -far, jumps[:-1] & jumps[1:] & (np.abs(time[2:] - time[:-2]) < far), steps[-1] < -far]
        stray |= alone & (alone.mean() < 0.01)
    return _without(stray, name, channel, events, "their times are missing or far from the rest")


def _without(rows: np.ndarray, name: str, channel: Channel, events: list[Event], why: str) -> Channel:
    if not rows.any():
        return channel
    time = float(np.nan_to_num(channel.time[max(rows.argmax() - 1, rows.argmin())], posinf=0, neginf=0))
    events.append(Event(time, "left_out", f"{rows.sum()} samples of {name} are left out: {why}."))
    return channel.rows(~rows)


def completed(channels: dict[str, Channel], events: list[Event]) -> dict[str, Channel]:
    """One channel of each kind: its first source, with what the others add in signals or in time."""
    chosen = {name: channel for name, channel in channels.items() if "/" not in name}
    for name, spare in channels.items():
        kind = name.split("/")[0]
        if chosen.setdefault(kind, spare) is spare:
            continue
        main, usual = chosen[kind], CHANNELS.get(kind, ())
        lacking = [signal for signal in usual if signal in spare and signal not in main and signal != "tick"]
        if covers(spare, main) and kind != "policy":
            chosen[kind] = _with_signals(kind, main, spare, lacking, events) if lacking else main
        elif spare.time[-1] < main.time[0] or spare.time[0] > main.time[-1] or not covers(main, spare):
            shared = [key for key in main.signals if key in spare and spare[key].shape[1:] == main[key].shape[1:]]
            if set(usual) & set(main.signals) <= set(shared):
                signals = {key: np.concatenate([main[key], spare[key]]) for key in shared}
                joined = replace(main, time=np.r_[main.time, spare.time], signals=signals)
                chosen[kind] = joined.rows(in_order(joined.time))
            else:
                text = f"{len(spare)} samples of {kind} are left out: their signals differ from those of the rest."
                events.append(Event(float(spare.time[0]), "left_out", text))
        elif lacking:
            text = f"The {', '.join(lacking)} of {kind} is left out: it is missing for much of the session."
            events.append(Event(float(spare.time[0]), "left_out", text))
    return chosen


def _with_signals(kind: str, main: Channel, spare: Channel, signals: list[str], events: list[Event]) -> Channel:
    """Commands hold until the next one. A measurement is not made up across a gap."""
    is_command = kind in ("targets", "operator")
    if not is_command:
        main = _without(_age(spare, main.time) > _RECENT_S, kind, main, events, f"they have no {', '.join(signals)}")
    added = {
        name: spare.latest(name, main.time)
        if is_command or name == "quat_xyzw"
        else interpolate(main.time, spare.time, spare[name])
        for name in signals
    }
    return replace(main, signals=main.signals | added)


def covers(channel: Channel, other: Channel, share: float = _COVERAGE) -> bool:
    """Whether it has a recent sample for most of the other's."""
    return bool((_age(channel, other.time[:: max(len(other) // 10_000, 1)]) < _RECENT_S).mean() >= share)


def _age(channel: Channel, time: np.ndarray) -> np.ndarray:
    return np.abs(time - channel.time[np.maximum(np.searchsorted(channel.time, time, "right") - 1, 0)])
