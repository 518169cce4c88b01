"""Builds an archive from the traffic in the service's database."""

from pathlib import Path

import sqlalchemy as sa

from sectorcast.state.update_log import UpdateLog
from sectorcast.storage.reference import ReferenceRepository
from sectorcast.storage.traffic.export import (
    iter_daily_updates,
    iter_radar_frames,
    read_regulation_versions,
    read_weather,
)
from sectorcast.utils.errors import InputError
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.daily_partitions import write_partitions
from sectorcast_train.data.radar import RadarFrameFiles
from sectorcast_train.data.sources import Source

SOURCE_NAME = "stored traffic"


def build_stored_archive(engine: sa.Engine, directory: Path) -> Archive:
    """Copy the stored flights and radar frames to `directory`. Everything else is held in memory."""
    reference = ReferenceRepository(engine).get_reference_data()
    partitions = write_partitions(directory / "flights", iter_daily_updates(engine))
    if not partitions.flight_count:
        raise InputError(f"the database {engine.url.database!r} holds no flights", "--stored")
    base_source = Source(
        SOURCE_NAME,
        UpdateLog(regulations=read_regulation_versions(engine)),
        partitions.span_s,
        airspaces=dict(sorted(reference.airspaces.items())),
        weather=read_weather(engine),
        airport_capacities=reference.airport_capacities,
    )
    radar = RadarFrameFiles(directory / "radar", iter_radar_frames(engine))
    return Archive(base_source, partitions, radar, reference.charging)
