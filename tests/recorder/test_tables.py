import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from recorder.errors import InputError
from recorder.importers.column_map import expand
from recorder.importers.text_table import TextTable
from twin.clock import align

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
        (CLEAN.replace("2.5", "2026-05-02"), "line 3: '2026-05-02' in column 'gyro_x'"),
        (CLEAN.replace("10,", "2026-05-02T10:00:00,"), "times in seconds"),
        (CLEAN.replace("2.5", "1" * 100_000 + "x"), "not a plain number"),
        (CLEAN + "".join(f"{1000 * row},1,2,3\n" for row in range(30)), "1 s apart"),
    ],
    ids=lambda value: value[-20:],
)
def test_an_unclear_table_is_refused_with_the_cause(imported, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        imported(table(tmp_path, text), map_text=GYRO_MAP)


@pytest.mark.parametrize("text", [CLEAN[:-9], CLEAN[:-2] + "\0" * 50], ids=["cut", "zeros"])
def test_a_cut_line_is_not_a_sample(imported, tmp_path, text):
    session, _ = imported(table(tmp_path, text), map_text=GYRO_MAP)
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
        ("tables:", "depth: {fx: 200}\ntables:", "all of fx"),
        ("tables:", "metadata: {mass_kg: 12 kg}\ntables:", "mass_kg must be a number"),
        ("tables:", "ignore: [leg]\ntables:", "ignore must be one of"),
        ("tables:", "robot: !!bool x\ntables:", "not valid YAML"),
        ("tables:", f"robot: {'x' * 300}\ntables:", "No robot"),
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


TWO_TABLES = """robot: lite3
tables:
- {time: {column: t, unit: s}, joint_order: as_robot, joints: {position: {columns: "q{0..11}", unit: rad}}}
- {time: {column: t, unit: s}, imu: {gyro: {columns: "w{0..2}", unit: rad/s}}}
"""


def wave(path, name, width):
    path.parent.mkdir(exist_ok=True)
    time, header = np.arange(300) / 100, ",".join(["t", *expand(f"{name}{{0..{width - 1}}}")])
    np.savetxt(path, np.column_stack([time, *[np.sin(time**2)] * width]), "%.4f", ",", header=header, comments="")
    return path


@pytest.mark.parametrize("names", [("joints.csv", "imu.csv"), ("a/log.csv", "b/log.csv")])
def test_tables_on_separate_clocks_are_refused_until_the_map_says_what_to_do(imported, tmp_path, names):
    files = wave(tmp_path / names[0], "q", 12), wave(tmp_path / names[1], "w", 3)
    with pytest.raises(InputError, match=r"times of imu .* share no motion.*`clock: shared`.*`ignore: \[imu\]`"):
        align(imported(*files, map_text=TWO_TABLES)[0])
    shared = align(imported(*files, map_text=TWO_TABLES + "clock: shared")[0]).channels
    np.testing.assert_array_equal(shared["imu"].time, shared["joints"].time)
    assert list(align(imported(*files, map_text=TWO_TABLES + "ignore: [imu]")[0]).channels) == ["joints"]


def test_a_slip_in_one_entry_of_the_map_is_not_hidden_by_another_that_fits(imported, tmp_path):
    np.savez(tmp_path / "log.npz", **dict.fromkeys(["t", *expand("q{0..11}"), "w0", "w1", "w3"], np.arange(20) / 50))
    with pytest.raises(InputError, match="no column 'w2'"):
        imported(tmp_path / "log.npz", map_text=TWO_TABLES)


def test_the_header_that_pandas_gives_an_array_is_not_a_sample(imported, tmp_path):
    pd.DataFrame(np.full((5, 3), 0.5)).to_csv(tmp_path / "log.csv", index=False)
    text = "tables: [{time: {rate_hz: 50}, imu: {gyro: {columns: '{0..2}', unit: rad/s}}}]"
    assert imported(tmp_path / "log.csv", map_text=text)[0].channels["imu"]["gyro"].tolist() == [[0.5] * 3] * 5


def test_every_line_that_is_left_out_is_counted(imported, tmp_path):
    text = CLEAN + "".join(f"{row}0,1,2,3\n" + "link lost\n" * (row % 3 == 0) for row in range(3, 30))
    assert "and 4 more" in imported(table(tmp_path, text), map_text=GYRO_MAP)[1]


def test_arrays_of_two_rates_in_one_file(imported, tmp_path):
    np.savez(tmp_path / "log.npz", t=np.arange(40) / 100, w=np.ones((40, 3)), u=np.arange(20) / 50, c=np.ones((20, 3)))
    text = """tables:
- {time: {column: t, unit: s}, imu: {gyro: {columns: w, unit: rad/s}}}
- {time: {column: u, unit: s}, operator: {command: {columns: c}}}"""
    assert "imu (40), operator (20)" in imported(tmp_path / "log.npz", map_text=text)[1]
    with pytest.raises(InputError, match="c has 20, t has 40"):
        imported(tmp_path / "log.npz", map_text=text.replace("column: u", "column: t"))


def test_sensors_that_fill_alternate_rows_are_both_kept(imported, tmp_path):
    rows = [f"{row},{row},0,0,,," if row % 2 else f"{row},,,,{row},0,0" for row in range(100)]
    text = GYRO_MAP.replace("deg/s}", "rad/s}, accel: {columns: 'a{0..2}', unit: m/s^2}")
    path = table(tmp_path, "\n".join(["t,gyro_x,gyro_y,gyro_z,a0,a1,a2", *rows]))
    imu = align(imported(path, map_text=text)[0]).channels["imu"].rows(slice(49))
    np.testing.assert_allclose([imu["gyro"][:, 0], imu["accel"][:, 0]], [np.arange(1, 98, 2)] * 2)
