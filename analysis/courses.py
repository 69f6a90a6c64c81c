"""Test grounds along +x, for simulated sessions."""

from collections.abc import Sequence
from dataclasses import dataclass

from twin.scene import Scene

_WIDE, _NARROW, _BOTTOM_M = (-6.0, 6.0), (-1.4, 1.4), -1.5
_RUN_UP_M, _TOP_M, _TREAD_M, _PIT_M, _RISERS = 2.0, 1.5, 0.3, 0.8, 3


@dataclass(frozen=True)
class Course:
    scene: Scene
    length_m: float
    obstacles: Sequence[tuple[str, float]]


def course(obstacles: Sequence[tuple[str, float]]) -> Course:
    """Each obstacle is a `step`, `gap` or `stairs` with its size in metres, and ends back on the floor."""
    scene, floor_from, x = Scene.empty(), -6.0, 0.0
    for kind, size in obstacles:
        x += _RUN_UP_M
        if kind == "gap":
            scene += Scene.slab((floor_from, x), _WIDE, (_BOTTOM_M, 0))
            scene += Scene.slab((x, x + size), _WIDE, (_BOTTOM_M, -_PIT_M))
            floor_from = x = x + size
            continue
        risers = {"step": 1, "stairs": _RISERS}[kind]
        end = x + _TOP_M + 2 * (risers - 1) * _TREAD_M
        for level in range(risers):
            scene += Scene.slab((x + level * _TREAD_M, end - level * _TREAD_M), _NARROW, (0, (level + 1) * size))
        x = end
    return Course(scene + Scene.slab((floor_from, x + 30), _WIDE, (_BOTTOM_M, 0)), x, obstacles)
