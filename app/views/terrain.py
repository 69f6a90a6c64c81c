"""The ground as the policy saw it, as it was, and in 3D."""

import secrets
from pathlib import Path

import streamlit as st

from analysis.frames_at import DepthViews
from analysis.results import Results
from app import server, widgets
from app.draw import maps
from app.views.context import Review
from recorder.errors import InputError


def height_maps(review: Review) -> None:
    here = maps.maps_at(review.signals, review.cursor)
    if here:
        widgets.plot("maps", maps.height_maps(here))
    elif review.results.height_maps:
        widgets.panel("notice", "open", "No height map at this time", "Move the cursor into an attempt.")
    else:
        review.missing("This session has no height maps.")
    if here:
        profile, over_time = st.columns([5, 4], gap="medium")
        with profile:
            widgets.plot("profile", maps.side_profile(review.signals, here, review.cursor))
        with over_time:
            review.plot("ground", maps.ground_ahead)
    _depth(review)
    if review.results.height_maps and "estimated" not in review.results.height_maps:
        st.caption("There is no estimated height map: no policy that estimates one was run.")
    widgets.panel("errors", review.results, "height_map")


def _depth(review: Review) -> None:
    try:
        views = _depth_views(review.key, review.results)
    except InputError as error:
        widgets.panel("notice", "open", "No depth images", error, key="no depth")
        return
    frames = views.at(review.signals.zero + review.cursor)
    if frames.raw is None:
        widgets.panel("notice", "open", "No depth images", "The session has no depth.", key="no depth")
        return
    images = {"Camera": frames.raw}
    if views.spec and frames.policy is not None:
        images["The policy's input"] = maps.as_metres(frames.policy, views.spec)
    if frames.twin is not None:
        images["The twin's camera, at the same pose"] = frames.twin
    pictures = {name: maps.depth_picture(image) for name, image in images.items()}
    widgets.panel("depth", pictures, maps.DEPTH_COLOURS, maps.DEPTH_FAR_M)


@st.cache_resource(max_entries=2, show_spinner="Opening the recording")
def _depth_views(key: str, _results: Results) -> DepthViews:
    return DepthViews(_results)


def scene(review: Review) -> None:
    if review.signals.line("measured", "x"):
        widgets.viewer(_recording(review.key, review.results).name)
    else:
        review.missing("There is nothing to show in 3D: the robot's motion could not be measured.")


@st.cache_resource(max_entries=4, show_spinner="Building the scene", on_release=Path.unlink)
def _recording(key: str, _results: Results) -> Path:
    from app.scene.recording import save_recording

    path = Path(server.RECORDINGS.name) / f"{secrets.token_hex(16)}.rrd"
    save_recording(_results, path)
    return path
