"""How an option, such as one ground delay of one flight, changes the expected value of each monitored count.

A *cell* is one count in one time bin, such as a sector's entries in the hour from 12:10. The cells of one count are
consecutive, and form a *series*.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sectorcast.engine.demand.probabilistic import TAKEOFF_EDGES_MIN, Timing
from sectorcast.utils.arrays import Bools, Floats, Ints, jit_compile
from sectorcast.utils.units import BIN_DURATION_S, MINUTE_S

# Smaller changes, in flights, are dropped.
MIN_CHANGE = 0.005
# A held flight is released within this time of its slot, uniformly.
RELEASE_SPREAD_MIN = 3.0

# Three equally weighted points, this many scale units apart, have the variance of a logistic distribution.
_QUADRATURE_POINTS = (-2.22, 0.0, 2.22)
_TABLE_MINUTES = np.arange(TAKEOFF_EDGES_MIN[0], TAKEOFF_EDGES_MIN[-1] + 2)
_NEGLIGIBLE_PROBABILITY = 1e-3
_BIN_DURATION_MIN = BIN_DURATION_S / MINUTE_S


class Crossings(NamedTuple):
    """The terms of the counts. Bin `b` of `series` gains `weight` if the crossing precedes the start of that bin.

    Route alternative `i` has the rows `offsets[i]:offsets[i + 1]`.
    """

    offsets: Ints
    series: Ints
    weight: Floats
    # The logistic distribution of the crossing's time since the first bin's start, given take-off at the anchor.
    time_min: Floats
    scale_min: Floats


class OptionParts(NamedTuple):
    """One row per option and route alternative, sorted by option.

    The option adds `sign` times the part of the alternative's load that comes from a take-off before `until_min`, in
    minutes from its anchor. A hold removes that part from the bins before its end.
    """

    option: Ints
    alternative: Ints
    sign: Floats
    until_min: Floats


def compute_load_changes(
    parts: OptionParts, option_count: int, crossings: Crossings, timing: Timing, is_monitored: Bools
) -> csr_array:
    """Return the changes with shape (options, cells). `is_monitored` has shape (series, bins); other cells get none."""
    part_offsets = np.searchsorted(parts.option, np.arange(option_count + 1))
    columns = _accumulate_changes(part_offsets, parts, crossings, timing, is_monitored)
    return csr_array(columns, shape=(option_count, is_monitored.size))


@jit_compile
def _accumulate_changes(
    part_offsets: Ints, parts: OptionParts, crossings: Crossings, timing: Timing, is_monitored: Bools
) -> tuple[Floats, Ints, Ints]:
    series_count, bin_count = is_monitored.shape
    sums = np.zeros((series_count, bin_count))
    last_option = np.full(series_count, -1)
    changed_series = np.empty(series_count, np.int64)
    offsets = np.zeros(len(part_offsets), np.int32)
    cells = np.empty(is_monitored.size, np.int32)
    changes = np.empty(len(cells), np.float32)
    cdf = np.zeros(len(_TABLE_MINUTES))
    loaded_alternative = -1
    earliest_min = 0.0
    count = 0
    for option in range(len(part_offsets) - 1):
        changed_count = 0
        for part in range(part_offsets[option], part_offsets[option + 1]):
            alternative = parts.alternative[part]
            if alternative != loaded_alternative:
                earliest_min = _fill_takeoff_cdf(timing, alternative, cdf)
                loaded_alternative = alternative
            for row in range(crossings.offsets[alternative], crossings.offsets[alternative + 1]):
                series = crossings.series[row]
                if last_option[series] != option:
                    last_option[series] = option
                    changed_series[changed_count] = series
                    changed_count += 1
                weight = parts.sign[part] * crossings.weight[row] / len(_QUADRATURE_POINTS)
                for point in _QUADRATURE_POINTS:
                    time_min = crossings.time_min[row] + point * crossings.scale_min[row]
                    _add_crossing(sums, series, weight, time_min, cdf, earliest_min, parts.until_min[part])
        if count + changed_count * bin_count > len(cells):
            cells = np.concatenate((cells, cells))
            changes = np.concatenate((changes, changes))
        for series in changed_series[:changed_count]:
            for time_bin in range(bin_count):
                if abs(sums[series, time_bin]) >= MIN_CHANGE and is_monitored[series, time_bin]:
                    cells[count] = series * bin_count + time_bin
                    changes[count] = sums[series, time_bin]
                    count += 1
                sums[series, time_bin] = 0
        offsets[option + 1] = count
    return changes[:count], cells[:count], offsets


@jit_compile
def _fill_takeoff_cdf(timing: Timing, alternative: int, cdf: Floats) -> float:
    """Fill `cdf` at `_TABLE_MINUTES`, and return the minute up to which it is negligible."""
    row = timing.takeoff_row[alternative]
    negligible_min = _TABLE_MINUTES[0]
    interval = 0
    for index, minute in enumerate(_TABLE_MINUTES):
        if interval < len(TAKEOFF_EDGES_MIN) - 2 and minute > TAKEOFF_EDGES_MIN[interval + 1]:
            interval += 1
        start_min = max(TAKEOFF_EDGES_MIN[interval], timing.earliest_min[alternative])
        if row < 0:
            cdf[index] = minute > 0
        elif minute <= start_min:
            cdf[index] = 0
        else:
            fraction = min((minute - start_min) / (TAKEOFF_EDGES_MIN[interval + 1] - start_min), 1.0)
            low, high = timing.takeoff_cdf[row, interval], timing.takeoff_cdf[row, interval + 1]
            cdf[index] = low + fraction * (high - low)
        if cdf[index] <= _NEGLIGIBLE_PROBABILITY:
            negligible_min = minute
    return negligible_min


@jit_compile
def _add_crossing(
    sums: Floats, series: int, weight: float, time_min: float, cdf: Floats, earliest_min: float, until_min: float
) -> None:
    for time_bin in range(max(math.ceil((time_min + earliest_min) / _BIN_DURATION_MIN), 0), sums.shape[1]):
        takeoff_min = time_bin * _BIN_DURATION_MIN - time_min
        share = min((until_min + RELEASE_SPREAD_MIN - takeoff_min) / (2 * RELEASE_SPREAD_MIN), 1.0)
        if share <= 0:
            return
        position = min(takeoff_min - _TABLE_MINUTES[0], len(cdf) - 2)
        index = int(position)
        sums[series, time_bin] += weight * share * (cdf[index] + (position - index) * (cdf[index + 1] - cdf[index]))
