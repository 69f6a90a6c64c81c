import runpy
import sys
from types import ModuleType, SimpleNamespace

import mujoco
import numpy as np
import open3d as o3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from recorder.errors import InputError
from twin import scan, scene_files
from twin.scene import Scene
from twin.scene_export import cut_course, load_course, top_heights

STEP_AND_GAP = (
    Scene.slab((-9, 1), (-9, 9), (-1, 0))
    + Scene.slab((0.5, 1), (-9, 9), (0, 0.3))
    + Scene.slab((1.4, 9), (-9, 9), (-1, 0.3))
)


def step_and_gap(x):
    """Along the course, which begins 1 m before the scene's x = 0. The pit is 1 m deep."""
    return np.select([x < 1.5, x < 2, x < 2.4], [0, 0.3, -1], 0.3)


PROBES = scan.grid(np.array([-0.9, 0.5, 1.1, 1.44, 1.56, 1.94, 2.06, 2.34, 2.46, 3.9]), np.array([-0.9, 0, 0.9]))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    scene_files.write_course(cut_course(STEP_AND_GAP, np.zeros(3), 0, 2, "gap", 0.4), folder)
    return folder


@pytest.fixture(scope="module")
def adapter(exported):
    return SimpleNamespace(**runpy.run_path(str(exported / "field_terrain.py")))


def heights_of_mesh(vertices, triangles, xy):
    rays = o3d.t.geometry.RaycastingScene(nthreads=1)
    rays.add_triangles(np.asarray(vertices, np.float32), np.asarray(triangles, np.uint32))
    down = np.hstack([xy + 1e-4, np.tile([5, 0, 0, -1], (len(xy), 1))]).astype(np.float32)
    return 5 - rays.cast_rays(down, 1)["t_hit"].numpy()


def heights_of_model(model, xy):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return [5 - mujoco.mj_ray(model, data, [*place, 5], [0, 0, -1], None, True, -1, None) for place in xy]


@given(st.floats(-np.pi, np.pi), st.floats(-2000, 2000))
def test_a_course_is_the_same_wherever_the_obstacle_stood(heading, offset):
    turn, start = Rotation.from_rotvec([0, 0, heading]), np.array([offset, -offset, offset / 10])
    field = Scene(turn.apply(STEP_AND_GAP.centre) + start, STEP_AND_GAP.half, np.tile(turn.as_quat(), (3, 1)))
    course = cut_course(field, start, heading, 2, "gap", 0.4)
    np.testing.assert_allclose(top_heights(course.scene, PROBES), step_and_gap(PROBES[:, 0]), atol=1e-6)
    assert course.length_m == pytest.approx(4)


@given(st.floats(-np.pi, np.pi), st.floats(-0.3, 0.3))
def test_turned_and_tilted_ground_is_kept_whole_and_hardly_sticks_out(yaw, tilt):
    slope = Scene(
        np.array([[0, 0, -0.5]]), np.array([[20, 15, 0.5]]), Rotation.from_euler("ZY", [[yaw, tilt]]).as_quat()
    )
    course, inside = (
        cut_course(slope, np.zeros(3), 0, 2, "ramp", 0),
        scan.grid(*np.linspace([1.01, -1], [2.99, 1], 40).T),
    )
    np.testing.assert_allclose(top_heights(course.scene, inside), top_heights(slope, inside - [1, 0]), atol=1e-6)
    corners = course.scene.corners()
    assert np.abs(corners[:, 1::2, 1]).max() < 1.4


def test_a_course_survives_its_file(exported):
    course = load_course(exported)
    assert (course.kind, course.size_m, course.length_m) == ("gap", 0.4, pytest.approx(4))
    np.testing.assert_allclose(top_heights(course.scene, PROBES), step_and_gap(PROBES[:, 0]), atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "newer PIE Twin"),
        ({"half": np.ones((2, 3))}, "not a course"),
        ({"centre": np.array([None])}, "not a course"),
        ({"length_m": np.nan}, "not finite"),
        ({"centre": np.empty((0, 3)), "half": np.empty((0, 3)), "quat_xyzw": np.empty((0, 4))}, "has 0 boxes"),
    ],
)
def test_a_bad_course_is_refused(exported, tmp_path, changes, message):
    np.savez(tmp_path / "bad.npz", **dict(np.load(exported / "boxes.npz")) | changes)
    with pytest.raises(InputError, match=message):
        load_course(tmp_path / "bad.npz")


