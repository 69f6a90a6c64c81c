"""Ground friction: the force on feet that slide, or a bound from the force on feet that hold."""

import numpy as np
from scipy import ndimage

from analysis.identify.equations import Equations
from twin import frames
from twin.parameters import Estimate

_LEAST_LOAD = 0.1
"""Of the robot's weight. Lighter forces are lost in the model's error."""
_SLIDING_MS = 0.12
"""A soft foot creeps and the measured velocity errs by less than this."""
_STEEPEST = 0.4
"""A foot that rises or sinks faster than this, for its speed, is landing or leaving."""
_NEAR_S, _PLANAR_M = 0.4, 0.003
_LEAST_SLIDES = 4
_FLOOR, _MOST_SCATTER = 0.025, 0.1
_LEAST_STEPS, _HELD_QUANTILE = 10, 0.8
_BOUND_MARGIN = 0.65
"""For slopes, edges, and a grip at rest that is better than in a slide."""
_ALONG_TIME = [[0, 1, 0]] * 3
_NOTE = "Too few feet slid, so this is only a lower bound: record hard starts, stops and turns on this ground."


def fit_friction(equations: Equations, foot_force: np.ndarray) -> Estimate:
    """`foot_force` is in the base frame, and may be off by a factor near 1."""
    world_from_base = equations.state.world_from_base[:, None]
    force, velocity = (
        frames.rotate(world_from_base, foot_force),
        frames.rotate(world_from_base, _sole_velocity(equations)),
    )
    loaded = equations.usable[:, None] & (force[..., 2] > _LEAST_LOAD * equations.robot.mass * frames.GRAVITY)
    loaded = ndimage.binary_erosion(loaded, np.ones((3, 1)))
    speed = np.linalg.norm(velocity, axis=-1)
    holding = loaded & (speed < _SLIDING_MS)
    steps, count = ndimage.label(holding, _ALONG_TIME)
    if count < _LEAST_STEPS:
        return Estimate.unknown(1, "The robot took too few steps: record it walking.")
    # Each step counts once, so that a knee that rests on an edge for a second cannot set the bound.
    demand = ndimage.median_filter(np.linalg.norm(force[..., :2], axis=-1) / force[..., 2].clip(1e-9), (5, 1))
    held = np.quantile(ndimage.maximum(demand, steps, np.arange(1, count + 1)), _HELD_QUANTILE)

    # The last moments of a skid are blurred with the grip that ends it.
    moving = loaded & (ndimage.minimum_filter1d(speed, 3, axis=0) > np.maximum(_SLIDING_MS, speed / 2))
    normal = _ground_normals(equations, holding, moving.any(1))[:, None]
    pressing, rising = np.sum(force * normal, -1), np.sum(velocity * normal, -1)
    along = velocity - rising[..., None] * normal
    against = -np.sum(force * along, -1) / np.linalg.norm(along, axis=-1).clip(1e-9)
    slides, count = ndimage.label(moving & (np.abs(rising) < _STEEPEST * speed) & (against > 0), _ALONG_TIME)
    if count >= _LEAST_SLIDES:
        ratio = against / pressing.clip(1e-9)
        index = np.arange(1, count + 1)
        each, weight = np.array(ndimage.median(ratio, slides, index)), np.sqrt(np.bincount(slides.ravel())[1:])
        value = float(np.quantile(each, 0.5, weights=weight, method="inverted_cdf"))
        std = 1.25 * 1.4826 * np.median(np.abs(each - value)) * np.linalg.norm(weight) / weight.sum() * (1 + 4 / count)
        # Feet that seem to slide under less force than others hold did not slide.
        if value > _BOUND_MARGIN * held and std < _MOST_SCATTER:
            return Estimate.normal(value, np.hypot(std, _FLOOR * value))
    return Estimate(np.array([np.nan]), np.array([_BOUND_MARGIN * held]), np.array([np.nan]), _NOTE)


def _ground_normals(equations: Equations, holding: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """[n, 3]: of the plane through the footholds around each wanted moment. Where they lie on steps, it is level."""
    soles, normals = equations.state.to_world(equations.soles.foot), np.tile([0.0, 0, 1], (len(wanted), 1))
    for row in np.flatnonzero(wanted):
        near = slice(*np.searchsorted(equations.time, equations.time[row] + np.array([-_NEAR_S, _NEAR_S])))
        points = soles[near][holding[near]]
        if holding[near].any(0).all():
            variance, axes = np.linalg.eigh(np.cov(points.T))
            if variance[0] < _PLANAR_M**2:
                normals[row] = axes[:, 0] * np.sign(axes[2, 0])
    return normals


def _sole_velocity(equations: Equations) -> np.ndarray:
    """[n, 4, 3] in the base frame: of the point of each foot that touches the ground, so rolling does not count."""
    soles, rates = equations.soles, equations.rates
    by_joints = frames.rotate(soles.jacobian, rates.joint_velocity.reshape(-1, 4, 3))
    return by_joints + equations.state.velocity[:, None] + np.cross(rates.angular_velocity[:, None], soles.foot)
