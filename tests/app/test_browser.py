"""The app as a user meets it, in Chromium."""

import base64
import os
import re
import shutil
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from analysis.findings import Finding
from analysis.frames_at import DepthViews
from analysis.options import Options
from analysis.pipeline import analyze
from analysis.results import Moment, Skipped, load_results
from analysis.simulated import ordinary_robot, simulate_session
from analysis.verdict import verdict
from analysis.what_if import what_if
from benchmarks.browser import LAPTOP, PIETWIN_APP, choose, chromium, download, serving, set_cursor, settle, visit
from policies.runtime import load_policy
from recorder.writer import write_session
from twin.ranges import load_ranges
from twin.robot import load_robot
from twin.scene import Scene

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
PATIENCE_MS = 300_000
MARKUP = "<img src=x onerror=alert(1)> <b>b **b** [a](a) :red[r] <a href=a>a"
BLIND = "lite3_vendor_ppo"
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails the test if the page raises an error, or so much as tries to reach beyond its own server."""
    page, trouble = browser.new_page(viewport=LAPTOP), []
    page.set_default_timeout(PATIENCE_MS)
    page.on(
        "request", lambda request: urlsplit(request.url).hostname in ("127.0.0.1", None) or trouble.append(request.url)
    )
    page.on("console", lambda message: "Content Security Policy" in message.text and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not trouble


@pytest.fixture(scope="module")
def lab(tmp_path_factory, demo_results):
    """A folder with the demo, a copy that is full of markup, and sessions that lack things."""
    folder, robot = tmp_path_factory.mktemp("lab"), load_robot("lite3")
    shutil.copytree(demo_results.folder, folder / "demo")
    summary, odd = demo_results.summary, shutil.copytree(demo_results.folder, folder / MARKUP)
    marked = {
        "name": MARKUP,
        "policy_name": MARKUP,
        "findings": [
            Finding(code="note", severity="fault", message=MARKUP + "</script>", fix=MARKUP, time=summary.end)
        ],
        "moments": [Moment(time=summary.start + 1, kind="marker", text='">' + MARKUP)],
        "skipped": [Skipped(analysis="something", reason=MARKUP)],
    }
    (odd / "summary.json").write_text(summary.model_copy(update=marked).model_dump_json())

    controller = load_policy(BLIND).controller(robot, 1)
    walk, _ = simulate_session(robot, controller, Scene.floor(), ordinary_robot(robot), 4, depth_hz=None)
    joints = {name: walk.channels[name] for name in ("joints", "targets")}
    sessions = {
        "blind": (walk, BLIND),
        "no-policy": (walk, None),
        "hanging": (replace(walk, channels=joints, metadata={"base": "fixed"}), None),
        "joints-only": (replace(walk, channels={"joints": joints["joints"]}), None),
    }
    for name, (session, policy) in sessions.items():
        write_session(folder / f"{name}.mcap", session)
        analyze([folder / f"{name}.mcap"], folder / name, Options(policy=policy))
    with serving(folder, PIETWIN_APP) as address:
        yield folder, address


def open_session(page, address, place):
    page.goto(f"{address}/?session={quote(place)}")
    page.wait_for_selector(".pt-verdict")
    settle(page)


def show(page, view):
    visit(page, view)
    assert not page.get_by_test_id("stException").all_inner_texts()


def plotted(page, name, plot=0):
    """The arrays of the first trace with this name."""
    traces = page.locator(".js-plotly-plot").nth(plot).evaluate("graph => graph.data")
    trace = next(trace for trace in traces if trace.get("name") == name)
    packed = {axis: trace[axis] for axis in "xyz" if isinstance(trace.get(axis), dict)}
    return {axis: np.frombuffer(base64.b64decode(array["bdata"]), array["dtype"]) for axis, array in packed.items()}


def numbers(text):
    return [float(number.replace("−", "-")) for number in re.findall(r"−?\d+\.?\d*", text)]


def test_from_an_empty_folder_through_the_demo_to_a_recording_of_ones_own(page, tmp_path, lab):
    """PIETWIN_TEST_RUN and PIETWIN_TEST_POLICY may name a run's folder and its policy, in place of an upload."""
    run, policy = os.environ.get("PIETWIN_TEST_RUN"), os.environ.get("PIETWIN_TEST_POLICY")
    with serving(tmp_path) as address:
        page.goto(address)
        page.get_by_role("button", name="Run the demo").click()
        expect(page.get_by_role("progressbar")).to_be_visible()
        expect(page.get_by_role("button", name="Stop")).to_be_enabled()
        page.wait_for_selector(".pt-verdict")
        expect(page.locator(".pt-verdict h1")).to_have_text(verdict(load_results(tmp_path / "demo")).headline)
        expect(page.locator(".js-plotly-plot .legendtext").first).to_have_text("Estimated")

        show(page, "Sessions")
        page.get_by_text("Analyse a recording").click()
        page.wait_for_function("!document.getAnimations().length")  # A list closes if its field moves.
        page.get_by_label("Folder or file on this machine").fill(MARKUP)
        if policy:
            page.get_by_role("combobox", name="Policy").click()
            page.keyboard.type(policy)
            page.keyboard.press("Enter")
        else:
            choose(page, "Policy", BLIND)
        page.get_by_role("button", name="Analyse", exact=True).click()
        expect(page.locator(".pt-notice p")).to_contain_text(MARKUP)
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator(".pt-notice")).to_have_count(0)

        page.get_by_label("Folder or file on this machine").fill(run or "")
        if not run:
            page.locator("input[type=file]").set_input_files(lab[0] / "blind.mcap")
            expect(page.get_by_text("blind.mcap")).to_be_visible()
        page.get_by_role("button", name="Analyse", exact=True).click()
        page.wait_for_selector(".pt-verdict")
        (folder,) = (tmp_path / "results").iterdir()
        expect(page.locator(".pt-verdict p")).to_have_text(" ".join(verdict(load_results(folder)).sentences))
        assert load_results(folder).session_path.is_file()

        show(page, "Sessions")
        expect(page.locator(".pt-sessions [data-open]")).to_have_count(2)
        page.locator('[data-open="demo"]').click()
        expect(page.locator(".pt-about")).to_contain_text("Simulated")


