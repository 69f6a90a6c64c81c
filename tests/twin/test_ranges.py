import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.errors import InputError
from twin.parameters import TABLE, nominal, with_values
from twin.ranges import centre, load_ranges, parse_ranges, ranges_yaml, sample
from twin.robot import load_robot


@st.composite
def entries(draw):
    chosen = {}
    for name in draw(st.lists(st.sampled_from(list(TABLE)), unique=True, max_size=5)):
        row = TABLE[name]
        pair = st.lists(st.floats(max(row.least, -1e3), min(row.most, 1e3)), min_size=2, max_size=2).map(sorted)
        count = draw(st.sampled_from([1, min(3, row.size), row.size]))
        chosen[name] = draw(st.lists(pair, min_size=count, max_size=count))
    return chosen


@given(entries())
def test_ranges_survive_their_file(tmp_path_factory, chosen):
    path = tmp_path_factory.mktemp("ranges") / "ranges.yaml"
    path.write_text(ranges_yaml(parse_ranges(chosen, "test")))
    loaded = load_ranges(path)
    assert list(loaded) == list(chosen)
    for name, pairs in chosen.items():
        shape = TABLE[name].size, 2
        np.testing.assert_array_equal(np.broadcast_to(loaded[name], shape), np.resize(pairs, shape))


@given(entries())
def test_drawn_robots_lie_in_the_ranges_and_are_otherwise_nominal(chosen):
    base, ranges = nominal(load_robot("lite3")), parse_ranges(chosen, "test")
    for name, values in sample(ranges, base, 5, np.random.default_rng(0)).items():
        low, high = ranges[name].T if name in ranges else (base[name], base[name])
        assert values.shape == (5, TABLE[name].size) and ((low <= values) & (values <= high)).all()


def test_three_values_serve_every_leg():
    base = nominal(load_robot("lite3"))
    ranges = parse_ranges({"kp_factor": [[0, 2], [1, 3], [2, 4]]}, "test")
    assert centre(ranges, base)["kp_factor"].tolist() == [1, 2, 3] * 4
    assert with_values(base, {"kp_factor": [1, 2, 3]})["kp_factor"].tolist() == [1, 2, 3] * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must map parameter names"),
        ("[1, 2]", "must map parameter names"),
        ("friction: [1, 2", "not valid YAML"),
        ("format_version: 2", "newer PIE Twin"),
        ("frcition: [0, 1]", "no parameter 'frcition'.*friction"),
        ("friction: 1", r"must be \[low, high\]"),
        ("friction: [a, b]", r"must be \[low, high\]"),
        ("friction: {low: 0}", r"must be \[low, high\]"),
        ("friction: [0, .nan]", r"must be \[low, high\]"),
        ("kp_factor: [[0, 1], [0, 1]]", "12 such pairs"),
        (f"friction: [0, {10**400}]", r"must be \[low, high\]"),
        ("friction: [2, 1]", "low <= high"),
        ("friction: [-1, 1]", "0 <= low"),
        ("action_delay_s: [0, 15]", "reaches 15 s, but at most 0.25 s"),
        ("friction: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "ranges.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_ranges(tmp_path / "ranges.yaml")


@pytest.mark.parametrize(
    "values",
    [{"friction": -1}, {"payload_kg": np.nan}, {"friction": np.inf}, {"kp_factor": [1, 2]}, {"action_delay_s": 0.3}],
)
def test_an_impossible_value_is_refused(values):
    with pytest.raises(InputError, match=next(iter(values))):
        with_values(nominal(load_robot("lite3")), values)
