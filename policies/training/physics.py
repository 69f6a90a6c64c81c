"""MuJoCo with a lane of its own for each robot, and the speed limit of the robot's model."""

import mujoco
import numba
import numpy as np

from twin.parameters import Parameters
from twin.raycast import cast_down
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.mujoco_batch import MujocoSimulator
from twin.state import Reading

_REACH_M = 0.72
"""From the base to the farthest point that a foot can touch within one policy step."""
_UNUSED = Scene.slab((0, 0.01), (0, 0.01), (-1000, -999.99))
_SKY_M = 100.0


class LaneSimulator(MujocoSimulator):
    """Physics sees only `slots` movable boxes, which take the shapes of the nearest boxes of each robot's lane."""

    def __init__(self, robot: Robot, count: int, dt: float, most_boxes: int, slots: int) -> None:
        self.slots = slots
        super().__init__(robot, Scene.empty(), count, dt, threads=1)
        self.boxes = np.tile(_UNUSED.packed, (count, most_boxes + 1, 1))
        self._wxyz = np.tile([1.0, 0, 0, 0], (count, most_boxes + 1, 1))
        self._used, self._lead_s = np.zeros(count, int), np.zeros((count, 12))

    def _spec(self) -> mujoco.MjSpec:
        spec = super()._spec()
        spec.option.tolerance = 1e-4
        for _ in range(self.slots):
            body = spec.worldbody.add_body(mocap=True, pos=_UNUSED.centre[0])
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=_UNUSED.half[0], contype=1, conaffinity=0)
        return spec

    def configure(self, parameters: Parameters, kp: np.ndarray, kd: np.ndarray, ids: np.ndarray | None = None) -> None:
        super().configure(parameters, kp, kd, ids)
        stiffness = np.maximum(kp * parameters["kp_factor"], 1e-9)
        self._lead_s[slice(None) if ids is None else ids] = kd * parameters["kd_factor"] / stiffness

    def lay(self, robot: int, scene: Scene) -> None:
        used = self._used[robot] = len(scene)
        self.boxes[robot, :used], self.boxes[robot, used:] = scene.packed, _UNUSED.packed
        self._wxyz[robot, :used] = scene.quat_xyzw[:, [3, 0, 1, 2]]

    def ground(self, points: np.ndarray) -> np.ndarray:
        """[count, k]: the highest ground at each of [count, k, 2 or 3] points, far below where there is none."""
        return _highest(np.ascontiguousarray(points[..., :2]), self.boxes, self._used)

    def drive(self, targets: np.ndarray, ids: np.ndarray | None = None) -> tuple[Reading, np.ndarray]:
        """As `advance`, but no motor drives its joint past the speed limit. Also tells whose torso touched at all."""
        self._place_boxes()
        batch, limit, touched = self.batch, self.robot.speed_limit, np.zeros(self.count, bool)
        for control in self._controls(targets).swapaxes(0, 1):
            speed = batch.qvel[:, self._dof]
            coasting = batch.qpos[:, self._qpos] + self._lead_s * speed
            batch.ctrl[:] = np.where((abs(speed) > limit) & ((control - coasting) * speed > 0), coasting, control)
            batch.step(ids)
            touched |= self._latest["sensordata"].reshape(self.count, -1, 3)[:, 4].any(1)
        return self.reading(), touched

    def _place_boxes(self) -> None:
        batch, geoms = self.batch, slice(-self.slots, None)
        chosen = np.arange(self.count)[:, None], _nearest(batch.qpos[:, :3].copy(), self.boxes, self._used, self.slots)
        boxes = self.boxes[chosen]
        batch.mocap_pos[:], batch.mocap_quat[:], half = boxes[..., :3], self._wxyz[chosen], boxes[..., 3:6]
        batch.expand("geom_size")[:, geoms] = batch.expand("geom_aabb")[:, geoms, 3:] = half
        batch.expand("bvh_aabb")[:, self.model.body_bvhadr[geoms], 3:] = half
        batch.expand("geom_rbound")[:, geoms] = np.linalg.norm(half, axis=-1)


@numba.njit(cache=True, inline="always")
def _distance(box: np.ndarray, x: float, y: float, z: float) -> float:
    square = 0.0
    for axis in range(3):
        along = box[6 + axis] * (x - box[0]) + box[9 + axis] * (y - box[1]) + box[12 + axis] * (z - box[2])
        square += max(abs(along) - box[3 + axis], 0.0) ** 2
    return square**0.5


@numba.njit(cache=True)
def _nearest(bases: np.ndarray, boxes: np.ndarray, used: np.ndarray, slots: int) -> np.ndarray:
    """[count, slots]: the boxes within reach, nearest first, and then the last box, which is never in use."""
    chosen, distances = np.full((len(bases), slots + 1), -1), np.empty(slots + 1)
    for n in range(len(bases)):
        distances[:] = _REACH_M
        for box in range(used[n]):
            distance, slot = _distance(boxes[n, box], bases[n, 0], bases[n, 1], bases[n, 2]), slots
            while slot and distance < distances[slot - 1]:
                distances[slot], chosen[n, slot] = distances[slot - 1], chosen[n, slot - 1]
                slot -= 1
            distances[slot], chosen[n, slot] = distance, box
    return chosen[:, :slots]


@numba.njit(cache=True)
def _highest(xy: np.ndarray, boxes: np.ndarray, used: np.ndarray) -> np.ndarray:
    count, size = xy.shape[:2]
    ground, points, near = np.empty((count, size)), np.full((size, 3), _SKY_M), np.empty(boxes.shape[1:])
    for n in range(count):
        least, most, found = np.inf, -np.inf, 0
        for k in range(size):
            points[k, 0], points[k, 1] = xy[n, k, 0], xy[n, k, 1]
            least, most = min(least, xy[n, k, 0]), max(most, xy[n, k, 0])
        for box in boxes[n, : used[n]]:
            reach = abs(box[6]) * box[3] + abs(box[7]) * box[4] + abs(box[8]) * box[5]
            if least - reach <= box[0] <= most + reach:
                for i in range(len(box)):
                    near[found, i] = box[i]
                found += 1
        heights = cast_down(points, near[:found])
        for k in range(size):
            ground[n, k] = heights[k] if heights[k] > -_SKY_M else -_SKY_M
    return ground
