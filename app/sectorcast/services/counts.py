"""Deterministic counts per sector. No model is involved."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from sectorcast.domain.flight_validation import drop_rows, find_rows_without_trajectory
from sectorcast.engine.demand.counts import (
    WindowRanges,
    Windows,
    count_traffic,
    find_entry_windows,
    find_occupancy_windows,
)
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories, drop_cancelled_flights
from sectorcast.schemas.counts import CountsRequest
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.inputs.decoding import check_period, format_time
from sectorcast.services.inputs.inline import NO_INLINE_INPUTS, InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.state.update_log import FlightTimeFilter, UpdateLog
from sectorcast.utils.arrays import Floats, Ints, compute_offsets
from sectorcast.utils.errors import InputError, TooLargeError
from sectorcast.utils.units import HOUR_S, MINUTE_S, parse_time_s

MAX_DAYS = 62
MAX_SECTOR_MINUTES = 30_000_000
MAX_COUNTS = 3_000_000
MAX_LISTED_FLIGHTS = 5_000_000


@dataclass(frozen=True)
class CountsQuery:
    airspace: str
    windows: Windows
    include_flights: bool = False

    @classmethod
    def from_request(cls, request: CountsRequest) -> CountsQuery:
        start_s = parse_time_s(request.start, "start")
        end_s = parse_time_s(request.end, "end")
        check_period(start_s, end_s, MAX_DAYS)
        step_s = request.step_min * MINUTE_S
        width_s = (request.window_min or request.step_min) * MINUTE_S
        windows = Windows(start_s, math.ceil((end_s - start_s) / step_s), step_s, width_s)
        return cls(request.airspace, windows, request.include_flights)


@dataclass(frozen=True)
class FlightLists:
    """The ids counted in cell `sector * window_count + window` are `ids[offsets[cell] : offsets[cell + 1]]`."""

    ids: pl.Series
    offsets: Ints


@dataclass(frozen=True)
class CountsResult:
    sector_ids: list[str]
    starts_s: Floats
    # `entries`, `occupancy` and `peak`, each of shape (sector, window).
    counts: dict[str, Ints]
    # `entering_flights` and `occupying_flights`. Empty without `include_flights`.
    flight_lists: dict[str, FlightLists]
    diagnostics: Diagnostics


def get_counts(query: CountsQuery, source: TrafficSource, inline: InlineInputs = NO_INLINE_INPUTS) -> CountsResult:
    windows = query.windows
    inputs = resolve_inputs(source, inline, FlightTimeFilter.from_period(windows.start_s, windows.end_s))
    airspace = inputs.reference.get_airspace(query.airspace)
    sector_count = len(airspace.sectors)
    sector_minutes = sector_count * (windows.end_s - windows.start_s) / MINUTE_S
    if sector_minutes > MAX_SECTOR_MINUTES or sector_count * windows.count > MAX_COUNTS:
        period = f"{format_time(windows.start_s)} to {format_time(windows.end_s)}"
        raise TooLargeError(f"{period} is too long a period for {sector_count} sectors; request it in parts", "end")

    flights = drop_cancelled_flights(inputs.snapshot.flights)
    trajectories = build_trajectories(flights)
    profile = compute_sector_profile(airspace, trajectories)
    inputs.diagnostics.record_sector_visits(len(flights), len(profile.flight))
    entries, occupancy, peak = count_traffic(profile, trajectories.anchor_s, sector_count, windows)
    flight_lists = {}
    if query.include_flights:
        for name, find_windows in (
            ("entering_flights", find_entry_windows),
            ("occupying_flights", find_occupancy_windows),
        ):
            ranges = find_windows(profile, trajectories.anchor_s, windows)
            flight_lists[name] = _list_flights(ranges, flights["id"], sector_count, windows.count)
    counts = {"entries": entries, "occupancy": occupancy, "peak": peak}
    return CountsResult(airspace.ids, windows.starts_s, counts, flight_lists, inputs.diagnostics)


def compute_flown_period_s(updates: pl.DataFrame) -> tuple[float, float]:
    """From the start of the hour of the first take-off until just after the last landing."""
    flights = drop_cancelled_flights(UpdateLog(updates).final_flights)
    errors = find_rows_without_trajectory(flights)
    if len(errors) == len(flights):
        raise InputError(f"no flight has a trajectory: {next(iter(errors.values()), 'all are cancelled')}")
    trajectories = build_trajectories(drop_rows(flights, errors))
    return float(trajectories.takeoff_s.min() // HOUR_S * HOUR_S), float(trajectories.landing_s.max() + 1)


def _list_flights(ranges: WindowRanges, ids: pl.Series, sector_count: int, window_count: int) -> FlightLists:
    if (id_count := (ranges.stop - ranges.first).sum()) > MAX_LISTED_FLIGHTS:
        message = f"would list {id_count:,} ids, more than {MAX_LISTED_FLIGHTS:,}; request a shorter period"
        raise TooLargeError(message, "include_flights")
    sector, window, flight = ranges.list_counted_flights()
    cell = sector * window_count + window
    offsets = compute_offsets(np.bincount(cell, minlength=sector_count * window_count))
    return FlightLists(ids.gather(flight[np.argsort(cell, kind="stable")]), offsets)
