import base64
import io

import numpy as np
import plotly.graph_objects as go
import pytest
from PIL import Image

from analysis.results import Interval
from app.draw import maps, palette, plots
from app.draw.chart import TimeChart
from app.draw.lines import Signals, Window
from app.draw.ranges import range_rows


def unpacked(array):
    return np.frombuffer(base64.b64decode(array["bdata"]), array["dtype"]).reshape(*map(int, array["shape"].split(",")))


def traces(figure, name):
    return [trace for trace in figure["data"] if trace.get("name") == name]


def test_plotly_accepts_every_figure_and_the_three_sources_keep_their_colours(demo_results):
    signals = Signals(demo_results)
    here = maps.maps_at(signals, 5)
    timed = [draw(TimeChart(signals, signals.whole)) for draw in (plots.velocity, plots.clearance, maps.ground_ahead)]
    joints = [
        plots.joints(TimeChart(signals, signals.whole), 3, kind) for kind in ("Angle", "Speed", "Torque", "Replay")
    ]
    for figure in [*timed, *joints, maps.height_maps(here), maps.side_profile(signals, here, 5)]:
        go.Figure(figure)
    for figure in timed:
        colours = [
            {one["line"]["color"] for one in traces(figure, n)} for n in ("Estimated", "Measured", "Twin as fitted")
        ]
        assert colours == [{palette.ESTIMATED}, {palette.MEASURED}, {palette.TWIN}]
    limits = [shape["y0"] for shape in joints[2]["layout"]["shapes"] if shape.get("name") == "Limit"]
    assert limits == [24, -24, 24, -24, 36, -36]


def test_the_band_is_the_90_percent_interval(demo_results):
    signals = Signals(demo_results)
    line, band = traces(plots.velocity(TimeChart(signals, Window(3, 4)), ("vx",)), "Measured")
    table = demo_results.table("measured")
    rows = table[np.isin(table["time"] - signals.zero, unpacked(line["x"]))]
    outline = np.r_[rows.vx - 1.645 * rows.vx_std, (rows.vx + 1.645 * rows.vx_std)[::-1], np.nan]
    np.testing.assert_allclose(unpacked(band["y"]), outline, atol=1e-5)


def test_a_height_map_puts_each_cell_in_its_place_and_marks_the_unknown(edited):
    results, grid = edited(), np.array([[0, -0.1], [0, 0.1], [0.2, -0.1], [0.2, 0.1]])
    measured, estimated = np.array([[-0.3, -0.31, np.nan, -0.1]]), np.full((1, 4), -0.25)
    np.savez(
        results.folder / "height_maps.npz",
        time=[results.summary.start + 2],
        grid=grid,
        measured=measured,
        estimated=estimated,
    )
    signals = Signals(results)
    figure = maps.height_maps(maps.maps_at(signals, 2.05))

    cells, unknown, _ = traces(figure, "Estimated − measured")
    np.testing.assert_allclose(unpacked(cells["z"]), [[0.05, np.nan], [0.06, -0.15]], atol=1e-6)
    assert (unknown["x"], unknown["y"]) == ([0.2], [-0.1])
    assert traces(figure, "Estimated")[0]["coloraxis"] == traces(figure, "Measured")[0]["coloraxis"]
    assert not maps.maps_at(signals, 3)


def test_the_side_profile_stands_the_robot_on_the_measured_ground(demo_results):
    signals = Signals(demo_results)
    here = maps.maps_at(signals, 0.5)
    lowest = min(unpacked(part["y"]).min() for part in traces(maps.side_profile(signals, here, 0.5), "Robot"))
    assert lowest - 0.022 == pytest.approx(np.nanmedian(here["measured"]), abs=0.01)


def test_depth_without_data_is_clear_and_far_is_bright():
    address = maps.depth_picture(np.array([[np.nan, 0.0, 9.0]]))
    hole, near, far = np.array(Image.open(io.BytesIO(base64.b64decode(address.split(",")[1]))).convert("RGBA"), int)[0]
    assert (hole[3], near[3], far[3]) == (0, 255, 255)
    assert near.sum() < far.sum()


def test_range_rows_split_joints_by_kind_and_keep_open_bounds_open(edited):
    friction = np.arange(12) / 50
    parameters = {
        "joint_friction_nm": Interval(value=list(friction), low=list(friction), high=list(friction + 0.01)),
        "friction": Interval(value=None, low=0.6, high=None),
        "kp_factor": Interval(value=1.0, low=0.99, high=1.01),
    }
    results = edited(parameters=parameters, trained_ranges={"friction": [0.4, 1.2], "kp_factor": [0.9, 1.1]})
    rows = {row.title: row for row in range_rows([results, results], {"joint_friction_nm": np.array([[0, 0.3]])})}

    knee = rows["Joint friction, knee"]
    assert [whisker.value for whisker in knee.whiskers] == [0.04, 0.1, 0.16, 0.22] * 2
    assert (knee.measured, knee.trained, knee.changed, knee.outside) == ("0.04 to 0.23 N·m", (0, 0), True, True)
    assert knee.percent(0) < knee.percent(0.11) < knee.percent(0.3)
    assert (rows["Ground friction"].measured, rows["Ground friction"].outside) == ("at least 0.6", False)
    assert (rows["Kp factor"].changed, len(rows["Kp factor"].whiskers)) == (False, 2)
