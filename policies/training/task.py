"""The parkour task for one worker's robots: commands, observations, rewards and episodes."""

from dataclasses import dataclass

import numpy as np

from policies.depth import prepare_depth, view_of
from policies.observation import History, ObservationBuilder
from policies.pie import layout
from policies.pie.layout import FRAME_STEPS, MAX_SPEED, MAX_YAW_RATE, PERIOD_S, PROFILE_X, TRUTH
from policies.training import rewards
from policies.training.camera import LENS, photograph
from policies.training.curriculum import KINDS, MOST_BOXES, Curriculum
from policies.training.lanes import Lane
from policies.training.randomization import draw_robots, favour_unfamiliar
from policies.training.recipe import Recipe
from policies.training.world import World
from twin import frames, scan
from twin.controller import Sensors, sense
from twin.parameters import nominal
from twin.ranges import parse_ranges
from twin.robot import load_robot

Arrays = dict[str, np.ndarray]
ENDINGS = ("finished", "fell", "touched", "stalled")
_CELLS = np.vstack([scan.DEFAULT_GRID, scan.grid(PROFILE_X, np.zeros(1))])
_AROUND_FOOT = np.array([[0, 0], [-0.03, 0], [0.03, 0]])
_UNDER_BASE, _UNDERWAY, _NEAR = np.searchsorted(PROFILE_X, [0, 0.7, 1.2])
_STALL_S, _OPEN_GROUND_S, _LANE_S = 1.6, 9.0, 25.0
_PUSH_MS, _PUSH_EVERY_S = 0.4, 5.0
_FAILURE_COST = 2.0


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    frontier: list[float]
    field: list[Lane]
    """Obstacles from recordings, to mix in."""
    draws_frames: bool
    """Otherwise the learner does, from `Shots`."""
    seed: tuple[int, ...]

    @property
    def most_boxes(self) -> int:
        return max([MOST_BOXES, *(len(lane.scene) for lane in self.field)])

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one robot's share of the arrays that pass between the task and the learner."""
        shots = {"eye": (3,), "axes": (3, 3), "boxes": (self.most_boxes + 4, 15), "lens": (len(LENS),)}
        return ({"frame": layout.IMAGE} if self.draws_frames else dict(shots)) | {
            "action": (12,),
            "observation": (layout.OBSERVATION,),
            "history": (layout.HISTORY, layout.OBSERVATION),
            "truth": (layout.TRUTH_SIZE,),
            "fresh": (),
            "outcome": (4,),
        }


