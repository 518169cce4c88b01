"""The distribution of a flight's ground hold, and its effect on the take-off time.

A flight takes off at the later of two independent times: the one from the timing network, and the end of its hold.
"""

from typing import NamedTuple

import numpy as np

from sectorcast.engine.demand.probabilistic import TAKEOFF_EDGES_MIN, Timing
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.ground_hold.features import build_hold_inputs, get_hold_feature_names, has_hold_causes
from sectorcast.inference.bundle import Bundle
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan
from sectorcast.utils.distributions import PiecewiseCdf
from sectorcast.utils.units import MINUTE_S

NETWORK = "ground_hold"
# The network returns the CDF of the hold at these multiples of the flight's scale.
SCALE_MULTIPLES = np.linspace(0, 3, 31) ** 2
# A take-off distribution moves until 90% of the hold ends within this time of its anchor, so that it is not cut off.
MAX_HOLD_PAST_ANCHOR_MIN = 380.0


class GroundHolds(NamedTuple):
    """The route alternatives that may be held, and their holds in minutes after the filed take-off."""

    alternatives: Ints
    cdf: PiecewiseCdf


def predict_ground_holds(context: ForecastContext, bundle: Bundle) -> GroundHolds | None:
    """Return None if no flight may be held."""
    if not has_hold_causes(context.snapshot):
        return None
    inputs = build_hold_inputs(context)
    if not len(inputs.alternatives):
        return None
    [probability] = bundle.get_network(NETWORK, get_hold_feature_names()).run(features=inputs.features)
    return GroundHolds(inputs.alternatives, PiecewiseCdf(inputs.scale_min[:, None] * SCALE_MULTIPLES, probability))


def get_planned_takeoff_s(context: ForecastContext) -> Floats:
    """Return, per route alternative, the time from which delay is measured: EOBT plus taxi time, where it is known."""
    trajectories = context.trajectories
    return coalesce_nan(trajectories.filed_takeoff_s, trajectories.takeoff_s)[context.alternatives.flight]


def to_takeoff_delay_cdf(context: ForecastContext, timing: Timing, alternatives: Ints) -> PiecewiseCdf:
    """Return the distribution of take-off, in minutes after the planned one, given that the flight operates."""
    is_certain = timing.takeoff_row[alternatives] < 0
    departed_s = context.trajectories.takeoff_s[context.alternatives.flight[alternatives]]
    anchor_s = np.where(is_certain, departed_s, timing.anchor_s[alternatives])
    offsets_min = np.maximum(TAKEOFF_EDGES_MIN, timing.earliest_min[alternatives, None])
    offsets_min[is_certain] = 0
    probability = np.ones(offsets_min.shape)
    probability[~is_certain] = timing.takeoff_cdf[timing.takeoff_row[alternatives[~is_certain]]]
    # A flight that is all but certain not to operate takes off at the last edge, if it does.
    probability[:, -1] = np.maximum(probability[:, -1], 1e-30)
    anchor_min = (anchor_s - get_planned_takeoff_s(context)[alternatives]) / MINUTE_S
    return PiecewiseCdf(anchor_min[:, None] + offsets_min, probability / probability[:, -1:])


def apply_ground_holds(context: ForecastContext, timing: Timing, holds: GroundHolds | None) -> Timing:
    """Return `timing` with a take-off distribution of its own for each held alternative that has an uncertain one."""
    if holds is None:
        return timing
    is_uncertain = timing.takeoff_row[holds.alternatives] >= 0
    alternatives = holds.alternatives[is_uncertain]
    hold = PiecewiseCdf(holds.cdf.values[is_uncertain], holds.cdf.probability[is_uncertain])
    anchor_min = (timing.anchor_s - get_planned_takeoff_s(context))[alternatives] / MINUTE_S
    shift_min = np.maximum(hold.compute_quantiles(np.array([0.9]))[:, 0] - anchor_min - MAX_HOLD_PAST_ANCHOR_MIN, 0)
    edges_min = (anchor_min + shift_min)[:, None] + TAKEOFF_EDGES_MIN

    # A flight that is not held may take off early.
    probability = hold.compute_probability(np.maximum(edges_min, 0))
    probability *= to_takeoff_delay_cdf(context, timing, alternatives).compute_probability(edges_min)
    probability[:, 0] = 0
    probability[:, -1] = 1
    p_operates = timing.takeoff_cdf[timing.takeoff_row[alternatives], -1:]

    anchor_s, takeoff_row, earliest_min = timing.anchor_s.copy(), timing.takeoff_row.copy(), timing.earliest_min.copy()
    anchor_s[alternatives] += shift_min * MINUTE_S
    earliest_min[alternatives] -= shift_min
    takeoff_row[alternatives] = len(timing.takeoff_cdf) + np.arange(len(alternatives))
    takeoff_cdf = np.concatenate([timing.takeoff_cdf, p_operates * probability], dtype=timing.takeoff_cdf.dtype)
    return timing._replace(
        anchor_s=anchor_s, takeoff_row=takeoff_row, takeoff_cdf=takeoff_cdf, earliest_min=earliest_min
    )
