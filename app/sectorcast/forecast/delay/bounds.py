"""Bounds on the delay model's distribution, which keep it consistent with known delays and with the take-off forecast.

The model's labels are simulated or only stand in for slots, so it must not shorten a slot, a queue or a ground hold.
With a slot or under a program, the ATFM delay also cannot exceed the take-off delay. A plain rate has no such bound,
because the timing network is not monotonic in the rate. The bounds apply quantile by quantile.
"""

from typing import NamedTuple

import numpy as np

from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.distribution import ANY_DELAY_MIN, LATE_MIN, DelayDistribution
from sectorcast.forecast.delay.predict import DelayDetails
from sectorcast.forecast.ground_hold.predict import GroundHolds
from sectorcast.forecast.ground_hold.slots import compute_firm_queue_s, find_binding_regulations
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.distributions import QUANTILE_LEVELS, PiecewiseCdf, interpolate_quantile
from sectorcast.utils.units import MINUTE_S

_THRESHOLDS_MIN = np.array([ANY_DELAY_MIN, LATE_MIN]) - 1e-6


class DelaySummary(NamedTuple):
    """One row per flight or per route alternative."""

    mean_min: Floats
    # Of shape (rows, `QUANTILE_LEVELS`).
    quantiles_min: Floats
    p_delayed: Floats
    p_late: Floats
    # The probability that the final delay is at least a minute shorter than the issued delay.
    p_improves: Floats

    @classmethod
    def from_distribution(cls, delays: DelayDistribution) -> DelaySummary:
        return cls(delays.mean_min, delays.cdf.compute_quantiles(), delays.p_delayed, delays.p_late, delays.p_improves)

    @classmethod
    def from_constants(cls, delay_min: Floats) -> DelaySummary:
        quantiles_min = np.repeat(delay_min[:, None], len(QUANTILE_LEVELS), axis=1)
        p_delayed, p_late = 1.0 * (delay_min > _THRESHOLDS_MIN[:, None])
        return cls(delay_min.copy(), quantiles_min, p_delayed, p_late, np.zeros(len(delay_min)))

    @classmethod
    def from_cdf(cls, cdf: PiecewiseCdf) -> DelaySummary:
        """A negative value counts as zero."""
        zeros = np.zeros(len(cdf.probability))
        p_delayed, p_late = 1 - cdf.compute_probability(_THRESHOLDS_MIN).T
        return cls(cdf.compute_mean_excess(zeros), cdf.compute_quantiles().clip(0), p_delayed, p_late, zeros)

    def compute_quantile_min(self, level: float) -> Floats:
        return interpolate_quantile(self.quantiles_min, level)


class DelayBounds(NamedTuple):
    """One row per route alternative. `upper` is infinite where only `lower` applies."""

    lower: DelaySummary
    upper: DelaySummary
    # Where this is false, the bounds have no effect.
    is_bounded: Bools

    def apply(self, delays: DelayDistribution) -> DelaySummary:
        """Where the bounds contradict each other, as the take-off tolerance of a slot allows, the lower one holds."""
        unbounded = DelaySummary.from_distribution(delays)
        bounded = DelaySummary(*map(_clip, unbounded, self.lower, self.upper, strict=True))
        mean_min = np.where(self.is_bounded, bounded.quantiles_min.mean(axis=1), unbounded.mean_min)
        return bounded._replace(mean_min=_clip(mean_min, self.lower.mean_min, self.upper.mean_min))


def build_delay_bounds(
    context: ForecastContext,
    alternatives: Ints,
    details: DelayDetails,
    holds: GroundHolds | None,
    takeoff_delay: PiecewiseCdf,
) -> DelayBounds:
    """`takeoff_delay` has one row per element of `alternatives`."""
    trajectories = context.trajectories
    issued_s = (trajectories.ctot_s - trajectories.filed_takeoff_s)[context.alternatives.flight[alternatives]]
    firm_min = np.fmax(issued_s, compute_firm_queue_s(context)[alternatives]) / MINUTE_S
    is_capped = ~np.isnan(issued_s)
    is_bounded = is_capped | (find_binding_regulations(context)[alternatives] >= 0)
    if details.has_real_slots:
        # This model has learned from real data how slots and queues change.
        firm_min[:] = 0
        is_capped[:] = False
        is_bounded[:] = False
        holds = None

    lower = DelaySummary.from_constants(firm_min)
    upper = DelaySummary.from_cdf(takeoff_delay)
    if holds is not None:
        hold_row = np.full(len(context.alternatives.table), -1)
        hold_row[holds.alternatives] = np.arange(len(holds.alternatives))
        is_held = hold_row[alternatives] >= 0
        hold = DelaySummary.from_cdf(PiecewiseCdf(*(array[hold_row[alternatives[is_held]]] for array in holds.cdf)))
        is_capped |= is_held & is_bounded
        is_bounded |= is_held
        # The take-off distribution has a finite range, which can cut off the tail of a long hold.
        for bound, values, takeoff_values in zip(lower, hold, upper, strict=True):
            bound[is_held] = _clip(values, bound[is_held], takeoff_values[is_held])
    # The upper bound of `p_improves` is zero, because a slot that stands does not improve.
    for bound in upper:
        bound[~is_capped] = np.inf
    return DelayBounds(lower, upper, is_bounded)


def _clip(values: Floats, lower: Floats, upper: Floats) -> Floats:
    return np.maximum(np.minimum(values, upper), lower)