class Task:
    """Reads `action` from the shared arrays and writes the rest. `outcome` is reward, running, failed and finished.

    Episodes begin only on a step that takes in a frame, as on the robot. A robot that has ended idles until then.
    """

    def __init__(self, setup: Setup, shared: Arrays, worker: int) -> None:
        self.setup, self.shared, self.paper = setup, shared, setup.recipe.preset == "paper"
        self.rng, count = np.random.default_rng([*setup.seed, worker]), len(shared["action"])
        self.robot, manifest = load_robot(layout.ROBOT), layout.training_manifest()
        self.builder = builder = ObservationBuilder(manifest, self.robot.joints)
        self.ranges, self.nominal = parse_ranges(setup.recipe.ranges, "The recipe"), nominal(self.robot)
        self.familiar = parse_ranges(setup.recipe.familiar, "The recipe")
        gains, pose = (builder.per_joint(manifest.kp), builder.per_joint(manifest.kd)), builder.target(np.zeros(12))
        timing = layout.PHYSICS_DT, PERIOD_S
        self.world = World(self.robot, count, gains, pose, timing, setup.most_boxes, self.rng, bool(setup.field))
        self.curriculum = Curriculum(setup.frontier, count, setup.field, self.rng)
        self.history = History(count, layout.HISTORY, (layout.OBSERVATION,))
        self.actions, self.air_time = np.zeros((3, count, 12), np.float32), np.zeros((count, 4))
        self.time, self.next_command_at, self.speed, self.turn, self.scan_shift = np.zeros((5, count))
        self.running, self.on_lane = np.zeros((2, count), bool)
        self.steps, self.camera_on = 0, False
        self.endings, self.attempts = np.zeros(len(ENDINGS)), np.zeros((2, len(KINDS)))
        self._restart()
        self._observe()

    def step(self, strictness: float) -> None:
        world, speed_before = self.world, self.world.state.joint_velocity
        self.actions = np.concatenate([self.builder.clip_action(self.shared["action"])[None], self.actions[:2]])
        world.step(self.builder.target(self.actions[0]))
        self.time += PERIOD_S
        self.steps += 1
        self._survey()
        step = self._describe((world.state.joint_velocity - speed_before) / PERIOD_S)
        self.air_time = (self.air_time + PERIOD_S) * ~step.contact
        running, (failed, finished) = self.running.copy(), self._end_episodes(strictness)
        if self.paper:
            reward = PERIOD_S * rewards.paper_reward(step)
        else:
            reward = PERIOD_S * rewards.parkour_reward(step, self.robot, PERIOD_S, strictness) - _FAILURE_COST * failed
        self.shared["outcome"][:] = np.stack([reward, running, failed, finished], 1)
        if self.steps % FRAME_STEPS == 0:
            self._restart()
        self._observe()

    def start_camera(self) -> None:
        self.camera_on = True
        self.shared["fresh"][:] = True
        self._look()

    def report(self) -> Arrays:
        """The counts are those since the last report."""
        report = {"frontier": self.curriculum.frontier, "endings": self.endings, "attempts": self.attempts}
        report["failure"] = self.curriculum.failure
        self.endings, self.attempts = np.zeros_like(self.endings), np.zeros_like(self.attempts)
        return report

    def _restart(self) -> None:
        self.shared["fresh"][:] = ~self.running
        if len(ids := np.flatnonzero(~self.running)):
            lanes = [self.curriculum.lane(robot) for robot in ids.tolist()]
            robots = draw_robots(self.ranges, self.nominal, len(ids), self.rng)
            favour_unfamiliar(robots, self.ranges, self.familiar, self.rng)
            self.world.reset(ids, lanes, robots)
            self.history.reset(ids)
            self.actions[:, ids] = self.air_time[ids] = self.time[ids] = self.next_command_at[ids] = 0
            self.running[ids], self.on_lane[ids] = True, [bool(lane.goals) for lane in lanes]
            self.scan_shift[ids] = self.rng.uniform(-0.02, 0.02, len(ids))
            self._survey()
        self._command()
        if not self.paper:
            pushed = self.rng.random(len(self.time)) < FRAME_STEPS * PERIOD_S / _PUSH_EVERY_S
            push = self.rng.uniform(-_PUSH_MS, _PUSH_MS, (pushed.sum(), 2)) * np.where(self.near[pushed, None], 0.3, 1)
            self.world.simulator.batch.qvel[pushed, :2] += push

    def _command(self) -> None:
        """Operators change their minds every few seconds, but not in the middle of a jump."""
        ids = np.flatnonzero((self.time >= self.next_command_at) & ~(self.underway & self.on_lane & (self.time > 0)))
        uniform, on_lane, count = self.rng.uniform, self.on_lane[ids], len(ids)
        stops = uniform(size=count) < np.where(on_lane, 0.08, 0.2)
        slow = uniform(size=count) < np.where(on_lane, 0.1, 1)
        speed = uniform(np.where(slow, 0.3 * on_lane, 0.8), MAX_SPEED)
        self.speed[ids] = speed * ~stops * (speed > 0.2)
        self.turn[ids] = uniform(-MAX_YAW_RATE, MAX_YAW_RATE, count) * ~stops * (uniform(size=count) < 0.7)
        self.next_command_at[ids] = self.time[ids] + np.where(stops & on_lane, 0.4, 1) * uniform(2, 5, count)
        self.world.aim_y[ids] = uniform(-1, 1, count) * (self.world.half_width[ids] - 0.6).clip(0, 0.7)

    def _commands(self, steering: np.ndarray) -> np.ndarray:
        turn = np.where(self.on_lane, steering * (self.speed > 0), self.turn)
        return np.stack([self.speed, np.zeros_like(turn), turn], 1)

    def _survey(self) -> None:
        """One cast for the height map, the profile and the ground about each foot."""
        state, cells = self.world.state, len(_CELLS)
        points, feet = scan.scan_points(state.position, state.world_from_base, _CELLS), state.feet(self.robot)
        points[..., 0] += self.scan_shift[:, None] * (np.arange(cells) >= len(scan.DEFAULT_GRID))
        around = (feet[:, :, None, :2] + _AROUND_FOOT).reshape(len(feet), -1, 2)
        ground = self.world.simulator.ground(np.concatenate([points, around], 1))
        self.heights, under = ground[:, :cells] - state.position[:, 2:], ground[:, cells:].reshape(len(feet), 4, -1)
        self.clearance = scan.foot_clearance(feet, under[..., 0], self.robot.foot_radius)
        self.on_edge = under.min(2) < feet[..., 2] - 0.1
        self.profile = self.heights[:, -len(PROFILE_X) :]
        self.near, self.underway = (
            np.ptp(self.profile[:, :_NEAR], 1) > 0.045,
            np.ptp(self.profile[:, :_UNDERWAY], 1) > 0.25,
        )

    def _describe(self, joint_acceleration: np.ndarray) -> rewards.Step:
        world, state = self.world, self.world.state
        way = np.where(self.on_lane, world.course, world.heading)
        velocity = (world.world_velocity[:, 0] + 1j * world.world_velocity[:, 1]) * np.exp(-1j * way)
        world.watch_progress(velocity.real, self.speed > 0.25)
        return rewards.Step(
            state=state,
            command=self._commands(frames.wrap(way - world.heading).clip(-MAX_YAW_RATE, MAX_YAW_RATE)),
            course_velocity=np.stack([velocity.real, velocity.imag], 1),
            yaw_rate=(state.world_from_base[:, 2] * state.angular_velocity).sum(1),
            joint_acceleration=joint_acceleration,
            actions=self.actions,
            pose_error=state.joint_position - world.default_pose,
            height=-self.profile[:, _UNDER_BASE],
            near=self.near,
            profile=self.profile,
            rising=world.world_velocity[:, 2],
            above_floor=state.position[:, 2] - world.floor,
            touched=world.touched,
            contact=self._contact(),
            air_time=self.air_time,
            on_edge=self.on_edge,
            stalled_s=world.stalled_s,
        )

    def _contact(self) -> np.ndarray:
        return (abs(self.world.state.foot_force).sum(2) > rewards.CONTACT_N) & (self.time[:, None] > 0)

    def _end_episodes(self, strictness: float) -> tuple[np.ndarray, np.ndarray]:
        world, cleared = self.world, self.world.cleared()
        touched = world.touched & (self.rng.random(len(cleared)) < 0.05 + strictness**2)
        out_of_time = self.time > np.where(self.on_lane, _LANE_S, _OPEN_GROUND_S)
        done = out_of_time | (self.on_lane & (cleared == np.isfinite(world.goals).sum(1)))
        endings = np.stack([done, world.lost(), touched, world.stalled_s > _STALL_S]) & self.running
        failed = endings[1] | endings[2] | endings[3]
        if len(ids := np.flatnonzero(endings.any(0))):
            self.endings += endings.sum(1)
            self.attempts += self.curriculum.record(ids, cleared[ids], failed[ids])
            self.running[ids] = False
        return failed, endings[0] & ~failed

    def _observe(self) -> None:
        world, state, shared = self.world, self.world.state, self.shared
        command = self._commands(world.steering())
        shared["observation"][:] = self.builder.build(
            sense(state, world.parameters, self.rng), command, self.actions[0]
        )
        shared["history"][:] = self.history.push(shared["observation"])
        for name, values in self._truth(command).items():
            shared["truth"][:, TRUTH[name]] = values
        if self.camera_on and self.steps % FRAME_STEPS == 0:
            self._look()

    def _truth(self, command: np.ndarray) -> Arrays:
        world, state, p, noise = self.world, self.world.state, self.world.parameters, self.rng.standard_normal
        exact = Sensors(
            state.angular_velocity, -state.world_from_base[:, 2], state.joint_position, state.joint_velocity
        )
        heights = self.heights.clip(*layout.HEIGHT_CLIP_M) - layout.HEIGHT_OFFSET_M
        clearance = self.clearance.clip(*layout.CLEARANCE_CLIP_M)
        body = (
            p["payload_kg"] / 2,
            2 * p["friction"] - 1.5,
            5 * p["motor_strength"] - 5,
            5 * p["kp_factor"] - 5,
            60 * p["action_delay_s"],
            100 * p["armature_kgm2"] - 1,
            100 / p["no_load_speed_rads"] - 3,
            3 / p["stall_torque_factor"] - 1.5,
        )
        off_course = np.stack([state.position[:, 1] / world.half_width, frames.wrap(world.heading - world.course)], 1)
        return {
            "observation": self.builder.build(exact, command, self.actions[0]),
            "velocity": state.velocity,
            "height_map": heights[:, : len(scan.DEFAULT_GRID)],
            "profile": heights[:, len(scan.DEFAULT_GRID) :],
            "foot_clearance": clearance,
            "noisy_velocity": state.velocity + 0.06 * noise(state.velocity.shape),
            "noisy_clearance": clearance + 0.015 * noise(clearance.shape),
            "contact": self._contact(),
            "air_time": 2 * np.minimum(self.air_time, 1),
            "com_shift": 20 * p["torso_com_shift_m"],
            "body": np.stack([values.mean(1) for values in body], 1),
            "off_course": off_course * self.on_lane[:, None],
            "task": np.stack([world.stalled_s, self.near, self.on_lane], 1),
        }

    def _look(self) -> None:
        shots, depth = self.world.shots(), self.builder.manifest.depth
        if self.setup.draws_frames and depth:
            self.shared["frame"][:] = prepare_depth(depth, photograph(shots, view_of(depth), self.rng))
        else:
            for name, values in shots._asdict().items():
                self.shared[name][:] = values
