"""Where on its planned route a tracked flight is."""

import numpy as np

from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.utils.arrays import Bools, Floats

# A route can pass one location twice, as a round trip does. These penalties, added to the distance from a leg, decide
# between such legs: for flying against a leg's direction, and per unit of difference in the fraction of the route.
_OPPOSITE_DIRECTION_PENALTY_NM = 10.0
_PROGRESS_PENALTY_NM = 5.0


def find_points_ahead(routes: Polylines, tracks: Polylines, elapsed_fraction: Floats) -> Bools:
    """Mark each route's points from the end of the leg that its flight is on at the last point of its track.

    `elapsed_fraction` is, per flight, the time since take-off as a fraction of the planned flying time, or NaN.
    """
    leg_nm = np.maximum(routes.leg_nm, 1e-6)
    along_nm, distance_nm = _project_on_legs(routes, leg_nm, tracks.get_last(tracks.lat), tracks.get_last(tracks.lon))
    previous_along_nm, _ = _project_on_legs(
        routes, leg_nm, tracks.get_last(tracks.lat, 1), tracks.get_last(tracks.lon, 1)
    )
    cost_nm = np.where(along_nm < previous_along_nm, distance_nm + _OPPOSITE_DIRECTION_PENALTY_NM, distance_nm)

    route_start_nm = np.cumsum(routes.length_nm) - routes.length_nm
    progress_nm = np.cumsum(routes.leg_nm) - route_start_nm[routes.path_index] - leg_nm + along_nm.clip(0, leg_nm)
    route_fraction = progress_nm / np.maximum(routes.length_nm, 1e-6)[routes.path_index]
    cost_nm += _PROGRESS_PENALTY_NM * np.nan_to_num(
        abs(route_fraction - elapsed_fraction.clip(0, 1)[routes.path_index])
    )

    is_nonempty = routes.point_counts > 0
    first_points = routes.offsets[:-1][is_nonempty]
    cost_nm[first_points] = np.inf
    leg_end = np.lexsort((np.nan_to_num(cost_nm), routes.path_index))[first_points]
    return np.arange(len(routes.lat)) >= np.repeat(leg_end, routes.point_counts[is_nonempty])


def _project_on_legs(routes: Polylines, leg_nm: Floats, lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    """Per route point, return how far along the leg that ends there its flight's position is, and how far from it."""
    to_leg_end_nm = compute_distance_nm(routes.lat, routes.lon, lat[routes.path_index], lon[routes.path_index])
    to_leg_start_nm = np.roll(to_leg_end_nm, 1)
    # Treat the triangle of the position and the leg's endpoints as planar.
    along_nm = (to_leg_start_nm**2 - to_leg_end_nm**2 + leg_nm**2) / (2 * leg_nm)
    squared_distance = to_leg_start_nm**2 - along_nm**2 + (along_nm - along_nm.clip(0, leg_nm)) ** 2
    return along_nm, np.sqrt(np.maximum(squared_distance, 0))
