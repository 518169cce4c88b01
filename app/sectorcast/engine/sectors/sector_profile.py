"""Sector profiles: the entry and exit times of each flight's visits to sectors."""

from typing import NamedTuple

import numpy as np

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.sectors.intersection_cache import get_sector_intersector
from sectorcast.engine.sectors.intersections import Intersections
from sectorcast.engine.sectors.traffic_volumes import FlowMatcher, find_counted_visits
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.utils.arrays import Bools, Floats, Ints, concatenate_records, jit_compile, take_rows

# A re-entry sooner than this after an exit continues the same visit.
MIN_REENTRY_GAP_S = 60.0
MIN_VISIT_DURATION_S = 1.0
# Intervals in adjacent prisms of one sector are at most one rounding step (1 ms) apart.
_ADJACENT_PRISM_GAP_S = 0.002


class SectorProfile(NamedTuple):
    """One row per visit of a flight to a sector, sorted by flight, sector and time.

    `flight` and `sector` are indices. Times are seconds since the flight's anchor, rounded to milliseconds.
    """

    flight: Ints
    sector: Ints
    entry_s: Floats
    exit_s: Floats

    @property
    def is_reentry(self) -> Bools:
        """True where the previous row has the same flight and sector."""
        return (np.diff(self.flight, prepend=-1) == 0) & (np.diff(self.sector, prepend=-1) == 0)

    def select_rows(self, rows: Bools | Ints | slice) -> SectorProfile:
        return take_rows(self, rows)


def compute_sector_profile(airspace: Airspace, trajectories: Trajectories) -> SectorProfile:
    intersector = get_sector_intersector(airspace)
    untracked = np.flatnonzero(~trajectories.is_tracked)
    tracked = np.flatnonzero(trajectories.is_tracked)
    planned = intersector.intersect_cached(trajectories.remaining, untracked)
    intervals = _convert_to_seconds(planned, untracked, trajectories.remaining_s)
    if len(tracked):
        flown = intersector.intersect(trajectories.flown.take(tracked))
        remaining = intersector.intersect(trajectories.remaining.take(tracked))
        flown = _convert_to_seconds(flown, tracked, np.ones(len(trajectories)))
        remaining = _convert_to_seconds(remaining, tracked, trajectories.remaining_s)
        intervals = concatenate_records([intervals, flown, remaining]).sort_rows()
    profile = _merge_into_visits(intervals)
    matcher = FlowMatcher.from_trajectories(trajectories)
    return profile.select_rows(find_counted_visits(airspace, matcher, profile.flight, profile.sector))


def compute_path_profile(airspace: Airspace, paths: Polylines) -> SectorProfile:
    """Every point of `paths` must have a level, and a time in seconds. `flight` is the index of the path."""
    return to_sector_profile(get_sector_intersector(airspace).intersect_paths(paths), np.ones(len(paths)))


def to_sector_profile(intersections: Intersections, time_unit_s: Floats) -> SectorProfile:
    """`time_unit_s` is the unit of each path's time coordinate."""
    return _merge_into_visits(_convert_to_seconds(intersections, np.arange(len(time_unit_s)), time_unit_s))


def _merge_into_visits(intervals: Intersections) -> SectorProfile:
    # Adjacent prisms form one volume, so their intervals are merged before short visits are dropped.
    visits = _merge_intervals(*intervals, _ADJACENT_PRISM_GAP_S, MIN_VISIT_DURATION_S)
    return SectorProfile(*_merge_intervals(*visits, MIN_REENTRY_GAP_S, 0.0))


def _convert_to_seconds(intersections: Intersections, flight_by_path: Ints, time_unit_s: Floats) -> Intersections:
    """Replace path indices by flight rows, and scale the times by `time_unit_s`, which is given per flight."""
    flight = flight_by_path[intersections.path]
    unit_s = time_unit_s[flight]
    entry_s = np.round(intersections.entry_time * unit_s, 3)
    exit_s = np.round(intersections.exit_time * unit_s, 3)
    return Intersections(flight, intersections.sector, entry_s, exit_s)


@jit_compile
def _merge_intervals(
    flight: Ints, sector: Ints, entry_s: Floats, exit_s: Floats, min_gap_s: float, min_duration_s: float
) -> tuple[Ints, Ints, Floats, Floats]:
    """Merge a flight's intervals in a sector that are under `min_gap_s` apart; drop results under `min_duration_s`."""
    merged_flight, merged_sector = np.empty_like(flight), np.empty_like(sector)
    merged_entry_s, merged_exit_s = np.empty_like(entry_s), np.empty_like(exit_s)
    count = 0
    row = 0
    while row < len(flight):
        first = row
        end_s = exit_s[row]
        row += 1
        while row < len(flight) and flight[row] == flight[first] and sector[row] == sector[first]:
            if entry_s[row] - end_s >= min_gap_s - 1e-6:
                break
            end_s = max(end_s, exit_s[row])
            row += 1
        if end_s - entry_s[first] >= min_duration_s - 1e-6:
            merged_flight[count], merged_sector[count] = flight[first], sector[first]
            merged_entry_s[count], merged_exit_s[count] = entry_s[first], end_s
            count += 1
    return merged_flight[:count], merged_sector[:count], merged_entry_s[:count], merged_exit_s[:count]
