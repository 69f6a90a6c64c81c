"""Masses, motor strength and the joints' losses of a robot on the ground, by regression on its equations of motion.

The reported torque is the outcome and every coefficient is divided by the motor strength, so that noise in the torque
cannot pull the fit towards zero.
"""

from dataclasses import dataclass

import numpy as np

from analysis.identify.drive import delay_estimate
from analysis.identify.equations import Equations, leg_bodies
from analysis.identify.excerpt import Excerpt
from analysis.identify.regression import KINDS, Fit, Term, alike, differ, independent, one_each, solve, summarise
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
_EFFORT_PRIORS = {
    "scale": (1, 0.5),
    "links": (0, LINK_MASS_STD),
    "link_centres": (0, 0.015),
    "link_inertias": (0, 0.03),
    "imu_shift": (0, 0.005),
}
_TORSO_STD = np.array([10, 1, 1, 1, *[0.05] * 6])
_SCALE_FLOOR = 0.008
"""The scale rests on small terms, such as a leg's centrifugal torque, which a steady gait hardly tells from others."""
_FLOOR: dict[str, float | np.ndarray] = {
    "motor_strength": 0.003,
    "payload_kg": 0.02,
    "torso_com_shift_m": 0.0005,
    "armature_kgm2": 8e-5,
    "joint_friction_nm": 0.007,
    "joint_damping_nms": np.tile([0.005, 0.0012, 0.0012], 4),
}
_FLOOR_PERIOD_S = 0.00125
"""The floors are the model error that no residual shows. In a slower log than this, they grow with the period."""
_FLOOR_WITHOUT_TORQUE = {"armature_kgm2": 0.001, "joint_friction_nm": 0.07}
_SAME_STRENGTH, _PLAINLY_BETTER = 0.05, 0.8
_WITHOUT_MEAN = np.eye(12) - 1 / 12
_UNWEIGHED = "Strength and mass share one scale: weigh the robot and give --mass to narrow both."


@dataclass(frozen=True)
class Body:
    estimates: dict[str, Estimate]
    foot_force: np.ndarray
    """[n, 4, 3] in the base frame at the equations' times, divided by the motor strength."""


def fit_body(equations: Equations, mass_kg: float | None, rng: np.random.Generator) -> Body:
    excerpt, fine = equations.excerpt, equations.fine
    weighing = None if mass_kg is None else (_weighing(equations.robot, mass_kg), WEIGHING_STD_KG)
    joint, base = _terms(equations)
    terms: dict[str, Term] = {}

    def solved(torque: np.ndarray, changed: dict[str, Term]) -> Fit:
        joint.update(changed)
        for name, term in changed.items():
            terms[name] = term._replace(columns=equations.rows(term.columns, base.get(name, 0)))
        outcome = equations.rows(fine(torque)[..., None])[..., 0]
        return solve(equations.time[equations.average.centres], outcome, equations.weight, terms, weighing)

    delay, changed = 0.0, dict(joint)
    for _ in range(3 if excerpt.torque is None else 1):
        torque, later = _torque(excerpt, delay)
        loaded = fine(np.abs(torque) * equations.direction)[..., None] * KINDS
        changed["later"] = Term(fine(later)[..., None], 0, independent(0.02))
        changed["load_friction"] = Term(loaded, 0, 0.05**2 + independent(0.01, 3))
        fit, changed = solved(torque, changed), {}
        delay += float(fit["later"][0])
    # A weak motor is rare, and a strength for each joint invites bias: keep those only if they plainly fit better.
    uneven = solved(torque, {"uneven": Term(-one_each(fine(torque)) @ _WITHOUT_MEAN, 0, independent(0.1, 12))})
    better = np.min(uneven.noise[12:] / fit.noise[12:]) < _PLAINLY_BETTER
    if better and differ(uneven.draw(200, rng)["uneven"], _SAME_STRENGTH):
        fit = uneven
    surplus = fine(torque) - sum(joint[name].columns @ fit[name] for name in fit.places)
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
    joint = {
        name: Term(one_each(unit), *JOINT_PRIORS[name], least=0)
        for name, unit in zip(JOINT_PRIORS, per_unit, strict=True)
    }
    # Grease and play make friction turn round later than the joint does, and a simulator's soft friction sooner.
    turning = equations.fine(equations.excerpt.rate(equations.direction))
    joint["friction_lead"] = Term(one_each(turning), 0, alike(0.003, 0.001, 0.0005))
    # At a crawl, real friction may be higher or lower than at speed.
    crawling = equations.fine(equations.direction * np.exp(-equations.pace))
    joint["crawl_friction"] = Term(one_each(crawling), 0, alike(0.3, 0.1, 0.1))
    joint["zero"] = Term(one_each(np.ones_like(rates.joint_velocity)), 0, independent(0.05, 12))
    joint["torso"] = Term(np.zeros((len(equations.time), 12, 10)), 0, independent(_TORSO_STD, 10))
    base = {"torso": equations.torso_wrench()}
    for name, effort in equations.efforts().items():
        mean, std = _EFFORT_PRIORS[name]
        joint[name], base[name] = Term(effort[:, 6:], mean, independent(std, effort.shape[-1])), effort[:, :6]
    spare = equations.fine(_torque(equations.excerpt, 0)[0]) - joint["scale"].columns[..., 0]
    joint["offset"] = Term(np.zeros((len(spare), 12, 12)), 0, independent(equations.offset_std, 12))
    return joint, base | {"offset": equations.offset_wrench(spare)}