@pytest.mark.parametrize("content", [None, b"", b"text", b"PK\x03\x04 cut short"])
def test_what_is_no_course_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "boxes.npz").write_bytes(content)
    with pytest.raises(InputError, match="not a course"):
        load_course(tmp_path)


def test_mesh_and_mjcf_keep_millimetres_far_from_the_origin(tmp_path):
    place = np.array([2000.123, -900.456, 0])
    scene = Scene.slab((-1, 1), (-0.1, 0.1), (0, 0.321), yaw=0.5)
    scene = Scene(scene.centre + place, scene.half, scene.quat_xyzw)
    scene_files.write_mesh(scene, tmp_path / "scene.ply")
    scene_files.write_mjcf(scene, tmp_path / "scene.xml")
    mesh, ahead = o3d.io.read_triangle_mesh(str(tmp_path / "scene.ply")), np.array([np.cos(0.5), np.sin(0.5)])
    xy = np.outer([0.999, 1.001], ahead)
    on, off = heights_of_mesh(np.asarray(mesh.vertices) - place, mesh.triangles, xy)
    assert (on, off) == (pytest.approx(0.321, abs=1e-5), -np.inf)
    on, off = heights_of_model(mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml")), xy + place[:2])
    assert (on, off) == (pytest.approx(0.321), 6)


def test_legged_gym_gets_a_height_field_with_room_to_start(adapter):
    tile = SimpleNamespace(height_field_raw=np.zeros((160, 80), np.int16), horizontal_scale=0.05, vertical_scale=0.005)
    adapter.legged_gym_height_field(tile)
    cells = np.round(PROBES / 0.05).astype(int) + np.array([80, 40])
    np.testing.assert_allclose(0.005 * tile.height_field_raw[tuple(cells.T)], step_and_gap(PROBES[:, 0]))
    assert not tile.height_field_raw[55:106, 15:66].any() and (tile.height_field_raw[:, 0] == -200).all()
    tile.height_field_raw = np.zeros((80, 80), np.int16)
    with pytest.raises(ValueError, match=r"terrain_length of 6\.0 m"):
        adapter.legged_gym_height_field(tile)


def test_legged_gym_gets_a_triangle_mesh(adapter):
    vertices, triangles = adapter.legged_gym_triangle_mesh()
    assert (vertices.dtype, triangles.dtype) == (np.float32, np.uint32)
    np.testing.assert_allclose(heights_of_mesh(vertices, triangles, PROBES), step_and_gap(PROBES[:, 0]), atol=1e-5)


def test_isaac_lab_gets_meshes_that_fill_its_tile(adapter):
    import trimesh

    meshes, origin = adapter.isaaclab_terrain(0.5, SimpleNamespace(size=(8.0, 6.0)))
    mesh = trimesh.util.concatenate(meshes)
    np.testing.assert_allclose(mesh.bounds[:, :2], [[0, 0], [8, 6]])
    heights = heights_of_mesh(mesh.vertices, mesh.faces, PROBES + origin[:2])
    np.testing.assert_allclose(heights, step_and_gap(PROBES[:, 0]), atol=1e-5)
    with pytest.raises(ValueError, match=r"size of \[6.0, 3.0\]"):
        adapter.isaaclab_terrain(0.5, SimpleNamespace(size=(4.0, 4.0)))


def test_mjlab_gets_boxes_in_its_terrain_body(adapter, monkeypatch):
    """mjlab needs a GPU stack, so its three plain classes are stood in for."""
    module = ModuleType("terrain_generator")
    module.SubTerrainCfg = type("SubTerrainCfg", (), {"size": (8.0, 8.0), "__init__": lambda self, proportion: None})
    module.TerrainGeometry, module.TerrainOutput = (
        (lambda geom: geom),
        (lambda origin, geometries: (origin, geometries)),
    )
    monkeypatch.setitem(sys.modules, "mjlab.terrains.terrain_generator", module)
    spec = mujoco.MjSpec()
    spec.worldbody.add_body(name="terrain")
    origin, geoms = adapter.mjlab_terrain(0.2).function(0.5, spec, None)
    assert len(geoms) == len(spec.geoms)
    np.testing.assert_allclose(
        heights_of_model(spec.compile(), PROBES + origin[:2]), step_and_gap(PROBES[:, 0]), atol=1e-9
    )
