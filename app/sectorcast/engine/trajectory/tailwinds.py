"""The mean tailwind along paths, interpolated from winds at scattered points."""

from collections.abc import Sequence

import numpy as np

from sectorcast.engine.trajectory.geodesy import interpolate_great_circle, to_unit_vectors
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.schemas.route_choice import Wind
from sectorcast.utils.arrays import Floats, expand_ranges
from sectorcast.utils.units import EARTH_RADIUS_NM

SAMPLE_SPACING_NM = 100.0
NEIGHBOUR_COUNT = 4
# The wind is zero at positions further than this from every wind point.
MAX_WIND_DISTANCE_NM = 600.0


def compute_mean_tailwind_kt(paths: Polylines, winds: Sequence[Wind]) -> Floats:
    """Return the distance-weighted mean per path. A headwind is negative."""
    if not winds or not len(paths):
        return np.zeros(len(paths))
    samples_per_leg = np.ceil(paths.leg_nm / SAMPLE_SPACING_NM).astype(np.int64)
    leg_end, sample = expand_ranges(np.zeros_like(samples_per_leg), samples_per_leg)
    start = paths.lat[leg_end - 1], paths.lon[leg_end - 1]
    end = paths.lat[leg_end], paths.lon[leg_end]
    position = to_unit_vectors(*interpolate_great_circle(*start, *end, (sample + 0.5) / samples_per_leg[leg_end]))
    direction = np.cross(np.cross(to_unit_vectors(*start), to_unit_vectors(*end)), position)
    direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-15)
    tailwind_kt = (_interpolate_wind_kt(position, winds) * direction).sum(axis=1)
    tailwind_kt_nm = tailwind_kt * paths.leg_nm[leg_end] / samples_per_leg[leg_end]
    return np.bincount(paths.path_index[leg_end], tailwind_kt_nm, len(paths)) / np.maximum(paths.length_nm, 1e-9)


def _interpolate_wind_kt(position: Floats, winds: Sequence[Wind]) -> Floats:
    """Return Earth-centred wind vectors [points, 3], by inverse-square distance weighting of the nearest `winds`."""
    lat, lon, from_deg, speed_kt = np.array([(w.lat, w.lon, w.from_deg, w.speed_kt) for w in winds], float).T
    east = to_unit_vectors(np.zeros_like(lat), lon + 90)
    north = to_unit_vectors(lat + 90, lon)
    from_rad = np.radians(from_deg)[:, None]
    vectors_kt = -speed_kt[:, None] * (np.sin(from_rad) * east + np.cos(from_rad) * north)
    # Imported here, because it would add a tenth to the time of a count that has no winds.
    from scipy.spatial import KDTree

    tree = KDTree(to_unit_vectors(lat, lon))
    chord, nearest = tree.query(position, NEIGHBOUR_COUNT, distance_upper_bound=MAX_WIND_DISTANCE_NM / EARTH_RADIUS_NM)
    weight = 1 / (chord * EARTH_RADIUS_NM + 1) ** 2
    weight /= np.maximum(weight.sum(axis=1, keepdims=True), 1e-15)
    return np.einsum("pn,pnx->px", weight, vectors_kt[np.minimum(nearest, len(winds) - 1)])
