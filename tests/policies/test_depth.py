import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from policies.depth import prepare_depth, sample_depth, view_of
from policies.manifest import DepthInput
from tests.policies import tiny

sizes = st.tuples(st.integers(2, 40), st.integers(2, 40))


def spec(size, **fields):
    plain = {"size": {"height": size[0], "width": size[1]}, "range_m": [0, 10], "output_range": [0, 10]}
    return DepthInput(**tiny.manifest()["depth"] | plain | fields)


def image(size):
    return np.random.default_rng(0).uniform(1, 3, size).astype(np.float32)


@pytest.mark.parametrize(
    ("resize", "mode", "antialias"),
    [
        ("area", "area", False),
        ("bilinear", "bilinear", False),
        ("bilinear", "bilinear", True),
        ("bicubic", "bicubic", False),
        ("bicubic", "bicubic", True),
    ],
)
@given(sizes, sizes)
def test_resizing_agrees_with_torch(resize, mode, antialias, old, new):
    expected = torch.nn.functional.interpolate(
        torch.tensor(image(old))[None, None], new, mode=mode, antialias=antialias
    )
    prepared = prepare_depth(spec(new, resize=resize, antialias=antialias), image(old))
    np.testing.assert_allclose(prepared, expected[0, 0], atol=5e-5)


@pytest.mark.parametrize(("resize", "mode"), [("nearest", "nearest-exact"), ("nearest_floor", "nearest")])
def test_nearest_agrees_with_torch(resize, mode):
    expected = torch.nn.functional.interpolate(torch.tensor(image((240, 424)))[None, None], (48, 64), mode=mode)
    np.testing.assert_allclose(prepare_depth(spec((48, 64), resize=resize), image((240, 424))), expected[0, 0])


@pytest.mark.parametrize(("padding", "mode"), [("reflect", "mirror"), ("replicate", "nearest"), ("zeros", "constant")])
def test_blur_after_crop_agrees_with_scipy(padding, mode):
    blur, rendered = {"size": 5, "sigma": 1.3, "padding": padding}, {"height": 12, "width": 20}
    depth = spec((11, 15), rendered=rendered, crop={"top": 1, "left": 2, "right": 3}, blur=blur)
    expected = gaussian_filter(image((12, 20))[1:, 2:-3], 1.3, mode=mode, radius=2)
    np.testing.assert_allclose(prepare_depth(depth, image((12, 20))), expected, atol=1e-5)


@pytest.mark.parametrize(("invalid", "hole"), [("far", 0.5), ("near", -0.5), (2.0, 0.0)])
def test_holes_and_range(invalid, hole):
    depth = spec((1, 6), invalid=invalid, range_m=[1, 3], output_range=[-0.5, 0.5])
    raw = np.array([[0, np.nan, np.inf, 0.5, 1.5, 9]], np.float32)
    np.testing.assert_allclose(prepare_depth(depth, raw)[0], [hole, hole, hole, -0.5, -0.25, 0.5])
    assert raw[0, -1] == 9


def test_along_the_ray_a_wall_is_farthest_in_the_corners():
    camera = {"position_m": [0, 0, 0], "rpy_deg": [0, 0, 0], "horizontal_fov_deg": 90, "aspect": 1}
    prepared = prepare_depth(spec((3, 3), distance="ray", camera=camera), np.full((3, 3), 3.0))
    np.testing.assert_allclose(prepared[0], np.sqrt([17, 13, 17]), rtol=1e-6)


@pytest.mark.parametrize(
    "fields", [{}, {"rendered": {"height": 60, "width": 106}, "resize": "area"}, {"resize": "area"}]
)
def test_the_view_holds_every_pixel_that_is_read(fields):
    depth, frame = spec((48, 64), **fields), image((240, 424))
    sampled = sample_depth(depth, frame)
    assert sampled.shape == view_of(depth).shape
    np.testing.assert_array_equal(prepare_depth(depth, sampled), prepare_depth(depth, frame))
