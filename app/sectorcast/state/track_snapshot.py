"""The layout in which `LiveTracks` holds tracks: one record per track, and one pool of points."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sectorcast.engine.trajectory.track_simplification import (
    RATE_BOUNDS_SHAPE,
    UNBOUNDED_RATES,
)
from sectorcast.state.track_points import (
    Points,
    build_track_column,
)
from sectorcast.utils.arrays import Ints, compute_offsets, expand_ranges

# One record per track. The defaults are those of a track without points.
_TRACK_FIELDS = {
    # The hash of the flight's id, valid in this process only.
    "key": ("u8", 0),
    # The range of its points in the pool.
    "start": ("i8", 0),
    "count": ("i8", 0),
    # The state of `simplify_tracks`.
    "frontier_s": ("f8", -np.inf),
    "rate_bounds": (np.dtype(("f8", RATE_BOUNDS_SHAPE)), UNBOUNDED_RATES),
    # Changes whenever a point up to `frontier_s` does, other than by simplification.
    "prefix_revision": ("i8", -1),
    # Of all points received.
    "min_sequence": ("i8", np.iinfo(np.int64).max),
    "min_known_s": ("f8", np.inf),
    "was_cleared": ("?", False),
    # Of the points that are no longer held.
    "dropped_known_s": ("f8", -np.inf),
    "has_dropped_outliers": ("?", False),
    # The other fields hold for every `as_of_s` in (`last_change_s`, `next_change_s`].
    "last_change_s": ("f8", -np.inf),
    "next_change_s": ("f8", np.inf),
    "revision": ("i8", -1),
    "known_s": ("f8", -np.inf),
    "first_point_s": ("f8", np.nan),
    "last_point_s": ("f8", np.nan),
    "has_outliers": ("?", False),
}
TRACK_DTYPE = np.dtype([(name, dtype) for name, (dtype, _) in _TRACK_FIELDS.items()], align=True)
EMPTY_TRACK = np.array([tuple(default for _, default in _TRACK_FIELDS.values())], TRACK_DTYPE)
_revision_counter = itertools.count()


def create_revisions(count: int) -> Ints:
    """Return numbers that are higher than all returned before."""
    return (next(_revision_counter) << 24) + np.arange(count)


class TrackSnapshot(NamedTuple):
    """Immutable."""

    # Records of `TRACK_DTYPE`, sorted by `key`.
    tracks: NDArray[Any]
    ids: pl.Series
    pool: Points

    def find_tracks(self, keys: Ints) -> Ints:
        """Return the index of each key, or -1."""
        known_keys = np.append(self.tracks["key"], np.uint64(0))
        index = np.searchsorted(known_keys[:-1], keys)
        return np.where(known_keys[index] == keys, index, -1)

    def gather_points(self, index: Ints) -> tuple[Ints, Points]:
        """Return the held points of the tracks `index` (-1 for none), and each point's position in `index`."""
        counts = np.where(index >= 0, self.tracks["count"][index], 0)
        flight, rows = expand_ranges(self.tracks["start"][index], counts)
        return flight, self.pool.take(rows)

    def compact(self) -> TrackSnapshot:
        """Return an equal snapshot whose pool has no unused points."""
        _, pool = self.gather_points(np.arange(len(self.tracks)))
        tracks = self.tracks.copy()
        tracks["start"] = compute_offsets(tracks["count"])[:-1]
        return TrackSnapshot(tracks, self.ids, pool)

    def build_column(self, index: Ints) -> pl.Series:
        """Return the `track` column of the tracks `index` (-1 for none)."""
        flight, points = self.gather_points(index)
        if not (is_current := points["is_current"]).all():
            flight = flight[is_current]
            points = points.compress(is_current)
        return build_track_column(points, np.bincount(flight, minlength=len(index)))
