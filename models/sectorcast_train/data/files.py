"""Builds an archive from flight files, message files and radar files, reading one file at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.domain.navdata import EMPTY_NAVDATA
from sectorcast.readers.common.compression import prefix_errors_with_path
from sectorcast.readers.radar.storm_reports import read_storm_reports
from sectorcast.services.inputs.file_loading import load_messages, load_radar
from sectorcast.state.replay import flatten_updates
from sectorcast.state.update_log import UpdateLog, get_reference_times_s
from sectorcast.state.updates import Updates
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.daily_partitions import DailyPartitions, write_partitions
from sectorcast_train.data.label_leakage import remove_label_leakage
from sectorcast_train.data.radar import RadarFrameFiles, load_storm_report_radar
from sectorcast_train.data.sources import Source

MAX_LISTED_FILES = 4
# A message can refer to a flight of an adjacent day, or move a flight to one.
_DAY_OFFSETS = (-1, 0, 1)


def build_file_archive(
    directory: Path,
    file_names: Sequence[str],
    tables: Iterable[pl.DataFrame],
    airspace_file: Path | None,
    message_files: Sequence[Path],
) -> Archive:
    """Write the flight updates `tables` to `directory` and apply the messages. `file_names` name the archive."""
    partitions = write_partitions(directory / "flights", tables)
    airspace_name = airspace_file.stem if airspace_file else None
    messages = load_messages(message_files, partitions.span_s[1], airspace_name, EMPTY_NAVDATA)
    if messages.flights:
        partitions = write_partitions(
            directory / "flights-with-messages", _apply_messages(partitions, messages.flights)
        )
    if len(file_names) > MAX_LISTED_FILES:
        file_names = [file_names[0], f"{len(file_names) - 2} more", file_names[-1]]
    update_log = UpdateLog(regulations=messages.regulations)
    return Archive(Source(", ".join(file_names), update_log, partitions.span_s, weather=messages.weather), partitions)


def attach_radar(
    archive: Archive, directory: Path, radar_files: Sequence[Path], storm_reports_file: Path | None
) -> Archive:
    if radar_files and storm_reports_file:
        raise InputError("use --radar or --storm-reports, not both")
    if storm_reports_file:
        with prefix_errors_with_path(storm_reports_file):
            reports = read_storm_reports(storm_reports_file.read_bytes())
        return replace(archive, load_radar=partial(load_storm_report_radar, reports))
    if not radar_files:
        return archive
    frames = ((frame.known_s, frame.to_bytes()) for file in radar_files for frame in load_radar([file]))
    return replace(archive, load_radar=RadarFrameFiles(directory / "radar-files", frames))


def _apply_messages(partitions: DailyPartitions, messages: Sequence[FlightMessage]) -> Iterator[pl.DataFrame]:
    """Yield each day's flight updates, including the effects of `messages` under the service's merge policy."""
    if undated_count := sum(message.known_s is None for message in messages):
        raise InputError(f"{undated_count:,} flight or slot messages do not say when they were sent", "--messages")
    message_indices: dict[int, list[int]] = defaultdict(list)
    for index, message in enumerate(messages):
        for offset in _DAY_OFFSETS:
            message_indices[int(message.departs_near_s // DAY_S) + offset].append(index)
    source_days = _find_source_days(partitions)
    for day in sorted(source_days.keys() | message_indices.keys()):
        tables = map(partitions.read_day, sorted(source_days.get(day, ())))
        # Date the outcomes first: the replay would otherwise report them as known from its first step on.
        flights = remove_label_leakage(pl.concat([create_empty_flight_table(), *tables]))
        day_messages = [messages[index] for index in message_indices.get(day, ())]
        updates = flatten_updates(Updates(flights, day_messages), day)
        if len(updates):
            yield updates


def _find_source_days(partitions: DailyPartitions) -> dict[int, set[int]]:
    """Map each day to the partitions with an update whose reference time is on that day or an adjacent one."""
    source_days: dict[int, set[int]] = defaultdict(set)
    for partition_day in partitions.days:
        reference_days = get_reference_times_s(partitions.read_day(partition_day)) // DAY_S
        for day in np.unique(reference_days[~np.isnan(reference_days)]).astype(int).tolist():
            for offset in _DAY_OFFSETS:
                source_days[day + offset].add(partition_day)
    return source_days
