"""Features of demand against capacity, and of the weather, at each flight's two airports."""

import numpy as np
import polars as pl

from sectorcast.domain.airport_weather import look_up_weather
from sectorcast.domain.airports import get_airports
from sectorcast.forecast.common.aggregation import Columns
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan, to_float_array
from sectorcast.utils.units import MINUTE_S

STEP_MIN = 15
STEPS_PER_HOUR = 60 // STEP_MIN
STEPS_BACK = 16
STEPS_AHEAD = 120
# An airport without a declared capacity gets that of its busiest hour in the snapshot, but at least this.
MIN_CAPACITY_PER_HOUR = 12.0


class AirportLoad:
    """Arrivals or departures by airport and 15-minute step. Attributes and results have one element per flight.

    `expected_min` is each flight's expected landing or take-off, in minutes from now.
    """

    def __init__(
        self, context: ForecastContext, capacities: pl.DataFrame | None, expected_min: Floats, is_arrival: bool
    ) -> None:
        status = context.status
        self._airport = status.ades if is_arrival else status.adep
        self._airport_count = status.airport_count
        planned_takeoff_min = coalesce_nan(status.filed_takeoff, status.takeoff)
        self._planned_min = planned_takeoff_min + status.flying if is_arrival else planned_takeoff_min
        self._expected_min = expected_min
        self._planned = self._count_cumulatively(self._planned_min)
        self._expected = self._count_cumulatively(expected_min)

        declared_by_airport = np.full(len(get_airports().lat), np.nan)
        if capacities is not None:
            column = "arrivals_per_hour" if is_arrival else "departures_per_hour"
            declared_by_airport[get_airports().find_indices(capacities["airport"])] = to_float_array(capacities[column])
        declared = declared_by_airport[context.trajectories.ades if is_arrival else context.trajectories.adep]
        busiest_hour = (self._planned[:, STEPS_PER_HOUR:] - self._planned[:, :-STEPS_PER_HOUR]).max(axis=1)
        self.is_capacity_declared = ~np.isnan(declared)
        self.capacity_per_hour = coalesce_nan(declared, np.maximum(busiest_hour, MIN_CAPACITY_PER_HOUR)[self._airport])

        now_min = np.zeros(len(status))
        self.last_hour_count = self._count_between(self._expected, now_min, -STEPS_PER_HOUR, 0)
        self.shortfall = self._count_between(self._planned, now_min, -STEPS_PER_HOUR, 0) - self.last_hour_count

    def compute_load(self, start_step: int, stop_step: int) -> Floats:
        """Return planned movements over capacity in `[start_step, stop_step)`, relative to each flight's own step."""
        capacity = self.capacity_per_hour * (stop_step - start_step) / STEPS_PER_HOUR
        return self._count_between(self._planned, self._planned_min, start_step, stop_step) / capacity

    def compute_backlog(self) -> Floats:
        """Return the movements expected between now and the flight's own, over those served at the last hour's rate."""
        until_flight = self._expected[self._airport, _to_step(self._expected_min)]
        until_now = self._expected[self._airport, STEPS_BACK]
        served = (self.last_hour_count + 4) * (np.maximum(self._expected_min, 0) / 60 + 0.5)
        return (until_flight - until_now) / served

    def _count_cumulatively(self, time_min: Floats) -> Floats:
        """Return the number of movements before each step, of shape (airports, steps + 1)."""
        width = STEPS_BACK + STEPS_AHEAD + 1
        is_in_range = (time_min > -STEPS_BACK * STEP_MIN) & (time_min < STEPS_AHEAD * STEP_MIN)
        cell = self._airport[is_in_range] * width + _to_step(time_min[is_in_range]) + 1
        return np.bincount(cell, minlength=self._airport_count * width).reshape(-1, width).cumsum(axis=1).astype(float)

    def _count_between(self, cumulative: Floats, time_min: Floats, start_step: int, stop_step: int) -> Floats:
        step = _to_step(time_min)
        start, stop = ((step + offset).clip(0, STEPS_BACK + STEPS_AHEAD) for offset in (start_step, stop_step))
        return cumulative[self._airport, stop] - cumulative[self._airport, start]


def _to_step(time_min: Floats) -> Ints:
    return (np.floor(time_min / STEP_MIN) + STEPS_BACK).clip(0, STEPS_BACK + STEPS_AHEAD - 1).astype(np.int64)


def build_load_columns(departures: AirportLoad, arrivals: AirportLoad) -> Columns:
    columns: Columns = {}
    for index, side, load in (("x1", "departure", departures), ("x7", "arrival", arrivals)):
        columns |= {
            f"{index}_{side}_flow_to_capacity": load.compute_load(-2, 2),
            f"{side}_peak_load": load.compute_load(-1, 1),
            f"{side}_load_before": load.compute_load(-8, 0),
            f"{side}_capacity": load.capacity_per_hour,
            f"{side}_capacity_declared": load.is_capacity_declared,
            f"{side}_throughput": load.last_hour_count / load.capacity_per_hour,
            f"{side}_shortfall": load.shortfall / load.capacity_per_hour,
            f"{side}_backlog": load.compute_backlog(),
        }
    return columns


def build_weather_columns(context: ForecastContext, rows: Ints, takeoff_min: Floats, landing_min: Floats) -> Columns:
    """For the flights in `rows`: the delay paper's indexes 2 to 5 and 8 to 11, and the worst forecast weather."""
    trajectories = context.trajectories
    airports = np.concatenate([trajectories.adep[rows], trajectories.ades[rows]])
    times_s = context.as_of_s + np.concatenate([takeoff_min[rows], landing_min[rows]]) * MINUTE_S
    prevailing, worst, p_change = look_up_weather(context.snapshot.weather, airports, times_s, context.as_of_s)
    columns: Columns = {}
    for index, side, half in ((2, "departure", slice(len(rows))), (8, "arrival", slice(len(rows), None))):
        # Each feature is zero in fair weather, because zero also replaces an unknown value.
        columns |= {
            f"{side}_weather_known": ~np.isnan(p_change[half]),
            f"x{index}_{side}_weather_type": prevailing.phenomenon[half],
            f"x{index + 1}_{side}_wind_kt": prevailing.wind_kt[half],
            f"x{index + 2}_{side}_visibility_lost_km": 10 - np.minimum(prevailing.visibility_m[half] / 1000, 10),
            f"x{index + 3}_{side}_degrees_below_15": 15 - prevailing.temperature_c[half],
            f"{side}_worst_weather_type": worst.phenomenon[half],
            f"{side}_worst_gust_kt": worst.gust_kt[half],
            f"{side}_worst_ceiling_lost_kft": 3 - np.minimum(worst.ceiling_ft[half] / 1000, 3),
            f"{side}_change_probability": p_change[half],
        }
    return columns
