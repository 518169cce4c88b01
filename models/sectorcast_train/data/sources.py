"""Recorded or simulated traffic in memory, for training and scoring."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from sectorcast.domain.airport_weather import create_empty_weather_table
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flight_validation import drop_rows, find_rows_without_trajectory
from sectorcast.domain.flights import ACTUAL_TIME_FIELDS
from sectorcast.domain.radar import RadarFrame
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.analogs.analog_set import NO_ANALOGS
from sectorcast.engine.trajectory.trajectories import Trajectories, build_trajectories, drop_cancelled_flights
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.trajectories.predict import TrajectoryModel
from sectorcast.inference.bundle import Bundle
from sectorcast.state.analog_history import get_logged_analogs
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.arrays import Bools
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import HOUR_S, to_datetime

LOOK_BACK_S = 12 * HOUR_S
CACHE = MemoryCache()
# Maps `as_of_s` to the latest frames known before it, newest first.
RadarLookup = Callable[[float], Sequence[RadarFrame]]


def _get_no_frames(as_of_s: float) -> Sequence[RadarFrame]:
    return ()


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    update_log: UpdateLog
    # The start and end of the period for which `update_log` contains every flight.
    span_s: tuple[float, float]
    simulated: bool = False
    airspaces: Mapping[str, Airspace] = field(default_factory=dict)
    weather: pl.DataFrame = field(default_factory=create_empty_weather_table)
    radar: RadarLookup = _get_no_frames
    airport_capacities: pl.DataFrame | None = None

    def get_snapshot(self, as_of_s: float, ahead_s: float) -> TrafficSnapshot:
        """Return what was known at `as_of_s`, including flights with a reference time up to `ahead_s` later."""
        flights = self.update_log.flights_at(as_of_s, as_of_s - LOOK_BACK_S, as_of_s + ahead_s)
        flights = drop_rows(flights, find_rows_without_trajectory(flights))
        regulations = self.update_log.get_regulations_at(as_of_s)
        return TrafficSnapshot(as_of_s, flights, regulations, self.weather, self.radar(as_of_s))

    def build_context(
        self, snapshot: TrafficSnapshot, bundle: Bundle | None = None, has_analogs: bool = True
    ) -> ForecastContext:
        """Without `bundle`, trajectories are deterministic. With `has_analogs`, the earlier flights are analogs."""
        analogs = get_logged_analogs(self.update_log, snapshot.as_of_s) if has_analogs else NO_ANALOGS
        model = TrajectoryModel.from_bundle(bundle) if bundle else None
        return ForecastContext(snapshot, self.airspaces, CACHE, analogs=analogs, trajectory_model=model)

    def subsample(self, share: float) -> Source:
        """Keep all flights of a pseudo-random `share` of the aircraft."""
        flights = self.update_log.final_flights
        aircraft = flights["registration"].fill_null(flights["id"])
        is_kept = pl.col("id").is_in(flights["id"].filter(sample_by_hash(aircraft, share, 0)).implode())
        return replace(self, update_log=replace(self.update_log, updates=self.update_log.updates.filter(is_kept)))

    @cached_property
    def departed_flights(self) -> pl.DataFrame:
        """The final state of the flights that departed.

        A flight without actual times or a track counts as departed only if most flights from its airport lack them.
        """
        is_observed = pl.any_horizontal(pl.col(*ACTUAL_TIME_FIELDS, "track").is_not_null())
        flights = drop_cancelled_flights(self.update_log.final_flights)
        flights = flights.filter(is_observed | (is_observed.mean().over("adep") < 0.5))
        return drop_rows(flights, find_rows_without_trajectory(flights))

    @cached_property
    def trajectories(self) -> Trajectories:
        """One trajectory per row of `departed_flights`."""
        return build_trajectories(self.departed_flights)

    def describe(self, until_s: float) -> str:
        """Return the name and, for real traffic, the dates covered up to `until_s`."""
        if self.simulated:
            return self.name
        first_date = to_datetime(self.span_s[0]).date()
        last_date = to_datetime(min(until_s, self.span_s[1]) - 1).date()
        return f"{self.name} ({first_date} to {last_date})"


def sample_by_hash(values: pl.Series, share: float, seed: int) -> Bools:
    """Return a mask that selects a pseudo-random `share` of the distinct `values`, with all their occurrences."""
    return values.hash(seed).to_numpy() % 10_000 < share * 10_000
