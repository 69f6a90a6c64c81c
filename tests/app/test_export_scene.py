"""The commands of docs/scene-export.md."""

import json
import shutil
from dataclasses import replace

import mujoco
import numpy as np
import open3d as o3d
import pytest

from analysis.demo import OBSTACLES
from analysis.field_scene import export_scene
from analysis.results import load_results
from recorder.errors import InputError
from twin.scene_export import load_course, top_heights

ALONG = np.arange(0, 2.6, 0.005)


def profile(folder):
    return top_heights(load_course(folder).scene, np.outer(ALONG, [1, 0]))


def with_obstacles(results, obstacles):
    return replace(results, summary=results.summary.model_copy(update={"obstacles": obstacles}))


def test_the_demos_step_comes_out_at_its_true_height(pietwin, demo_results, tmp_path):
    printed = pietwin("export-scene", demo_results.folder, "-o", tmp_path, "--obstacle", 1).stdout
    assert "(exported)" in printed.splitlines()[0]
    heights = profile(tmp_path)
    np.testing.assert_allclose(heights[ALONG < 1.7], 0, atol=0.01)
    np.testing.assert_allclose(heights[ALONG > 2.1], dict(OBSTACLES)["step"], atol=0.01)

    boxes, points = demo_results.scene, np.asarray(o3d.io.read_point_cloud(str(tmp_path / "points.ply")).points)
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml")).ngeom == len(boxes)
    assert len(o3d.io.read_triangle_mesh(str(tmp_path / "scene.ply")).triangles) == 12 * len(boxes)
    assert np.nanmedian(np.abs(top_heights(boxes, points[:, :2]) - points[:, 2])) < 0.01


def test_the_default_is_the_first_failure(demo_results, tmp_path):
    failed = [
        o.model_copy(update={"outcome": "fell"}) if o.kind == "gap" else o for o in demo_results.summary.obstacles
    ]
    number, _ = export_scene(with_obstacles(demo_results, failed), tmp_path)
    assert failed[number - 1].kind == load_course(tmp_path).kind == "gap"
    heights = profile(tmp_path)
    assert 0.005 * (heights < -0.1).sum() == pytest.approx(dict(OBSTACLES)["gap"], abs=0.04)
    assert heights[-1] == pytest.approx(0, abs=0.02)


def test_an_export_replaces_only_its_own_files(demo_results, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    export_scene(demo_results, tmp_path)
    assert export_scene(with_obstacles(demo_results, []), tmp_path)[0] is None
    assert {path.name for path in tmp_path.iterdir()} == {
        "notes.txt",
        "export.json",
        "scene.ply",
        "scene.xml",
        "points.ply",
    }
    assert json.loads((tmp_path / "export.json").read_text())["obstacle"] is None

    (tmp_path / "course.obj").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=r"course\.obj that is not from an earlier export"):
        export_scene(demo_results, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_bad_input_is_explained(demo_results, tmp_path):
    for number in (0, 99):
        with pytest.raises(InputError, match=f"no obstacle {number}. The run met 1: step"):
            export_scene(demo_results, tmp_path, number)
    shutil.copy(demo_results.folder / "summary.json", tmp_path)
    with pytest.raises(InputError, match="Cannot write to"):
        export_scene(demo_results, tmp_path / "summary.json")
    with pytest.raises(InputError, match="has no scene"):
        export_scene(load_results(tmp_path), tmp_path / "out")
