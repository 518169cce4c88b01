"""Weighted means and counts over groups of flights, such as an airport's recent departures."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sectorcast.utils.arrays import Bools, Floats, Ints, jit_compile

Columns = dict[str, Floats | Bools | Ints | float]


class WeightedSamples(NamedTuple):
    """The rows of the flights that have a value, with their values and weights."""

    rows: Ints
    value: Floats
    weight: Floats

    def compute_mean_and_weight(
        self, group: Ints, query_group: Ints | None = None, prior_weight: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Return the weighted mean and the total weight of each group in `query_group` (default: `group`).

        `group` has one code per flight. The mean is shrunk as if each group had a zero sample of `prior_weight`.
        """
        return _aggregate_groups(*self, group, group if query_group is None else query_group, float(prior_weight))

    def compute_mean(self, group: Ints, query_group: Ints | None = None, prior_weight: float = 1.0) -> Floats:
        return self.compute_mean_and_weight(group, query_group, prior_weight)[0]

    def compute_overall_mean(self) -> float:
        return float(self.weight @ self.value / (self.weight.sum() + 5))


@jit_compile
def _aggregate_groups(
    rows: Ints, value: Floats, weight: Floats, group: Ints, query_group: Ints, prior_weight: float
) -> tuple[Floats, Floats]:
    group_count = 0
    for flight in range(len(group)):
        group_count = max(group_count, group[flight] + 1)
    for query in range(len(query_group)):
        group_count = max(group_count, query_group[query] + 1)
    value_sums = np.zeros(group_count)
    weight_sums = np.zeros(group_count)
    for sample, row in enumerate(rows):
        value_sums[group[row]] += weight[sample] * value[sample]
        weight_sums[group[row]] += weight[sample]
    means = np.empty(len(query_group))
    weights = np.empty(len(query_group))
    for query, code in enumerate(query_group):
        means[query] = value_sums[code] / (weight_sums[code] + prior_weight)
        weights[query] = weight_sums[code]
    return means, weights


def weight_by_recency(
    value: Floats, time_min: Floats, time_constant_min: float, limits: tuple[float, float]
) -> WeightedSamples:
    """Clip the known values to `limits`. Their weights decay exponentially with age; `time_min` is relative to now."""
    rows = np.flatnonzero(~np.isnan(value + time_min))
    return WeightedSamples(rows, value[rows].clip(*limits), np.exp(np.minimum(time_min[rows], 0) / time_constant_min))


def select_samples(value: Floats, mask: Bools, limits: tuple[float, float]) -> WeightedSamples:
    """Return the known values where `mask` is true, clipped to `limits` and equally weighted."""
    rows = np.flatnonzero(mask & ~np.isnan(value))
    return WeightedSamples(rows, value[rows].clip(*limits), np.ones(len(rows)))


def count_by_group(group: Ints, mask: Bools, query_group: Ints) -> Floats:
    """Return, for each group in `query_group`, the number of its flights where `mask` is true."""
    return np.bincount(group[mask], minlength=int(query_group.max(initial=0)) + 1)[query_group].astype(float)


class EventTimeline:
    """Events sorted by group and time, for sums over time windows. Events with a NaN time are ignored."""

    def __init__(self, group: Ints, time_min: Floats, weight: Floats | None = None) -> None:
        keys = build_group_time_keys(group, time_min)
        known = np.flatnonzero(~np.isnan(keys))
        order = known[np.argsort(keys[known])]
        self._sorted_keys = keys[order]
        self._cumulative_weight = (
            np.arange(len(order) + 1.0) if weight is None else np.append(0.0, np.cumsum(weight[order]))
        )

    def sum_in_windows(
        self, group: Ints, time_min: Floats, *windows_min: tuple[float, float]
    ) -> list[tuple[Floats, Floats]]:
        """For each window `(low, high)`, return per query the count and weight of its group's events.

        An event is included if its time is in `[time_min + low, time_min + high)`.
        """
        keys = np.fmax(build_group_time_keys(group, time_min), -1e6)
        order = np.argsort(keys)
        return [
            _sum_in_window(self._sorted_keys, self._cumulative_weight, keys, order, float(low), float(high))
            for low, high in windows_min
        ]


def build_group_time_keys(group: Ints, time_min: Floats) -> Floats:
    """Return keys that sort by group, then by time. Distant times are clipped so that groups cannot overlap."""
    return group * 1e6 + time_min.clip(-4e5, 4e5)


@jit_compile
def _sum_in_window(
    event_keys: Floats, cumulative_weight: Floats, query_keys: Floats, order: Ints, low: float, high: float
) -> tuple[Floats, Floats]:
    """`order` sorts `query_keys`, so both ends of the sliding window only advance."""
    count = np.empty(len(query_keys))
    weight = np.empty(len(query_keys))
    start = stop = 0
    for query in order:
        while start < len(event_keys) and event_keys[start] < query_keys[query] + low:
            start += 1
        while stop < len(event_keys) and event_keys[stop] < query_keys[query] + high:
            stop += 1
        count[query] = stop - start
        weight[query] = cumulative_weight[stop] - cumulative_weight[start]
    return count, weight


def to_feature_matrix(columns: Mapping[str, Floats | Bools | Ints | float], column_length: int, rows: Ints) -> Floats:
    """Return the selected `rows` as a float32 matrix of shape (rows, columns), with zero for NaN."""
    by_feature = np.empty((len(columns), column_length), np.float32)
    for feature, values in enumerate(columns.values()):
        by_feature[feature] = values
    return _transpose_rows(by_feature, rows)


@jit_compile
def _transpose_rows(by_feature: Floats, rows: Ints) -> Floats:
    matrix = np.empty((len(rows), len(by_feature)), np.float32)
    for index, row in enumerate(rows):
        for feature in range(len(by_feature)):
            value = by_feature[feature, row]
            matrix[index, feature] = value if value == value else np.float32(0)
    return matrix
