"""A batch of 4D polylines, stored as ragged arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from sectorcast.domain.flights import extract_point_columns
from sectorcast.engine.trajectory.geodesy import compute_leg_lengths_nm
from sectorcast.utils.arrays import Bools, Floats, Ints, compute_offsets, expand_ranges, jit_compile


@dataclass(frozen=True)
class Polylines:
    """Path `i` consists of the points `offsets[i]:offsets[i + 1]`, joined by great circles. A path may be empty.

    The other fields have one element per point. The unit of `time_coordinate` is the caller's choice: seconds,
    minutes or a fraction of the flight time. `fl` and `time_coordinate` are NaN where they are not yet interpolated.
    """

    offsets: Ints
    lat: Floats
    lon: Floats
    fl: Floats
    time_coordinate: Floats

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def point_counts(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def path_index(self) -> Ints:
        """Per point, the index of its path."""
        return np.repeat(np.arange(len(self)), self.point_counts)

    @cached_property
    def leg_nm(self) -> Floats:
        """Per point, the distance from the previous point of its path."""
        return compute_leg_lengths_nm(self.offsets, self.lat, self.lon)

    @cached_property
    def length_nm(self) -> Floats:
        return np.bincount(self.path_index, self.leg_nm, len(self)).astype(float)

    def get_first(self, values: Floats) -> Floats:
        """Return the per-point `values` at each path's first point, and NaN for an empty path."""
        return _take_or_nan(values, self.offsets[:-1], self.point_counts > 0)

    def get_last(self, values: Floats, skip_count: int = 0) -> Floats:
        """Return the per-point `values` at `skip_count` points before each path's last, and NaN if out of range."""
        return _take_or_nan(values, self.offsets[1:] - 1 - skip_count, self.point_counts > skip_count)

    def take_first(self, path_count: int) -> Polylines:
        point_count = self.offsets[path_count]
        return Polylines(self.offsets[: path_count + 1], *(column[:point_count] for column in self._columns))

    def take(self, path_indices: Ints) -> Polylines:
        point_counts = self.point_counts[path_indices]
        _, point_indices = expand_ranges(self.offsets[path_indices], point_counts)
        return self._take_points(point_indices, point_counts)

    def filter_points(self, point_mask: Bools) -> Polylines:
        point_counts = np.bincount(self.path_index[point_mask], minlength=len(self))
        return self._take_points(np.flatnonzero(point_mask), point_counts)

    def sort_by_time(self) -> Polylines:
        """Sort the points within each path by `time_coordinate`."""
        is_out_of_order = (np.diff(self.time_coordinate) < 0) & (np.diff(self.path_index) == 0)
        if not is_out_of_order.any():
            return self
        return self._take_points(np.lexsort((self.time_coordinate, self.path_index)), self.point_counts)

    def replace_time_coordinate(self, time_coordinate: Floats) -> Polylines:
        result = replace(self, time_coordinate=time_coordinate)
        # Copy the cached properties, none of which depends on `time_coordinate`.
        vars(result).update(vars(self) | vars(result))
        return result

    def scale_times(self, factor: Floats) -> Polylines:
        """Multiply the time coordinate by `factor`, which has one element per path."""
        return self.replace_time_coordinate(self.time_coordinate * factor[self.path_index])

    def locate_times(self, path_indices: Ints, times: Floats) -> tuple[Ints, Ints, Floats]:
        """Return the points before and after each time on its non-empty path, and the fraction between them.

        A time outside its path is moved to the nearer end.
        """
        first_time = np.nan_to_num(self.get_first(self.time_coordinate))
        duration = np.nan_to_num(self.get_last(self.time_coordinate)) - first_time
        # Laying the paths end to end on one time axis lets one search serve them all.
        shift = np.cumsum(duration + 1) - duration - first_time
        axis = self.time_coordinate + shift[self.path_index]
        samples = times + shift[path_indices]
        last = self.offsets[path_indices + 1] - 1
        start = (np.searchsorted(axis, samples, "right") - 1).clip(self.offsets[path_indices], last)
        end = np.minimum(start + 1, last)
        return start, end, ((samples - axis[start]) / np.maximum(axis[end] - axis[start], 1e-9)).clip(0, 1)

    def interpolate_levels(self, path_indices: Ints, times: Floats) -> Floats:
        start, end, fraction = self.locate_times(path_indices, times)
        return self.fl[start] + fraction * (self.fl[end] - self.fl[start])

    def prepend(self, path_mask: Bools, lat: Floats, lon: Floats, fl: Floats, time_coordinate: Floats) -> Polylines:
        """Add a first point to the paths in `path_mask`. Every argument has one element per path."""
        columns = (column[path_mask] for column in (lat, lon, fl, time_coordinate))
        return self.insert(np.flatnonzero(path_mask), self.offsets[:-1][path_mask], *columns)

    def append(self, path_mask: Bools, lat: Floats, lon: Floats, fl: Floats, time_coordinate: Floats) -> Polylines:
        """Add a last point to the paths in `path_mask`. Every argument has one element per path."""
        columns = (column[path_mask] for column in (lat, lon, fl, time_coordinate))
        return self.insert(np.flatnonzero(path_mask), self.offsets[1:][path_mask], *columns)

    def insert(
        self, path_indices: Ints, point_indices: Ints, lat: Floats, lon: Floats, fl: Floats, time_coordinate: Floats
    ) -> Polylines:
        """Insert points before the flat `point_indices`, which must be sorted.

        Every argument has one element per new point.
        """
        if not len(path_indices):
            return self
        new_columns = (lat, lon, fl, time_coordinate)
        columns = map(partial(_insert_sorted, point_indices), self._columns, new_columns, strict=True)
        point_counts = self.point_counts + np.bincount(path_indices, minlength=len(self))
        return Polylines(compute_offsets(point_counts), *columns)

    @property
    def _columns(self) -> tuple[Floats, ...]:
        return self.lat, self.lon, self.fl, self.time_coordinate

    def _take_points(self, point_indices: Ints, point_counts: Ints) -> Polylines:
        return Polylines(compute_offsets(point_counts), *(column[point_indices] for column in self._columns))