def test_an_app_started_on_one_session_opens_it_and_puts_new_results_beside_it(page, lab, tmp_path):
    for name in ("no-policy", "hanging"):
        shutil.copytree(lab[0] / name, tmp_path / "day" / name, copy_function=shutil.copy)
    shutil.copy(lab[0] / "joints-only.mcap", tmp_path)
    with serving(tmp_path, ["app.cli", "app", "day/no-policy", "--no-browser", "--port"]) as address:
        page.goto(address)
        session = page.get_by_role("combobox", name="Session", exact=True)
        expect(session).to_have_value("no-policy")
        show(page, "Sessions")
        page.get_by_text("Analyse a recording").click()
        page.wait_for_function("!document.getAnimations().length")
        page.get_by_label("Folder or file on this machine").fill("joints-only.mcap")
        choose(page, "Policy", "No policy")
        page.get_by_role("button", name="Analyse", exact=True).click()
        expect(session).to_have_value("results/joints-only")
    assert load_results(tmp_path / "day/results/joints-only").summary.name == "joints-only"


def test_the_verdict_and_the_plots_show_the_numbers_of_the_results(page, lab, demo_results):
    open_session(page, lab[1], "demo")
    summary = demo_results.summary
    for card, gap in zip(page.locator(".pt-gap-card").all(), verdict(demo_results).gaps, strict=True):
        assert card.inner_text().split("\n")[:2] == [gap.title, gap.value]
    for row, obstacle in zip(page.locator(".pt-obstacles tr:has(.pt-link)").all(), summary.obstacles, strict=True):
        assert numbers(row.inner_text())[:2] == pytest.approx(
            [100 * obstacle.size_m, obstacle.time - summary.start], abs=0.51
        )
    errors = [numbers(row.inner_text())[0] for row in page.locator(".pt-beliefs tr").all()[1:]]
    stored = [
        summary.metrics[f"{name}_rmse_field_m{s}"]
        for name, s in (("velocity", "s"), ("clearance", ""), ("height_map", ""))
    ]
    assert errors == pytest.approx(np.multiply(stored, [1, 1000, 1000]), rel=0.01)

    for view, column in (("Velocity", "vx"), ("Feet", "clearance_FL")):
        show(page, view)
        for name, table in (("Estimated", "estimated"), ("Measured", "measured"), ("Twin as fitted", "twin_as_fitted")):
            shown, rows = plotted(page, name)["y"], demo_results.table(table)[column].dropna()
            np.testing.assert_allclose(shown[np.isfinite(shown)], rows, atol=1e-5)
        assert page.locator(".pt-errors tr").count() > 3


