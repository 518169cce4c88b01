"""Training rows for the timing network: a flight as known at an issue time, and its actual take-off and flight time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sectorcast.engine.demand.probabilistic import TAKEOFF_EDGES_MIN
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.timing.features import TRACKED_HORIZON_S, build_timing_inputs
from sectorcast.utils.arrays import Bools, Floats, IdIndex, Ints, concatenate_records, to_float_array
from sectorcast.utils.units import HOUR_S, MINUTE_S
from sectorcast_train.data.sources import Source, sample_by_hash
from sectorcast_train.samples.input_masks import choose_option, sample_input_mask

ROWS_PER_SNAPSHOT = 900
MAX_WEIGHT_BOOST = 5
# The class of flights that do not take off within the last take-off bin.
NO_TAKEOFF_CLASS = len(TAKEOFF_EDGES_MIN) - 1


class TimingRows(NamedTuple):
    features: Floats
    earliest_min: Floats
    # -1 where there is no label.
    takeoff_bin: Ints
    # NaN where there is no label.
    flight_time_factor: Floats
    weight: Floats


def sample_timing_rows(source: Source, times_s: Sequence[float], rng: np.random.Generator) -> TimingRows:
    sampler = TimingSampler(source)
    rows = concatenate_records([sampler.sample_rows(as_of_s, ROWS_PER_SNAPSHOT, rng) for as_of_s in times_s])
    # A snapshot of light traffic has few rows, which would otherwise count for little beside those of heavy traffic.
    boost = min(ROWS_PER_SNAPSHOT * len(times_s) / max(len(rows.weight), 1), MAX_WEIGHT_BOOST)
    return rows._replace(weight=rows.weight * np.float32(boost))


class TimingSampler:
    def __init__(self, source: Source) -> None:
        self._source = source
        flights = source.update_log.final_flights
        self._departed_index = IdIndex(source.departed_flights["id"])
        self._final_index = IdIndex(flights["id"])
        # In historical records a missing registration mostly marks a cancelled flight, which leaks the label.
        # Such rows get weight zero, and the other cancelled flights are upweighted to compensate.
        is_cancelled = flights["cancelled"].fill_null(False)
        is_unregistered = flights["registration"].is_null()
        self._leaks_label = (is_cancelled & is_unregistered).to_numpy()
        registered_cancellation_count = int((is_cancelled & ~is_unregistered).sum())
        self._cancellation_weight = min(int(is_cancelled.sum()) / max(registered_cancellation_count, 1), 5)

    def sample_rows(self, as_of_s: float, max_rows: int, rng: np.random.Generator) -> TimingRows:
        """Draw rows, at most `max_rows` on average, from the snapshot at `as_of_s` with randomly masked inputs."""
        context = self._sample_context(as_of_s, rng)
        inputs = build_timing_inputs(context)

        # Most of the reducible error is in flights that are about to depart, so they are sampled most often.
        lead_s = inputs.expected_takeoff_s - as_of_s
        landed_long_ago = lead_s + context.trajectories.remaining_s[inputs.rows] < -HOUR_S
        importance = np.select([landed_long_ago, lead_s < 0, lead_s < HOUR_S], [0.1, 0.5, 1.0], 0.3)
        probability = importance * min(max_rows / max(importance.sum(), 1), 1)
        selected = np.flatnonzero(rng.random(len(lead_s)) < probability)
        rows = inputs.rows[selected]
        ids = context.flights["id"].gather(rows)
        earliest_min = inputs.earliest_min[selected]

        departed_rows = self._departed_index(ids)
        offset_min = (self._get_actual_times_s("atot", departed_rows) - inputs.expected_takeoff_s[selected]) / MINUTE_S
        takeoff_bin = (np.searchsorted(TAKEOFF_EDGES_MIN, offset_min + 1e-3) - 1).clip(0, NO_TAKEOFF_CLASS)
        # The flight departed, but its take-off time is unknown or earlier than the network can predict.
        has_invalid_label = (departed_rows >= 0) & ~(offset_min + 1e-3 >= earliest_min)
        takeoff_bin[context.status.departed[rows] | has_invalid_label] = -1
        weight = np.ones(len(rows), np.float32)
        if context.flights["registration"].is_not_null().any():
            weight[departed_rows < 0] = self._cancellation_weight
            weight[self._leaks_label[self._final_index(ids)]] = 0
        factor = self._compute_flight_time_factor(context, rows, departed_rows).clip(0.4, 3).astype(np.float32)
        return TimingRows(inputs.features[selected], earliest_min, takeoff_bin, factor, weight)

    def _sample_context(self, as_of_s: float, rng: np.random.Generator) -> ForecastContext:
        mask = sample_input_mask(rng)
        ahead_s = choose_option(rng, [1.4, 2.5, 4.5, 7, 24], p=[0.45, 0.15, 0.2, 0.15, 0.05]) * HOUR_S
        snapshot = mask.apply(self._source, as_of_s, ahead_s)
        if rng.random() < 0.12:
            share = choose_option(rng, [0.01, 0.05, 0.2, 0.5, 0.7])
            keys = snapshot.flights[choose_option(rng, ["id", "airline"])]
            snapshot = replace(snapshot, flights=snapshot.flights.filter(sample_by_hash(keys, share, mask.seed)))
        return self._source.build_context(snapshot)

    def _get_actual_times_s(self, field_name: str, departed_rows: Ints) -> Floats:
        times_s = to_float_array(self._source.departed_flights[field_name].gather(departed_rows))
        return np.where(departed_rows >= 0, times_s, np.nan)

    def _compute_flight_time_factor(self, context: ForecastContext, rows: Ints, departed_rows: Ints) -> Floats:
        """Return actual over planned flight time. `departed_rows` is -1 for flights that never departed."""
        planned = context.trajectories
        actual_s = self._get_actual_times_s("aldt", departed_rows) - self._get_actual_times_s("atot", departed_rows)
        factor = actual_s / planned.remaining_s[rows]
        is_tracked: Bools = planned.is_tracked[rows] & (departed_rows >= 0)
        if is_tracked.any():
            factor[is_tracked] = self._compute_tracked_factor(context, rows[is_tracked], departed_rows[is_tracked])
        return factor

    def _compute_tracked_factor(self, context: ForecastContext, rows: Ints, departed_rows: Ints) -> Floats:
        """Return actual over planned time for the progress that tracked flights made within `TRACKED_HORIZON_S`."""
        planned = context.trajectories
        actual = self._source.trajectories
        track = actual.flown.paths.take(departed_rows)
        anchor_offset_s = actual.anchor_s[departed_rows] - planned.anchor_s[rows]
        since_anchor_s = track.time_coordinate + anchor_offset_s[track.path_index]
        flown = track.replace_time_coordinate(since_anchor_s).filter_points(since_anchor_s <= TRACKED_HORIZON_S)
        remaining = planned.remaining.paths.take(rows)
        destination = remaining.get_last(remaining.lat), remaining.get_last(remaining.lon)
        initial_nm = compute_distance_nm(
            remaining.get_first(remaining.lat), remaining.get_first(remaining.lon), *destination
        )
        final_nm = compute_distance_nm(flown.get_last(flown.lat), flown.get_last(flown.lon), *destination)
        completed_share = 1 - final_nm / np.maximum(initial_nm, 1)
        elapsed_s = flown.get_last(flown.time_coordinate)
        planned_s = np.maximum(completed_share * planned.remaining_s[rows], 1)
        return np.where(elapsed_s > MINUTE_S, elapsed_s / planned_s, np.nan)
