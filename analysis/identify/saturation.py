"""The fall of a motor's torque with speed, from the moments when it gave less than its law asked for."""

import numpy as np
from scipy import ndimage

from analysis.identify.drive import Drive
from analysis.identify.excerpt import Excerpt
from analysis.identify.regression import KINDS, Term, independent, solve, summarise
from twin.parameters import Estimate
from twin.robot import Robot

_SMOOTHING_S = 0.0015
_LEAST_SHORTFALL = 0.04
"""Of the torque limit."""
_LEAST_PACE = 0.25
"""Of the speed limit. A shortfall at a crawl has another cause."""
_LEAST_SATURATED_S = 0.012
_FLOOR = {"no_load_speed_rads": 0.005, "stall_torque_factor": 0.015}
_NOTE = "Only a lower bound where no motor reached its torque-speed line: record a jump, a high step or a sprint."


def fit_saturation(
    excerpt: Excerpt, torque: np.ndarray, drive: Drive, robot: Robot, rng: np.random.Generator
) -> dict[str, Estimate]:
    """The same joint of all four legs shares one line."""
    average = excerpt.average(_SMOOTHING_S, excerpt.dt)
    asked, speed = average(drive.asked), average(excerpt.velocity)
    # In the direction that the motor pushes, and as shares of its limits.
    direction = np.sign(asked)
    given = direction * average(torque + drive.lag_s * excerpt.rate(torque)) / robot.torque_limit
    asked, pace = direction * asked / robot.torque_limit, direction * speed / robot.speed_limit
    # Just when a new target arrives is uncertain, and so is the torque asked for around then.
    arriving = np.diff(excerpt.commands.rows_at(excerpt.time - drive.target_delay_s), prepend=0) != 0
    stepping = arriving & (np.abs(np.diff(drive.asked, axis=0, prepend=0)) > _LEAST_SHORTFALL * robot.torque_limit).T
    calm = ~ndimage.maximum_filter1d(stepping.T, 2 * round(max(0.004 / excerpt.dt, 1)) + 1, axis=0)
    usable = average.within(excerpt.usable)[:, None]
    noise = 1.4826 * np.median(np.abs(asked - given), axis=0)
    short = asked - given > np.maximum(_LEAST_SHORTFALL, 6 * noise) + 0.05 * asked
    saturated = usable & calm & short & (pace > _LEAST_PACE) & (given < 0.95)

    driving = np.where(usable & (given > np.maximum(_LEAST_SHORTFALL, 6 * noise)), pace, 0)
    bound = np.tile(np.sort(driving.reshape(-1, 3), axis=0)[-3], 4) * robot.speed_limit
    unknown = np.full(12, np.nan)
    estimates = {
        "no_load_speed_rads": Estimate(unknown, np.where(bound > 1, bound, np.nan), unknown, _NOTE),
        "stall_torque_factor": Estimate.unknown(12, _NOTE.replace("Only a lower bound", "Unknown")),
    }
    seen = saturated.reshape(-1, 3).sum(0) >= max(_LEAST_SATURATED_S / excerpt.dt, 6)
    if not seen.any():
        return estimates
    rows = saturated.any(1)
    kinds = np.broadcast_to(KINDS, (rows.sum(), 12, 3))
    terms = {
        "stall": Term(kinds, 2, 1 + independent(0.5, 3), least=1),
        "slope": Term(-pace[rows, :, None] * kinds, 1.5, 1 + independent(0.5, 3)),
    }
    drawn = solve(excerpt.time[rows], given[rows], saturated[rows] * 1.0, terms).draw(1000, rng)
    falling = np.tile(seen & (np.quantile(drawn["slope"], 0.01, axis=0) > 0), 4)
    values = {
        "no_load_speed_rads": np.tile(drawn["stall"] / drawn["slope"], 4) * robot.speed_limit,
        "stall_torque_factor": np.tile(drawn["stall"], 4),
    }
    for name, rest in estimates.items():
        found = summarise(name, values[name], _FLOOR[name] * values[name][0], rng)
        value, low, high = np.where(falling, [found.value, found.low, found.high], [rest.value, rest.low, rest.high])
        estimates[name] = Estimate(value, low, high, "" if falling.all() else rest.note)
    return estimates
