"""An index over updates that tells which of them must be merged again after a change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.flights import ACTUAL_TIME_FIELDS, count_points
from sectorcast.state.merge import ReceivedMessage
from sectorcast.utils.arrays import Bools, Floats, Ints, to_float_array
from sectorcast.utils.units import DAY_S

# The id that message correlation generates. Its first group is the callsign.
GENERATED_ID_PATTERN = r"^([A-Z0-9]+)-[A-Z0-9]+-[A-Z0-9]+-[0-9]{8}T[0-9]{4}$"
_ID_KEYS = [
    pl.col("id").hash(),
    pl.coalesce(pl.col("id").str.extract(GENERATED_ID_PATTERN), "id").hash().alias("id_callsign"),
]
_FLIGHT_INDEX_COLUMNS = [
    *_ID_KEYS,
    pl.coalesce("callsign", "id").hash(),
    pl.col("known_at", *ACTUAL_TIME_FIELDS).to_physical().cast(pl.Float64),
]


class UpdateIndex(NamedTuple):
    """The last axis of each array has one element per update. Times are seconds since 1970."""

    known_s: Floats
    # Shape (3, n): the actual times that the update may state, NaN for none.
    actual_s: Floats
    # Shape (2, n): the first and last track point, NaN for none.
    track_span_s: Floats
    # Shape (3, n): hashes of ids and callsigns, for this process only. Updates of one flight are linked by shared keys.
    correlation_keys: Ints
    # The latest time at which any update becomes known or an observation becomes visible.
    last_change_s: float

    def extend(self, other: UpdateIndex) -> UpdateIndex:
        return UpdateIndex(
            np.append(self.known_s, other.known_s),
            np.hstack([self.actual_s, other.actual_s]),
            np.hstack([self.track_span_s, other.track_span_s]),
            np.hstack([self.correlation_keys, other.correlation_keys]),
            max(self.last_change_s, other.last_change_s),
        )

    def find_changed(self, previous_count: int, previous_as_of_s: float, as_of_s: float) -> Bools:
        """Mark the updates whose effect differs from that of the first `previous_count` at `previous_as_of_s`."""
        is_known = self.known_s < as_of_s
        is_changed = is_known.copy()
        is_changed[:previous_count] ^= self.known_s[:previous_count] < previous_as_of_s
        start_s, end_s = sorted((as_of_s, previous_as_of_s))
        if start_s < end_s and start_s <= self.last_change_s + DAY_S:
            has_actual_time = ((self.actual_s >= start_s) & (self.actual_s < end_s)).any(axis=0)
            has_track_point = (self.track_span_s[1] >= start_s) & (self.track_span_s[0] < end_s)
            is_changed |= is_known & (has_actual_time | has_track_point)
        return is_changed

    def has_observation_from(self, rows: Ints, time_s: float) -> bool:
        return bool((self.actual_s[:, rows] >= time_s).any() or (self.track_span_s[1, rows] >= time_s).any())


EMPTY_INDEX = UpdateIndex(np.empty(0), np.empty((3, 0)), np.empty((2, 0)), np.empty((3, 0), np.uint64), -np.inf)


def index_flight_updates(rows: pl.DataFrame) -> UpdateIndex:
    # A single query, because most batches have only a few rows and each query has a fixed cost.
    columns = rows.select(_FLIGHT_INDEX_COLUMNS)
    times_s = columns[:, 3:].to_numpy().T / 1000
    track_span_s = np.stack(get_track_span_s(rows))
    last_change_s = np.fmax.reduce(np.append(times_s, track_span_s), initial=-np.inf)
    known_s = np.fmax(times_s[0], -np.inf)
    return UpdateIndex(known_s, times_s[1:], track_span_s, columns[:, :3].to_numpy().T, last_change_s)


def index_messages(received: Sequence[ReceivedMessage]) -> UpdateIndex:
    messages = [item.message for item in received]
    known_s = np.array([item.known_s for item in received])
    observed_s = np.array([message.aldt_s or message.atot_s or np.nan for message in messages])
    # Correlation may move a time whose date is not exact by one day in either direction.
    shift_s = np.array([0 if message.dating == "exact" else DAY_S for message in messages])
    actual_s = np.stack([observed_s, observed_s + shift_s, observed_s - shift_s])
    likely_observed_s = np.where(observed_s < known_s - DAY_S / 2, actual_s[1], observed_s)
    keys = pl.DataFrame(
        {
            "callsign": [message.callsign for message in messages],
            "new_callsign": [message.new_callsign or message.callsign for message in messages],
            "plan_id": [message.plan_id or message.callsign for message in messages],
        }
    ).select(pl.all().hash())
    last_change_s = np.fmax.reduce(np.append(known_s, likely_observed_s), initial=-np.inf)
    return UpdateIndex(known_s, actual_s, np.full((2, len(messages)), np.nan), keys.to_numpy().T, last_change_s)


def compute_id_keys(flights: pl.DataFrame) -> Ints:
    """Return the correlation keys that follow from the `id` column alone, with shape (2, n)."""
    return flights.select(_ID_KEYS).to_numpy().T


def expand_keys(keys: Ints, indexes: Sequence[UpdateIndex]) -> tuple[Ints, list[Bools]]:
    """Return the transitive closure of `keys` over updates that share a key, and a mask of those updates per index."""
    keys = np.unique(keys)
    while True:
        masks = [np.logical_or.reduce(np.isin(index.correlation_keys, keys)) for index in indexes]
        reached = [i.correlation_keys.compress(mask, axis=1).ravel() for i, mask in zip(indexes, masks, strict=True)]
        expanded = np.unique(np.concatenate([keys, *reached]))
        if len(expanded) == len(keys):
            return keys, masks
        keys = expanded


def get_track_span_s(flights: pl.DataFrame) -> tuple[Floats, Floats]:
    """Return the times of each row's earliest and latest track point, NaN for a row without a track."""
    first_s, last_s = np.full((2, len(flights)), np.nan)
    point_counts = count_points(flights["track"])
    has_track = point_counts > 0
    if has_track.any():
        times_s = to_float_array(flights["track"].filter(has_track).explode(empty_as_null=False).struct.field("time"))
        offsets = (np.cumsum(point_counts) - point_counts)[has_track]
        first_s[has_track] = np.fmin.reduceat(times_s, offsets)
        last_s[has_track] = np.fmax.reduceat(times_s, offsets)
    return first_s, last_s
