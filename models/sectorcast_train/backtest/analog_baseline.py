"""The analog baseline of the flow backtest: the same candidates as the product's, with nothing learned."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.demand.probabilistic import TAKEOFF_EDGES_MIN, Timing, sum_demand
from sectorcast.engine.demand.weighted_profile import WEIGHT_LEADS_S, Members
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.flow.features import FlowWindow
from sectorcast.forecast.flow.unknown_flights import estimate_unknown_demand
from sectorcast.forecast.trajectories.features import FEATURE_NAMES, PRIOR, build_candidates
from sectorcast.utils.arrays import Floats, take_rows

ANALOG_BASELINE = "analog ensemble"
# The take-off of a flight on the ground is logistic about its planned time, in minutes.
TAKEOFF_SCALE_MIN = 8.0


def forecast_with_analogs(context: ForecastContext, airspace: Airspace, window: FlowWindow) -> Floats:
    """Return entries of shape (sector, bin).

    Each flight replays its analogs at their own speed, weighted by exp(-cost) of the search. A flight without analogs
    keeps its deterministic trajectory.
    """
    trajectories = context.alternative_trajectories
    planned = compute_sector_profile(airspace, trajectories)
    learned = context.get_ensemble(airspace, window.end_s)
    if learned is None or not context.analogs:
        return np.full((len(airspace.sectors), window.bin_count), np.nan)
    rows = np.flatnonzero(learned.has_members)
    candidates = build_candidates(learned.flights, trajectories, learned.motion, rows, context.analogs)
    candidates = take_rows(candidates, candidates.analog != PRIOR)
    weight = np.exp(-np.expm1(candidates.features[:, FEATURE_NAMES.index("cost_over_best")].astype(float)))
    weight /= np.bincount(candidates.flight, weight)[candidates.flight]
    weights = np.repeat(weight[:, None], len(WEIGHT_LEADS_S), axis=1)
    members = Members(
        candidates.flight, candidates.analog, candidates.start_s, np.ones(len(weight)), np.zeros(len(weight)), weights
    )
    profile = replace(learned, candidates=members).compute_profile(airspace, planned)
    span = window.start_s, window.bin_count
    entries = sum_demand(profile, _build_timing(context), len(airspace.sectors), *span).entries
    unknown = estimate_unknown_demand(context, airspace, *span)
    return entries if unknown is None else entries + unknown.entries


def _build_timing(context: ForecastContext) -> Timing:
    flight = context.alternatives.flight
    # An overdue flight is as likely to leave soon as one that is due now, for up to two hours.
    lead_min = context.status.takeoff[flight]
    earliest_min = -np.maximum(lead_min, 0)
    p_earlier = expit(earliest_min / TAKEOFF_SCALE_MIN)[:, None]
    is_departed = context.status.departed[flight]
    return Timing(
        anchor_s=np.where(is_departed | (lead_min > 0), context.trajectories.anchor_s[flight], context.as_of_s),
        takeoff_row=np.where(is_departed, -1, np.arange(len(flight))),
        takeoff_cdf=((expit(TAKEOFF_EDGES_MIN / TAKEOFF_SCALE_MIN) - p_earlier).clip(0) / (1 - p_earlier)).astype(
            np.float32
        ),
        earliest_min=earliest_min,
        flight_time_factor=np.ones(len(flight)),
        flight_time_factor_scale=np.zeros(len(flight)),
        route_probability=np.where(is_departed | (lead_min > -120), context.alternatives.probability, 0),
    )
