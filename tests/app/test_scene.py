import numpy as np
import pytest
from rerun.chunk import RrdReader
from scipy.spatial.transform import Rotation

from analysis.results import POSE, Moment, per_joint
from app.commands.review import view
from app.scene import bodies
from app.scene.recording import depth_times
from twin.robot import load_robot
from twin.scene import Scene


@pytest.fixture(scope="module")
def recorded(demo_results, tmp_path_factory):
    """Gives one component of one entity of the demo's recording: its seconds and its values."""
    path = tmp_path_factory.mktemp("scene") / "demo.rrd"
    view(demo_results.folder, path)
    chunks = [(chunk.entity_path, chunk.to_record_batch()) for chunk in RrdReader(path).stream()]

    def component(entity, name):
        batches = [batch for path, batch in chunks if path == entity and name in batch.schema.names]
        seconds = [batch["time"].to_numpy().astype(float) / 1e9 for batch in batches if "time" in batch.schema.names]
        return np.concatenate(seconds or [[]]), [row for batch in batches for row in batch[name].to_pylist()]

    return component


@pytest.mark.parametrize("table", ["measured", "twin_as_fitted", "twin_as_trained"])
def test_each_robot_has_its_meshes_and_follows_its_table(recorded, demo_results, table):
    seconds, places = recorded(f"/world/{table}/focus", "Transform3D:translation")
    rows = demo_results.table(table)
    nearest = np.abs(rows["time"].to_numpy() - demo_results.summary.start - seconds[100]).argmin()
    np.testing.assert_allclose(places[100][0], rows[POSE[:3]].iloc[nearest], atol=1e-5)
    assert len(recorded(f"/world/{table}/shapes/0", "Mesh3D:triangle_indices")[1][0]) > 5000


def test_the_height_map_is_draped_on_the_scene_and_the_camera_looks_at_it(recorded, demo_results):
    seconds, clouds = recorded("/world/height_map", "Points3D:positions")
    points = np.array(clouds[np.searchsorted(seconds, 1.9)])
    assert np.nanmedian(np.abs(points[:, 2] - demo_results.scene.ground_below(points + np.array([0, 0, 1])))) < 0.05

    columns = recorded("/world/camera", "Transform3D:mat3x3")[1][5][0]
    assert np.degrees(-np.arcsin(columns[2])) == pytest.approx(demo_results.fitted["camera_rpy_deg"][1], abs=5)


def test_a_robot_without_meshes_is_drawn_with_its_feet_where_kinematics_puts_them(demo_results):
    robot, turn = load_robot("go2"), Rotation.from_rotvec([0.2, -0.3, 1])
    row = demo_results.table("measured").iloc[:1].copy()
    row[POSE], row[per_joint("q")] = np.r_[1, 2, 3, turn.as_quat()], robot.stand_pose
    centres = [
        column.as_arrow_array().to_pylist()[0][0]
        for poses in bodies.shape_poses(robot, row)
        for column in poses
        if "translations" in column.component_descriptor().component
    ]
    assert len(centres) == len(bodies.shapes(robot, (0, 0, 0)))
    for foot in turn.apply(robot.kinematics.feet(robot.stand_pose)) + np.array([1, 2, 3]):
        assert np.linalg.norm(centres - foot, axis=1).min() < 1e-5


def test_a_box_is_shaded_with_one_outward_normal_for_each_face():
    mesh = bodies.faceted(*Scene.slab((-1, 1), (-1, 1), (-1, 1)).mesh(), np.zeros(3, np.uint8))
    corners, normals = (
        np.array(part.as_arrow_array().to_pylist()) for part in (mesh.vertex_positions, mesh.vertex_normals)
    )
    assert len(corners) == 24
    np.testing.assert_allclose(np.sum(corners * normals, 1), 1)


def test_a_long_session_keeps_its_depth_frames_for_what_matters(edited, demo_results):
    start = demo_results.summary.start
    fall = Moment(time=start + 1000, kind="fall", text="")
    seconds = depth_times(edited(end=start + 2400, obstacles=[], moments=[fall])) - start
    assert len(seconds) <= 1200
    assert np.sum(np.abs(seconds - 1000) < 1) >= 5 * np.sum(np.abs(seconds - 500) < 1)
    assert np.diff(seconds).max() < 2.5
