"""What a user can choose about an analysis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

Progress = Callable[[str, float], None]
"""Called with the stage that begins and the share of the whole job that is done."""


def quietly(stage: str, done: float) -> None:
    """A `Progress` that shows nothing."""


@dataclass(frozen=True, kw_only=True)
class Options:
    policy: str | Path | None = None
    """A manifest, a folder that holds one, or the name of a bundled policy."""
    robot: str | Path | None = None
    map_file: Path | None = None
    mocap: Path | None = None
    ranges: Path | None = None
    """The ranges that the policy was trained with, in place of its manifest's."""
    mass_kg: float | None = None
    sim: str = "mujoco"
    isaac_python: Path | None = None
    allow_torchscript: bool = False
    seed: int = 0

    def absolute(self) -> "Options":
        """The same from any working folder."""
        files = {name: getattr(self, name) for name in ("policy", "robot", "map_file", "mocap", "ranges")}
        whole: dict = {name: Path(path).resolve() for name, path in files.items() if path and Path(path).exists()}
        return replace(self, **whole)
