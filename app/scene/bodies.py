"""A robot's visible shapes, and where a table of poses and joint angles puts them."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import mujoco
import numpy as np
import pandas as pd
import rerun as rr
from scipy.spatial.transform import Rotation

from analysis.results import POSE, per_joint
from twin.robot import Robot

_KIND = mujoco.mjtGeom


@cache
def _visible_model(robot: Robot) -> mujoco.MjModel:
    return robot.spec(visuals=True).compile()


def _copies(model: mujoco.MjModel) -> list[np.ndarray]:
    """The geoms that share each mesh. A model without meshes is drawn by its collision shapes."""
    meshes = np.where(model.geom_type == _KIND.mjGEOM_MESH, model.geom_dataid, -1)
    return [np.flatnonzero(meshes == mesh) for mesh in np.unique(meshes[meshes >= 0])] or [
        *np.arange(model.ngeom)[:, None]
    ]


def faceted(vertices: np.ndarray, triangles: np.ndarray, colours: np.ndarray) -> rr.Mesh3D:
    """Rerun shades by vertex normals, so a vertex on an edge is split: once for each way that its faces point."""
    corners = vertices[triangles]
    normals = np.repeat(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), 3, axis=0)
    axis = np.abs(normals).argmax(1)
    side = 2 * axis + (normals[np.arange(len(axis)), axis] > 0)
    split, indices = np.unique(6 * triangles.ravel() + side, return_inverse=True)
    summed = np.column_stack([np.bincount(indices, part) for part in normals.T])
    unit = summed / (np.linalg.norm(summed, axis=1, keepdims=True) + 1e-30)
    look = {"vertex_normals": unit, "vertex_colors": np.broadcast_to(colours, vertices.shape)[split // 6]}
    return rr.Mesh3D(vertex_positions=vertices[split // 6], triangle_indices=indices.reshape(-1, 3), **look)


def _shape(model: mujoco.MjModel, geom: int, colour: tuple[int, ...]) -> rr.AsComponents:
    size = model.geom_size[geom]
    solid: dict[str, Any] = {"colors": colour, "fill_mode": "solid"}
    match _KIND(model.geom_type[geom]):
        case _KIND.mjGEOM_MESH:
            mesh = model.mesh(model.geom_dataid[geom])
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
            return faceted(vertices, faces, np.array(colour, np.uint8))
        case _KIND.mjGEOM_BOX:
            return rr.Boxes3D(half_sizes=size, **solid)
        case _KIND.mjGEOM_CAPSULE:
            return rr.Capsules3D(lengths=2 * size[1], radii=size[0], translations=[0, 0, -size[1]], **solid)
        case _KIND.mjGEOM_CYLINDER:
            return rr.Cylinders3D(lengths=2 * size[1], radii=size[0], **solid)
        case _KIND.mjGEOM_SPHERE:
            return rr.Ellipsoids3D(half_sizes=[size[0]] * 3, **solid)
    return rr.Ellipsoids3D(half_sizes=size, **solid)


def shapes(robot: Robot, colour: tuple[int, ...]) -> list[rr.AsComponents]:
    model = _visible_model(robot)
    return [_shape(model, geoms[0], colour) for geoms in _copies(model)]


def shape_poses(robot: Robot, table: pd.DataFrame) -> Iterator[rr.ComponentColumnList]:
    """For each shape, where its copies are in the world at each row."""
    model = _visible_model(robot)
    data, qpos = mujoco.MjData(model), np.zeros((len(table), model.nq))
    qpos[:, :7] = table[[*POSE[:3], "qw", *POSE[3:6]]]
    qpos[:, robot.qpos_ids] = table[per_joint("q")]
    positions, turns = (np.empty((len(table), model.ngeom, size), np.float32) for size in (3, 9))
    for row, data.qpos in enumerate(qpos):
        mujoco.mj_kinematics(model, data)
        positions[row], turns[row] = data.geom_xpos, data.geom_xmat
    for geoms in _copies(model):
        quaternions = Rotation.from_matrix(turns[:, geoms].reshape(-1, 3, 3), assume_valid=True).as_quat()
        poses = rr.InstancePoses3D.columns(translations=positions[:, geoms].reshape(-1, 3), quaternions=quaternions)
        yield poses.partition(np.full(len(table), len(geoms)))