def _weighing(robot: Robot, mass_kg: float) -> dict[str, np.ndarray]:
    """The fitted mass minus the weighed one."""
    links = [robot.model.body_mass[bodies].sum() for bodies in leg_bodies(robot)]
    return {"scale": np.array([robot.mass - mass_kg]), "links": np.array(links), "torso": np.eye(10)[0]}


def _estimates(
    fit: Fit, equations: Equations, delay_s: float, weighed: bool, rng: np.random.Generator
) -> dict[str, Estimate]:
    drawn, robot, excerpt = fit.draw(2000, rng), equations.robot, equations.excerpt
    strength = 1 / drawn["scale"]
    stretch = 1 + (0 if weighed else _SCALE_FLOOR) * np.insert(rng.standard_normal(len(strength) - 1), 0, 0)[:, None]
    values = {name: drawn[name] * strength * stretch for name in JOINT_PRIORS}
    payload, moment = drawn["torso"][:, :1] * strength, drawn["torso"][:, 1:4] * strength
    mass, centre = robot.model.body_mass[robot.base_id], robot.model.body_ipos[robot.base_id]
    values |= {"motor_strength": strength * stretch, "payload_kg": (robot.mass + payload) * stretch - robot.mass}
    values["torso_com_shift_m"] = (moment - payload * centre) / (mass + payload)
    if "uneven" in drawn:
        values["motor_strength"] = values["motor_strength"] * (1 + drawn["uneven"] @ _WITHOUT_MEAN)
    floors = {name: floor * max(1, excerpt.dt / _FLOOR_PERIOD_S) for name, floor in _FLOOR.items()}
    notes = {} if weighed else dict.fromkeys(["motor_strength", "payload_kg"], _UNWEIGHED)
    estimates = {}
    if excerpt.torque is None:
        unseen = _FLOOR_WITHOUT_TORQUE | {"joint_damping_nms": COMMANDED_GAIN_STD * np.median(excerpt.kd, 0)}
        floors |= {name: np.hypot(floors[name], floor) for name, floor in unseen.items()}
        notes["motor_strength"] = WITH_KP
        std = np.hypot(drawn["later"].std(), max(0.001, excerpt.dt / 2))
        estimates["action_delay_s"] = delay_estimate(delay_s, std, excerpt.commands)
    for name in values:
        informed = fit.informed(name if name in JOINT_PRIORS else "scale")
        estimates[name] = summarise(name, values[name], floors[name], rng, notes.get(name, ""), informed)
    return estimates
