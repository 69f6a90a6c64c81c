"""The usual slips in a manifest or a deployment, each as a changed manifest, to try when outputs do not match."""

from collections.abc import Callable, Iterator
from itertools import product

from policies.manifest import Blur, Crop, DepthInput, Manifest, Size


def history_variants(manifest: Manifest) -> Iterator[tuple[str, Manifest]]:
    observation, layout = manifest.observation, manifest.observation.history
    if layout.length == 1:
        return
    order = {"order": "newest_first" if layout.order == "oldest_first" else "oldest_first"}
    group = {"group_by": "term" if layout.group_by == "step" else "step"}
    start = {"start": "zeros" if layout.start == "first" else "first"}
    current = {"includes_current": not layout.includes_current}
    changes: list[dict] = [order, group, start, current, order | group, order | start, group | start, current | start]
    for change in changes:
        changed = observation.model_copy(update={"history": layout.model_copy(update=change)})
        yield _worded("observation.history", change), manifest.model_copy(update={"observation": changed})


def depth_variants(manifest: Manifest) -> Iterator[tuple[str, Manifest]]:
    if depth := manifest.depth:
        for change in _depth_changes(depth):
            changed = depth.model_copy(update=change)
            if changed != depth:
                yield _worded("depth", change), manifest.model_copy(update={"depth": changed})


def closest_depth(manifest: Manifest, misfit: Callable[[DepthInput], float]) -> tuple[str, DepthInput]:
    """The one change to the depth section that fits best. It tries more than `depth_variants`, so must be cheap."""
    depth = manifest.depth
    assert depth
    trials = [(text, changed.depth) for text, changed in depth_variants(manifest) if changed.depth]
    changes: list[dict] = [{"delay_frames": frames} for frames in range(3)]
    if depth.rendered:
        changes.append({"crop": min(_crops(depth), key=misfit).crop})
    trials += [(_worded("depth", change), depth.model_copy(update=change)) for change in changes]
    return min(trials, key=lambda trial: misfit(trial[1]))


def _crops(depth: DepthInput) -> Iterator[DepthInput]:
    """Any cut of a few pixels from the top and bottom or from the sides, and the usual ones of both."""
    assert depth.rendered
    rows, columns = (range(min(size // 4, 20) + 1) for size in depth.rendered.shape)
    crops = [depth.crop.model_copy(update={"top": top, "bottom": bottom}) for top, bottom in product(rows, rows)]
    crops += [depth.crop.model_copy(update={"left": left, "right": right}) for left, right in product(columns, columns)]
    for cut, side in product(rows, columns):
        crops += [
            Crop(top=top, bottom=bottom, left=side, right=side) for top, bottom in ((cut, 0), (0, cut), (cut, cut))
        ]
    return (depth.model_copy(update={"crop": crop}) for crop in crops)


def _depth_changes(depth: DepthInput) -> Iterator[dict]:
    (near, far), (low, high) = depth.range_m, depth.output_range
    yield from ({"invalid": value} for value in ("far", "near"))
    yield from ({"distance": value} for value in ("axis", "ray"))
    if depth.frames > 1:
        yield from ({"order": value} for value in ("oldest_first", "newest_first"))
    yield from ({"output_range": ends} for ends in ((0, 1), (-0.5, 0.5), (-1, 1), (high, low), (near, far)))
    yield from ({"range_m": (near, end)} for end in (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0) if end > near)
    yield from (
        {"resize": value, "antialias": False} for value in ("nearest", "nearest_floor", "area", "bilinear", "bicubic")
    )
    if depth.resize in {"bilinear", "bicubic"}:
        yield {"antialias": not depth.antialias}
    if depth.rendered:
        blur = depth.blur or Blur(size=3, sigma=1)
        yield {"blur": None}
        yield from ({"blur": blur.model_copy(update={"padding": way})} for way in ("reflect", "replicate", "zeros"))
    size = depth.rendered or Size(height=4 * depth.size.height, width=4 * depth.size.width)
    rows, columns = size.height // 8, size.width // 8
    crops = [Crop(), Crop(left=columns, right=columns), Crop(left=columns), Crop(top=rows), Crop(bottom=rows)]
    yield from ({"crop": crop, "rendered": size} for crop in crops if crop != depth.crop)


def _worded(section: str, change: dict) -> str:
    def plain(value: object) -> str:
        if isinstance(value, tuple):
            return f"[{value[0]:g}, {value[1]:g}]"
        if hasattr(value, "model_dump"):
            return str(value.model_dump(exclude_defaults=True)).replace("'", "")
        return str(value).lower()

    return " and ".join(f"{section}.{field}: {plain(value)}" for field, value in change.items())