def test_zooming_brings_the_full_rate_and_one_cursor_serves_every_view(page, lab, demo_results):
    open_session(page, lab[1], "demo")
    show(page, "Joints")
    summary, joints = demo_results.summary, demo_results.table("joints")
    whole = plotted(page, "Measured")["y"]
    assert len(whole) < len(joints) / 3
    assert (whole.min(), whole.max()) == (joints.q_0.min(), joints.q_0.max())

    at_first = page.get_by_label("Time in seconds").input_value()
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 50, steps=4)
    page.mouse.up()
    measured = "document.querySelector('.js-plotly-plot').data.find((trace) => trace.name === 'Measured')"
    page.wait_for_function(f"{measured}.x.shape != {len(whole)}")
    time = plotted(page, "Measured")["x"]
    assert time[[0, -1]] == pytest.approx(np.array([0.4, 0.5]) * (summary.end - summary.start), abs=0.05)
    assert np.diff(time).max() < 0.0011

    assert page.get_by_label("Time in seconds").input_value() == at_first
    page.wait_for_timeout(500)  # Any sooner, and the drag and the click make a double click.
    page.mouse.click(box["x"] + 0.5 * box["width"], box["y"] + 50)
    assert float(page.get_by_label("Time in seconds").input_value()) == pytest.approx(time.mean(), abs=0.02)
    show(page, "Terrain")
    before = page.locator(".pt-depth img").first.get_attribute("src")
    page.locator(".pt-span").first.click()
    expect(page.locator(".pt-depth img").first).not_to_have_attribute("src", before)
    maps, moment = demo_results.height_maps, summary.obstacles[0].time
    row = np.abs(maps["time"] - summary.start - round(moment - summary.start, 3)).argmin()
    for name in ("Estimated", "Measured"):
        np.testing.assert_allclose(np.sort(plotted(page, name)["z"]), np.sort(maps[name.lower()][row]), atol=1e-6)
    frames = DepthViews(demo_results).at(moment)
    sizes = page.locator(".pt-depth img").evaluate_all("all => all.map((one) => [one.naturalHeight, one.naturalWidth])")
    assert sizes == [list(image.shape) for image in (frames.raw, frames.policy, frames.twin)]


def test_a_range_is_edited_tried_in_the_twin_and_downloaded(page, lab, demo_results):
    open_session(page, lab[1], "demo")
    show(page, "Ranges")
    delay, found = page.locator('[data-parameter="action_delay_s"]'), demo_results.summary.parameters["action_delay_s"]
    trained, proposed = (
        one["action_delay_s"][0] for one in (demo_results.trained_ranges, demo_results.proposed_ranges)
    )
    assert numbers(delay.inner_text()) == pytest.approx(
        1000 * np.r_[found.low, found.high, trained, proposed], rel=0.01
    )

    page.get_by_role("button", name="Edit a range").click()
    choose(page, "Parameter", "Action delay")
    page.get_by_label("High (ms)").fill("44")
    page.get_by_role("button", name="Apply").click()
    expect(delay.locator(".pt-new")).to_contain_text("to 44 ms")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Config for a trainer").click()
    saved = load_ranges(download(page, re.compile("^Download$")))
    assert saved["action_delay_s"].tolist() == [[proposed[0], 0.044]]
    assert saved.keys() == demo_results.proposed_ranges.keys()
    choose(page, "Trainer", "legged_gym")
    expect(page.get_by_test_id("stCode")).to_contain_text("class domain_rand")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="What if").click()
    choose(page, "Change", "Action delay")
    page.get_by_label("Action delay (ms)").fill("120")
    page.get_by_role("button", name="Run the twin").click()
    row = page.locator(".pt-tries tr").nth(1)
    expect(row).to_contain_text("Action delay 120 ms")
    time = demo_results.summary.start + numbers(row.locator("td").first.inner_text())[1]
    expected = what_if(demo_results, time, {"action_delay_s": 0.12})
    assert row.locator("b").inner_text() == f"{expected.success:.0%}"
    assert expected.success < 0.5
    settle(page)
    np.testing.assert_allclose(plotted(page, "What-if twin")["y"], expected.table["z"], atol=1e-5)


