"""Past sector entries, counted from the flights that were observed to fly, with feed outages masked."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flight_validation import drop_rows, find_rows_without_trajectory
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.schemas.flow import MAX_HISTORY_BINS
from sectorcast.state.flight_times import FlightTimes, extract_flight_times
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.arrays import Bools, Floats, Ints, coalesce_nan
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_DAY, BINS_PER_HOUR, DAY_S, floor_to_bin_s

# The counts of one day's flights cover that day, the day before and the day after.
DAILY_COUNT_BINS = 3 * BINS_PER_DAY
# Flights that took off unobserved make the counts too low for this many bins.
_RECOVERY_BINS = 3 * BINS_PER_HOUR
_MIN_OBSERVED_FRACTION = 0.8
_MAX_TOLERATED_UNOBSERVED = 2
# A gap in take-offs is a feed outage if it is long, or if it is short and many take-offs were expected in it.
_LONG_GAP_BINS = 12 * BINS_PER_HOUR
_SHORT_GAP_BINS = 3
_MIN_EXPECTED_TAKEOFFS = 20


class DailyEntryCounts(NamedTuple):
    """Counts of the flights whose reference time is on `day`. The last axis has `DAILY_COUNT_BINS` elements."""

    # Days since 1970.
    day: int
    # Shape (sector, bin).
    entries: Ints
    takeoffs: Ints
    # Flights that were not observed to fly, by the bin of their reference time.
    unobserved: Ints


class FlownEntries(NamedTuple):
    # One element per flight; NaN for a flight without a trajectory.
    takeoff_s: Floats
    # One element per sector entry: the row of its flight, and its index into the flattened `DailyEntryCounts.entries`.
    flight: Ints
    flat_index: Ints


def get_history_time_filter(as_of_s: float) -> FlightTimeFilter:
    end_s = floor_to_bin_s(as_of_s)
    return FlightTimeFilter.from_period(end_s - MAX_HISTORY_BINS * BIN_DURATION_S, end_s)


def get_first_observed_times_s(times: FlightTimes) -> Floats:
    """Return a lower bound on each flight's take-off: NaN if it was not observed to fly, infinity if cancelled."""
    observed_s = coalesce_nan(np.fmin(times["atot_s"], times["first_point_s"]), times["aldt_s"] - DAY_S)
    return np.where(times["is_cancelled"], np.inf, observed_s)


def find_flown_entries(day: int, flights: pl.DataFrame, airspace: Airspace) -> FlownEntries:
    rows = np.arange(len(flights))
    takeoff_s = np.full(len(flights), np.nan)
    if errors := find_rows_without_trajectory(flights):
        flights = drop_rows(flights, errors)
        rows = np.delete(rows, list(errors))
    trajectories = build_trajectories(flights)
    takeoff_s[rows] = trajectories.takeoff_s
    profile = compute_sector_profile(airspace, trajectories)
    bin_index = _find_bin_indices(day, trajectories.anchor_s[profile.flight] + profile.entry_s)
    # A flight that re-enters a sector within one bin counts once.
    is_counted = (bin_index >= 0) & ~(profile.is_reentry & (np.diff(bin_index, prepend=-1) == 0))
    flat_index = profile.sector.astype(np.int64) * DAILY_COUNT_BINS + bin_index
    return FlownEntries(takeoff_s, rows[profile.flight[is_counted]], flat_index[is_counted])


def sum_daily_counts(day: int, times: FlightTimes, flown: FlownEntries, airspace: Airspace) -> DailyEntryCounts:
    """`times` has all flights of `day`, and `flown` the entries of those that were observed to fly."""
    flat_entries = np.bincount(flown.flat_index, minlength=len(airspace.sectors) * DAILY_COUNT_BINS)
    unobserved = _count_by_bin(day, times["reference_s"][np.isnan(get_first_observed_times_s(times))])
    entries = flat_entries.astype(np.int32).reshape(-1, DAILY_COUNT_BINS)
    return DailyEntryCounts(day, entries, _count_by_bin(day, flown.takeoff_s), unobserved)


def count_daily_entries(flights: pl.DataFrame, airspace: Airspace) -> list[DailyEntryCounts]:
    times = extract_flight_times(flights)
    reference_day = times["reference_s"] // DAY_S
    is_observed = np.isfinite(get_first_observed_times_s(times))
    daily_counts = []
    for day in np.unique(reference_day[~np.isnan(reference_day)]).astype(int).tolist():
        is_on_day = reference_day == day
        flown = find_flown_entries(day, flights.filter(is_on_day & is_observed), airspace)
        daily_counts.append(sum_daily_counts(day, times[is_on_day], flown, airspace))
    return daily_counts


