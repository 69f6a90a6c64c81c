"""How Rerun lays a recording out."""

import rerun.blueprint as rrb

TIMELINE = "time"
_NO_POINT_CLOUD = "- /world/camera/image/depth"
"""It would cover the height map."""


def world_view(name: str, robot: str, *extras: str) -> rrb.Spatial3DView:
    """The world as seen from a frame that moves with the robot's base, but does not turn."""
    return rrb.Spatial3DView(
        name=name,
        origin=f"/world/{robot}/focus",
        contents=[f"/world/{part}/**" for part in ("terrain", robot, *extras)] + [_NO_POINT_CLOUD],
        eye_controls=rrb.EyeControls3D(position=[0.75, -1.4, 0.55], look_target=[0.2, 0, -0.12], eye_up=[0, 0, 1]),
        line_grid=False,
        background=[44, 50, 61],
    )


def blueprint(worlds: list[rrb.Spatial3DView], camera: bool, plots: dict[str, str]) -> rrb.Blueprint:
    """The worlds side by side, over the camera's view and the plots."""
    below: list[rrb.View] = [rrb.Spatial2DView(name="Depth camera", origin="/world/camera/image")] * camera
    legend = rrb.PlotLegend(visible=False)
    below += [rrb.TimeSeriesView(name=name, origin=path, plot_legend=legend) for path, name in plots.items()]
    rows = [rrb.Horizontal(*views) for views in (worlds, below) if views]
    return rrb.Blueprint(
        rrb.Vertical(*rows, row_shares=[2.4, 1][: len(rows)]),
        rrb.BlueprintPanel(state="collapsed"),
        rrb.SelectionPanel(state="collapsed"),
        rrb.TimePanel(state="collapsed", timeline=TIMELINE),
    )
