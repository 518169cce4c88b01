"""Features of active regulations, recurring regulations and sector load, with one value per route alternative."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.regulations import Location, Regulation
from sectorcast.engine.atfm.regulation_entries import find_regulation_entries
from sectorcast.engine.atfm.regulation_table import count_available_slots
from sectorcast.engine.demand.counts import Windows, find_entry_windows
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.forecast.common.aggregation import Columns
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.ground_hold.slots import get_stated_delays_min
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_HOUR, DAY_S, HOUR_S, MINUTE_S

# A location's regulation is recurring if it was regulated on at least this many days of the last week.
MIN_RECURRING_DAYS = 2
# These features increase when a rate falls, and the delay models are constrained not to decrease with them.
MONOTONIC_FEATURES = ("queue_delay", "regulation_mean_delay", "regulation_slot_use")
_ENTRY_FEATURES = (
    "regulations_met",
    "just_after_regulation",
    "just_before_regulation",
    "hours_into_regulation",
    "hours_left_of_regulation",
    "airport_or_fix_regulation",
    "weather_regulation",
    "takeoff_regulation",
)


class _RecurringLocations(NamedTuple):
    # One regulation per location, without level limits, flows or exemptions.
    regulations: list[Regulation]
    # The number of days on which a location was regulated: of shape (locations, 24 hours), and at any hour.
    day_counts_by_hour: Floats
    day_counts: Ints


def build_regulation_columns(context: ForecastContext) -> Columns:
    """Only `MONOTONIC_FEATURES` depend on a regulation's rate."""
    mean_delay_min: Floats = np.zeros(len(context.alternatives.table))
    slot_use = mean_delay_min
    if regulations := context.snapshot.active_regulations:
        allocation = context.slot_allocation
        flight_counts = allocation.regulated_flight_count
        mean_delay_s = allocation.total_delay_s / np.maximum(flight_counts, 1)
        slot_counts = np.array([count_available_slots(regulation, -np.inf) for regulation in regulations])
        # The appended zero is the value for regulation -1, an unregulated flight.
        mean_delay_min = np.append(mean_delay_s / MINUTE_S, 0)[allocation.regulation]
        slot_use = np.append(np.minimum(flight_counts / np.maximum(slot_counts, 1e-3), 4), 0)[allocation.regulation]
    return {
        "queue_delay": context.queue_delay_s / MINUTE_S,
        "regulation_mean_delay": mean_delay_min,
        "regulation_slot_use": slot_use,
        "stated_delay": get_stated_delays_min(context),
        **_build_entry_columns(context),
        **_build_recurrence_columns(context),
    }


def _build_entry_columns(context: ForecastContext) -> Columns:
    """Describe when each alternative enters regulated locations, relative to the regulations' periods."""
    regulations = context.snapshot.active_regulations
    alternative_count = len(context.alternatives.table)
    columns = dict(zip(_ENTRY_FEATURES, np.zeros((len(_ENTRY_FEATURES), alternative_count)), strict=True))
    if not regulations:
        return dict(columns)
    entries, trajectories = context.regulation_entries, context.alternative_trajectories
    entry_s = coalesce_nan(trajectories.filed_takeoff_s, trajectories.takeoff_s)[entries.flight] + entries.offset_s
    properties = [
        (
            item.start_s,
            item.end_s,
            item.location.sector is None,
            "WEATHER" in (item.reason or "").upper(),
            item.by_takeoff,
        )
        for item in regulations
    ]
    start_s, end_s, is_airport_or_fix, is_weather, by_takeoff = np.array(properties, float)[entries.regulation].T
    is_regulated = (entry_s >= start_s) & (entry_s < end_s) & ~entries.is_exempt
    # An entry just outside the period becomes regulated if the regulation is extended or the flight is late.
    gap_s = np.maximum(start_s - entry_s, entry_s - end_s).clip(0)
    proximity = np.exp(-gap_s / HOUR_S) * ~is_regulated * ~entries.is_exempt
    by_entry = {
        "just_after_regulation": proximity * (entry_s >= end_s),
        "just_before_regulation": proximity * (entry_s < start_s),
        "hours_into_regulation": np.minimum((entry_s - start_s) / HOUR_S, 8) * is_regulated,
        "hours_left_of_regulation": np.minimum((end_s - entry_s) / HOUR_S, 8) * is_regulated,
        "airport_or_fix_regulation": is_airport_or_fix * is_regulated,
        "weather_regulation": is_weather * is_regulated,
        "takeoff_regulation": by_takeoff * is_regulated,
    }
    columns["regulations_met"][:] = np.bincount(entries.flight, is_regulated, alternative_count)
    for name, values in by_entry.items():
        np.maximum.at(columns[name], entries.flight, values)
    return dict(columns)