def concatenate_polylines(parts: Sequence[Polylines]) -> Polylines:
    columns = zip(*((part.lat, part.lon, part.fl, part.time_coordinate) for part in parts), strict=True)
    offsets = compute_offsets(np.concatenate([part.point_counts for part in parts]))
    return Polylines(offsets, *map(np.concatenate, columns))


def build_route_polylines(route: pl.Series) -> Polylines:
    """Convert a flight table's `route` column. The time coordinate is minutes since take-off."""
    offsets, columns = extract_point_columns(route, "lat", "lon", "fl", "elapsed_min")
    return Polylines(offsets, *columns)


def build_track_polylines(track: pl.Series) -> Polylines:
    """Convert a flight table's `track` column. The time coordinate is Unix seconds, and points are sorted by it."""
    offsets, columns = extract_point_columns(track, "lat", "lon", "fl", "time")
    return Polylines(offsets, *columns).sort_by_time()


def _take_or_nan(values: Floats, indices: Ints, is_valid: Bools) -> Floats:
    if not len(values):
        return np.full(len(indices), np.nan)
    return np.where(is_valid, values.take(indices, mode="clip"), np.nan)


@jit_compile
def _insert_sorted(indices: Ints, values: Floats, new_values: Floats) -> Floats:
    """Equal to `np.insert(values, indices, new_values)` for sorted `indices`, and several times faster."""
    result = np.empty(len(values) + len(new_values))
    source_index = 0
    for inserted_count in range(len(new_values) + 1):
        while source_index < (indices[inserted_count] if inserted_count < len(new_values) else len(values)):
            result[source_index + inserted_count] = values[source_index]
            source_index += 1
        if inserted_count < len(new_values):
            result[source_index + inserted_count] = new_values[inserted_count]
    return result
