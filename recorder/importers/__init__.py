"""Turns the recordings that users already have into one session."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Sequence

from recorder import limits
from recorder.description import RobotDescription, load_description
from recorder.errors import InputError, NotTaken
from recorder.importers import tables
from recorder.importers.array_table import ArrayTable
from recorder.importers.column_map import ColumnMap, load_map
from recorder.importers.depth_images import import_images
from recorder.importers.draft import draft_map
from recorder.importers.intake import ImportReport, Intake, SourceReport
from recorder.importers.pcap import import_pcap
from recorder.importers.realsense_file import import_realsense
from recorder.importers.sessions import import_session
from recorder.importers.sources import Source, find_sources, kind_of
from recorder.importers.text_table import TextTable
from recorder.reader import read_overview
from recorder.writer import new_session

_IMPORTERS = {"session": import_session, "pcap": import_pcap, "realsense": import_realsense, "images": import_images}
_NOT_RECORDINGS = {
    "folder": "Subfolders are read only if they hold a ROS bag or depth images.",
    "image": "It is a single depth image. Give the folder that holds them all.",
    "empty": "It is empty.",
    "unknown": "It is not a capture, a RealSense recording, a ROS bag, a table or a session.",
}


def import_files(
    inputs: Sequence[str | Path],
    out: str | Path,
    robot: str | Path | None = None,
    map_file: str | Path | None = None,
    mocap: str | Path | None = None,
    drafts: Path | None = None,
) -> ImportReport:
    """Writes a new session at `out`, or nothing at all.

    `mocap` is a TUM file, a bag, or a topic of the inputs. A table that needs a map gets a draft of one in the folder
    `drafts`, by default that of `out`.
    """
    column_map = load_map(Path(map_file)) if map_file else ColumnMap()
    column_map = replace(column_map, robot=str(robot)) if robot else column_map
    mocap_file = Path(mocap) if mocap and Path(mocap).exists() else None
    if mocap and not mocap_file:
        column_map = replace(column_map, topics={**column_map.topics, str(mocap): "mocap"})
    try:
        sources = find_sources([Path(path) for path in inputs])
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    own_files = {Path(path).resolve() for path in (map_file, mocap_file, robot) if path}
    sources = [source for source in sources if source.named or source.path.resolve() not in own_files]
    report = ImportReport(Path(out), [SourceReport(source.path) for source in sources])

    with new_session(Path(out), _robot(column_map, sources)) as writer:
        for source, own in zip(sources, report.sources):
            _import(source, Intake(writer, column_map, own), drafts or Path(out).parent)
        if not any(own.taken for own in report.sources):
            raise InputError("\n".join([f"Nothing to import in {', '.join(map(str, inputs))}.", *report.lines()]))
        if mocap_file:
            report.sources.append(SourceReport(mocap_file))
            _import_mocap(mocap_file, Intake(writer, column_map, report.sources[-1]))
        if mocap and not any(name.startswith("mocap") for own in report.sources for name in own.taken):
            raise InputError(f"--mocap {mocap} is neither a file with poses nor a pose topic of the inputs.")
        writer.add_metadata(column_map.metadata)
    return report


def _robot(column_map: ColumnMap, sources: list[Source]) -> RobotDescription:
    if column_map.robot:
        return load_description(column_map.robot)
    if sessions := [source.path for source in sources if source.kind == "session"]:
        return read_overview(sessions[0]).robot
    jointed = any(table.channels.keys() & {"joints", "targets"} for table in column_map.tables)
    if jointed and not any(source.kind == "pcap" for source in sources):
        raise InputError("Whose joints does the map name? Give --robot, or `robot:` in the map.")
    return load_description("lite3")


def _import(source: Source, intake: Intake, drafts: Path) -> None:
    """A file that is not a recording is an error where the user named it, and a note where it lay in a folder."""
    try:
        if source.kind in _NOT_RECORDINGS:
            raise NotTaken(_NOT_RECORDINGS[source.kind])
        if source.kind in ("text", "arrays"):
            _import_table(source, intake, drafts)
        elif source.kind == "bag":
            _import_bag(source.path, intake)
        else:
            _IMPORTERS[source.kind](source.path, intake)
        if not (intake.report.taken or intake.ignored):
            raise NotTaken("It holds no samples that a session can take.")
    except NotTaken as reason:
        intake.report.notes.insert(0, str(reason))
        if source.named:
            raise InputError(f"{source.path}: " + "\n  ".join(intake.report.notes)) from None


def _import_bag(path: Path, intake: Intake, only_mocap: bool = False) -> None:
    from recorder.importers.ros import import_bag  # slow to load

    import_bag(path, intake, only_mocap)


def _import_table(source: Source, intake: Intake, drafts: Path) -> None:
    table = (TextTable if source.kind == "text" else ArrayTable)(source.path)
    maps = tables.maps_for(table, intake.map.tables) or list(filter(None, [tables.controller_map(table)]))
    if maps:
        tables.import_table(table, maps, intake)
    elif intake.map.tables:
        if source.named:
            tables.locate(table, intake.map.tables[0].columns)
        raise NotTaken("The map names none of its columns.")
    elif tables.tum_map(table):
        raise NotTaken("It looks like a path in TUM format. If it is motion capture, give it with --mocap.")
    else:
        text, unknown = draft_map(table.columns, intake.map.robot)
        path = drafts / f"{source.path.stem}.map.yaml"
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:  # the user may have begun on it
            file.write(text)
        to_do = f"The column names do not tell {', '.join(unknown)}. Fill that in" if unknown else "Check it"
        raise NotTaken(f"This table needs a map, and {path} is a draft. {to_do}, then add --map {path}")


def _import_mocap(path: Path, intake: Intake) -> None:
    kind = kind_of(path)
    if kind == "bag":
        _import_bag(path, intake, only_mocap=True)
    elif kind in ("text", "arrays"):
        limits.check_file(path, limits.LOG_FILE_BYTES)
        table = (TextTable if kind == "text" else ArrayTable)(path)
        own = [each for each in intake.map.tables if "mocap" in each.channels]
        maps = tables.maps_for(table, own) or list(filter(None, [tables.tum_map(table)]))
        if not maps:
            raise InputError(f"{path} is not in TUM format (time x y z qx qy qz qw), and no map names its columns.")
        tables.import_table(table, maps, intake)
