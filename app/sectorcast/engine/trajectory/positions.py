"""Flight positions at given times, interpolated from deterministic trajectories."""

from typing import NamedTuple

import numpy as np

from sectorcast.engine.trajectory.geodesy import compute_bearing_deg, interpolate_great_circle
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.engine.trajectory.vertical_profile import interpolate_profile
from sectorcast.utils.arrays import Floats, Ints, concatenate_records, expand_ranges, take_rows


class Positions(NamedTuple):
    """One row per requested time and airborne flight, sorted by `time_index` and then by `flight`."""

    time_index: Ints
    flight: Ints
    lat: Floats
    lon: Floats
    fl: Floats
    heading_deg: Floats


def compute_positions(trajectories: Trajectories, times_s: Floats) -> Positions:
    """`times_s` must be ascending. A flight is airborne from its first point (inclusive) to its last (exclusive)."""
    flown = interpolate_profile(*trajectories.flown)
    flown_s = trajectories.anchor_s[flown.path_index] + flown.time_coordinate
    remaining = interpolate_profile(*trajectories.remaining)
    since_anchor_s = remaining.time_coordinate * trajectories.remaining_s[remaining.path_index]
    remaining_s = trajectories.anchor_s[remaining.path_index] + since_anchor_s
    segments = flown.replace_time_coordinate(flown_s), remaining.replace_time_coordinate(remaining_s)
    positions = concatenate_records([_interpolate_positions(paths, times_s) for paths in segments])
    return take_rows(positions, np.lexsort((positions.flight, positions.time_index)))


def build_whole_paths(trajectories: Trajectories, flights: Ints) -> Polylines:
    """Return the flown and remaining segments of `flights` as one path each, timed in seconds since the anchor."""
    flown = interpolate_profile(*trajectories.flown.take(flights))
    remaining = interpolate_profile(*trajectories.remaining.take(flights)).scale_times(
        trajectories.remaining_s[flights]
    )
    path = remaining.path_index
    return flown.insert(
        path, flown.offsets[path + 1], remaining.lat, remaining.lon, remaining.fl, remaining.time_coordinate
    )


def _interpolate_positions(paths: Polylines, times_s: Floats) -> Positions:
    point_s = paths.time_coordinate
    leg_starts = np.flatnonzero(paths.path_index[:-1] == paths.path_index[1:])
    first_time_index = np.searchsorted(times_s, point_s)
    times_per_leg = np.maximum(first_time_index[leg_starts + 1] - first_time_index[leg_starts], 0)
    leg, time_index = expand_ranges(first_time_index[leg_starts], times_per_leg)
    start = leg_starts[leg]
    end = start + 1
    fraction = (times_s[time_index] - point_s[start]) / (point_s[end] - point_s[start])
    lat, lon = interpolate_great_circle(paths.lat[start], paths.lon[start], paths.lat[end], paths.lon[end], fraction)
    fl = paths.fl[start] + fraction * (paths.fl[end] - paths.fl[start])
    heading_deg = compute_bearing_deg(lat, lon, paths.lat[end], paths.lon[end])
    return Positions(time_index, paths.path_index[start], lat, lon, fl, heading_deg)
