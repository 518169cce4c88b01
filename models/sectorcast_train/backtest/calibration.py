"""Calibration: quantile coverage, and the reliability of event probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from sectorcast.utils.arrays import Bools, Floats

QUANTILE_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)
RELIABILITY_BIN_COUNT = 10


class Coverage(msgspec.Struct):
    """The shares of outcomes below, and at or below, the quantile at `level`.

    Outcomes are integers and often equal the quantile, so for a calibrated forecast `level` lies between the two.
    """

    level: float
    below: float
    at_or_below: float


class ReliabilityBin(msgspec.Struct):
    """The mean forecast probability and the observed frequency of the cases in one probability bin."""

    cases: int
    forecast: float
    observed: float


class Event(NamedTuple):
    """One element per case. `probability` is NaN where the event is undefined."""

    probability: Floats
    has_occurred: Bools


def compute_coverage_sums(actual: Floats, compute_quantile: Callable[[float], Floats]) -> Floats:
    """Return one row per quantile level: the number of cases, of outcomes below, and of outcomes at or below."""
    quantiles = map(compute_quantile, QUANTILE_LEVELS)
    return np.array([[len(actual), (actual < value).sum(), (actual <= value).sum()] for value in quantiles], float)


def compute_coverage(sums: Floats) -> list[Coverage]:
    rows = zip(QUANTILE_LEVELS, sums.tolist(), strict=True)
    return [Coverage(level, below / cases, at_or_below / cases) for level, (cases, below, at_or_below) in rows]


def compute_tail_shares(coverage_sums: Floats) -> dict[str, float]:
    p10, *_, p90 = compute_coverage(coverage_sums)
    return {"below_p10": p10.below, "above_p90": 1 - p90.at_or_below}


def compute_reliability_sums(event: Event) -> Floats:
    """Return one row per probability bin: the number of cases, their summed probability, and the occurrences."""
    is_defined = ~np.isnan(event.probability)
    probability = event.probability[is_defined]
    bin_index = np.clip(probability * RELIABILITY_BIN_COUNT, 0, RELIABILITY_BIN_COUNT - 1).astype(int)
    columns = None, probability, event.has_occurred[is_defined]
    return np.column_stack([np.bincount(bin_index, weights, RELIABILITY_BIN_COUNT) for weights in columns])


def compute_reliability(sums: Floats) -> list[ReliabilityBin]:
    """Empty bins are omitted."""
    return [
        ReliabilityBin(int(cases), probability / cases, occurrences / cases)
        for cases, probability, occurrences in sums.tolist()
        if cases
    ]
