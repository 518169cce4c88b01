"""The `TrafficSource` interface, and its in-memory implementation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sectorcast.domain.airport_weather import create_empty_weather_table
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata
from sectorcast.domain.radar import RadarFrame
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.analogs.analog_set import NO_ANALOGS, AnalogSet
from sectorcast.engine.routes.observations import RouteObservations, concatenate_observations
from sectorcast.state.analog_history import get_logged_analogs
from sectorcast.state.count_history import assemble_history, count_daily_entries, get_history_time_filter
from sectorcast.state.merge import FieldTimes
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import FlightTimeFilter, UpdateLog
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import floor_to_bin_s


class TrafficSource(ABC):
    """The traffic and reference data known before `as_of_s`. An instance serves one request."""

    # The key under which a reply's `inputs` counts this source's items.
    name: str
    # Added to every result that uses this source.
    warnings: tuple[str, ...] = ()
    # Whether the source is known to have every flight, so that no queue lacks traffic.
    is_complete = False
    as_of_s: float

    @abstractmethod
    def get_snapshot(self, time_filter: FlightTimeFilter) -> TrafficSnapshot:
        """The flights that pass `time_filter`, with the regulations, weather and radar."""

    @abstractmethod
    def get_history(self, airspace: Airspace) -> Floats:
        """Observed entry counts, shape (sector, bin), up to the bin that contains `as_of_s`. NaN where unknown."""

    @abstractmethod
    def get_flights_by_id(self, ids: pl.Series) -> pl.DataFrame:
        """The flights with these ids, whatever their times."""

    @abstractmethod
    def get_field_times(self, ids: pl.Series) -> FieldTimes:
        """When each field of these flights was last stated, so that an older inline message does not override it."""

    @abstractmethod
    def get_reference_data(self) -> ReferenceData: ...

    def get_analogs(self) -> AnalogSet:
        """The complete flights of the last days that have a track."""
        return NO_ANALOGS

    def get_route_observations(self) -> RouteObservations:
        """The routes and tracks of earlier flights that the reference data's catalogue does not hold."""
        return concatenate_observations([])

    def get_navdata(self) -> Navdata:
        return EMPTY_NAVDATA

    def get_earlier_radar_frames(self) -> Sequence[RadarFrame]:
        """Frames to display that are older than the snapshot's, from a source that omits them there."""
        return ()


class InMemoryTrafficSource(TrafficSource):
    """Replays an update log at `as_of_s`. `weather` and `radar` may extend past it: forecasts select by time."""

    name = "memory"

    def __init__(
        self,
        as_of_s: float,
        update_log: UpdateLog,
        reference: ReferenceData,
        weather: pl.DataFrame | None = None,
        radar: Sequence[RadarFrame] = (),
        flight_messages: Sequence[FlightMessage] = (),
    ) -> None:
        self.as_of_s = as_of_s
        self._update_log = update_log
        self._reference = reference
        self._weather = create_empty_weather_table() if weather is None else weather
        self._radar = radar
        self._flight_messages = flight_messages

    def get_snapshot(self, time_filter: FlightTimeFilter) -> TrafficSnapshot:
        snapshot = self._update_log.get_snapshot(self.as_of_s, time_filter, self._flight_messages)
        return replace(snapshot, weather=self._weather, radar=self._radar)

    def get_history(self, airspace: Airspace) -> Floats:
        earliest_s, latest_s, _ = get_history_time_filter(self.as_of_s)
        daily_counts = count_daily_entries(self._update_log.flights_at(self.as_of_s, earliest_s, latest_s), airspace)
        return assemble_history(daily_counts, len(airspace.sectors), floor_to_bin_s(self.as_of_s))

    def get_analogs(self) -> AnalogSet:
        return get_logged_analogs(self._update_log, self.as_of_s)

    def get_flights_by_id(self, ids: pl.Series) -> pl.DataFrame:
        updates = self._update_log.updates.filter(pl.col("id").is_in(ids.implode()))
        return UpdateLog(updates).flights_at(self.as_of_s)

    def get_reference_data(self) -> ReferenceData:
        return self._reference

    def get_field_times(self, ids: pl.Series) -> FieldTimes:
        return self._update_log.get_field_times(ids, self.as_of_s)


class ReferenceOnlySource(TrafficSource):
    """Another source's reference data without its traffic, for `use_stored: false`."""

    def __init__(self, source: TrafficSource) -> None:
        self._source = source
        self.name = source.name
        self.warnings = source.warnings
        self.as_of_s = source.as_of_s

    def get_snapshot(self, time_filter: FlightTimeFilter) -> TrafficSnapshot:
        return TrafficSnapshot(self.as_of_s)

    def get_history(self, airspace: Airspace) -> Floats:
        return np.empty((len(airspace.sectors), 0))

    def get_flights_by_id(self, ids: pl.Series) -> pl.DataFrame:
        return create_empty_flight_table()

    def get_field_times(self, ids: pl.Series) -> FieldTimes:
        return {}

    def get_reference_data(self) -> ReferenceData:
        return self._source.get_reference_data()

    def get_navdata(self) -> Navdata:
        return self._source.get_navdata()
