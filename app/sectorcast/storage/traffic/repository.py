"""The stored traffic: flights, regulations, weather and radar, as they were known at any time."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flight_validation import ValidationErrors, drop_rows
from sectorcast.domain.regulations import Regulation
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.analogs.analog_set import ANALOG_DAYS, AnalogSet
from sectorcast.readers.faa.advisories import Advisory
from sectorcast.readers.messages import Messages
from sectorcast.state.count_history import get_history_time_filter
from sectorcast.state.merge import FieldTimes
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.storage import tables
from sectorcast.storage.traffic.advisories import append_advisories
from sectorcast.storage.traffic.analogs import AnalogRepository
from sectorcast.storage.traffic.count_history import CountHistoryRepository
from sectorcast.storage.traffic.flight_partitions import append_messages
from sectorcast.storage.traffic.flights import FlightRepository, get_day_range
from sectorcast.storage.traffic.partitions import (
    PartitionVersions,
    begin_write_transaction,
    get_current_time_s,
    get_partition_versions,
)
from sectorcast.storage.traffic.radar import RadarRepository
from sectorcast.storage.traffic.regulations import RegulationRepository
from sectorcast.storage.traffic.route_observations import RouteObservationRepository
from sectorcast.storage.traffic.weather import LOOK_AHEAD_S, WeatherRepository
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import DAY_S, TIME, to_datetime


class TrafficRepository:
    """Each `add_*` method commits before it returns, and returns the time of receipt in seconds since 1970."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.flights = FlightRepository(engine)
        self.regulations = RegulationRepository(engine)
        self.weather = WeatherRepository(engine)
        self.radar = RadarRepository(engine)
        self.history = CountHistoryRepository(self.flights)
        self.analogs = AnalogRepository(self.flights)
        self.routes = RouteObservationRepository(engine, self.flights)

    def get_current_time_s(self) -> float:
        """Return a time later than every acknowledged write."""
        return get_current_time_s(self._engine)

    def add_flights(self, updates: pl.DataFrame) -> tuple[float, ValidationErrors]:
        """Also returns the rejected rows of `updates`."""
        errors = self.flights.find_reused_ids(updates, self.get_current_time_s())
        rows = np.delete(np.arange(len(updates)), list(errors))
        with begin_write_transaction(self._engine) as writer:
            refused = self.flights.add_updates(writer, drop_rows(updates, errors))
            return writer.received_ms / 1000, errors | {int(rows[row]): reason for row, reason in refused.items()}

    def delete_flight(self, flight_id: str) -> bool:
        """Like the other `delete_*` methods that retract an item from now on, return whether it existed."""
        deletion = self.flights.find_deletion(flight_id, self.get_current_time_s())
        if deletion is not None:
            with begin_write_transaction(self._engine) as writer:
                self.flights.add_deletion(writer, flight_id, *deletion)
        return deletion is not None

    def delete_regulation(self, regulation_id: str) -> bool:
        with begin_write_transaction(self._engine) as writer:
            return self.regulations.delete(writer, regulation_id)

    def delete_weather(self, start_s: float, end_s: float, airport: str | None) -> bool:
        with begin_write_transaction(self._engine) as writer:
            return self.weather.delete(writer, start_s, end_s, airport)

    def add_regulations(self, regulations: Sequence[Regulation]) -> float:
        with begin_write_transaction(self._engine) as writer:
            self.regulations.add_regulations(writer, regulations)
            return writer.received_ms / 1000

    def add_weather(self, weather: pl.DataFrame) -> float:
        with begin_write_transaction(self._engine) as writer:
            self.weather.add_weather(writer, weather)
            return writer.received_ms / 1000

    def add_messages(
        self, messages: Messages, advisories: Sequence[Advisory], earlier: Sequence[Regulation], known_s: float | None
    ) -> float:
        """Store the flight messages, regulations and weather of one text.

        `advisories` are the sources of `messages.regulations`, and `earlier` the regulations that they may revise.
        `known_s`, if given, replaces the items' own times as the time at which they became known.
        """
        regulations = list(messages.regulations)
        weather = messages.weather
        if known_s is not None:
            known_at = to_datetime(known_s)
            last_by_id = {r.id: r for r in sorted(regulations, key=lambda r: r.known_at or known_at)}
            regulations = [msgspec.structs.replace(r, known_at=known_at) for r in last_by_id.values()]
            advisories = ()
            weather = weather.with_columns(known_at=pl.lit(known_at, TIME))
        with begin_write_transaction(self._engine) as writer:
            self.regulations.add_regulations(writer, regulations)
            revised = append_advisories(self._engine, writer, advisories, earlier)
            self.regulations.add_regulations(writer, revised, is_correction=True)
            append_messages(writer, messages.flights, known_s)
            self.weather.add_weather(writer, weather)
            return writer.received_ms / 1000

    def open_view(self, as_of_s: float, time_filter: FlightTimeFilter | None = None) -> TrafficView:
        """Read the partition versions for a request. `time_filter` is needed only to read flights."""
        time_filter = time_filter or FlightTimeFilter(as_of_s, as_of_s)
        last_weather_day = int((as_of_s + LOOK_AHEAD_S) // DAY_S)
        history_days = *get_day_range(get_history_time_filter(as_of_s)), int(as_of_s // DAY_S) - ANALOG_DAYS
        days = *get_day_range(time_filter), *history_days, last_weather_day
        versions = get_partition_versions(self._engine, min(days) - 1, max(days) + 1)
        return TrafficView(self, as_of_s, time_filter, versions)

    def delete_before(self, cutoff_s: float) -> None:
        """Delete older data. Partitions are deleted by whole days, one transaction each so that no feed waits long."""
        versions = get_partition_versions(self._engine, 0, int(cutoff_s // DAY_S) - 1)
        for day in sorted({day for _, day in versions if day >= 0}):
            with begin_write_transaction(self._engine) as writer:
                for table in (tables.batches, tables.pages, tables.flight_days, tables.flight_checkpoints):
                    writer.connection.execute(sa.delete(table).where(table.c.day == day))
        time_columns = tables.radar_frames.c.time_s, tables.hotspot_states.c.as_of_s, tables.kept_forecasts.c.as_of_s
        with begin_write_transaction(self._engine) as writer:
            self.regulations.delete_before(writer, cutoff_s)
            for column in time_columns:
                writer.connection.execute(sa.delete(column.table).where(column < cutoff_s))


@dataclass(frozen=True)
class TrafficView:
    """What was known before `as_of_s`, including every write that was acknowledged before the view was opened."""

    repository: TrafficRepository
    as_of_s: float
    time_filter: FlightTimeFilter
    versions: PartitionVersions

    def get_snapshot(self) -> TrafficSnapshot:
        radar = self.repository.radar.get_frames_known_before(self.as_of_s)
        flights, warnings = self.repository.flights.get_flights(self.as_of_s, self.time_filter, self.versions)
        return TrafficSnapshot(self.as_of_s, flights, self.get_regulations(), self.get_weather(), radar, warnings)

    def get_flights(self, predicate: pl.Expr | None = None) -> pl.DataFrame:
        """Unlike those of a snapshot, these flights have every track point."""
        predicate = pl.lit(True) if predicate is None else predicate
        return self.repository.flights.get_whole_flights(self.as_of_s, self.time_filter, self.versions, predicate)

    def get_flights_by_id(self, ids: pl.Series) -> pl.DataFrame:
        """Return the flights posted as JSON under these ids, regardless of `time_filter`."""
        return self.repository.flights.get_flights_by_id(ids, self.as_of_s)

    def get_field_times(self, ids: pl.Series) -> FieldTimes:
        """See `TrafficState.get_field_times`."""
        return self.repository.flights.get_field_times(ids, self.as_of_s, self.time_filter, self.versions)

    def get_regulations(self) -> list[Regulation]:
        return self.repository.regulations.get_regulations(self.as_of_s, self.versions)

    def get_weather(self) -> pl.DataFrame:
        return self.repository.weather.get_weather(self.as_of_s, self.versions)

    def get_analogs(self) -> AnalogSet:
        return self.repository.analogs.get_analogs(self.as_of_s, self.versions)

    def get_history(self, airspace: Airspace) -> Floats:
        """Return past entries with shape (sector, bin), up to the bin that holds `as_of_s`."""
        return self.repository.history.get_history(self.as_of_s, self.versions, airspace)
