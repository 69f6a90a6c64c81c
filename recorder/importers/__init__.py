"""Turns the recordings that users already have into one session."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from recorder.description import RobotDescription, load_description
from recorder.errors import InputError
from recorder.importers import tables
from recorder.importers.array_table import ArrayTable
from recorder.importers.column_map import ColumnMap, load_map
from recorder.importers.intake import ImportReport, Intake, SourceReport
from recorder.importers.pcap import import_pcap
from recorder.importers.realsense_file import import_realsense
from recorder.importers.sources import Source, find_sources, kind_of
from recorder.importers.text_table import TextTable
from recorder.reader import read_overview
from recorder.writer import new_session


def import_files(inputs, out, robot=None, map_file=None, mocap=None):
    column_map = load_map(Path(map_file)) if map_file else ColumnMap()
    sources = find_sources([Path(path) for path in inputs])
    reports = [SourceReport(source.path) for source in sources]
    with new_session(Path(out), load_description(robot or column_map.robot or "lite3")) as writer:
        for source, report in zip(sources, reports):
            intake = Intake(writer, column_map, report)
            if source.kind in ("text", "arrays"):
                table = (TextTable if source.kind == "text" else ArrayTable)(source.path)
                maps = tables.maps_for(table, column_map.tables) or [tables.controller_map(table)]
                tables.import_table(table, maps, intake)
            elif source.kind in ("pcap", "realsense"):
                (import_pcap if source.kind == "pcap" else import_realsense)(source.path, intake)
        writer.add_metadata(column_map.metadata)
    return ImportReport(Path(out), reports)
