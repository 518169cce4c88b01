"""First-planned, first-served ATFM slot allocation: the delay that regulations impose on each flight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.regulations import MIN_RATE_PER_HOUR, Regulation
from sectorcast.engine.atfm.flight_times import FlightTimes, build_flight_times
from sectorcast.engine.atfm.missing_traffic import estimate_min_delays_s
from sectorcast.engine.atfm.regulation_entries import TYPICAL_GROUND_SPEED_KT, RegulationEntries
from sectorcast.engine.atfm.regulation_table import CLOSED_SPACING_S, RegulationTable, build_regulation_table
from sectorcast.engine.atfm.slot_search import PeriodTable, SlotRequests, find_active_periods, iterate_allocation
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.utils.arrays import Bools, Floats, Ints, compute_offsets
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.units import HOUR_S


class SlotAllocation(NamedTuple):
    # Per flight. `regulation` is the index of the most penalising regulation, or -1 if the flight is not regulated.
    # The delay of a flight with a CTOT is at least the issued one, even if none of the regulations explains it.
    delay_s: Floats
    regulation: Ints
    # Per regulation, excluding probes. A delay is attributed to the most penalising regulation only.
    regulated_flight_count: Ints
    total_delay_s: Floats
    max_delay_s: Floats
    # Per row of the `RegulationEntries`: the time of the reserved slot, or NaN if there is none.
    slot_time_s: Floats
    # By regulation index, why it is not applied.
    location_errors: dict[int, str]
    # Per flight: `delay_s` from the listed flights alone, without the demand and the stated delay of regulations.
    listed_delay_s: Floats


def allocate_slots(
    flights: pl.DataFrame,
    trajectories: Trajectories,
    regulations: Sequence[Regulation],
    entries: RegulationEntries,
    as_of_s: float,
    is_probe: Bools | None = None,
) -> SlotAllocation:
    """Allocate slots to `flights` as known at `as_of_s`. `is_probe` is as in `FlightTimes`."""
    flight_times = build_flight_times(flights, trajectories, as_of_s, is_probe)
    return allocate_slots_from_arrays(entries, build_regulation_table(regulations), flight_times)


def allocate_slots_for_takeoff_times(
    entries: RegulationEntries,
    regulations: Sequence[Regulation],
    flight_ids: pl.Series,
    takeoff_s: Floats,
    is_airborne: Bools,
    is_probe: Bools | None = None,
) -> SlotAllocation:
    """Allocate slots to flights without CTOTs. The last four arguments have one element per flight."""
    flight_times = FlightTimes.from_takeoff_times(flight_ids, takeoff_s, is_airborne, is_probe)
    return allocate_slots_from_arrays(entries, build_regulation_table(regulations), flight_times)


def allocate_slots_from_arrays(
    entries: RegulationEntries, table: RegulationTable, flights: FlightTimes
) -> SlotAllocation:
    """Allocate slots first planned, first served. A search can reuse `entries` and `flights` for many tables.

    Flights that are exempt or airborne, or whose CTOT stands, reserve their slots first and get no further delay.
    """
    regulation_count = len(table.rank)
    planned_s = np.round(flights.takeoff_s[entries.flight] + entries.offset_s, 3)
    rows, requests = _build_requests(entries, table, flights, planned_s)
    is_reserving = ~requests.is_probe
    speed_kt = entries.ground_speed_kt[rows[is_reserving]]
    periods = _convert_miles_in_trail(table.periods, requests.period[is_reserving], speed_kt)
    periods = _set_release_spacing(periods, entries, planned_s, flights.is_probe)
    regulated_count = np.bincount(requests.regulation[is_reserving], minlength=regulation_count)
    list_offsets = compute_offsets(regulated_count)

    raise_if_cancelled()
    listed = result = iterate_allocation(periods, requests, list_offsets, flights.issued_delay_s)
    if table.stated_mean_s.any() or (periods.demand_per_hour > 0).any():
        min_delay_s = estimate_min_delays_s(table._replace(periods=periods), requests, listed.request_delay_s)
        if min_delay_s.any():
            raise_if_cancelled()
            requests = requests._replace(min_delay_s=min_delay_s)
            result = iterate_allocation(periods, requests, list_offsets, flights.issued_delay_s)

    slot_time_s = np.full(len(planned_s), np.nan)
    slot_time_s[rows] = result.slot_time_s
    delay_s, regulation = result.flight_delay_s, result.most_penalising
    is_delayed = (delay_s > 0) & (regulation >= 0) & ~flights.is_probe
    total_delay_s, max_delay_s = np.zeros((2, regulation_count))
    np.add.at(total_delay_s, regulation[is_delayed], delay_s[is_delayed])
    np.maximum.at(max_delay_s, regulation[is_delayed], delay_s[is_delayed])
    return SlotAllocation(
        delay_s=delay_s,
        regulation=regulation,
        regulated_flight_count=regulated_count,
        total_delay_s=total_delay_s,
        max_delay_s=max_delay_s,
        slot_time_s=slot_time_s,
        location_errors=entries.location_errors,
        listed_delay_s=listed.flight_delay_s,
    )


def _build_requests(
    entries: RegulationEntries, table: RegulationTable, flights: FlightTimes, planned_s: Floats
) -> tuple[Ints, SlotRequests]:
    """Return the rows of `entries` that need a slot and their requests, both in allocation order."""
    rows, period = _find_regulated_entries(entries, table, flights, planned_s)
    flight, regulation = entries.flight[rows], entries.regulation[rows]
    # One flight's entries into one location are in time order, so the first row of a key is the earliest.
    pair_key = flights.rank[flight] * len(table.rank) + table.rank[regulation]
    order = np.unique(pair_key, return_index=True)[1]
    order = order[np.argsort(planned_s[rows[order]], kind="stable")]
    is_fixed = entries.is_exempt[rows] | flights.is_airborne[flight]
    is_fixed |= _find_standing_ctots(flights.issued_s[flight], table, regulation)
    order = np.concatenate([order[is_fixed[order]], order[~is_fixed[order]]])
    return rows[order], SlotRequests(
        flight=flight[order],
        regulation=regulation[order],
        period=period[order],
        planned_s=planned_s[rows[order]],
        is_fixed=is_fixed[order],
        is_probe=flights.is_probe[flight[order]],
        no_delay_window_s=table.no_delay_window_s[regulation[order]],
        min_delay_s=np.zeros(len(order)),
    )


def _find_regulated_entries(
    entries: RegulationEntries, table: RegulationTable, flights: FlightTimes, planned_s: Floats
) -> tuple[Ints, Ints]:
    """Return the rows of `entries` that fall in a period, as filed or else as delayed so far, and those periods."""
    period = find_active_periods(table.periods, entries.regulation, planned_s)
    known_delay_s = flights.issued_delay_s[entries.flight]
    if table.by_takeoff.any():
        by_takeoff = table.by_takeoff[entries.regulation]
        known_delay_s = np.where(
            by_takeoff, np.maximum(known_delay_s, flights.overdue_s[entries.flight]), known_delay_s
        )
        # Flights that a hold on the ground does not affect take no part in its release.
        is_unaffected = by_takeoff & (entries.is_exempt | flights.is_airborne[entries.flight])
        period[is_unaffected] = -1
        known_delay_s[is_unaffected] = 0
    late = np.flatnonzero((period < 0) & (known_delay_s > 0))
    period[late] = find_active_periods(table.periods, entries.regulation[late], planned_s[late] + known_delay_s[late])
    rows = np.flatnonzero(period >= 0)
    return rows, period[rows]


def _find_standing_ctots(issued_s: Floats, table: RegulationTable, regulation: Ints) -> Bools:
    """Mark the requests whose flight has a CTOT that their regulation cannot change."""
    known_s = table.known_s[regulation]
    # An undated CTOT counts as current, except against a dated ground stop, which supersedes departure times.
    is_superseded = table.by_takeoff[regulation] & np.isinf(issued_s) & np.isfinite(known_s)
    return (known_s <= issued_s) & (known_s < np.inf) & ~is_superseded


def _convert_miles_in_trail(periods: PeriodTable, period: Ints, ground_speed_kt: Floats) -> PeriodTable:
    """Convert `spacing_nm` to `spacing_s` at the mean speed of each period's flights, as slots are evenly spaced."""
    if not periods.spacing_nm.any():
        return periods
    flight_count = np.bincount(period, minlength=len(periods.start_s))
    speed_sum_kt = np.bincount(period, ground_speed_kt, len(periods.start_s))
    mean_speed_kt = np.where(flight_count > 0, speed_sum_kt / flight_count.clip(1), TYPICAL_GROUND_SPEED_KT)
    in_trail_s = np.maximum(periods.spacing_nm / mean_speed_kt * HOUR_S, 1)
    return periods._replace(spacing_s=np.where(periods.spacing_nm > 0, in_trail_s, periods.spacing_s))