def _build_recurrence_columns(context: ForecastContext) -> Columns:
    """Compute the delay paper's indexes 17 and 18 from the last week's regulations."""
    table, trajectories = context.alternatives.table, context.alternative_trajectories
    locations = _find_recurring_locations(context)
    at_entry_hour, at_any_hour = np.zeros((2, len(table)))
    if locations.regulations:
        entries = find_regulation_entries(table, trajectories, locations.regulations, context.airspaces)
        hour = ((trajectories.takeoff_s[entries.flight] + entries.offset_s) % DAY_S // HOUR_S).astype(int)
        history_start_s = min(regulation.start_s for regulation in context.snapshot.regulations)
        history_days = max((context.as_of_s - history_start_s) / DAY_S, MIN_RECURRING_DAYS)
        day_counts_at_hour = locations.day_counts_by_hour[entries.regulation, hour]
        at_entry_hour = np.bincount(entries.flight, day_counts_at_hour, len(table)) / history_days
        at_any_hour = np.bincount(entries.flight, locations.day_counts[entries.regulation], len(table)) / history_days
    return {"x17_common_flow_control": at_entry_hour, "x18_controlled_waypoints": at_any_hour}


def _find_recurring_locations(context: ForecastContext) -> _RecurringLocations:
    regulated_hours: dict[Location, set[int]] = defaultdict(set)
    last_regulation: dict[Location, Regulation] = {}
    for regulation in context.snapshot.regulations:
        start_s, end_s = regulation.start_s, regulation.end_s
        if end_s < context.as_of_s:
            first_hour = int(max(start_s, end_s - 7 * DAY_S) // HOUR_S)
            stop_hour = int(-(-end_s // HOUR_S))
            regulated_hours[regulation.location].update(range(first_hour, stop_hour))
            last_regulation[regulation.location] = regulation
    day_counts = {location: len({hour // 24 for hour in hours}) for location, hours in regulated_hours.items()}
    recurring = [location for location, day_count in day_counts.items() if day_count >= MIN_RECURRING_DAYS]
    by_hour = [np.bincount(np.array(list(regulated_hours[location])) % 24, minlength=24) for location in recurring]
    return _RecurringLocations(
        [
            Regulation(last_regulation[location].id, location, last_regulation[location].periods)
            for location in recurring
        ],
        np.array(by_hour, float),
        np.array([day_counts[location] for location in recurring]),
    )


def build_sector_load_columns(context: ForecastContext, airspace: Airspace | None) -> Columns:
    """A sector's load is its planned entries over its capacity, in the hour around the alternative's own entry."""
    max_load, overloaded_count = np.zeros((2, len(context.alternatives.table)))
    has_capacities = airspace is not None and not np.isnan(airspace.capacity_per_hour).all()
    if airspace is not None and has_capacities:
        anchor_s = context.alternative_trajectories.anchor_s
        profile = compute_sector_profile(airspace, context.alternative_trajectories)
        hours = Windows(context.as_of_s - HOUR_S, 48 * BINS_PER_HOUR, BIN_DURATION_S, HOUR_S)
        primary = profile.select_rows(profile.flight < len(context.flights))
        entries = find_entry_windows(primary, anchor_s, hours).count_flights(len(airspace.sectors), hours.count)
        load = np.nan_to_num(entries / np.maximum(airspace.capacity_per_hour, 1)[:, None])
        window = (anchor_s[profile.flight] + profile.entry_s - HOUR_S / 2 - hours.start_s) // BIN_DURATION_S
        load_at_entry = load[profile.sector, window.clip(0, hours.count - 1).astype(int)]
        np.maximum.at(max_load, profile.flight, load_at_entry)
        overloaded_count = np.bincount(profile.flight, load_at_entry > 1, len(max_load)).astype(float)
    return {
        "sector_capacities_known": has_capacities,
        "worst_sector_load": max_load.clip(0, 3),
        "overloaded_sectors": overloaded_count,
    }
