"""Verification of issued flow forecasts against the observed flights."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flight_validation import drop_rows, find_rows_without_trajectory
from sectorcast.engine.demand.counts import Windows, count_traffic, find_entry_windows
from sectorcast.engine.sectors.limits import SectorLimits, build_sector_limits
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.forecast.flow.hotspots import TrackedHotspot
from sectorcast.forecast.flow.predict import FlowForecast
from sectorcast.schemas.plans import SectorPlan
from sectorcast.schemas.scores import AlertScore, LeadScore
from sectorcast.state.count_history import assemble_history, count_daily_entries, get_first_observed_times_s
from sectorcast.state.flight_times import extract_flight_times
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_HOUR, HOUR_S, MINUTE_S, floor_to_bin_s

# The last reports of a bin's flights arrive this long after the bin.
REPORTING_LAG_S = HOUR_S
MAX_LEAD_BINS = 97 * BINS_PER_HOUR


class IssuedForecast(NamedTuple):
    as_of_s: float
    start_s: float
    # Axes: count type (entries, occupancy, peak), statistic (mean, p10, p90, planned), sector, bin.
    counts: Floats
    p_overload: Floats
    # True from the first to the last overloaded bin of each hotspot.
    alerted: Bools


class Outcome(NamedTuple):
    """The observed values; NaN where unknown."""

    start_s: float
    # Axes: count type, sector, bin.
    counts: Floats
    overloaded: Floats


class Scores(NamedTuple):
    forecasts: int
    entries: list[LeadScore]
    occupancy: list[LeadScore]
    peak: list[LeadScore]
    alerts: AlertScore


def to_issued_forecast(forecast: FlowForecast, hotspots: Sequence[TrackedHotspot]) -> IssuedForecast:
    distributions = (forecast.entries, forecast.occupancy, forecast.peak)
    statistics = [
        (distribution.mean.round(2), distribution.compute_quantile(0.1), distribution.compute_quantile(0.9), planned)
        for distribution, planned in zip(distributions, forecast.planned, strict=True)
    ]
    counts = np.array(statistics, np.float32)
    window = forecast.window
    alerted = np.zeros(counts.shape[2:], bool)
    for hotspot in hotspots:
        alerted[hotspot.sector] |= (window.starts_s >= hotspot.start_s) & (window.starts_s <= hotspot.last_s)
    p_overload = forecast.p_overload.round(4).astype(np.float32)
    return IssuedForecast(window.as_of_s, window.start_s, counts, p_overload, alerted)


def compute_outcome(flights: pl.DataFrame, airspace: Airspace, end_s: float, plan: SectorPlan | None = None) -> Outcome:
    """Count the observed `flights` over up to eight days before `end_s`."""
    sector_count = len(airspace.sectors)
    history = assemble_history(count_daily_entries(flights, airspace), sector_count, end_s, from_start=True)
    is_unknown = np.isnan(history[0])
    bin_count = len(is_unknown)
    if not bin_count:
        return Outcome(end_s, np.empty((3, sector_count, 0)), np.empty((sector_count, 0)))
    observed = flights.filter(np.isfinite(get_first_observed_times_s(extract_flight_times(flights))))
    trajectories = build_trajectories(drop_rows(observed, find_rows_without_trajectory(observed)))
    profile = compute_sector_profile(airspace, trajectories)
    start_s = end_s - bin_count * BIN_DURATION_S
    bins = Windows(start_s, bin_count, BIN_DURATION_S, BIN_DURATION_S)
    hours = Windows(start_s, bin_count, BIN_DURATION_S, HOUR_S)
    counts = np.array(count_traffic(profile, trajectories.anchor_s, sector_count, bins), float)
    hourly = find_entry_windows(profile, trajectories.anchor_s, hours).count_flights(sector_count, bin_count)
    limits = build_sector_limits(airspace, plan or SectorPlan(), start_s, bin_count + BINS_PER_HOUR - 1)
    is_overloaded = _find_overloads(limits, counts, hourly)
    padded = np.append(is_unknown, np.ones(BINS_PER_HOUR - 1, bool))
    is_hour_unknown = np.lib.stride_tricks.sliding_window_view(padded, BINS_PER_HOUR).any(axis=1)
    is_unscored = is_hour_unknown | ~limits.is_open[:, :bin_count]
    return Outcome(start_s, np.where(is_unknown, np.nan, counts), np.where(is_unscored, np.nan, is_overloaded))


def _find_overloads(limits: SectorLimits, counts: Floats, hourly: Ints) -> Bools:
    """`counts` is as in `Outcome`, and `hourly` has the entries in the hour from each bin. `limits` has 5 more bins."""
    entries, occupancy, peak = np.pad(counts, ((0, 0), (0, 0), (0, BINS_PER_HOUR - 1)))
    window_occupancy = limits.compute_window_occupancy(entries, occupancy, peak).round()
    is_sustained = limits.compute_sustained_probability(1.0 * (window_occupancy > limits.sustained_occupancy)) > 0
    is_over_occupancy = is_sustained | (window_occupancy > limits.peak_occupancy)
    bins = slice(hourly.shape[1])
    is_over_capacity = (hourly * limits.compute_hour_share(entries)).round() > limits.capacity_per_hour[:, bins]
    return is_over_capacity | is_over_occupancy[:, bins]


def score_forecasts(forecasts: Iterable[IssuedForecast], outcome: Outcome) -> Scores:
    error_sums = np.zeros((7, 3, MAX_LEAD_BINS))
    alert_sums = np.zeros(5)
    scored_count = 0
    for forecast in forecasts:
        offset = round((forecast.start_s - outcome.start_s) / BIN_DURATION_S)
        bins = np.arange(forecast.alerted.shape[1])
        bins = bins[(bins + offset >= 0) & (bins + offset < outcome.overloaded.shape[1])]
        bins = bins[~np.isnan(outcome.counts[0, 0, bins + offset])]
        lead_bins = round((forecast.start_s - floor_to_bin_s(forecast.as_of_s)) / BIN_DURATION_S) + bins
        error_sums[..., lead_bins] += _sum_errors(forecast.counts[..., bins], outcome.counts[..., bins + offset])
        alert_sums += _sum_alerts(
            forecast.alerted[:, bins], forecast.p_overload[:, bins], outcome.overloaded[:, bins + offset]
        )
        scored_count += len(bins) > 0
    bin_count, hits, missed, false_alerts = map(int, alert_sums[:4])
    brier = round(float(alert_sums[4] / bin_count), 4) if bin_count else None
    entries, occupancy, peak = map(_build_lead_scores, error_sums.swapaxes(0, 1))
    return Scores(scored_count, entries, occupancy, peak, AlertScore(bin_count, hits, missed, false_alerts, brier))


def _sum_errors(forecast_counts: Floats, observed: Floats) -> Floats:
    """Sum over sectors the seven terms that `_build_lead_scores` averages. Axes: term, count type, bin."""
    mean, p10, p90, planned = forecast_counts.swapaxes(0, 1)
    error = mean - observed
    planned_error = planned - observed
    is_covered = (p10 <= observed) & (observed <= p90)
    terms = (np.ones(observed.shape), abs(error), error**2, error, abs(planned_error), planned_error**2, is_covered)
    return np.array(terms).sum(axis=2)


def _sum_alerts(alerted: Bools, p_overload: Floats, overloaded: Floats) -> Floats:
    """Return the numbers of scored bins, hits, misses and false alerts, and the sum of squared probability errors."""
    is_scored = ~np.isnan(overloaded + p_overload)
    is_overloaded = overloaded[is_scored] > 0
    is_alerted = alerted[is_scored]
    terms = (
        np.ones(len(is_overloaded)),
        is_overloaded & is_alerted,
        is_overloaded & ~is_alerted,
        ~is_overloaded & is_alerted,
        (p_overload[is_scored] - is_overloaded) ** 2,
    )
    return np.array(terms, float).sum(axis=1)


def _build_lead_scores(sums: Floats) -> list[LeadScore]:
    lead_bins = np.flatnonzero(sums[0])
    mae, mse, bias, planned_mae, planned_mse, coverage = sums[1:, lead_bins] / sums[0, lead_bins]
    metrics = np.round([mae, np.sqrt(mse), bias, planned_mae, np.sqrt(planned_mse), coverage], 4).tolist()
    lead_min = (lead_bins * BIN_DURATION_S // MINUTE_S).tolist()
    sample_counts = sums[0, lead_bins].astype(int).tolist()
    return list(map(LeadScore, lead_min, sample_counts, *metrics, strict=True))
