"""Channels in order of time, finite, and with one sample at a time."""

from dataclasses import replace

import numpy as np

from recorder.session import CHANNELS, Channel, Event
from twin.frames import interpolate

_COVERAGE = 0.8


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
    channel = replace(channel, signals=signals)
    if not usable.all():
        text = f"{(~usable).sum()} samples of {name} are left out: they are not numbers."
        events.append(Event(float(channel.time[np.argmin(usable)]), "left_out", text))
        channel = channel.rows(usable)
    ordered = channel.rows(in_order(channel.time))
    if len(ordered) < 0.99 * len(channel):
        text = f"{len(channel) - len(ordered)} samples of {name} are left out: each repeats another's time."
        events.append(Event(start, "left_out", text))
    return ordered


def without_strays(channel: Channel) -> Channel:
    """Drops samples with no time, and single ones whose time is far from that of both neighbours."""
    time = channel.time
    stray = ~np.isfinite(time)
    if len(time) > 10:
        steps = np.diff(time)
        far = max(1.0, 100 * abs(np.nanmedian(steps)))
        jumps = np.abs(steps) > far
        alone = np.r_[steps[0] < -far, jumps[:-1] & jumps[1:] & (np.abs(time[2:] - time[:-2]) < far), steps[-1] < -far]
        stray |= alone & (alone.mean() < 0.01)
    return channel.rows(~stray) if stray.any() else channel


def completed(channels: dict[str, Channel], events: list[Event]) -> dict[str, Channel]:
    """One channel of each kind: its first source, with what the others add in signals or in time."""
    chosen = {name: channel for name, channel in channels.items() if "/" not in name}
    for name, spare in channels.items():
        kind = name.split("/")[0]
        if kind == name or kind not in chosen:
            continue
        main, usual = chosen[kind], CHANNELS.get(kind, ())
        if covers(spare, main) and kind != "policy":
            lacking = [signal for signal in usual if signal in spare and signal not in main and signal != "tick"]
            added = {signal: _resampled(spare, kind, signal, main.time) for signal in lacking}
            chosen[kind] = replace(main, signals=main.signals | added)
        elif spare.time[-1] < main.time[0] or spare.time[0] > main.time[-1] or not covers(main, spare):
            shared = [key for key in main.signals if key in spare and spare[key].shape[1:] == main[key].shape[1:]]
            if set(usual) & set(main.signals) <= set(shared):
                signals = {key: np.concatenate([main[key], spare[key]]) for key in shared}
                joined = replace(main, time=np.r_[main.time, spare.time], signals=signals)
                chosen[kind] = joined.rows(in_order(joined.time))
            else:
                text = f"{len(spare)} samples of {kind} are left out: their signals differ from those of the rest."
                events.append(Event(float(spare.time[0]), "left_out", text))
    return chosen


def _resampled(channel: Channel, kind: str, signal: str, time: np.ndarray) -> np.ndarray:
    held = kind in ("targets", "operator") or signal == "quat_xyzw"
    return channel.latest(signal, time) if held else interpolate(time, channel.time, channel[signal])


def covers(channel: Channel, other: Channel) -> bool:
    """Whether it has a recent sample for most of the other's."""
    time = other.time[:: max(len(other) // 10_000, 1)]
    age = time - channel.time[np.maximum(np.searchsorted(channel.time, time, "right") - 1, 0)]
    return bool((np.abs(age) < 0.25).mean() >= _COVERAGE)
