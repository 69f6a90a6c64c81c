"""The order in which obstacles are listed."""

from analysis.results import ObstacleResult

AT_A_GLANCE = 10


def failures_first(obstacles: list[ObstacleResult]) -> list[ObstacleResult]:
    """A short list stays in the order of time."""
    return sorted(obstacles, key=lambda one: len(obstacles) > AT_A_GLANCE and one.outcome == "cleared")