def _set_release_spacing(
    periods: PeriodTable, entries: RegulationEntries, planned_s: Floats, is_probe: Bools
) -> PeriodTable:
    """Space the slots after each closure at the location's capacity, or else at its busiest planned hourly rate."""
    closed = np.flatnonzero(periods.spacing_s == CLOSED_SPACING_S)
    if not len(closed):
        return periods
    regulation = np.searchsorted(periods.offsets, closed, "right") - 1
    is_closed = np.zeros(len(periods.offsets) - 1, bool)
    is_closed[regulation] = True
    is_counted = is_closed[entries.regulation] & ~is_probe[entries.flight]
    peak_count = _count_busiest_hour(entries.regulation[is_counted], planned_s[is_counted], len(is_closed))
    rate_per_hour = np.fmax(peak_count[regulation], periods.demand_per_hour[closed]).clip(1)
    if entries.capacity_per_hour is not None:
        capacity_per_hour = entries.capacity_per_hour[regulation]
        rate_per_hour = np.where(capacity_per_hour >= MIN_RATE_PER_HOUR, capacity_per_hour, rate_per_hour)
    spacing_s = periods.spacing_s.copy()
    spacing_s[closed] = np.maximum(HOUR_S / rate_per_hour, 1)
    return periods._replace(spacing_s=spacing_s)


def _count_busiest_hour(regulation: Ints, time_s: Floats, regulation_count: int) -> Floats:
    """Return, per regulation, the largest number of its entries in any 60 minutes."""
    elapsed_s = np.floor(time_s - time_s.min(initial=np.inf))
    stride_s = elapsed_s.max(initial=0) + HOUR_S + 1
    keys = np.sort(regulation * stride_s + elapsed_s)
    hour_counts = np.searchsorted(keys, keys + HOUR_S) - np.arange(len(keys))
    peak_count = np.zeros(regulation_count)
    np.maximum.at(peak_count, np.sort(regulation), hour_counts.astype(float))
    return peak_count
