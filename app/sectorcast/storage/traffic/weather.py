"""Stored airport weather. A row is in the partition of every day that its validity period touches."""

import math

import numpy as np
import polars as pl
import sqlalchemy as sa

from sectorcast.domain.airport_weather import WEATHER_SCHEMA, create_empty_weather_table
from sectorcast.storage.traffic.partitions import (
    LOG_COLUMNS,
    PartitionCache,
    PartitionVersions,
    PartitionWriter,
    check_day_count,
    get_partition_versions,
)
from sectorcast.utils.arrays import Bools, Ints, coalesce_nan, to_float_array
from sectorcast.utils.units import DAY_S, HOUR_S

WEATHER = "weather"
# A partition without a day, in which each row deletes or restores the weather row with `row_digest` from `time_s` on.
_DELETIONS = "weather deletions"
_DELETION_SCHEMA = pl.Schema({"row_digest": pl.Int64(), "time_s": pl.Float64(), "is_deleted": pl.Boolean()})
LOOK_BACK_S = 12 * HOUR_S
LOOK_AHEAD_S = 2 * DAY_S
_MAX_FORECAST_DAYS = 16
_MAX_CACHED_PARTITIONS = 8


class WeatherRepository:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._partitions = PartitionCache(engine, WEATHER, WEATHER_SCHEMA, _MAX_CACHED_PARTITIONS)
        self._deletions = PartitionCache(engine, _DELETIONS, _DELETION_SCHEMA, 1)

    def add_weather(self, writer: PartitionWriter, weather: pl.DataFrame) -> None:
        """A row that was deleted is restored."""
        if weather.is_empty():
            return
        first_day = np.maximum(to_float_array(weather["start"]) // DAY_S, 0)
        last_day = coalesce_nan(to_float_array(weather["end"]) // DAY_S, first_day)
        last_day = last_day.clip(first_day, first_day + _MAX_FORECAST_DAYS)
        days = np.unique(np.minimum(first_day + np.arange(_MAX_FORECAST_DAYS + 1)[:, None], last_day))
        check_day_count(len(days), "weather")
        rows = writer.add_log_columns(weather)
        for day in days.astype(int).tolist():
            writer.append(WEATHER, day, rows.filter((first_day <= day) & (day <= last_day)))
        is_deleted = self.flag_deleted(rows, math.inf, get_partition_versions(self._engine, -1, -1))
        _append_deletions(writer, rows["digest"].filter(is_deleted), is_deleted=False)

    def delete(self, writer: PartitionWriter, start_s: float, end_s: float, airport: str | None) -> bool:
        """Retract the observations made, and the forecasts issued or starting, in [`start_s`, `end_s`).

        Return whether there were any.
        """
        versions = get_partition_versions(self._engine, int(start_s // DAY_S), int(end_s // DAY_S) + _MAX_FORECAST_DAYS)
        tables = [
            self._partitions.get_rows(day, version) for (kind, day), version in versions.items() if kind == WEATHER
        ]
        if not tables:
            return False
        rows = pl.concat(tables)
        if airport is not None:
            rows = rows.filter(airport=airport)
        issued_s = np.where(rows["forecast"].to_numpy(), to_float_array(rows["known_at"]), np.nan)
        times_s = np.stack([to_float_array(rows["start"]), issued_s])
        is_selected = ((times_s >= start_s) & (times_s < end_s)).any(axis=0) & ~self.flag_deleted(
            rows, math.inf, versions
        )
        _append_deletions(writer, rows["digest"].filter(is_selected), is_deleted=True)
        return bool(is_selected.any())

    def get_weather(self, as_of_s: float, versions: PartitionVersions) -> pl.DataFrame:
        """Return the rows known before `as_of_s` and valid from `LOOK_BACK_S` before it to `LOOK_AHEAD_S` after."""
        days = range(int((as_of_s - LOOK_BACK_S) // DAY_S), int((as_of_s + LOOK_AHEAD_S) // DAY_S) + 1)
        tables = [self._partitions.get_rows(day, versions[WEATHER, day]) for day in days if (WEATHER, day) in versions]
        if not tables:
            return create_empty_weather_table()
        rows = pl.concat(tables)
        known_s, start_s, end_s = (to_float_array(rows[name]) for name in ("known_at", "start", "end"))
        is_selected = (known_s < as_of_s) & (np.fmax(start_s, end_s) > as_of_s - LOOK_BACK_S)
        return take_distinct_weather(rows, np.flatnonzero(is_selected & ~self.flag_deleted(rows, as_of_s, versions)))

    def flag_deleted(self, rows: pl.DataFrame, as_of_s: float, versions: PartitionVersions) -> Bools:
        """Mark the rows, which have the log columns, that were deleted before `as_of_s` and not restored by then."""
        if (_DELETIONS, -1) not in versions:
            return np.zeros(len(rows), bool)
        changes = self._deletions.get_rows(-1, versions[_DELETIONS, -1]).filter(pl.col("time_s") < as_of_s)
        deleted = changes.filter(pl.col("row_digest").is_last_distinct(), "is_deleted")["row_digest"]
        return rows["digest"].reinterpret(signed=True).is_in(deleted.implode()).to_numpy()


def _append_deletions(writer: PartitionWriter, digests: pl.Series, is_deleted: bool) -> None:
    if len(digests):
        changes = (
            digests.unique()
            .reinterpret(signed=True)
            .to_frame("row_digest")
            .with_columns(time_s=writer.received_ms / 1000, is_deleted=is_deleted)
        )
        writer.append(_DELETIONS, -1, writer.add_log_columns(changes))


def take_distinct_weather(rows: pl.DataFrame, selected: Ints) -> pl.DataFrame:
    """Return the rows with indices `selected`, without repeats or log columns, by `start` and then order of receipt."""
    _, first_rows = np.unique(rows["digest"].to_numpy()[selected], return_index=True)
    selected = selected[first_rows]
    order = np.lexsort((rows["sequence"].to_numpy()[selected], to_float_array(rows["start"])[selected]))
    return rows[selected[order]].drop(*LOG_COLUMNS)
