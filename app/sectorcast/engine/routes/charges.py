"""En-route charges: distance factor times weight factor times unit rate, summed over the charging zones."""

from dataclasses import dataclass

import numpy as np

from sectorcast.domain.airspace import Airspace, Prism, Sector
from sectorcast.domain.charging import Charging
from sectorcast.engine.sectors.intersections import find_intersections
from sectorcast.engine.sectors.spatial_index import EdgeGrid, build_edge_grid
from sectorcast.engine.trajectory.geodesy import compute_distance_nm, interpolate_great_circle
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.utils.arrays import Bools, Floats, Ints, compute_offsets, jit_compile
from sectorcast.utils.memory_cache import memoize
from sectorcast.utils.units import KM_PER_NM

# Deducted for each take-off and each landing in a zone.
TERMINAL_ALLOWANCE_KM = 20.0
REFERENCE_MTOW_T = 50.0
# Intervals closer than this fraction of a leg, as in two adjacent polygons of one zone, are merged.
_MERGE_TOLERANCE_LEGS = 1e-6


@dataclass(frozen=True)
class ZoneDistances:
    """Chargeable distances. Path `i` has the rows `offsets[i]:offsets[i + 1]`, one per zone that it crosses."""

    offsets: Ints
    zone: Ints
    km: Floats


def compute_path_charges_eur(charging: Charging, paths: Polylines, time_s: Floats, mtow_t: Floats) -> Floats:
    """Return the charge for one flight per path, which takes off at the first point and lands at the last."""
    distances = compute_chargeable_distances(charging.zones, paths)
    return compute_charges_eur(charging, distances, np.arange(len(paths)), time_s, mtow_t)


def compute_charges_eur(
    charging: Charging, distances: ZoneDistances, path_index: Ints, time_s: Floats, mtow_t: Floats
) -> Floats:
    """`path_index` (into `distances`), `time_s` and `mtow_t` have one element per flight."""
    period = charging.find_period_indices(time_s)
    reference_eur = compute_reference_charges_eur(distances, path_index, charging.table_eur, period)
    return reference_eur * compute_weight_factor(mtow_t)


def compute_reference_charges_eur(
    distances: ZoneDistances, path_index: Ints, table_eur: Floats, period: Ints
) -> Floats:
    """Return each flight's charge at `REFERENCE_MTOW_T`.

    `table_eur` is [periods, zones], in euros per 100 km. `path_index` and `period` have one element per flight.
    """
    return (
        _sum_distance_times_rate(distances.offsets, distances.zone, distances.km, table_eur, path_index, period) / 100
    )


def compute_weight_factor(mtow_t: Floats) -> Floats:
    return np.round(np.sqrt(mtow_t / REFERENCE_MTOW_T), 2)


def compute_chargeable_distances(
    zones: Airspace, paths: Polylines, has_takeoff: Bools | bool = True, has_landing: Bools | bool = True
) -> ZoneDistances:
    """Per path and zone, sum the great-circle distances from entry to exit, minus the terminal allowances."""
    # With the point index as the time coordinate, entries and exits are fractional point indices.
    point_index = np.arange(len(paths.lat), dtype=float)
    indexed_paths = Polylines(paths.offsets, paths.lat, paths.lon, np.zeros_like(point_index), point_index)
    path, zone, entry_point, exit_point = find_intersections(_get_zone_grid(zones), indexed_paths)
    if not len(path):
        return ZoneDistances(np.zeros(len(paths) + 1, np.int64), zone, entry_point)
    is_group_start = (np.diff(path, prepend=-1) != 0) | (np.diff(zone, prepend=-1) != 0)
    # Shift each (path, zone) group above the previous one, so that one running maximum merges intervals in all.
    shift = np.cumsum(is_group_start) * float(paths.point_counts.max()) - paths.offsets[path]
    previous_exit = np.append(-1, np.maximum.accumulate(exit_point + shift)[:-1])
    starts = np.flatnonzero(entry_point + shift > previous_exit + _MERGE_TOLERANCE_LEGS)
    path, zone, entry_point = path[starts], zone[starts], entry_point[starts]
    exit_point = np.maximum.reduceat(exit_point, starts)

    is_takeoff = np.broadcast_to(has_takeoff, len(paths))[path] & (entry_point <= paths.offsets[path])
    is_landing = np.broadcast_to(has_landing, len(paths))[path] & (exit_point >= paths.offsets[path + 1] - 1)
    km = compute_distance_nm(*_interpolate(paths, entry_point), *_interpolate(paths, exit_point)) * KM_PER_NM
    km -= TERMINAL_ALLOWANCE_KM * (is_takeoff.astype(np.int64) + is_landing)
    group_starts = np.flatnonzero(is_group_start[starts])
    zones_per_path = np.bincount(path[group_starts], minlength=len(paths))
    group_km = np.maximum(np.add.reduceat(km, group_starts), 0)
    return ZoneDistances(compute_offsets(zones_per_path), zone[group_starts], group_km)


def _interpolate(paths: Polylines, point_index: Floats) -> tuple[Floats, Floats]:
    start, end = np.floor(point_index).astype(np.int64), np.ceil(point_index).astype(np.int64)
    fraction = point_index - start
    return interpolate_great_circle(paths.lat[start], paths.lon[start], paths.lat[end], paths.lon[end], fraction)


@memoize(max_entries=4, key=lambda zones: zones.version)
def _get_zone_grid(zones: Airspace) -> EdgeGrid:
    """Index the zones without their level limits, because charges apply at all levels."""
    unbounded = (Sector(zone.id, tuple(Prism(prism.footprint) for prism in zone.prisms)) for zone in zones.sectors)
    return build_edge_grid(Airspace(f"{zones.version} all levels", tuple(unbounded)))


@jit_compile
def _sum_distance_times_rate(
    offsets: Ints, zone: Ints, km: Floats, table_eur: Floats, path_index: Ints, period: Ints
) -> Floats:
    totals = np.zeros(len(path_index))
    for flight in range(len(path_index)):
        for row in range(offsets[path_index[flight]], offsets[path_index[flight] + 1]):
            totals[flight] += km[row] * table_eur[period[flight], zone[row]]
    return totals
