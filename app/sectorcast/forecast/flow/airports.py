"""Probabilistic arrivals and departures of the airports that have a declared capacity."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from sectorcast.domain.airports import get_airports
from sectorcast.engine.demand.probabilistic import Timing, sum_demand
from sectorcast.engine.demand.weighted_profile import WeightedProfile
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.flow.count_forecast import CountForecast
from sectorcast.forecast.flow.features import FlowWindow
from sectorcast.forecast.flow.monitoring import Overload
from sectorcast.schemas.flow import AirportHotspot, Hotspot, Movement
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.units import BINS_PER_HOUR

MOVEMENTS: tuple[Movement, Movement] = ("arrivals", "departures")
# The flights of one airport are late together. This is the resulting standard deviation, relative to the hourly mean.
SHARED_RELATIVE_ERROR = 0.04
_MIN_VARIANCE = 0.02


@dataclass(frozen=True)
class AirportForecast:
    """One series per airport and movement that has a capacity. Arrays have shape (series, bins)."""

    series: list[tuple[str, Movement]]
    window: FlowWindow
    mean_movements: Floats
    hour_movements: CountForecast
    # Shape (series,).
    capacity_per_hour: Floats
    # A movement is a visit without duration, and its `sector` is the index of its series.
    sector_profile: WeightedProfile
    timing: Timing

    @cached_property
    def ids(self) -> list[str]:
        return [f"{airport}-{movement}" for airport, movement in self.series]

    @cached_property
    def p_overload(self) -> Floats:
        return self.hour_movements.compute_exceedance_probability(self.capacity_per_hour)

    @property
    def overloads(self) -> list[Overload]:
        return [Overload(self.p_overload, BINS_PER_HOUR)]

    def to_airport_hotspots(self, hotspots: list[Hotspot]) -> list[AirportHotspot]:
        """The `sector` of each of `hotspots` is one of `ids`."""
        series_by_id = dict(zip(self.ids, self.series, strict=True))
        return [
            AirportHotspot(hotspot_id, *series_by_id[series_id], *other_fields)
            for hotspot_id, series_id, *other_fields in map(msgspec.structs.astuple, hotspots)
        ]


def forecast_airports(context: ForecastContext, timing: Timing, window: FlowWindow) -> AirportForecast | None:
    """Sum the take-off and landing distributions of the known flights. Return None without airport capacities."""
    capacities = context.airport_capacities
    if capacities is None or capacities.is_empty():
        return None
    capacity = np.column_stack([to_float_array(capacities[f"{movement}_per_hour"]) for movement in MOVEMENTS])
    row, movement = np.nonzero(~np.isnan(capacity))
    airports = capacities["airport"].gather(row)
    series_index = np.full((len(get_airports().lat), len(MOVEMENTS)), -1)
    series_index[get_airports().find_indices(airports), movement] = np.arange(len(row))

    trajectories = context.alternative_trajectories
    series = np.column_stack([series_index[trajectories.ades, 0], series_index[trajectories.adep, 1]])
    offset_s = np.column_stack([trajectories.remaining_s, trajectories.takeoff_s - trajectories.anchor_s])
    flight, column = np.nonzero(series >= 0)
    times_s = offset_s[flight, column]
    profile = WeightedProfile(
        flight.copy(), series[flight, column], times_s, times_s, np.ones(len(flight)), np.zeros(len(flight))
    )
    demand = sum_demand(profile, timing, len(row), window.start_s, window.bin_count)
    variance = demand.hour_variance + (SHARED_RELATIVE_ERROR * demand.hour_entries) ** 2 + _MIN_VARIANCE
    return AirportForecast(
        [(airport, MOVEMENTS[index]) for airport, index in zip(airports, movement, strict=True)],
        window,
        demand.entries,
        CountForecast(demand.hour_entries, np.sqrt(3 * variance) / np.pi),
        capacity[row, movement],
        profile,
        timing,
    )
