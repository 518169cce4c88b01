"""Issues regulations where demand exceeds the capacity that remains after weather and staff shortages."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from msgspec.structs import replace

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.regulations import Location, Period, Regulation
from sectorcast.simulation.airport_weather import AirportWeather
from sectorcast.simulation.capacities import Capacities
from sectorcast.simulation.scenario import STEP_S, STEPS_PER_HOUR, Scenario
from sectorcast.simulation.storms import CORE_DBZ, Storms
from sectorcast.utils.arrays import Bools, Floats
from sectorcast.utils.units import HOUR_S, MINUTE_S, to_datetime

# Per sector and day.
STAFF_SHORTAGE_PROBABILITY = 0.07
# The fraction of capacity lost per fraction of area under storm cores. It exceeds 1 because flights keep a margin.
CAPACITY_LOSS_PER_COVERAGE = 2.2
SAMPLE_POINTS_PER_SECTOR = 48
GROUND_STOP_STORM_FRACTION = 0.75
# A rate is set above capacity if the queue would otherwise be longer than this.
MAX_QUEUE_H = 0.75


class Overload(NamedTuple):
    """The ground truth of an interval in which demand exceeds capacity. Regulations are noisy estimates of it."""

    start_s: float
    end_s: float
    rate_per_hour: float
    reason: str
    has_ground_stop: bool


def issue_regulations(
    scenario: Scenario, capacities: Capacities, demand: Floats, storms: Storms, weather: AirportWeather
) -> list[Regulation]:
    """Return every version of every regulation, sorted by `known_at`.

    `demand` has the shape (locations, steps): the flights in the hour that starts at each step.
    """
    rng = scenario.create_event_rng("regulations")
    kind = capacities.kind
    weather_factor = np.ones(demand.shape)
    weather_factor[kind == "sector"] = _compute_storm_capacity_factor(scenario, capacities.airspace, storms)
    weather_factor[kind == "arrivals"] = weather.capacity_factor
    weather_factor[kind == "departures"] = np.sqrt(weather.capacity_factor)
    staffing_factor = np.ones(demand.shape)
    staffing_factor[kind == "sector"] = _sample_staffing_capacity_factor(scenario, len(capacities.airspace.ids), rng)
    storm_fraction = np.zeros(demand.shape)
    storm_fraction[kind == "arrivals"] = weather.storm_fraction
    capacity = capacities.per_hour[:, None] * weather_factor * staffing_factor
    next_hour_capacity = np.mean([np.roll(capacity, -offset, axis=1) for offset in range(STEPS_PER_HOUR)], axis=0)
    # Flow managers tolerate a small, variable excess.
    tolerance = rng.uniform(1.0, 1.12, demand.shape)

    versions: list[Regulation] = []
    for location, start_step, stop_step in _find_overload_intervals(demand > next_hour_capacity * tolerance + 1):
        interval = location, slice(start_step, stop_step)
        # The reason is the smallest factor. Reductions of less than 6% are attributed to normal capacity.
        factor_by_reason = {
            "weather": weather_factor[interval].mean(),
            "staffing": staffing_factor[interval].mean(),
            "capacity": 0.94,
        }
        duration_h = (stop_step - start_step) / STEPS_PER_HOUR
        min_rate_per_hour = demand[interval].mean() * duration_h / (duration_h + MAX_QUEUE_H)
        first_hour_storm_fraction = storm_fraction[location, start_step : start_step + STEPS_PER_HOUR].max()
        overload = Overload(
            start_s=scenario.steps_s[start_step],
            end_s=scenario.steps_s[start_step] + (stop_step - start_step) * STEP_S,
            rate_per_hour=float(max(np.quantile(capacity[interval], 0.4), min_rate_per_hour)),
            reason=min(factor_by_reason, key=factor_by_reason.__getitem__),
            has_ground_stop=bool(first_hour_storm_fraction > GROUND_STOP_STORM_FRACTION),
        )
        versions += _generate_versions(capacities.locations[location], overload, rng)
    return sorted(versions, key=lambda version: version.known_at or to_datetime(0))


def _compute_storm_capacity_factor(scenario: Scenario, airspace: Airspace, storms: Storms) -> Floats:
    """Return the fraction of capacity that remains, with shape (sectors, steps)."""
    rng = scenario.create_layout_rng("sector samples")
    points = []
    for sector in airspace.sectors:
        footprint = sector.prisms[0].footprint
        candidates = rng.uniform(footprint.bounds[:2], footprint.bounds[2:], (8 * SAMPLE_POINTS_PER_SECTOR, 2))
        interior_points = candidates[shapely.contains_xy(footprint, *candidates.T)]
        points.append(np.resize(interior_points, (SAMPLE_POINTS_PER_SECTOR, 2)))
    lon, lat = np.transpose(points)[..., None]
    half_hourly_coverage = (storms.sample_dbz(lat, lon, scenario.steps_s[::2] + STEP_S) > CORE_DBZ - 5).mean(axis=0)
    coverage = half_hourly_coverage.repeat(2, axis=1)[:, : len(scenario.steps_s)]
    return (1 - CAPACITY_LOSS_PER_COVERAGE * coverage).clip(0.5)


def _sample_staffing_capacity_factor(scenario: Scenario, sector_count: int, rng: np.random.Generator) -> Floats:
    """Return the fraction of capacity that remains, with shape (sectors, steps)."""
    shape = sector_count, len(scenario.midnights_s)
    day = np.searchsorted(scenario.midnights_s, scenario.steps_s, "right") - 1
    start_s = scenario.midnights_s + rng.uniform(4, 17, shape) * HOUR_S
    end_s = start_s + rng.uniform(2, 6, shape) * HOUR_S
    factor = np.where(rng.random(shape) < STAFF_SHORTAGE_PROBABILITY, rng.uniform(0.55, 0.85, shape), 1)
    return np.where((start_s[:, day] <= scenario.steps_s) & (scenario.steps_s < end_s[:, day]), factor[:, day], 1)


def _find_overload_intervals(is_overloaded: Bools) -> Iterator[tuple[int, int, int]]:
    """Return (location, start step, stop step) for each run of overloaded hours, plus one step to clear the queue.

    `is_overloaded` has the shape (locations, steps), and refers to the hour that starts at each step.
    """
    location_count, step_count = is_overloaded.shape
    is_covered = np.zeros((location_count, step_count + STEPS_PER_HOUR), np.int8)
    for offset in range(STEPS_PER_HOUR + 1):
        is_covered[:, offset : offset + step_count] |= is_overloaded
    location, step = np.nonzero(np.diff(is_covered, prepend=0, append=0))
    return zip(location[::2].tolist(), step[::2].tolist(), step[1::2].tolist(), strict=True)


def _generate_versions(location: Location, overload: Overload, rng: np.random.Generator) -> Iterator[Regulation]:
    """Yield an initial estimate of the rate and end, then possibly a corrected rate, an extension or a cancellation."""
    start_s = overload.start_s
    is_weather = overload.reason == "weather"
    max_notice_h = 1.0 if overload.has_ground_stop else 2.5 if is_weather else 4
    known_s = start_s - rng.uniform(0.5, max_notice_h) * HOUR_S
    rate_per_hour = overload.rate_per_hour * rng.lognormal(-0.03, 0.13 if is_weather else 0.06)
    estimated_steps = round((overload.end_s - start_s) / STEP_S * rng.uniform(0.6, 1.35))
    announced_end_s = start_s + max(estimated_steps, STEPS_PER_HOUR) * STEP_S
    regulation_id = f"{_format_location_name(location)}-{to_datetime(start_s):%y%m%d-%H%M}"

    def build_current_version() -> Regulation:
        periods = _build_periods(location, overload, announced_end_s, rate_per_hour)
        return Regulation(regulation_id, location, periods, overload.reason, known_at=to_datetime(round(known_s)))

    yield build_current_version()
    if rng.random() < 0.08:  # The overload is resolved by other measures.
        known_s = rng.uniform(known_s + 10 * MINUTE_S, start_s + STEP_S)
        yield replace(build_current_version(), cancelled=True)
        return
    if round(rate_per_hour) != round(overload.rate_per_hour) and rng.random() < 0.6:
        known_s = rng.uniform(known_s + 10 * MINUTE_S, start_s + STEP_S)
        rate_per_hour = overload.rate_per_hour
        yield build_current_version()
    if announced_end_s < overload.end_s:
        known_s = max(known_s + 10 * MINUTE_S, announced_end_s - rng.uniform(0.5, 2) * HOUR_S)
        announced_end_s = overload.end_s
        yield build_current_version()
    elif announced_end_s > overload.end_s + STEP_S:
        known_s = overload.end_s - rng.uniform(0, 0.5) * HOUR_S
        yield replace(build_current_version(), cancelled=True)


def _format_location_name(location: Location) -> str:
    if name := location.sector or location.fix:
        return name
    return f"{location.arrivals}A" if location.arrivals else f"{location.departures}D"


def _build_periods(location: Location, overload: Overload, end_s: float, rate_per_hour: float) -> tuple[Period, ...]:
    start, end = to_datetime(overload.start_s), to_datetime(end_s)
    rounded_rate = float(max(round(rate_per_hour), 2))
    if location.fix:
        return (Period(start, end, minutes_in_trail=max(round(120 / rounded_rate) / 2, 0.5)),)
    if overload.has_ground_stop:
        ground_stop_end = to_datetime(overload.start_s + 3 * STEP_S)
        return Period(start, ground_stop_end, 0.0), Period(ground_stop_end, end, rounded_rate)
    return (Period(start, end, rounded_rate),)
