"""Scenes and courses in other programs' formats."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import open3d as o3d

from twin import scan
from twin.scene import Scene
from twin.scene_export import FILE_NAME, FORMAT_VERSION, HALF_WIDTH_M, PAD_M, Course, top_heights

_ADAPTER = Path(__file__).parent / "trainer_terrains" / "field_terrain.py"
_CELL_M = 0.01
_SPAWN_M = 1.5
"""legged_gym scatters its robots by a metre."""


def write_mesh(scene: Scene, path: Path) -> None:
    vertices, triangles = scene.mesh()
    mesh = o3d.geometry.TriangleMesh(o3d.utility.Vector3dVector(vertices), o3d.utility.Vector3iVector(triangles))
    if not o3d.io.write_triangle_mesh(path, mesh):
        raise OSError(f"Open3D could not write {path.name}")


def write_points(points: np.ndarray, path: Path) -> None:
    if not o3d.io.write_point_cloud(path, o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))):
        raise OSError(f"Open3D could not write {path.name}")


def write_mjcf(scene: Scene, path: Path) -> None:
    """MuJoCo's own writer keeps six digits, which is centimetres at the end of a hike."""
    root = ElementTree.Element("mujoco", model="field scene")
    world = ElementTree.SubElement(root, "worldbody")
    for box in zip(scene.centre, scene.half, np.roll(scene.quat_xyzw, 1, axis=1), strict=True):
        pos, size, quat = (" ".join(f"{number:.9g}" for number in numbers) for numbers in box)
        ElementTree.SubElement(world, "geom", type="box", pos=pos, size=size, quat=quat)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path)


def write_course(course: Course, folder: Path) -> None:
    """For `pietwin train --scene`, as a mesh, and with the file that puts it into other trainers."""
    course.save(folder / FILE_NAME)
    write_mesh(course.scene, folder / "course.obj")
    pit_z = course.scene.corners()[..., 2].max(1).min()
    scene = course.scene + Scene.slab((-_SPAWN_M, -PAD_M), (-HALF_WIDTH_M, HALF_WIDTH_M), (pit_z, 0))
    for side in ((-_SPAWN_M, -HALF_WIDTH_M), (HALF_WIDTH_M, _SPAWN_M)):
        scene += Scene.slab((-_SPAWN_M, _SPAWN_M), side, (pit_z, 0))
    vertices, triangles = scene.mesh()
    low, high = vertices[:, :2].min(0) - _CELL_M, vertices[:, :2].max(0) + 2 * _CELL_M
    x, y = (np.arange(start + _CELL_M / 2, stop, _CELL_M) for start, stop in zip(low, high, strict=True))
    np.savez_compressed(
        folder / _ADAPTER.with_suffix(".npz").name,
        format_version=FORMAT_VERSION,
        centre=scene.centre,
        half=scene.half,
        quat_xyzw=scene.quat_xyzw,
        vertices=vertices,
        triangles=triangles,
        heights=np.fmax(top_heights(scene, scan.grid(x, y)), pit_z).reshape(len(x), len(y)).astype(np.float32),
        cell_m=_CELL_M,
        corner_xy=low,
        pit_z=pit_z,
        obstacle_end_m=course.length_m - PAD_M,
    )
    shutil.copyfile(_ADAPTER, folder / _ADAPTER.name)
