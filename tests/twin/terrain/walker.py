"""A robot that trots along a given line without physics, so that any ground gives a session with known truth."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from recorder.session import Depth, Intrinsics, Session
from twin import frames
from twin.attempts import Attempt
from twin.depth import STOCK_ASPECT, as_d435i, render
from twin.motion.trajectory import Motion
from twin.parameters import batch, nominal, with_values
from twin.robot import load_robot
from twin.scene import Scene
from twin.state import State

ROBOT = load_robot("lite3")
DT, STRIDE_S, DEPTH_HZ, SHAPE = 0.01, 0.4, 10, (120, 212)
CAMERA = {"camera_subpixel_noise_px": 0.08, "camera_hole_share": 0.01, "camera_min_range_m": 0.11}


def slab(x, top, y=(-1.5, 1.5), yaw=0.0, bottom=-1.0):
    return Scene.slab(x, y, (bottom, top), yaw)


def straight(length, speed=1.0):
    return np.outer(np.arange(0, length, speed * DT), [1, 0])


@dataclass
class Walk:
    session: Session
    motion: Motion
    scene: Scene

    @property
    def attempts(self):
        return [Attempt(0, self.motion.time[0], self.motion.time[-1], True)]


def trot(scene, xy):
    """`xy` has the base's place every `DT`."""
    time, way = DT * np.arange(len(xy)), np.gradient(xy, axis=0) @ [1, 1j]
    moving = np.abs(way) > 1e-6
    yaw = np.interp(time, time[moving], np.unwrap(np.angle(way[moving]))) if moving.any() else 0 * time
    stance = (ROBOT.kinematics.feet(ROBOT.stand_pose)[:, :2] @ [1, 1j]) * np.exp(1j * yaw)[:, None] + (xy @ [1, 1j])[
        :, None
    ]
    phase = time[:, None] / STRIDE_S + [0, 0.5, 0.5, 0]
    marks = np.arange(int(phase.max()) + 2)
    feet, under = np.empty((2, len(time), 4, 3))
    for leg, lead in enumerate([0, 0.5, 0.5, 0]):
        holds = _footholds(scene, np.interp((marks + 0.25 - lead) * STRIDE_S, time, stance[:, leg]))
        step, swing = phase[:, leg].astype(int), np.clip(2 * (phase[:, leg] % 1) - 1, 0, 1)
        under[:, leg] = holds[step] + (0.5 - 0.5 * np.cos(np.pi * swing))[:, None] * (holds[step + 1] - holds[step])
        lift = (0.05 + np.abs(holds[step + 1, 2] - holds[step, 2])) * np.sin(np.pi * swing)
        feet[:, leg] = under[:, leg] + np.outer(lift + ROBOT.foot_radius, [0, 0, 1])
    below = np.nan_to_num(scene.ground_below(feet * [1, 1, 0] + [0, 0, 0.5]), nan=-9)
    feet[..., 2] = np.maximum(feet[..., 2], below + ROBOT.foot_radius)
    front, hind = (ndimage.gaussian_filter1d(under[:, legs, 2].mean(1), 10) for legs in ([0, 1], [2, 3]))
    angles = [0.04 * np.sin(7 * time), np.arctan2(hind - front, 0.4) + 0.06 * np.sin(9 * time), yaw]
    turn, position = Rotation.from_euler("xyz", np.transpose(angles)), np.column_stack([xy, (front + hind) / 2 + 0.3])
    axes, q = turn.as_matrix(), np.tile(ROBOT.stand_pose, (len(time), 1))
    for _ in range(12):
        legs = ROBOT.kinematics.legs(q)
        miss = (feet - position[:, None]) @ axes - legs.foot
        q = q + np.clip(np.linalg.solve(legs.jacobian, miss[..., None]), -0.3, 0.3).reshape(-1, 12)
    spin = np.pad((turn[:-2].inv() * turn[2:]).as_rotvec() / (2 * DT), ((1, 1), (0, 0)), "edge")
    velocity = frames.unrotate(axes, np.gradient(position, DT, axis=0))
    contact = (phase % 1 < 0.5) & (np.linalg.norm(miss, axis=-1) < 1e-4)
    state = State(position, turn.as_quat(), velocity, spin, q, np.gradient(q, DT, axis=0))
    return Motion(time, state, np.full((len(time), 3), 0.005), contact, np.zeros_like(contact), {})


def _footholds(scene, places):
    """On the nearest even ground along x that is not in a pit."""
    shifts = np.array(sorted(np.arange(-0.3, 0.31, 0.05), key=abs))
    tries = places[:, None, None] + shifts[:, None] + [0, -0.04, 0.04]
    ground = scene.ground_below(np.stack([tries.real, tries.imag, np.full(tries.shape, 0.5)], -1))
    good = (np.ptp(ground, axis=2) < 0.02) & (ground[..., 0] > -0.3)
    chosen = np.arange(len(places)), good.argmax(1), 0
    return np.column_stack([tries[chosen].real, tries[chosen].imag, ground[chosen]])


def walk(scene, xy, sees=None, **camera):
    """`sees(time)` is the scene that the camera sees, where that differs from the one underfoot."""
    motion, parameters = trot(scene, xy), batch(with_values(nominal(ROBOT), CAMERA | camera), 1)
    exposed = np.arange(0.02, motion.time[-1], 1 / DEPTH_HZ)

    def read(indices):
        for index in indices:
            state = motion.at(exposed[index : index + 1])
            image = render(
                ROBOT,
                sees(exposed[index]) if sees else scene.near(state.position, 5),
                state,
                parameters,
                SHAPE,
                STOCK_ASPECT,
            )
            image = as_d435i(image, parameters, np.random.default_rng(index))[0]
            yield np.where(image < 10, np.round(1000 * image), 0).astype(np.uint16)

    height, width = SHAPE
    focal = width / 2 / np.tan(np.radians(parameters["camera_horizontal_fov_deg"].item()) / 2)
    intrinsics = Intrinsics(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)
    stamps = exposed + parameters["camera_stamp_offset_s"].item()
    return Walk(
        Session(ROBOT.description, {}, Depth(stamps, np.arange(len(stamps)), intrinsics, 0.001, read)), motion, scene
    )


def blind(one):
    return replace(one, session=replace(one.session, depth=None))
