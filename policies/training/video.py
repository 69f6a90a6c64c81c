"""An animation of one robot on each terrain, from the side, with what its camera sees."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull

from policies.runtime import Policy
from policies.training.heat import ENDINGS, Conditions, Heat, Trial
from recorder.errors import InputError

SUFFIXES = (".gif", ".webp")
_SIZE, _PIXELS_PER_M, _FRAME_S, _INSET = (480, 200), 110, 0.06, (85, 48)
_SKY, _GROUND, _BODY, _LEFT, _RIGHT = "#f4f6f8", "#9aa5b1", "#1f2933", "#8bb4e7", "#1763b8"


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or not path.parent.is_dir():
        raise InputError(f"The video {path} must end in {' or '.join(SUFFIXES)}, and lie in a folder that exists.")


def write_video(path: Path, policy: Policy, terrains: Sequence[str], conditions: Conditions) -> None:
    heat = Heat(policy, [Trial(terrain, 0) for terrain in terrains], conditions)
    every = max(round(_FRAME_S / policy.period_s), 1)
    pictures = _pictures(heat, terrains, every)
    next(pictures).save(path, save_all=True, append_images=pictures, duration=1000 * every * policy.period_s, loop=0)


def _pictures(heat: Heat, terrains: Sequence[str], every: int) -> Iterator[Image.Image]:
    outlines = [
        _outlines(lane.scene.near(np.array([[0, 0], [lane.goals[-1], 0]]), 0.5).corners()) for lane in heat.lanes
    ]
    while heat.running.any():
        heat.step()
        if heat.steps % every == 0 or not heat.running.any():
            rows = [_panel(heat, n, terrain, outlines[n]) for n, terrain in enumerate(terrains)]
            yield Image.fromarray(np.vstack(rows)).quantize(32, Image.Quantize.FASTOCTREE)


def _outlines(corners: np.ndarray) -> list[np.ndarray]:
    return [box[ConvexHull(box[:, ::2]).vertices] for box in corners]


def _panel(heat: Heat, n: int, terrain: str, outlines: list[np.ndarray]) -> np.ndarray:
    state, panel = heat.world.state[n], Image.new("RGB", _SIZE, _SKY)
    draw = ImageDraw.Draw(panel)

    def pixels(points: np.ndarray) -> list[float]:
        return (
            ((points - state.position)[:, ::2] * [_PIXELS_PER_M, -_PIXELS_PER_M] + np.multiply(_SIZE, 0.4))
            .ravel()
            .tolist()
        )

    for outline in outlines:
        draw.polygon(pixels(outline), _GROUND)
    legs = heat.robot.kinematics.legs(state.joint_position)
    chains = [
        state.to_world(np.vstack([anchors[1:], foot])) for anchors, foot in zip(legs.anchor, legs.foot, strict=True)
    ]
    for chain in chains[::2]:
        draw.line(pixels(chain), _LEFT, 4, "curve")
    draw.line(pixels(state.to_world(1.3 * legs.anchor[::2, 1] * [1, 0, 1])), _BODY, 12)
    for chain in chains[1::2]:
        draw.line(pixels(chain), _RIGHT, 4, "curve")
    if heat.depth is not None:
        inset = Image.fromarray((85 * heat.depth[n].clip(0, 3)).astype(np.uint8)).resize(
            _INSET, Image.Resampling.NEAREST
        )
        panel.paste(inset, (_SIZE[0] - _INSET[0] - 6, 6))
    ending = "" if heat.running[n] else f", {ENDINGS[heat.outcomes.ending[n]]}"
    draw.text((8, 6), f"{terrain}: {heat.outcomes.cleared[n]} cleared{ending}", _BODY, font_size=14)
    return np.asarray(panel)
