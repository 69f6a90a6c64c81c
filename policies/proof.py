"""Proves a manifest against the exporter's trace, part by part, and names the first that differs."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from policies.depth import depth_input, frames_kept, prepare_depth, ray_lengths
from policies.manifest import DepthInput, Manifest, Observation
from policies.mismatch import explain
from policies.network import Tensors
from policies.observation import (
    ObservationBuilder,
    component_names,
    history_slots,
    moved_terms,
    observation_inputs,
    window_length,
)
from policies.trace import Trace
from policies.variants import closest_depth, history_variants
from policies.wiring import Wiring
from recorder.errors import InputError

_SAME = 1e-4
_SAME_OUTPUT = 5e-4
"""Rounding differs between runtimes, and builds up in a memory."""


@dataclass(frozen=True)
class Passed:
    part: str
    evidence: str


Stage = Generator[Passed, None, Tensors]
"""Gives the tensors that the next stage goes on with."""


class Differs(InputError):
    def __init__(self, field: str, evidence: str) -> None:
        super().__init__(f"{field} is wrong: {evidence}.")
        self.field = field


def prove(wiring: Wiring, trace: Trace) -> Iterator[Passed]:
    """Raises `Differs` at the first part that does."""
    manifest = wiring.manifest
    if abs(manifest.rate_hz * trace.period_s - 1) > 1e-3:
        raise Differs(
            "rate_hz", f"the simulator steps the policy at {1 / trace.period_s:g} Hz, not {manifest.rate_hz:g}"
        )
    yield Passed("rate_hz", f"{manifest.rate_hz:g} Hz")
    for name, size in (entry for network in wiring.networks for entry in network.inputs.items()):
        if name not in trace.inputs or trace.inputs[name].shape[1] != size:
            raise InputError(f"The trace is of another network: it has no input {name!r} of {size} values.")
    if manifest.action.output != "action":
        raise Differs("action.output", f"the simulator was driven by 'action', not {manifest.action.output!r}")
    builder = ObservationBuilder(manifest, trace.joints)
    action = builder.clip_action(trace.outputs["action"])
    inputs = yield from _prove_observation(builder, trace, action)
    new_frame = np.zeros(len(action), bool)
    if manifest.depth:
        new_frame = _intake(manifest.depth, trace)
        inputs |= yield from _prove_depth(manifest, trace, new_frame)
    outputs = yield from _prove_network(wiring, trace, inputs, new_frame)
    yield from _prove_drives(builder, trace, action)
    if "velocity" in (estimates := wiring.estimates(outputs)):
        yield prove_velocity(estimates["velocity"], trace.velocity)


def _windows(samples: np.ndarray, length: int) -> np.ndarray:
    """For each sample, the last `length` up to it. Those from before the trace are NaN."""
    padded = np.concatenate([np.full((length - 1, *samples.shape[1:]), np.nan, samples.dtype), samples])
    return np.moveaxis(sliding_window_view(padded, length, 0), -1, 1)


def _error(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Relative where values are large, and zero where ours are unknown."""
    return np.nan_to_num(abs(ours - theirs) / np.maximum(abs(theirs), 1))


def _filled(ours: Tensors, trace: Trace) -> Tensors:
    return {name: np.where(np.isnan(values), trace.inputs[name], values) for name, values in ours.items()}


def _prove_observation(builder: ObservationBuilder, trace: Trace, action: np.ndarray) -> Stage:
    manifest, layout = builder.manifest, builder.manifest.observation
    rebuilt = builder.build(trace.sensors, trace.command, np.vstack([np.full(12, np.nan), action[:-1]]), trace.step)

    def inputs(layout: Observation) -> Tensors:
        return observation_inputs(layout, _windows(rebuilt, window_length(layout)))

    def wrong_share(layout: Observation) -> float:
        ours = inputs(layout)[layout.input]
        return float((_error(ours, trace.inputs[layout.input]) > _SAME).sum() / np.isfinite(ours).sum())

    layouts = [("", layout), *((text, changed.observation) for text, changed in history_variants(manifest))]
    text, best = min(layouts, key=lambda entry: wrong_share(entry[1]))
    clearly_better = wrong_share(best) < wrong_share(layout) - 0.3 or (text and not wrong_share(best))
    found, expected = _one_per_step(best if clearly_better else layout, trace, rebuilt)
    _prove_terms(builder, found[2:], expected[2:])
    if wrong_share(layout):
        raise Differs(
            "observation.history", f"the trace has {text}" if text else "it is no usual window of observations"
        )
    _prove_start(layout, trace)
    error = max(_error(values, trace.inputs[name]).max() for name, values in inputs(layout).items())
    yield Passed(
        "observation", f"{len(layout.terms)} terms and a history of {layout.history.length}, within {error:.0e}"
    )
    return _filled(inputs(layout), trace)