def assemble_history(
    daily_counts: Iterable[DailyEntryCounts], sector_count: int, end_s: float, from_start: bool = False
) -> Floats:
    """Return entries with shape (sector, bin) up to `end_s`, and NaN in bins whose counts are unreliable.

    The result starts at the first reliable bin. The time before the feed's first take-off counts as an outage, which
    also masks the recovery period after it, unless `from_start` is true.
    """
    bin_count = MAX_HISTORY_BINS + _RECOVERY_BINS
    entries = np.zeros((sector_count, bin_count))
    takeoffs = np.zeros(bin_count)
    unobserved = np.zeros(bin_count)
    first_bin = int(end_s // BIN_DURATION_S) - bin_count
    for counts in daily_counts:
        offset = (counts.day - 1) * BINS_PER_DAY - first_bin
        start = max(offset, 0)
        stop = min(offset + DAILY_COUNT_BINS, bin_count)
        if start < stop:
            source = slice(start - offset, stop - offset)
            entries[:, start:stop] += counts.entries[:, source]
            takeoffs[start:stop] += counts.takeoffs[source]
            unobserved[start:stop] += counts.unobserved[source]
    # Flights of the last hour may only be late.
    unobserved[-BINS_PER_HOUR:] = 0
    is_reliable = _find_reliable_bins(takeoffs, unobserved, from_start)
    entries[:, ~is_reliable] = np.nan
    first_reliable_bin = np.argmax(is_reliable) if is_reliable.any() else bin_count
    return entries[:, first_reliable_bin:]


def _count_by_bin(day: int, times_s: Floats) -> Ints:
    """Count `times_s` in the `DAILY_COUNT_BINS` bins of `day`. Times outside them are ignored."""
    return np.bincount(_find_bin_indices(day, times_s) + 1, minlength=DAILY_COUNT_BINS + 1)[1:].astype(np.int32)


def _find_bin_indices(day: int, times_s: Floats) -> Ints:
    """Return -1 for times outside the bins of `day`."""
    bin_index = np.round((times_s - (day - 1) * DAY_S) * 1000) // (BIN_DURATION_S * 1000)
    return np.where((bin_index >= 0) & (bin_index < DAILY_COUNT_BINS), bin_index, -1).astype(np.int64)


def _find_reliable_bins(takeoffs: Floats, unobserved: Floats, from_start: bool) -> Bools:
    def sum_recent(values: Floats | Bools) -> Floats:
        return np.convolve(values, np.ones(_RECOVERY_BINS + 1))[: len(values)]

    # If the feed is mostly plans, its counts add nothing to the planned demand that the model already has.
    if takeoffs.sum() <= unobserved.sum():
        return np.zeros(len(takeoffs), bool)
    recent_unobserved = sum_recent(unobserved)
    recent_takeoffs = sum_recent(takeoffs)
    is_reliable = recent_unobserved <= _MAX_TOLERATED_UNOBSERVED
    is_reliable |= recent_takeoffs > _MIN_OBSERVED_FRACTION * (recent_takeoffs + recent_unobserved)
    is_reliable[:_RECOVERY_BINS] = False
    is_outage = _find_outage_bins(takeoffs)
    if from_start:
        is_outage[: np.argmax(takeoffs > 0)] = False
    return is_reliable & (sum_recent(is_outage) == 0)


def _find_outage_bins(takeoffs: Floats) -> Bools:
    """A feed that is down sends no plans either, so only the expected take-offs tell an outage from a quiet night."""
    expected_before_bin = np.append(0, _estimate_expected_takeoffs(takeoffs).cumsum())
    edges = np.diff((takeoffs == 0).astype(int), prepend=0, append=0)
    gap_start = np.flatnonzero(edges > 0)
    gap_stop = np.flatnonzero(edges < 0)
    gap_bins = gap_stop - gap_start
    expected_in_gap = expected_before_bin[gap_stop] - expected_before_bin[gap_start]
    is_outage = (gap_start == 0) | (gap_bins >= _LONG_GAP_BINS)
    is_outage |= (gap_bins >= _SHORT_GAP_BINS) & (expected_in_gap >= _MIN_EXPECTED_TAKEOFFS)
    steps = np.zeros(len(edges), int)
    steps[gap_start[is_outage]] = 1
    steps[gap_stop[is_outage]] = -1
    return steps.cumsum()[:-1] > 0


def _estimate_expected_takeoffs(takeoffs: Floats) -> Floats:
    """For bins without take-offs: the mean at that time on other days, or without any, of the hour before the gap."""
    bins = np.arange(len(takeoffs))
    has_takeoffs = takeoffs > 0
    is_feed_running = np.maximum.accumulate(has_takeoffs) & np.maximum.accumulate(has_takeoffs[::-1])[::-1]
    bin_of_day = bins % BINS_PER_DAY
    other_day_count = np.bincount(bin_of_day, is_feed_running)[bin_of_day] - is_feed_running
    other_days_mean = np.bincount(bin_of_day, takeoffs)[bin_of_day] / np.maximum(other_day_count, 1)
    hourly_mean = np.convolve(takeoffs, np.ones(BINS_PER_HOUR) / BINS_PER_HOUR)[: len(takeoffs)]
    mean_before_gap = hourly_mean[np.maximum.accumulate(np.where(has_takeoffs, bins, 0))]
    return np.where(other_day_count > 0, other_days_mean, mean_before_gap)
