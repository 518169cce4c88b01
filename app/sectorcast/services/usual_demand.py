"""Fills the queue of a regulation whose other traffic is unknown with its location's demand on earlier days."""

from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.regulations import Location, Period, Regulation
from sectorcast.engine.trajectory.trajectories import drop_cancelled_flights
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.regulation_impact import find_underused_regulations
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.arrays import Floats, coalesce_nan, to_float_array
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_DAY, BINS_PER_HOUR, DAY_S, floor_to_bin_s

# Airport movements are not counted in advance, so only these earlier days are loaded.
AIRPORT_LOOKBACK_DAYS = (1, 7)
_MAX_DEMAND_PER_HOUR = 3600


def fill_usual_demand(context: ForecastContext, source: TrafficSource) -> ForecastContext:
    """Return `context` with `demand_per_hour` set on the under-used regulations whose location the source has seen."""
    regulations = context.snapshot.active_regulations
    underused = [regulations[index] for index in find_underused_regulations(context)]
    demand = _UsualDemand(context, source)
    filled = {}
    demand_by_location: dict[tuple[Location, str | None], Floats] = {}
    for regulation in filter(_covers_whole_location, underused):
        key = regulation.location, regulation.traffic_volume
        if key not in demand_by_location:
            demand_by_location[key] = demand.get_by_bin_of_day(regulation)
        hourly_demand = demand_by_location[key]
        if (hourly_demand > 0).any():
            filled[regulation.id] = tuple(_set_demand(period, hourly_demand) for period in regulation.periods)
    return context.replace_periods(filled) if filled else context


def _covers_whole_location(regulation: Regulation) -> bool:
    has_level_band = regulation.floor_fl or regulation.ceiling_fl is not None
    has_selection = regulation.flows is not None or regulation.only_flights is not None
    return not (has_level_band or has_selection or regulation.by_takeoff or regulation.location.fix)


def _set_demand(period: Period, demand_by_bin_of_day: Floats) -> Period:
    first_bin = int(period.start.timestamp() // BIN_DURATION_S)
    stop_bin = min(-int(-period.end.timestamp() // BIN_DURATION_S), first_bin + BINS_PER_DAY)
    demand = demand_by_bin_of_day[np.arange(first_bin, stop_bin) % BINS_PER_DAY]
    if np.isnan(demand).all():
        return period
    return msgspec.structs.replace(period, demand_per_hour=min(float(np.nanmean(demand)), _MAX_DEMAND_PER_HOUR))


class _UsualDemand:
    """Loads the source's past traffic at most once per airspace, and once for all airports."""

    def __init__(self, context: ForecastContext, source: TrafficSource) -> None:
        self._airspaces = context.airspaces
        self._source = source
        self._history_by_airspace: dict[str, Floats] = {}
        self._earlier_days: Sequence[tuple[float, pl.DataFrame]] | None = None

    def get_by_bin_of_day(self, regulation: Regulation) -> Floats:
        """Return the mean entries per hour in each of the `BINS_PER_DAY` bins of a UTC day; NaN where unknown."""
        location = regulation.location
        if location.airspace and location.sector:
            return self._get_sector_demand(location.airspace, regulation.traffic_volume, location.sector)
        if location.arrivals:
            return self._get_airport_demand(location.arrivals, "ades", ("aldt", "sibt"))
        return self._get_airport_demand(location.departures or "", "adep", ("atot", "eobt"))

    def _get_sector_demand(self, airspace_name: str, traffic_volume: str | None, sector_id: str) -> Floats:
        airspace = self._airspaces[airspace_name]
        indices = [airspace.index_by_id[name] for name in (sector_id, traffic_volume) if name in airspace.index_by_id]
        if any(airspace.sectors[index].flows for index in indices):
            return np.full(BINS_PER_DAY, np.nan)
        if airspace_name not in self._history_by_airspace:
            self._history_by_airspace[airspace_name] = self._source.get_history(airspace)
        entries = self._history_by_airspace[airspace_name][indices[0]]
        end_bin = int(floor_to_bin_s(self._source.as_of_s) // BIN_DURATION_S)
        is_known = ~np.isnan(entries)
        bin_of_day = np.arange(end_bin - len(entries), end_bin)[is_known] % BINS_PER_DAY
        day_counts = np.bincount(bin_of_day, minlength=BINS_PER_DAY)
        totals = np.bincount(bin_of_day, entries[is_known], BINS_PER_DAY)
        return np.where(day_counts > 0, totals * BINS_PER_HOUR / day_counts.clip(1), np.nan)

    def _get_airport_demand(self, airport: str, airport_field: str, time_fields: tuple[str, str]) -> Floats:
        icao_code = get_airports().icao[get_airports().find_index(airport)]
        daily_counts = []
        for start_s, flights in self._get_earlier_days():
            movements = flights.select(airport_field, *time_fields).filter(pl.col(airport_field) == icao_code)
            time_s = coalesce_nan(*(to_float_array(movements[name]) for name in time_fields))
            time_s = time_s[(time_s >= start_s) & (time_s < start_s + DAY_S)]
            if len(time_s):
                daily_counts.append(np.bincount((time_s % DAY_S // BIN_DURATION_S).astype(int), minlength=BINS_PER_DAY))
        if not daily_counts:
            return np.full(BINS_PER_DAY, np.nan)
        return np.mean(daily_counts, axis=0) * BINS_PER_HOUR

    def _get_earlier_days(self) -> Sequence[tuple[float, pl.DataFrame]]:
        """Return the start and the flights of the 24 hours that begin `AIRPORT_LOOKBACK_DAYS` before now."""
        if self._earlier_days is None:
            starts_s = [self._source.as_of_s - day_count * DAY_S for day_count in AIRPORT_LOOKBACK_DAYS]
            snapshots = (self._source.get_snapshot(FlightTimeFilter.from_period(s, s + DAY_S)) for s in starts_s)
            self._earlier_days = [
                (start_s, drop_cancelled_flights(snapshot.flights))
                for start_s, snapshot in zip(starts_s, snapshots, strict=True)
                if len(snapshot.flights)
            ]
        return self._earlier_days
