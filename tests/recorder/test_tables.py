import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from recorder.errors import InputError
from recorder.importers.column_map import expand
from recorder.importers.text_table import TextTable

GYRO_MAP = "tables:\n- time: {column: t, unit: ms}\n  imu: {gyro: {columns: 'gyro_{x,y,z}', unit: deg/s}}\n"
CLEAN = "t,gyro_x,gyro_y,gyro_z\n0,1.5,-2.25,0.001\n10,2.5,-3.25,0.002\n20,3.5,-4.25,0.003\n"
AS_SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces under a comment": "# " + CLEAN.replace(",", "   "),
    "title and empty rows": "Run 3, 2026\n\n" + CLEAN.replace("\n", "\n,,,\n"),
    "capitals": CLEAN.upper().replace("_", " "),
    "a row of units": CLEAN.replace("z\n", "z\nms,deg/s,deg/s,deg/s\n"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a text column": CLEAN.replace("\n", ",walk\n"),
    "a repeated header": CLEAN.replace("10,", CLEAN.splitlines()[0] + "\n10,"),
}


def table(folder, text, name="log.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    ("text", "encoding"),
    [*((text, "utf-8") for text in AS_SAVED.values()), (CLEAN, "utf-16")],
    ids=[*AS_SAVED, "utf-16"],
)
def test_tables_as_people_save_them(imported, tmp_path, text, encoding):
    imu = imported(table(tmp_path, text, encoding=encoding), map_text=GYRO_MAP)[0].channels["imu"]
    np.testing.assert_allclose(imu.time, [0, 0.01, 0.02])
    np.testing.assert_allclose(np.degrees(imu["gyro"]), [[1.5, -2.25, 0.001], [2.5, -3.25, 0.002], [3.5, -4.25, 0.003]])


