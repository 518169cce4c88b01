"""Reads all stored traffic, for training and backtests."""

from collections.abc import Iterator

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from sectorcast.domain.airport_weather import WEATHER_SCHEMA, create_empty_weather_table
from sectorcast.domain.regulations import Regulation
from sectorcast.state.replay import flatten_updates
from sectorcast.storage.tables import radar_frames, regulation_versions
from sectorcast.storage.traffic.flight_partitions import FLIGHTS, MESSAGES, get_source_partitions, read_updates
from sectorcast.storage.traffic.partitions import get_current_time_s, get_partition_versions, read_new_rows
from sectorcast.storage.traffic.weather import WEATHER, WeatherRepository, take_distinct_weather

_MAX_DAY = 2**16
_FRAMES_PER_FETCH = 8


def iter_daily_updates(engine: sa.Engine) -> Iterator[pl.DataFrame]:
    """Yield `flatten_updates` of each day that has flights, in order."""
    versions = get_partition_versions(engine, 0, _MAX_DAY)
    end_s = get_current_time_s(engine)
    days = {day + offset for kind, day in versions if kind in (FLIGHTS, MESSAGES) for offset in (-1, 0, 1)}
    for day in sorted(days):
        updates = read_updates(engine, get_source_partitions(day, versions))
        table = flatten_updates(updates, day, end_s)
        if len(table):
            yield table


def read_regulation_versions(engine: sa.Engine) -> tuple[Regulation, ...]:
    """Return every version of every regulation by `known_at`. Of those with equal `known_at`, only the winner."""
    columns = regulation_versions.c
    query = sa.select(columns.id, columns.known_s, columns.content).order_by(columns.known_s, columns.digest)
    with engine.connect() as connection:
        contents = {(bytes(row.id), row.known_s): row.content for row in connection.execute(query)}
    return tuple(map(msgspec.json.Decoder(Regulation).decode, contents.values()))


def read_weather(engine: sa.Engine) -> pl.DataFrame:
    """Deleted rows are left out, as they were mistakes."""
    versions = get_partition_versions(engine, 0, _MAX_DAY)
    tables = [read_new_rows(engine, kind, day, WEATHER_SCHEMA)[0] for kind, day in versions if kind == WEATHER]
    if not tables:
        return create_empty_weather_table()
    rows = pl.concat(tables)
    return take_distinct_weather(rows, np.flatnonzero(~WeatherRepository(engine).flag_deleted(rows, np.inf, versions)))


def iter_radar_frames(engine: sa.Engine) -> Iterator[tuple[float, bytes]]:
    """Yield `known_s` and `RadarFrame.to_bytes()` of each frame that is not deleted, in order of valid time."""
    columns = radar_frames.c
    query = (
        sa.select(columns.known_s, columns.content)
        .where(columns.deleted_s.is_(None))
        .order_by(columns.time_s, columns.key)
    )
    with engine.connect() as connection:
        yield from connection.execution_options(yield_per=_FRAMES_PER_FETCH).execute(query)
