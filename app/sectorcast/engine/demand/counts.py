"""Deterministic entry, occupancy and peak counts: distinct flights per sector and time window."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sectorcast.engine.sectors.sector_profile import SectorProfile
from sectorcast.utils.arrays import Floats, Ints, expand_ranges, jit_compile
from sectorcast.utils.units import MINUTE_S


@dataclass(frozen=True)
class Windows:
    """`count` half-open time windows of length `width_s`, starting every `step_s` from `start_s`."""

    start_s: float
    count: int
    step_s: int
    width_s: int

    @property
    def starts_s(self) -> Floats:
        return self.start_s + self.step_s * np.arange(self.count, dtype=float)

    @property
    def end_s(self) -> float:
        return self.start_s + (self.count - 1) * self.step_s + self.width_s


class WindowRanges(NamedTuple):
    """Per row of `profile`, the windows `first:stop` that count it. A window counts a flight once per sector."""

    profile: SectorProfile
    first: Ints
    stop: Ints

    def count_flights(self, sector_count: int, window_count: int) -> Ints:
        """Return flight counts of shape [sectors, windows]."""
        differences = _compute_count_differences(self.profile.sector, self.first, self.stop, sector_count, window_count)
        return differences.cumsum(axis=1)[:, :-1]

    def list_counted_flights(self) -> tuple[Ints, Ints, Ints]:
        """Return the sector, window and flight indices of every counted flight."""
        row, window = expand_ranges(self.first, self.stop - self.first)
        return self.profile.sector[row], window, self.profile.flight[row]


class Counts(NamedTuple):
    """Arrays of shape [sectors, windows]. `peak` is the highest one-minute occupancy in the window."""

    entries: Ints
    occupancy: Ints
    peak: Ints


def count_traffic(profile: SectorProfile, anchor_s: Floats, sector_count: int, windows: Windows) -> Counts:
    """`anchor_s` has one element per flight. The step and width of `windows` must be whole minutes."""
    minutes = Windows(windows.start_s, round((windows.end_s - windows.start_s) / MINUTE_S), MINUTE_S, MINUTE_S)
    minute_occupancy = find_occupancy_windows(profile, anchor_s, minutes).count_flights(sector_count, minutes.count)
    by_window = np.lib.stride_tricks.sliding_window_view(minute_occupancy, windows.width_s // MINUTE_S, axis=1)
    return Counts(
        entries=find_entry_windows(profile, anchor_s, windows).count_flights(sector_count, windows.count),
        occupancy=find_occupancy_windows(profile, anchor_s, windows).count_flights(sector_count, windows.count),
        peak=by_window[:, :: windows.step_s // MINUTE_S].max(axis=2),
    )


def find_entry_windows(profile: SectorProfile, anchor_s: Floats, windows: Windows) -> WindowRanges:
    """Find the windows that contain each visit's entry. `anchor_s` has one element per flight."""
    return _find_windows(profile, anchor_s, windows, is_occupancy=False)


def find_occupancy_windows(profile: SectorProfile, anchor_s: Floats, windows: Windows) -> WindowRanges:
    """Find the windows that overlap each visit. `anchor_s` has one element per flight."""
    return _find_windows(profile, anchor_s, windows, is_occupancy=True)


def _find_windows(profile: SectorProfile, anchor_s: Floats, windows: Windows, is_occupancy: bool) -> WindowRanges:
    step_ms, width_ms = 1000.0 * windows.step_s, 1000.0 * windows.width_s
    first, stop = _compute_window_ranges(
        profile, anchor_s - windows.start_s, is_occupancy, float(windows.count), step_ms, width_ms
    )
    return WindowRanges(profile, first, stop)


@jit_compile
def _compute_window_ranges(
    profile: SectorProfile, anchor_s: Floats, is_occupancy: bool, window_count: float, step_ms: float, width_ms: float
) -> tuple[Ints, Ints]:
    """`anchor_s` is relative to the start of the first window."""
    flight, sector, entry_s, exit_s = profile
    firsts = np.empty(len(flight), np.int32)
    stops = np.empty(len(flight), np.int32)
    stop = 0.0
    for row in range(len(flight)):
        first_ms = np.rint((anchor_s[flight[row]] + entry_s[row]) * 1000)
        last_ms = np.rint((anchor_s[flight[row]] + exit_s[row]) * 1000) - 1 if is_occupancy else first_ms
        is_reentry = row > 0 and flight[row] == flight[row - 1] and sector[row] == sector[row - 1]
        # The argument order of `max` and `min` matters: it gives a NaN time an empty range.
        first = max(stop if is_reentry else 0.0, np.floor((first_ms - width_ms) / step_ms) + 1)
        stop = min(max(0.0, np.floor(last_ms / step_ms) + 1), window_count)
        firsts[row] = min(first, stop)
        stops[row] = stop
    return firsts, stops


@jit_compile
def _compute_count_differences(sector: Ints, first: Ints, stop: Ints, sector_count: int, window_count: int) -> Ints:
    differences = np.zeros((sector_count, window_count + 1), np.int64)
    for row in range(len(sector)):
        differences[sector[row], first[row]] += 1
        differences[sector[row], stop[row]] -= 1
    return differences
