"""The position and velocity of each flight at its anchor."""

from typing import NamedTuple

import numpy as np

from sectorcast.engine.trajectory.geodesy import compute_bearing_deg, compute_distance_nm
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.utils.arrays import Floats, coalesce_nan
from sectorcast.utils.units import HOUR_S, MINUTE_S

# Rates are measured over at least this time where the track allows, which averages out position noise.
RATE_INTERVAL_S = 110.0


class Motion(NamedTuple):
    """One element per flight. The rates and the heading are NaN for a flight with fewer than two track points."""

    lat: Floats
    lon: Floats
    fl: Floats
    heading_deg: Floats
    ground_speed_kt: Floats
    climb_fl_per_min: Floats


def measure_motion(trajectories: Trajectories) -> Motion:
    flown = trajectories.flown.paths
    remaining = trajectories.remaining.paths
    is_earlier = flown.time_coordinate <= -RATE_INTERVAL_S
    is_earlier[flown.offsets[:-1][flown.point_counts > 1]] = True
    earlier = flown.filter_points(is_earlier)
    elapsed_s = -earlier.get_last(earlier.time_coordinate)
    elapsed_s[elapsed_s <= 0] = np.nan
    lat = coalesce_nan(flown.get_last(flown.lat), remaining.get_first(remaining.lat))
    lon = coalesce_nan(flown.get_last(flown.lon), remaining.get_first(remaining.lon))
    measured_fl = flown.get_last(flown.fl)
    earlier_position = earlier.get_last(earlier.lat), earlier.get_last(earlier.lon)
    return Motion(
        lat=lat,
        lon=lon,
        fl=coalesce_nan(measured_fl, remaining.get_first(remaining.fl), trajectories.remaining.cruise_fl),
        heading_deg=(compute_bearing_deg(lat, lon, *earlier_position) + 180) % 360,
        ground_speed_kt=compute_distance_nm(lat, lon, *earlier_position) / elapsed_s * HOUR_S,
        climb_fl_per_min=(measured_fl - earlier.get_last(earlier.fl)) / elapsed_s * MINUTE_S,
    )