def test_two_sessions_and_two_policies_are_compared(page, lab):
    open_session(page, lab[1], "demo")
    show(page, "Compare")
    choose(page, "Other session", "blind")
    expect(page.locator(".pt-side-by-side")).to_contain_text(BLIND)
    expect(page.locator(".pt-side-by-side tr", has_text="Action delay")).to_contain_text("differs")
    page.get_by_text("With another policy").click()
    choose(page, "Other policy", BLIND)
    expect(page.locator(".pt-side-by-side tr", has_text="that were sent")).to_contain_text("0 mrad")
    expect(page.locator(".legendtext", has_text=BLIND)).to_be_visible()

    show(page, "Ranges")
    choose(page, "Other sessions", MARKUP)
    expect(page.locator('[data-parameter="action_delay_s"] .pt-whisker')).to_have_count(2)
    expect(page.locator(".pt-key")).to_contain_text(MARKUP)


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("blind", {"Velocity": "the policy does not estimate it", "Terrain": "The session has no depth"}),
        ("no-policy", {"Velocity": "no policy was run", "Verdict": "no policy was given"}),
        ("hanging", {"Terrain": "the robot hangs", "Velocity": "no velocity", "Feet": "no foot clearance"}),
        ("joints-only", {"Velocity": "no velocity", "3D": "nothing to show in 3D", "Ranges": "No parameter"}),
    ],
)
def test_a_session_that_lacks_things_shows_the_rest_and_says_what_is_missing(page, lab, place, said):
    open_session(page, lab[1], place)
    for view in dict.fromkeys(["Joints", "Velocity", "Feet", "Terrain", "Ranges", "Compare", *said]):
        show(page, view)
        assert page.get_by_role("combobox", name="Session", exact=True).input_value() == place
        assert said.get(view, "") in page.get_by_test_id("stMain").inner_text()
        assert view != "Joints" or len(plotted(page, "Measured")["y"]) > 1000


def test_markup_in_names_and_notes_stays_text_in_the_app_and_in_its_report(page, lab, tmp_path, demo_results):
    planted = page.locator('img[src="x"], a[href="a"], a[*|href="a"]')
    open_session(page, lab[1], MARKUP)
    report = shutil.copy(download(page, "Report"), tmp_path / "report.html")
    for view, times in (("Verdict", 5), ("Compare", 3), ("Sessions", 1), ("Verdict", 5)):
        show(page, view)
        assert page.locator("body").inner_text().count(MARKUP) >= times
        assert planted.count() == 0

    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(6)
    assert page.locator("body").inner_text().count(MARKUP) >= 6
    assert planted.count() == 0
    assert plotted(page, "Measured")["y"].max() == pytest.approx(
        load_results(lab[0] / "demo").table("measured").vx.max()
    )
    page.get_by_role("button", name="Zoom").click()
    spans = page.locator(".js-plotly-plot").evaluate_all("all => all.map((one) => one.layout.xaxis.range)")
    assert spans[0] == spans[-1]
    assert np.ptp(spans[0]) == pytest.approx((demo_results.summary.end - demo_results.summary.start) / 3)


def test_rerun_opens_in_the_page_and_shares_its_cursor(page, lab):
    page.set_viewport_size({"width": 1000, "height": 500})  # Without a GPU, every pixel costs.
    open_session(page, lab[1], "no-policy")
    show(page, "3D")
    for seconds in (1.25, 3.5):
        set_cursor(page, seconds)
        expect(page.locator(".pt-viewer")).to_have_attribute("data-time", str(seconds))
    to_two_seconds = list(bytes.fromhex("3212 1206 0a04") + b"time" + bytes.fromhex("1a06 0880a8d6b907 2801"))
    page.frames[1].evaluate("request => handle.viewer_control(new Uint8Array(request))", to_two_seconds)
    expect(page.get_by_label("Time in seconds")).to_have_value("2.00")


def test_the_server_listens_on_loopback_and_answers_only_its_own_pages(lab):
    port = urlsplit(lab[1]).port

    def status(**headers):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/assets/logo.svg", headers=headers)
        return connection.getresponse().status

    sockets = [one for child in psutil.Process().children() for one in child.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    assert [status(), status(Origin=lab[1]), status(Origin="http://other.test"), status(Host="other.test")] == [
        200,
        200,
        403,
        400,
    ]
