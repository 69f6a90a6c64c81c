"""Ranges as text that a trainer takes."""

import numpy as np

from analysis.tuning import isaaclab, legged_gym, mjlab
from analysis.tuning.setup import NOISE_TERMS, UNIFORM_PER_STD, Setup, literal
from recorder.errors import InputError
from twin.ranges import Ranges, plain_ranges, ranges_yaml

TRAINERS = {"yaml": ".yaml", "legged_gym": ".py", "isaaclab": ".py", "mjlab": ".py"}
"""Each format, with the suffix of its file."""
_WRITERS = {"legged_gym": legged_gym.write, "isaaclab": isaaclab.write, "mjlab": mjlab.write}


def write_for(trainer: str, ranges: Ranges, setup: Setup) -> str:
    """Whatever the trainer has no setting for is listed at the end."""
    if trainer not in TRAINERS:
        raise InputError(f"There is no format {trainer!r}. The formats are {', '.join(TRAINERS)}.")
    if setup.fork not in legged_gym.FORKS:
        raise InputError(f"There is no fork {setup.fork!r}. The forks are {', '.join(legged_gym.FORKS)}.")
    if not (0 < setup.physics_dt <= 0.05 and 0 < setup.ground_friction < np.inf):
        raise InputError("The physics step must be above 0 and at most 0.05 s, and the ground's friction above 0.")
    if trainer == "yaml":
        return ranges_yaml(ranges)
    lines, done = _WRITERS[trainer](ranges, setup)
    if noisy := [name for name in NOISE_TERMS if name in ranges]:
        lines += ["", "# Keep the uniform noise on each observation at least this wide, either way, before any scale:"]
        for name in noisy:
            term = NOISE_TERMS[name][trainer != "legged_gym"]
            lines.append(f"#   {term}: {literal(UNIFORM_PER_STD * ranges[name].max())}")
    if rest := {name: pairs for name, pairs in ranges.items() if name not in done and name not in noisy}:
        lines += ["", "# This trainer has no setting for these. They need code of your own:"]
        lines += [f"#   {name}: {literal(np.array(pairs))}" for name, pairs in plain_ranges(rest).items()]
    return "\n".join(lines) + "\n"