@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=5),
    separator=st.sampled_from([",", ";", "\t", " ", ", ", "|"]),
)
def test_numbers_are_read_exactly(tmp_path_factory, rows, separator):
    text = "\n".join(separator.join(map(str, row)) for row in ["abc", *rows])
    read = TextTable(table(tmp_path_factory.mktemp("table"), text))
    assert read.columns == list("abc")
    np.testing.assert_array_equal(np.vstack(list(read.blocks([0, 1, 2]))), rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",", ";").replace("2.5", "2,500"), "line 3: '2,500' in column 'gyro_x'"),
        (CLEAN.replace("2.5,", ""), "line 3: 3 values"),
        (CLEAN.replace("gyro_z", "gyro_w"), "no column 'gyro_z'"),
        (
            CLEAN.replace("z\n", "z,t\n").replace("1\n", "1,5\n").replace("2\n", "2,5\n").replace("3\n", "3,5\n"),
            "several",
        ),
        ("", "empty"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(imported, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        imported(table(tmp_path, text), map_text=GYRO_MAP)


def test_a_cut_line_is_not_a_sample(imported, tmp_path):
    session, _ = imported(table(tmp_path, CLEAN[:-9]), map_text=GYRO_MAP)
    assert len(session.channels["imu"]) == 2 and session.events[0].kind == "cut_short"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", unit: deg/s", "", "imu.gyro.unit must be one of"),
        ("gyro:", "gyros:", "unknown key 'gyros'"),
        ("{x,y,z}", "{x,y}", "needs 3 different columns"),
        ("tables:", "robot: go1\nrobot: go2\ntables:", "given twice"),
        ("imu: {gyro", "joints: {velocity", "needs 12"),
        ("gyro: {", "orientation: {", "imu.orientation.order must be one of"),
        ("{x,y,z}", "{0..99999}{0..99999}", "more than"),
    ],
)
def test_a_bad_map_names_its_fault(imported, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        imported(table(tmp_path, CLEAN), map_text=GYRO_MAP.replace(old, new))


def test_braces_expand_with_the_last_fastest():
    assert expand("q_{L,R}{1..2}") == ["q_L1", "q_L2", "q_R1", "q_R2"]


def test_arrays_with_orders_signs_and_constants(imported, tmp_path):
    attitude = Rotation.random(20, rng=0)
    arrays = {
        "t": np.arange(20) / 50,
        "q": np.tile(np.arange(12.0), (20, 1)),
        "kp": np.arange(12),
        "R": attitude.as_matrix(),
    }
    np.savez(tmp_path / "log.npz", **arrays, quat=attitude.as_quat(scalar_first=True), code=np.array([print]))
    session, report = imported(
        tmp_path / "log.npz",
        map_text="""robot: go2
tables:
- time: {column: t, unit: s}
  joint_order: "{FR,FL,RR,RL}_{hip,thigh,calf}_joint"
  targets: {position: {columns: q, unit: rad, scale: [1, -1, -1]}, kp: {columns: kp}, kd: {value: 0.5}, shift_s: 1}
  imu: {orientation: {columns: quat, order: wxyz}}
  odometry: {orientation: {columns: R, order: matrix}}
""",
    )
    targets = session.channels["targets"]
    assert targets["position"][0].tolist() == [3, -4, -5, 0, -1, -2, 9, -10, -11, 6, -7, -8]
    assert (targets.time[0], targets["kp"][7, 0], targets["kd"][7, 0]) == (1, 3, 0.5)
    for name in ("imu", "odometry"):
        assert Rotation.from_quat(session.channels[name]["quat_xyzw"]).approx_equal(attitude).all()
    assert "code, which is not an array of numbers" in report


def test_the_controllers_log_and_tum_need_no_map(imported, tmp_path):
    names = ["time", "tick", *expand("cmd_{vx,vy,wz}"), *expand("obs_{0..10}"), *expand("action_{0..11}")]
    np.savetxt(tmp_path / "log.csv", [range(28)[::-1]] * 3, "%d", ",", header=",".join(names[::-1]), comments="")
    np.savetxt(tmp_path / "path.txt", [[5, 1, 2, 3, 0, 0, 0, 1]] * 3, header="timestamp tx ty tz qx qy qz qw")
    channels = imported(tmp_path / "log.csv", mocap=tmp_path / "path.txt")[0].channels
    assert channels["policy"]["observation"][0].tolist() == list(range(5, 16))
    assert channels["policy"]["action"][0].tolist() == list(range(16, 28))
    assert channels["mocap"]["position"][0].tolist() == [1, 2, 3] and channels["mocap"].clock == "mocap"


def test_a_draft_guesses_nothing_and_works_once_filled_in(imported, tmp_path):
    names = ["Time (ms)", *expand("q_{FR,FL,RR,RL}_{hip,thigh,calf}_deg"), *expand("quat_{0..3}"), "battery"]
    np.savetxt(
        tmp_path / "log.csv", [[10, *range(12), 1, 0, 0, 0, 50]] * 3, "%d", ",", header=",".join(names), comments=""
    )
    with pytest.raises(InputError, match=r"do not tell robot, imu\.orientation\.order\."):
        imported(tmp_path / "log.csv")
    draft = tmp_path / "log.map.yaml"
    with pytest.raises(InputError, match="order must be one of"):
        imported(tmp_path / "log.csv", map_file=draft)
    draft.write_text(draft.read_text().replace("order: null", "order: wxyz"))
    with pytest.raises(InputError, match="--robot"):
        imported(tmp_path / "log.csv", map_file=draft)
    with pytest.raises(InputError, match="needs a map"):  # and leaves the user's work alone
        imported(tmp_path / "log.csv")
    channels = imported(tmp_path / "log.csv", map_file=draft, robot="go1")[0].channels
    np.testing.assert_allclose(np.degrees(channels["joints"]["position"][0]), [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8])
    assert channels["imu"]["quat_xyzw"][0].tolist() == [0, 0, 0, 1] and channels["imu"].time[0] == 0.01
