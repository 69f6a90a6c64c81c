"""Masses, motor strength and the joints' losses of a robot on the ground, by regression on its equations of motion.

The reported torque is the outcome and every coefficient is divided by the motor strength, so that noise in the torque
cannot pull the fit towards zero.
"""

from dataclasses import dataclass

import numpy as np

from analysis.identify.drive import delay_estimate
from analysis.identify.equations import Equations, leg_bodies
from analysis.identify.excerpt import Excerpt
from analysis.identify.regression import Fit, Term, alike, independent, one_each, solve, summarise
from twin.parameters import Estimate
from twin.robot import Robot

LINK_MASS_STD = 0.02
"""How well a model knows its legs' masses. Without a weighing, this alone fixes the scale of strength and payload."""
WEIGHING_STD_KG = 0.05
JOINT_PRIORS = {
    "armature_kgm2": (0.01, alike(0.02, 0.02, 0.003)),
    "joint_friction_nm": (0.2, alike(0.5, 0.3, 0.2)),
    "joint_damping_nms": (0.05, alike(0.3, 0.05, 0.03)),
}
"""Vague, except that the same joint of each leg is much the same."""
COMMANDED_GAIN_STD = 0.1
"""How far a drive's gains may be from the commanded ones, where no torque shows it."""
WITH_KP = "The log has no torques, so this is strength times kp_factor: record the joint torques to tell them apart."
_EFFORT_PRIORS = {"scale": (1, 0.5), "links": (0, LINK_MASS_STD), "imu_shift": (0, 0.005)}
_TORSO_STD = np.array([10, 1, 1, 1, *[0.05] * 6])
_FLOOR = {
    "motor_strength": 0.003,
    "payload_kg": 0.02,
    "torso_com_shift_m": 0.0008,
    "armature_kgm2": 3e-5,
    "joint_friction_nm": 0.004,
    "joint_damping_nms": 0.0007,
}
_UNWEIGHED = "Strength and mass share one scale: weigh the robot and give --mass to narrow both."


@dataclass(frozen=True)
class Body:
    estimates: dict[str, Estimate]
    foot_force: np.ndarray
    """[n, 4, 3] in the base frame at the equations' times, divided by the motor strength."""


def fit_body(equations: Equations, mass_kg: float | None, rng: np.random.Generator) -> Body:
    excerpt, fine = equations.excerpt, equations.fine
    joint, base = _terms(equations)
    terms = {
        name: term._replace(columns=equations.rows(term.columns, base.get(name, 0))) for name, term in joint.items()
    }
    weighing = None if mass_kg is None else (_weighing(equations.robot, mass_kg), WEIGHING_STD_KG)
    delay = 0.0
    for _ in range(3 if excerpt.torque is None else 1):
        torque, later = _torque(excerpt, delay)
        loaded = fine(np.abs(torque) * equations.direction)[..., None] * np.tile(np.eye(3), (4, 1))
        joint["later"] = Term(fine(later)[..., None], 0, independent(0.02))
        joint["load_friction"] = Term(loaded, 0, 0.05**2 + independent(0.01, 3))
        for name in ("later", "load_friction"):
            terms[name] = joint[name]._replace(columns=equations.rows(joint[name].columns))
        outcome = equations.rows(fine(torque)[..., None])[..., 0]
        fit = solve(equations.time[equations.average.centres], outcome, equations.weight, terms, weighing)
        delay += float(fit["later"][0])
    surplus = fine(torque) - sum(term.columns @ fit[name] for name, term in joint.items())
    force = (equations.to_force @ surplus.reshape(-1, 4, 3, 1))[..., 0]
    return Body(_estimates(fit, equations, delay, mass_kg is not None, rng), force)


def _torque(excerpt: Excerpt, delay_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The torque, and what a second more of delay takes from it. For a log without torques, the PD law gives it."""
    if excerpt.torque is not None:
        return excerpt.torque, excerpt.rate(excerpt.torque)
    pulling = excerpt.kp * excerpt.target(delay_s)
    return pulling - excerpt.kp * excerpt.position - excerpt.kd * excerpt.rate(excerpt.position), excerpt.rate(pulling)


def _terms(equations: Equations) -> tuple[dict[str, Term], dict[str, np.ndarray]]:
    """Each term's torque at the joints, [n, 12, size], and for some the wrench on the base, [n, 6, size]."""
    rates = equations.rates
    per_unit = rates.joint_acceleration, equations.fine(equations.direction), rates.joint_velocity
    joint = {name: Term(one_each(unit), *JOINT_PRIORS[name]) for name, unit in zip(JOINT_PRIORS, per_unit, strict=True)}
    joint["zero"] = Term(one_each(np.ones_like(rates.joint_velocity)), 0, independent(0.05, 12))
    joint["torso"] = Term(np.zeros((len(equations.time), 12, 10)), 0, independent(_TORSO_STD, 10))
    base = {"torso": equations.torso_wrench()}
    for name, effort in equations.efforts().items():
        mean, std = _EFFORT_PRIORS[name]
        joint[name], base[name] = Term(effort[:, 6:], mean, independent(std, effort.shape[-1])), effort[:, :6]
    return joint, base


def _weighing(robot: Robot, mass_kg: float) -> dict[str, np.ndarray]:
    """The fitted mass minus the weighed one."""
    links = [robot.model.body_mass[bodies].sum() for bodies in leg_bodies(robot)]
    return {"scale": np.array([robot.mass - mass_kg]), "links": np.array(links), "torso": np.eye(10)[0]}


def _estimates(
    fit: Fit, equations: Equations, delay_s: float, weighed: bool, rng: np.random.Generator
) -> dict[str, Estimate]:
    drawn, robot, excerpt = fit.draw(2000, rng), equations.robot, equations.excerpt
    strength = 1 / drawn["scale"]
    values = {name: drawn[name] * strength for name in JOINT_PRIORS}
    payload, moment = drawn["torso"][:, :1] * strength, drawn["torso"][:, 1:4] * strength
    mass, centre = robot.model.body_mass[robot.base_id], robot.model.body_ipos[robot.base_id]
    values |= {"motor_strength": strength, "payload_kg": payload}
    values["torso_com_shift_m"] = (moment - payload * centre) / (mass + payload)
    floors: dict[str, float | np.ndarray] = dict(_FLOOR)
    notes = {} if weighed else dict.fromkeys(["motor_strength", "payload_kg"], _UNWEIGHED)
    estimates = {}
    if excerpt.torque is None:
        floors["joint_damping_nms"] = COMMANDED_GAIN_STD * np.median(excerpt.kd, 0)
        notes["motor_strength"] = WITH_KP
        std = np.hypot(drawn["later"].std(), max(0.001, excerpt.dt / 2))
        estimates["action_delay_s"] = delay_estimate(delay_s, std, excerpt.commands.from_state_time)
    return estimates | {name: summarise(name, values[name], floors[name], rng, notes.get(name, "")) for name in values}
