import numpy as np
import pytest
from PIL import Image

from benchmarks.recorder_rig import ground_frame, write_realsense
from recorder.errors import InputError
from recorder.session import NO_NUMBER, Intrinsics


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "depth.db3"
    write_realsense(path, 128, 96, 20, with_gyro=True)
    return path


def test_a_realsense_recording(imported, clip):
    session, _ = imported(clip)
    depth, gyro = session.depth, session.channels["camera_imu"]
    assert (depth.intrinsics, depth.metres_per_count) == (Intrinsics(128, 96, 64, 64, 64, 48), 0.001)
    np.testing.assert_allclose(depth.time - 1.7e9, np.arange(20) / 30, atol=1e-5)
    np.testing.assert_array_equal(
        list(depth.read(range(20))), [ground_frame(number, 128, 96) for number in depth.number]
    )
    assert gyro["gyro"].tolist() == [[number, 2, 3] for number in range(20)]


def test_a_cut_realsense_recording_is_read_up_to_the_cut(imported, clip, tmp_path):
    (tmp_path / "cut.db3").write_bytes(clip.read_bytes()[: int(0.7 * clip.stat().st_size)])
    session, report = imported(tmp_path / "cut.db3")
    assert 8 <= len(session.depth) < 20 and "cut short" in report
    np.testing.assert_array_equal(next(session.depth.read([7])), ground_frame(7, 128, 96))


def test_a_folder_of_images(imported, tmp_path):
    (tmp_path / "depth").mkdir()
    for number in (9, 10, 11):
        Image.fromarray(ground_frame(number, 8, 6)).save(tmp_path / f"depth/frame_{number}.png")
    with pytest.raises(InputError, match="seconds_per_count"):
        imported(tmp_path / "depth")
    with pytest.raises(InputError, match="intrinsics"):
        imported(tmp_path / "depth", map_text="depth: {seconds_per_count: 0.1}")
    text = "depth: {seconds_per_count: 0.1, fx: 4, fy: 4, cx: 3.5, cy: 2.5, metres_per_count: 2e-4}"
    depth = imported(tmp_path / "depth", map_text=text)[0].depth
    np.testing.assert_allclose(depth.time, [0.9, 1, 1.1])
    assert depth.number.tolist() == [9, 10, 11]
    np.testing.assert_allclose(next(depth.metres([1])), ground_frame(10, 8, 6) / 5000, rtol=1e-6)


def test_a_changed_image_is_left_out_and_frames_are_not_numbered_by_guess(imported, tmp_path):
    (tmp_path / "depth").mkdir()
    for number in range(3):
        path = tmp_path / f"depth/1790000000.{number}.png"
        Image.fromarray(np.full((6, 8), 0x1234, np.uint16)).save(path, compress_level=0)
    path.write_bytes(path.read_bytes().replace(b"\x12\x34", b"\x13\x34", 1))
    session, report = imported(tmp_path / "depth", map_text="depth: {fx: 4, fy: 4, cx: 3.5, cy: 2.5}")
    assert session.depth.number.tolist() == [NO_NUMBER] * 2 and path.name in report
    (tmp_path / "depth/camera.json").write_text('{"width": 8, "height": 6, "intrinsic_matrix": [4,0,3,0,4,2,0,0,1]}')
    with pytest.raises(InputError, match=r"camera\.json .*by rows"):
        imported(tmp_path / "depth")
    for lens in ("fx: 0, fy: 4, cx: 3, cy: 2", "fx: 4, fy: 4, cx: 3, cy: 2, metres_per_count: 1000"):
        with pytest.raises(InputError, match=r"No camera has|depth count"):
            imported(tmp_path / "depth", map_text=f"depth: {{{lens}}}")
