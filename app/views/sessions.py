"""The list of sessions, and starting a new analysis."""

import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from app import widgets
from app.jobs import Job
from app.views.context import HOME, NEW_RESULTS, library, place_of, typed
from policies.runtime import bundled_policies
from recorder.description import BUNDLED
from recorder.errors import InputError

_NO_POLICY, _AS_RECORDED = "No policy", "As recorded"


@st.cache_resource(show_spinner=False)
def _jobs() -> list[Job]:
    """Shared by all tabs, so that reloading the page loses no analysis."""
    return []


def _forget(job: Job) -> None:
    with suppress(ValueError):  # Another tab was quicker.
        _jobs().remove(job)


def show() -> None:
    found = library(rescan=True)
    if not found:
        widgets.panel("welcome")
    frame = st.container(key="view-Sessions")
    # In a container of their own, jobs come and go without disturbing the form.
    with frame.container():
        if _jobs():
            st.fragment(_progress, run_every=0.5 if any(job.running for job in _jobs()) else None)()
        elif not found and st.button("Run the demo", type="primary", icon=":material/play_arrow:"):
            _jobs().append(Job("Demo", _unused(HOME, "demo")))
            st.rerun()
    with frame.expander("Analyse a recording", expanded=not found, icon=":material/add:"):
        _form(primary=bool(found))
    if found and (place := widgets.panel("sessions", found)):
        _open(place)


def _open(place: str) -> None:
    st.session_state.update(place=place, opening=True)
    st.rerun()


def _form(primary: bool) -> None:
    with st.form("analyse", border=False):
        source, options = st.columns(2, gap="medium")
        path = source.text_input("Folder or file on this machine", placeholder="field/2027-01-02")
        uploads = source.file_uploader("Or upload its files", accept_multiple_files=True)
        own: dict[str, Any] = {"accept_new_options": True, "help": "Choose one, or type the path of your own."}
        policy = options.selectbox("Policy", [*bundled_policies(), _NO_POLICY], None, placeholder="Name or path", **own)
        robot, column_map = options.columns(2)
        robots = [_AS_RECORDED, *sorted(file.stem for file in BUNDLED.glob("*.yaml"))]
        choices = {
            "policy": policy,
            "robot": robot.selectbox("Robot", robots, **own),
            "map_file": column_map.text_input("Column map", help="For CSV and NPZ logs in a layout of their own."),
        }
        mass, ranges = options.columns(2)
        hint = "A ranges file or a saved training config, if the policy's manifest has no trained ranges."
        choices["ranges"] = ranges.text_input("Trained ranges", help=hint)
        mass_kg = mass.number_input("Weighed mass (kg)", value=None, help="It tells payload from motor strength.")
        if not st.form_submit_button("Analyse", type="primary" if primary else "secondary"):
            return
    try:
        _start(path, uploads, choices, mass_kg)
    except InputError as error:
        widgets.problem("The analysis did not start", error)


def _start(path: str, uploads: list[UploadedFile], choices: dict[str, str | None], mass_kg: float | None) -> None:
    if bool(path) == bool(uploads):
        raise InputError("Give a path or upload files, but not both." if path else "Give a path, or upload files.")
    if not choices["policy"]:
        raise InputError(f"Choose the policy that ran, or “{_NO_POLICY}”.")
    scratch = TemporaryDirectory(prefix="pietwin-") if uploads else None
    source = _saved(uploads, Path(scratch.name)) if scratch else Path(typed(path)).resolve()
    options = {key: typed(text) for key, text in choices.items() if text and text not in (_NO_POLICY, _AS_RECORDED)}
    out = _unused(NEW_RESULTS, source.stem)
    _jobs().append(Job(source.name, out, scratch, inputs=[source], mass_kg=mass_kg, **options))
    st.rerun()


def _saved(uploads: list[UploadedFile], scratch: Path) -> Path:
    """A folder that is named after the first file."""
    folder = scratch / Path(uploads[0].name).stem
    try:
        folder.mkdir()
        for upload in uploads:
            with (folder / Path(upload.name).name).open("xb") as file:
                shutil.copyfileobj(upload, file)
    except OSError as error:
        raise InputError(f"Cannot take in {Path(error.filename or '').name}: {error.strerror}.") from error
    return folder if len(uploads) > 1 else next(folder.iterdir())


def _unused(parent: Path, name: str) -> Path:
    """So that a new analysis never replaces an earlier one."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-") or "session"
    taken = {job.out for job in _jobs()}
    folders = (parent / (stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists() and folder not in taken)


def _progress() -> None:
    for job in list(_jobs()):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            if job.running:
                st.text(job.name)
                st.progress(min(max(job.done, 0.0), 1.0), job.stage)
            elif job.error:
                widgets.panel("notice", "fault", f"{job.name} could not be analysed", job.error, key=f"job {job.out}")
            else:
                _forget(job)
                library(rescan=True)
                _open(place_of(job.out))
            if st.button("Stop" if job.running else "Dismiss", key=f"stop {job.out}"):
                job.stop()
                _forget(job)
                st.rerun()
