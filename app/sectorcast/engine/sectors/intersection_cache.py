"""A per-airspace cache of planned trajectories' intersections. Most flight plans repeat every day."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.sectors.intersections import Intersections, check_intersection_count, find_intersections
from sectorcast.engine.sectors.spatial_index import build_edge_grid
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.engine.trajectory.trajectories import TrajectorySegment
from sectorcast.engine.trajectory.vertical_profile import interpolate_profile
from sectorcast.utils.arrays import Floats, Ints, expand_ranges, jit_compile
from sectorcast.utils.memory_cache import CacheRegion

# An airspace's table is reset when it reaches this size.
MAX_CACHED_PLANS = 150_000


class _PlanTable(NamedTuple):
    """The plan with the hash `keys[i]` has `counts[i]` intersections from row `starts[i]` of the other fields."""

    # Sorted.
    keys: Ints
    starts: Ints
    counts: Ints
    sector: Ints
    entry_time: Floats
    exit_time: Floats


_EMPTY_TABLE = _PlanTable(*(np.empty(0, np.int64),) * 4, np.empty(0), np.empty(0))


class CachedSectorIntersector:
    """Intersects trajectory segments with one airspace. Thread-safe."""

    def __init__(self, airspace: Airspace) -> None:
        self._airspace_version = airspace.version
        self._grid = build_edge_grid(airspace)
        self._table = _EMPTY_TABLE
        self._lock = threading.Lock()

    def intersect(self, segment: TrajectorySegment) -> Intersections:
        return self.intersect_paths(interpolate_profile(*segment))

    def intersect_paths(self, paths: Polylines) -> Intersections:
        return find_intersections(self._grid, paths)

    def intersect_cached(self, segment: TrajectorySegment, rows: Ints) -> Intersections:
        """Return `intersect(segment.take(rows))`, computing only the plans that are not cached."""
        return self.intersect_by_key(
            hash_plans(segment)[rows], lambda missing: interpolate_profile(*segment.take(rows[missing]))
        )

    def intersect_by_key(self, keys: Ints, build_paths: Callable[[Ints], Polylines]) -> Intersections:
        """`keys` are non-zero hashes of paths. `build_paths` receives the indices of those that are not cached."""
        # Hold the lock while computing cache misses: concurrent requests usually contain the same plans.
        with self._lock:
            table = self._table if len(self._table.keys) < MAX_CACHED_PLANS else _EMPTY_TABLE
            index = np.searchsorted(table.keys, keys)
            is_miss = np.append(table.keys, 0)[index] != keys
            if is_miss.any():
                new_keys, first_occurrence = np.unique(keys[is_miss], return_index=True)
                new_paths = build_paths(np.flatnonzero(is_miss)[first_occurrence])
                table = self._table = _insert_plans(table, new_keys, self.intersect_paths(new_paths))
                # Store the intersector again, so that the cache accounts for its larger table.
                _intersectors.put(self._airspace_version, self)
                index = np.searchsorted(table.keys, keys)
        check_intersection_count(int(table.counts[index].sum()), len(keys))
        path, row = expand_ranges(table.starts[index], table.counts[index])
        return Intersections(path, table.sector[row], table.entry_time[row], table.exit_time[row])


_intersectors: CacheRegion[CachedSectorIntersector] = CacheRegion(max_entries=16)


def get_sector_intersector(airspace: Airspace) -> CachedSectorIntersector:
    return _intersectors.get_or_compute(airspace.version, lambda: CachedSectorIntersector(airspace))


def _insert_plans(table: _PlanTable, keys: Ints, intersections: Intersections) -> _PlanTable:
    counts = np.bincount(intersections.path, minlength=len(keys))
    starts = len(table.sector) + np.cumsum(counts) - counts
    index = np.searchsorted(table.keys, keys)
    return _PlanTable(
        np.insert(table.keys, index, keys),
        np.insert(table.starts, index, starts),
        np.insert(table.counts, index, counts),
        np.concatenate([table.sector, intersections.sector]),
        np.concatenate([table.entry_time, intersections.entry_time]),
        np.concatenate([table.exit_time, intersections.exit_time]),
    )


def hash_plans(segment: TrajectorySegment) -> Ints:
    paths = segment.paths
    profile_code = segment.cruise_fl + 1000 * segment.has_climb + 2000 * segment.has_descent
    columns = tuple(column.view(np.uint64) for column in (paths.lat, paths.lon, paths.fl, paths.time_coordinate))
    return _hash_paths(paths.offsets, columns, profile_code.view(np.uint64))


@jit_compile
def _hash_paths(offsets: Ints, columns: tuple[Ints, ...], seeds: Ints) -> Ints:
    """Return a non-zero 64-bit hash per path."""
    keys = np.empty(len(seeds), np.int64)
    for path in range(len(seeds)):
        key = seeds[path]
        for point in range(offsets[path], offsets[path + 1]):
            for column in columns:
                key = (key ^ (key >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
                key = (key ^ (key >> np.uint64(29))) * np.uint64(0x94D049BB133111EB) + column[point]
        keys[path] = np.int64(key | np.uint64(1))
    return keys