def _one_per_step(layout: Observation, trace: Trace, rebuilt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The trace's observations beside ours."""
    if layout.current_input:
        return trace.inputs[layout.current_input], rebuilt
    newest = history_slots(layout, trace.inputs[layout.input])[:, -1]
    return (newest, rebuilt) if layout.history.includes_current else (newest[1:], rebuilt[:-1])


def _prove_terms(builder: ObservationBuilder, found: np.ndarray, expected: np.ndarray) -> None:
    manifest = builder.manifest
    for term, place in manifest.observation.layout:
        wrong = _error(expected[:, place], found[:, place]) > _SAME
        if not wrong.any():
            continue
        if moved := moved_terms(manifest.observation, found, expected):
            raise Differs("the order of observation.terms", f"in the trace, {', '.join(moved)}")
        scale = np.where(builder.scale[place] == 0, 1, builder.scale[place])
        mismatch = explain(found[:, place] / scale, expected[:, place] / scale, _SAME)
        details = "; ".join(mismatch.details(component_names(term, manifest.joints))[:4])
        field = f"the term {term.name}"
        if term.name.startswith("joint") and mismatch.kind == "order":
            field = "the order of joints"
        elif term.name == "joint_position" and mismatch.kind == "offset":
            field = "default_pose"
        elif mismatch.kind in {"scale", "sign"}:
            field = f"the scale of {term.name}"
        elif np.ptp(limit := np.minimum(abs(found), abs(expected))[:, place][wrong]) < _SAME and wrong.mean() < 1:
            field = "action.clip" if term.name == "last_action" else "observation.clip"
            details = f"only one of the two stops at {limit[0]:.3g}"
        raise Differs(field, f"{term.name} in the trace is not what the manifest gives: {details}")


def _prove_start(layout: Observation, trace: Trace) -> None:
    """Possible only where the trace begins with an episode."""
    if layout.history.length > 3 and trace.step[0] <= 1:
        oldest = history_slots(layout, trace.inputs[layout.input])[0, :2]
        start = "first" if oldest.any() else "zeros"
        if start != layout.history.start and (oldest[0] == oldest[1]).all():
            raise Differs("observation.history", f"the trace has observation.history.start: {start}")


def _intake(depth: DepthInput, trace: Trace) -> np.ndarray:
    changed = trace.looked[1:] if trace.looked.any() else np.diff(trace.inputs[depth.input], axis=0).any(1)
    taken = np.flatnonzero(changed) + 1
    if len(taken) < 2 + frames_kept(depth):
        raise InputError("The depth image hardly changes in the trace. Export again with the robot walking.")
    if np.diff(taken).min() != depth.every_steps:
        raise Differs("depth.every_steps", f"the trace takes in a frame every {np.diff(taken).min()} steps")
    return (np.arange(len(trace.step)) - taken[0]) % depth.every_steps == 0


def _prove_depth(manifest: Manifest, trace: Trace, new_frame: np.ndarray) -> Stage:
    depth, raw = manifest.depth, trace.raw_depth
    assert depth and raw is not None
    if depth.rendered and depth.rendered.shape != raw.shape[1:]:
        raise Differs("depth.rendered", "the trace's images are {} high and {} wide".format(*raw.shape[1:]))
    raw = raw[new_frame] / (ray_lengths(depth, raw.shape[1:]) if trace.along_ray else 1)
    theirs = trace.inputs[depth.input][new_frame]

    def prepared(depth: DepthInput, count: int = len(raw)) -> np.ndarray:
        return depth_input(depth, _windows(prepare_depth(depth, raw[:count]), frames_kept(depth)))

    def misfit(depth: DepthInput) -> float:
        ours = prepared(depth, frames_kept(depth) + 2)
        return float(np.nanmean(abs(ours - theirs[: len(ours)])))

    if (error := _error(prepared(depth), theirs).max()) > _SAME:
        text, best = closest_depth(manifest, misfit)
        evidence = f"the prepared image differs from the trace's by up to {error:.2g}"
        if misfit(best) < 0.7 * misfit(depth):
            outcome = "matches" if misfit(best) < _SAME / 10 else "comes closer"
            raise Differs(text.split(":")[0], f"{evidence}. It {outcome} with {text}")
        raise Differs("depth", f"{evidence}. Compare each step in docs/manifest.md with your code")
    yield Passed("depth", f"{len(raw)} frames, one every {depth.every_steps} steps, within {error:.0e}")
    held = np.concatenate([np.full_like(theirs[:1], np.nan), prepared(depth)])[np.cumsum(new_frame)]
    return _filled({depth.input: held}, trace)


def _prove_network(wiring: Wiring, trace: Trace, inputs: Tensors, new_frame: np.ndarray) -> Stage:
    """On our own inputs and our own memory, which starts as the trace's does."""
    carried, steps = wiring.start(1), []
    for key in carried:
        role, name = key.split("/", 1)
        carried[key] = carried[key] if role == "held" else trace.inputs[name][:1]
    for step, new in enumerate(new_frame):
        outputs, carried = wiring.run({n: v[step, None] for n, v in inputs.items()}, carried, new or not step)
        steps.append(outputs)
    ours = {name: np.concatenate([outputs[name] for outputs in steps]) for name in steps[0]}
    errors = {}
    for name in (name for name in ours if name in trace.outputs):
        if ours[name].shape != trace.outputs[name].shape or not np.isfinite(ours[name]).all():
            raise Differs("network", f"on the same inputs, {name!r} holds NaN, or is of another size than the trace's")
        errors[name] = _error(ours[name], trace.outputs[name]).max(1)
    name = min(errors, key=lambda name: np.append(errors[name] > _SAME_OUTPUT, True).argmax())
    if (errors[name] > _SAME_OUTPUT).any():
        step = int((errors[name] > _SAME_OUTPUT).argmax())
        field = "memory" if step and wiring.manifest.memory else "network"
        raise Differs(field, f"on the same inputs, {name!r} is {errors[name][step]:.2g} off the trace's at step {step}")
    yield Passed(
        "network", f"{len(errors)} outputs over {len(steps)} steps, within {max(map(max, errors.values())):.0e}"
    )
    return ours


def _prove_drives(builder: ObservationBuilder, trace: Trace, action: np.ndarray) -> Iterator[Passed]:
    """The simulator's torques give the gains, the default pose and the action scale that it really used."""
    if trace.drive is None:
        yield Passed("drives", "not in the trace: check kp, kd and action.scale yourself")
        return
    found, manifest = np.zeros((4, 12)), builder.manifest
    for joint, (angle, rate, torque) in enumerate(trace.drive.astype(float).T[builder.to_network]):
        free = abs(torque) < 0.999 * abs(torque).max()
        terms = np.column_stack([-angle, -rate, np.ones_like(angle), action[:, joint]])
        (kp, kd, pose, scale), *_ = np.linalg.lstsq(terms[free], torque[free])
        if free.sum() < 10 or abs(terms @ [kp, kd, pose, scale] - torque)[free].max() > 0.01:
            evidence = f"the torque of {manifest.joints[joint]} is no PD law on its own action"
            raise Differs(
                "action", f"{evidence}. Check its order, action.clip, and that the trace has no delay or filter"
            )
        found[:, joint] = kp, kd, pose / kp, scale / kp
    given = {
        "kp": manifest.kp,
        "kd": manifest.kd,
        "default_pose": manifest.default_pose,
        "action.scale": manifest.action.scale,
    }
    for (field, value), values in zip(given.items(), found, strict=True):
        if not np.allclose(values, value, 2e-3, 2e-4):
            hint = ". If the trace's motors were randomized, export without" if field in {"kp", "kd"} else ""
            raise Differs(field, f"the simulator's torques show {(values.round(4) + 0).tolist()}{hint}")
    yield Passed("drives", "the simulator's torques give kp, kd, default_pose and action.scale")


def prove_velocity(estimated: np.ndarray, true: np.ndarray) -> Passed:
    """An estimate is never exact, but one that is twice the truth has the wrong scale."""
    error, speed = (np.sqrt(np.mean(np.sum(values**2, -1))) for values in (estimated - true, true))
    factor = np.sum(estimated * true) / max(np.sum(estimated**2), 1e-12)
    left = np.sqrt(np.mean(np.sum((factor * estimated - true) ** 2, -1)))
    if speed > 0.2 and left < 0.6 * error and not 0.65 < factor < 1.5:
        raise Differs("the scale of estimates.velocity", f"the true velocity is {factor:.2g} times the estimate")
    return Passed("estimates.velocity", f"{error:.2f} m/s off the true velocity, at {speed:.2f} m/s")
