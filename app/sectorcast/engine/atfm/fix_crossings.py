"""Where and when flights pass a fix."""

import math

import numpy as np

from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.engine.trajectory.vertical_profile import interpolate_profile
from sectorcast.utils.arrays import Floats, Ints, jit_compile


def find_fix_crossings(trajectories: Trajectories, flight: Ints, fix_lat: Floats, fix_lon: Floats) -> Floats:
    """Return [3, len(flight)]: distance in degrees, seconds since the anchor, and level at the closest approach.

    The closest approach is used because a tracked flight may bypass a fix of its route.
    """
    segments = (interpolate_profile(*segment.take(flight)) for segment in (trajectories.flown, trajectories.remaining))
    flown, remaining = (
        _find_closest_approach(paths.offsets, paths.lat, paths.lon, paths.fl, paths.time_coordinate, fix_lat, fix_lon)
        for paths in segments
    )
    remaining[1] = np.nan_to_num(remaining[1], posinf=0) * trajectories.remaining_s[flight]
    return np.where(flown[0] < remaining[0], flown, remaining)


@jit_compile
def _find_closest_approach(
    offsets: Ints, lat: Floats, lon: Floats, fl: Floats, times: Floats, target_lat: Floats, target_lon: Floats
) -> Floats:
    """Return [3, paths]: each path's minimum distance in degrees from its target, and its time and level there.

    All three are infinite for a path without legs.
    """
    result = np.full((3, len(target_lat)), np.inf)
    for path in range(len(target_lat)):
        cos_lat = math.cos(math.radians(target_lat[path]))
        for point in range(offsets[path], offsets[path + 1] - 1):
            x = ((lon[point] - target_lon[path] + 180) % 360 - 180) * cos_lat
            y = lat[point] - target_lat[path]
            dx = ((lon[point + 1] - lon[point] + 180) % 360 - 180) * cos_lat
            dy = lat[point + 1] - lat[point]
            fraction = min(max(-(x * dx + y * dy) / max(dx**2 + dy**2, 1e-18), 0.0), 1.0)
            distance_deg = math.sqrt((x + fraction * dx) ** 2 + (y + fraction * dy) ** 2)
            if distance_deg < result[0, path]:
                result[0, path] = distance_deg
                result[1, path] = times[point] + fraction * (times[point + 1] - times[point])
                result[2, path] = fl[point] + fraction * (fl[point + 1] - fl[point])
    return result
