"""The geometry of the report's charts, in SVG coordinates."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sectorcast_train.backtest.calibration import ReliabilityBin
from sectorcast_train.backtest.results import Report

MARGIN_LEFT = 56
MARGIN_BOTTOM = 44
MARGIN_TOP_RIGHT = 14
SQUARE_SIZE = (380, 350)
WIDE_SIZE = (760, 340)
MAX_X_TICKS = 12
MAX_Y_STEPS = 6
# The observed frequency in a reliability bin with fewer cases is mostly noise.
MIN_BIN_CASES = 10
_SHARE_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)


class Mark(NamedTuple):
    """A point at `y`, a vertical range from `low` to `high`, or both. Unused values are NaN."""

    x: float
    y: float = math.nan
    low: float = math.nan
    high: float = math.nan
    tooltip: str = ""


class Chart(NamedTuple):
    width: int
    height: int
    # Positions by label.
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    # Keyed by method.
    series: dict[str, list[Mark]]


def build_horizon_chart(report: Report, metric: str) -> Chart:
    """Only the first model has intervals, because more would cover the lines."""
    series: dict[str, list[Mark]] = {key: [] for key, method in report.methods.items() if method.role != "part"}
    for index, (key, marks) in enumerate(series.items()):
        for horizon, scores in report.by_horizon.items():
            low, high = scores.intervals[key][metric] if index == 0 else (math.nan, math.nan)
            marks.append(Mark(horizon, scores.scores[key][metric], low, high))
    max_y = float(np.nanmax([(mark.y, mark.high) for marks in series.values() for mark in marks]))
    horizons = list(report.by_horizon)
    padding = (horizons[-1] - horizons[0]) / 25 or 1
    x_ticks = horizons[:: math.ceil(len(horizons) / MAX_X_TICKS)]
    x_range = horizons[0] - padding, horizons[-1] + padding
    return _build_chart(WIDE_SIZE, series, x_ticks, _compute_y_ticks(max_y), x_range)


def build_coverage_chart(report: Report) -> Chart:
    """The models' bars are drawn side by side at each quantile level."""
    series = {}
    for index, (key, rows) in enumerate(report.coverage.items()):
        offset = 0.025 * (index - (len(report.coverage) - 1) / 2)
        series[key] = [Mark(row.level + offset, low=row.below, high=row.at_or_below) for row in rows]
    return _build_chart(SQUARE_SIZE, series, _SHARE_TICKS, _SHARE_TICKS, (0, 1))


def build_reliability_chart(bins_by_model: Mapping[str, Sequence[ReliabilityBin]]) -> Chart:
    series = {
        key: [
            Mark(row.forecast, row.observed, tooltip=f"{row.cases:,} cases")
            for row in bins
            if row.cases >= MIN_BIN_CASES
        ]
        for key, bins in bins_by_model.items()
    }
    return _build_chart(SQUARE_SIZE, series, _SHARE_TICKS, _SHARE_TICKS, (0, 1))


def _compute_y_ticks(max_y: float) -> list[float]:
    """Return round numbers from zero to at least `max_y`."""
    max_y = max_y or 1
    power = 10 ** math.floor(math.log10(max_y / MAX_Y_STEPS))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power * MAX_Y_STEPS >= max_y)
    return [step * index for index in range(math.ceil(max_y / step) + 1)]


def _build_chart(
    size: tuple[int, int],
    series: Mapping[str, Sequence[Mark]],
    x_ticks: Sequence[float],
    y_ticks: Sequence[float],
    x_range: tuple[float, float],
) -> Chart:
    """Convert `series` and the ticks from data units to SVG coordinates."""
    width, height = size

    def scale_x(value: float) -> float:
        return round(float(np.interp(value, x_range, (MARGIN_LEFT, width - MARGIN_TOP_RIGHT))), 1)

    def scale_y(value: float) -> float:
        return round(float(np.interp(value, (0, y_ticks[-1]), (height - MARGIN_BOTTOM, MARGIN_TOP_RIGHT))), 1)

    def scale_mark(mark: Mark) -> Mark:
        return Mark(scale_x(mark.x), scale_y(mark.y), scale_y(mark.low), scale_y(mark.high), mark.tooltip)

    return Chart(
        width,
        height,
        {f"{tick:g}": scale_x(tick) for tick in x_ticks},
        {f"{tick:g}": scale_y(tick) for tick in y_ticks},
        {key: list(map(scale_mark, marks)) for key, marks in series.items()},
    )
