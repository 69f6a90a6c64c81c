"""The double's ground and its renderer. It shares no code with the product's."""

from itertools import combinations

import numpy as np


def matrix(quat_xyzw):
    x, y, z, w = np.array(quat_xyzw, float) / np.linalg.norm(quat_xyzw)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def boxes_of(vertices, triangles):
    """(centre, half sizes, axes) of each box in a mesh that has twelve outward triangles for each."""
    boxes = []
    for faces in triangles.reshape(-1, 12, 3):
        corners = vertices[np.unique(faces)].astype(float)
        centre, spokes = corners.mean(0), corners[1:] - corners[0]
        assert (np.linalg.det(vertices[faces] - centre) > 0).all(), "PhysX collides with one side of a triangle only"
        edges = np.array(min(combinations(spokes, 3), key=lambda trio: _misfit(np.array(trio), centre - corners[0])))
        left, _, right = np.linalg.svd(edges.T * np.sign(np.linalg.det(edges)))
        boxes.append((centre, np.linalg.norm(edges, axis=1) / 2, left @ right))
    return boxes


def _misfit(edges, to_centre):
    return np.abs(edges.sum(0) / 2 - to_centre).sum()


def render(boxes, pose, lens):
    """Minus the distance along the camera's x axis, and minus infinity for the sky."""
    scale = np.tan(np.radians(lens.horizontal_fov) / 2) / (lens.width / 2)
    left, up = ((((size - 1) / 2 - np.arange(size)) * scale).astype("f4") for size in (lens.width, lens.height))
    turn, image = matrix(pose.r), np.full((lens.height, lens.width), np.inf, np.float32)
    for centre, half, axes in boxes:
        starts, rays = (pose.p - centre) @ axes, (axes.T @ turn).astype("f4")
        if np.abs(rays[:, 0]) @ half < rays[:, 0] @ starts:
            continue
        enter, leave = -np.inf, np.inf
        for start, size, (x, y, z) in zip(starts.tolist(), half.tolist(), rays):
            with np.errstate(divide="ignore", invalid="ignore"):
                inverse = 1 / (x + y * left + z * up[:, None])
                first, second = (-size - start) * inverse, (size - start) * inverse
            enter, leave = np.maximum(enter, np.minimum(first, second)), np.minimum(leave, np.maximum(first, second))
        np.minimum(image, enter, out=image, where=(enter <= leave) & (enter > lens.near_plane))
    return -np.where(image < lens.far_plane, image, np.float32(np.inf))
