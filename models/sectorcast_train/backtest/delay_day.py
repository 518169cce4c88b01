"""One day of the delay backtest: the served forecasts beside the baselines, for all and for regulated flights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sectorcast.forecast.delay.bounds import DelaySummary
from sectorcast.forecast.delay.distribution import LATE_MIN
from sectorcast.forecast.delay.features import DelayInputs, build_delay_inputs
from sectorcast.forecast.delay.flight_times import FlightTimes
from sectorcast.forecast.delay.predict import DelayModel, get_feature_column
from sectorcast.forecast.ground_hold.slots import find_binding_regulations
from sectorcast.inference.bundle import Bundle
from sectorcast.services.delay import DelayQuery, DelayResult, get_delay_forecast
from sectorcast.services.inputs.inline import NO_INLINE_INPUTS
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.utils.arrays import Bools, Floats, concatenate_records, take_rows
from sectorcast.utils.distributions import interpolate_quantile
from sectorcast_train.backtest.calibration import Event, compute_coverage_sums, compute_reliability_sums
from sectorcast_train.backtest.delay import (
    DelayPrediction,
    compute_delay_terms,
    count_by_risk_rank,
    to_delay_prediction,
)
from sectorcast_train.backtest.replay import Replay
from sectorcast_train.backtest.sums import DaySums, Sums, SumsByMethod, aggregate_day, sum_terms
from sectorcast_train.data.sources import CACHE, Source
from sectorcast_train.samples.delay import FinalDelays, select_labelled_rows
from sectorcast_train.samples.ground_hold import FinalTakeoffs

# Method keys.
SERVED = "served"
TREES = "LightGBM"
ZERO = "zero"
RECENT_DELAYS = "recent delays"
QUEUE = "queue"
ISSUED_SLOT = "issued slot"
SLOT_OR_QUEUE = "slot, else queue"
STATED_DELAY = "stated delay"
BASELINES = ZERO, RECENT_DELAYS, QUEUE, ISSUED_SLOT, SLOT_OR_QUEUE, STATED_DELAY
# Subset keys.
REGULATED = "flights under a regulation"
REGULATED_TAKEOFFS = "take-off delay of flights under a regulation"

LEAD_BIN_COUNT = 6
# All days share these risk ranks, so that the AUC needs no list of all flights. This changes it by less than 0.001.
RISK_RANK_COUNT = 1000


@dataclass(frozen=True)
class DelayOptions:
    # Flights are scored whose EOBT is in this half-open range after the issue time.
    lead_min: tuple[float, float] = (0, 240)
    hidden_fields: tuple[str, ...] = ()


class _Cases(NamedTuple):
    """One element per scored flight and issue time."""

    actual_min: Floats
    lead_min: Floats
    ades: NDArray[np.object_]
    queue_min: Floats
    # False also for a flight that is exempt.
    is_regulated: Bools
    # NaN without an actual take-off.
    takeoff_delay_min: Floats


def score_delay_day(
    source: Source,
    replay: Replay,
    times_s: Sequence[float],
    bundles: Mapping[str, Bundle],
    lead_min: tuple[float, float],
    sample_size: int,
) -> tuple[DaySums, DelayInputs] | None:
    """Return the day's sums, and up to `sample_size` rows of the inputs of the model `SERVED`.

    `source` supplies the final delays. Return None if no flight has one.
    """
    final_delays = FinalDelays(source)
    final_takeoffs = FinalTakeoffs(source)
    airspace_name, airspace = next(iter(source.airspaces.items()), (None, None))
    model = DelayModel(bundles[SERVED])
    case_parts = []
    input_parts = []
    forecast_parts: dict[str, list[DelaySummary]] = {key: [] for key in bundles}
    takeoff_parts: dict[str, list[DelayPrediction]] = {key: [] for key in bundles}
    for as_of_s in times_s:
        traffic_source = replay.open_source(as_of_s)
        flight_ids = _select_flight_ids(traffic_source, source, final_delays, lead_min)
        if not flight_ids:
            continue
        query = DelayQuery(airspace_name, predict=flight_ids)
        results = {key: get_delay_forecast(query, traffic_source, bundle, CACHE) for key, bundle in bundles.items()}
        for key, result in results.items():
            forecast_parts[key].append(result.forecast.delays)
            takeoff_parts[key].append(_to_takeoff_prediction(result.forecast.times))
        served = results[SERVED]
        case_parts.append(_build_cases(served, final_delays, final_takeoffs))
        # For the baselines, the model's parts and the importance. A flight without a route is on its primary one.
        input_parts.append(
            build_delay_inputs(
                served.context, served.rows, airspace, source.airport_capacities, model.get_priors(as_of_s)
            )
        )
    if not case_parts:
        return None
    cases = concatenate_records(case_parts)
    inputs = concatenate_records(input_parts)
    forecasts = {key: concatenate_records(parts) for key, parts in forecast_parts.items()}
    takeoff_forecasts = {key: concatenate_records(parts) for key, parts in takeoff_parts.items()}
    sample_rows = np.random.default_rng(0).permutation(len(cases.actual_min))[:sample_size]
    return _aggregate_cases(cases, inputs, model, forecasts, takeoff_forecasts, lead_min), take_rows(
        inputs, sample_rows
    )


def _select_flight_ids(
    traffic_source: TrafficSource, source: Source, final_delays: FinalDelays, lead_min: tuple[float, float]
) -> list[str]:
    """Flights are requested by id, because a request for all of them omits those with a slot beyond its horizon."""
    time_filter = DelayQuery(horizon_min=int(lead_min[1])).get_time_filter(traffic_source.as_of_s)
    context = source.build_context(resolve_inputs(traffic_source, NO_INLINE_INPUTS, time_filter).snapshot)
    rows, _ = select_labelled_rows(context, final_delays, lead_min)
    return context.flights["id"].gather(rows).to_list()


def _build_cases(result: DelayResult, final_delays: FinalDelays, final_takeoffs: FinalTakeoffs) -> _Cases:
    flights = result.context.flights["id", "ades"][result.rows]
    return _Cases(
        final_delays.get_delays_min(flights["id"]),
        result.context.status.eobt[result.rows],
        flights["ades"].fill_null("").to_numpy(),
        result.forecast.queue_min,
        find_binding_regulations(result.context)[result.rows] >= 0,
        final_takeoffs.get_delays_min(result.context)[result.rows],
    )


def _to_takeoff_prediction(times: FlightTimes) -> DelayPrediction:
    p_late = (times.delay_quantiles_min >= LATE_MIN).mean(axis=1)
    return DelayPrediction(times.delay_mean_min, interpolate_quantile(times.delay_quantiles_min, 0.5), p_late, p_late)


def _aggregate_cases(
    cases: _Cases,
    inputs: DelayInputs,
    model: DelayModel,
    forecasts: Mapping[str, DelaySummary],
    takeoff_forecasts: Mapping[str, DelayPrediction],
    lead_min: tuple[float, float],
) -> DaySums:
    actual_min = cases.actual_min
    predictions = {
        **{key: to_delay_prediction(delay_min) for key, delay_min in _predict_baselines_min(cases, inputs).items()},
        TREES: to_delay_prediction(*model.predict_with_trees(inputs)),
        model.details.architecture: to_delay_prediction(model.predict_with_network(inputs)),
        **{key: to_delay_prediction(delays) for key, delays in forecasts.items()},
    }
    bin_ends_min = np.linspace(*lead_min, LEAD_BIN_COUNT + 1)[1:].round()
    # The last bin has no upper edge: without an EOBT, a flight's lead depends on its forecast route.
    horizon_min = bin_ends_min[np.searchsorted(bin_ends_min[:-1], cases.lead_min, "right")]
    terms = {key: compute_delay_terms(actual_min, prediction) for key, prediction in predictions.items()}
    day = aggregate_day(terms, horizon_min, cases.ades, {})
    for key, prediction in predictions.items():
        day.total[key] |= _count_by_risk(actual_min, prediction)
    if cases.is_regulated.any():
        day.by_subset[REGULATED] = _sum_subset(actual_min, predictions, cases.is_regulated)
    if (has_takeoff := cases.is_regulated & ~np.isnan(cases.takeoff_delay_min)).any():
        takeoff_predictions = {**predictions, **takeoff_forecasts}
        day.by_subset[REGULATED_TAKEOFFS] = _sum_subset(cases.takeoff_delay_min, takeoff_predictions, has_takeoff)
    is_late = actual_min >= LATE_MIN
    reliability = {key: compute_reliability_sums(Event(delays.p_late, is_late)) for key, delays in forecasts.items()}
    day.pooled["reliability"] = {"a delay of 15 minutes or more": reliability}
    day.pooled["coverage"] = {key: _compute_coverage_sums(actual_min, delays) for key, delays in forecasts.items()}
    return day


def _count_by_risk(actual_min: Floats, prediction: DelayPrediction) -> Sums:
    # The square root spreads the many small risks over more ranks.
    rank = np.ceil(np.sqrt(prediction.risk.clip(0, 1)) * RISK_RANK_COUNT).astype(int)
    return count_by_risk_rank(actual_min, rank, RISK_RANK_COUNT + 1)


def _sum_subset(actual_min: Floats, predictions: Mapping[str, DelayPrediction], is_member: Bools) -> SumsByMethod:
    member_min = actual_min[is_member]
    members = {key: take_rows(prediction, is_member) for key, prediction in predictions.items()}
    return {
        key: sum_terms(compute_delay_terms(member_min, prediction)) | _count_by_risk(member_min, prediction)
        for key, prediction in members.items()
    }


def _predict_baselines_min(cases: _Cases, inputs: DelayInputs) -> dict[str, Floats]:
    issued_min = get_feature_column(inputs, "issued_delay")
    return {
        ZERO: np.zeros(len(issued_min)),
        RECENT_DELAYS: get_feature_column(inputs, "destination_delay"),
        QUEUE: cases.queue_min,
        ISSUED_SLOT: issued_min,
        SLOT_OR_QUEUE: np.where(get_feature_column(inputs, "has_slot"), issued_min, cases.queue_min),
        STATED_DELAY: get_feature_column(inputs, "stated_delay"),
    }


def _compute_coverage_sums(actual_min: Floats, delays: DelaySummary) -> Floats:
    return compute_coverage_sums(actual_min.round(), lambda level: delays.compute_quantile_min(level).round())
