"""Depth images of a scene, and what a D435i makes of them."""

import numba
import numpy as np

from twin import frames
from twin.parameters import Parameters
from twin.raycast import draw_boxes
from twin.robot import Robot
from twin.scene import Scene
from twin.state import State

BASELINE_M = 0.05
STOCK_WIDTH_PX, STOCK_ASPECT = 424, 424 / 240
"""Disparity, and so its noise, is counted in pixels of the Lite3's stock mode, whatever size is rendered."""
_SHANK_HALF_WIDTH_M = 0.015
_HOLE_WIDTH = 0.025
"""Of a random hole, as a share of the image's width."""


def pixel_tangents(fov_deg: np.ndarray, shape: tuple[int, int], aspect: float) -> tuple[np.ndarray, np.ndarray]:
    """Per metre ahead, how far left each column's rays go, [count, width], and up each row's, [count, height]."""
    edge = np.tan(np.radians(np.reshape(fov_deg, (-1, 1))) / 2)
    rows, columns = (1 - (2 * np.arange(size) + 1) / size for size in shape)
    return edge * columns, edge / aspect * rows


def camera_pose(state: State, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The optical centre, and world_from_camera with x forward and z up."""
    eye = state.position + frames.rotate(state.world_from_base, parameters["camera_position_m"])
    return eye, state.world_from_base @ frames.matrix_from_rpy_deg(parameters["camera_rpy_deg"])


def shank_boxes(robot: Robot, state: State) -> np.ndarray:
    """[count, 4, 15] for the ray caster: the part of a robot that swings into its camera's view."""
    legs = robot.kinematics.legs(state.joint_position)
    along, across = legs.foot - legs.anchor[..., 2, :], legs.axis[..., 2, :]
    length = np.linalg.norm(along, axis=-1, keepdims=True)
    axes = np.stack([np.cross(across, along / length), across, along / length], -1)
    half = np.concatenate([np.full((*length.shape[:-1], 2), _SHANK_HALF_WIDTH_M), (length + robot.foot_radius) / 2], -1)
    centre = state.to_world(legs.foot - along / length * (half[..., 2:] - robot.foot_radius))
    return np.concatenate([centre, half, (state.world_from_base[:, None] @ axes).reshape(-1, 4, 9)], -1)


def render(
    robot: Robot, scene: Scene, state: State, parameters: Parameters, shape: tuple[int, int], aspect: float
) -> np.ndarray:
    """[count, height, width]: metres along the optical axis, infinite where a ray meets nothing."""
    eye, axes = camera_pose(state, parameters)
    left, up = pixel_tangents(parameters["camera_horizontal_fov_deg"], shape, aspect)
    images, shanks = np.full((len(eye), *shape), np.inf), shank_boxes(robot, state)
    for n, image in enumerate(images):
        for boxes in (scene.packed, shanks[n]):
            draw_boxes(image, eye[n], axes[n], left[n], up[n], boxes)
    return images.astype(np.float32)


def as_d435i(images: np.ndarray, parameters: Parameters, rng: np.random.Generator) -> np.ndarray:
    """Add disparity noise, holes, and the blind zones of a stereo pair. No data becomes 0.

    The blind zones are the near range, the band on the left and the shadows left of near objects.
    """
    count, height, width = images.shape
    focal_px = STOCK_WIDTH_PX / 2 / np.tan(np.radians(parameters["camera_horizontal_fov_deg"][:, 0]) / 2)
    hole_px = max(1, round(_HOLE_WIDTH * width))
    patches = rng.random((count, height // hole_px + 1, width // hole_px + 1), np.float32)
    holes = patches < parameters["camera_hole_share"][:, :, None]
    noise = rng.standard_normal(images.shape, np.float32) * parameters["camera_subpixel_noise_px"][:, :, None]
    return _stereo(images, noise, holes, hole_px, focal_px * BASELINE_M, parameters["camera_min_range_m"][:, 0].copy())


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _stereo(
    images: np.ndarray, noise: np.ndarray, holes: np.ndarray, hole_px: int, gain: np.ndarray, min_range: np.ndarray
) -> np.ndarray:
    count, height, width = images.shape
    seen = np.zeros_like(images)
    for n in range(count):
        for row in range(height):
            covered_from = np.inf
            for column in range(width - 1, -1, -1):
                disparity = gain[n] / images[n, row, column]
                in_right_image = (column + 0.5) * STOCK_WIDTH_PX / width - disparity
                covered_from = min(covered_from, in_right_image)
                blind = not 0 <= in_right_image <= covered_from or images[n, row, column] < min_range[n]
                noisy = disparity + noise[n, row, column]
                lost = holes[n, row // hole_px, column // hole_px] or (blind and min_range[n] > 0)
                if disparity > 0 and noisy > 0 and not lost:
                    seen[n, row, column] = gain[n] / noisy
    return seen
