"""The ATFM delay forecast, per flight and per airport pair."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sectorcast.engine.atfm.flight_times import MAX_OVERDUE_S, find_airborne_flights
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.flight_delays import DelayForecast, forecast_delay
from sectorcast.forecast.delay.predict import NETWORK, DelayModel
from sectorcast.forecast.delay.regulation_impact import build_regulation_warnings, compute_queue_cost
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.common import Predict, QueueCost
from sectorcast.schemas.delay import DelayRequest
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.forecast_context import build_forecast_context
from sectorcast.services.inputs.inline import NO_INLINE_INPUTS, InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.arrays import Bools, Ints, coalesce_nan
from sectorcast.utils.cache import Cache
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S, to_times


@dataclass(frozen=True)
class DelayQuery:
    airspace: str | None = None
    predict: Predict = "all"
    # With `predict` "all": forecast the flights that take off within this time.
    horizon_min: int = 360
    drivers: bool = False

    @classmethod
    def from_request(cls, request: DelayRequest) -> DelayQuery:
        return cls(request.airspace, request.predict, request.horizon_min, request.drivers)

    def get_time_filter(self, as_of_s: float) -> FlightTimeFilter:
        horizon_s = self.horizon_min * MINUTE_S if self.predict == "all" else DAY_S
        return FlightTimeFilter.from_period(as_of_s - 3 * HOUR_S, as_of_s + horizon_s + 4 * HOUR_S)


@dataclass(frozen=True)
class DelayResult:
    # `forecast` has one element for each of these rows of `context.flights`.
    rows: Ints
    forecast: DelayForecast
    context: ForecastContext
    # One row per airport pair and off-block hour: `adep`, `ades`, `hour`, `flights`, `mean_min`, `delayed_flights`.
    edges: pl.DataFrame
    queue: QueueCost | None
    diagnostics: Diagnostics


def get_delay_forecast(
    query: DelayQuery, source: TrafficSource, bundle: Bundle, cache: Cache, inline: InlineInputs = NO_INLINE_INPUTS
) -> DelayResult:
    inputs = resolve_inputs(source, inline, query.get_time_filter(source.as_of_s))
    airspace = inputs.reference.get_airspace(query.airspace) if query.airspace else None
    model = DelayModel(bundle)
    context = build_forecast_context(inputs, source, bundle, cache)
    is_eligible = ~find_airborne_flights(context.flights, context.trajectories, context.as_of_s)
    diagnostics = inputs.diagnostics
    if query.predict == "all":
        is_abandoned = is_eligible & _find_overdue_flights(context)
        is_eligible &= ~is_abandoned & (context.status.takeoff < query.horizon_min)
        if is_abandoned.any():
            diagnostics.warnings.append(
                f"flights that are {MAX_OVERDUE_S / HOUR_S:g} hours overdue are presumed cancelled, and are not "
                f"listed: {is_abandoned.sum()}, such as {context.flights['id'].filter(is_abandoned).min()!r}"
            )
    rows = inputs.select_requested_rows(query.predict, context.flights, is_eligible)
    forecast = forecast_delay(context, rows, airspace, inputs.reference.airport_capacities, model, query.drivers)

    diagnostics.warnings += build_regulation_warnings(context) + _build_warnings(context, model)
    diagnostics.record_model(bundle, NETWORK)
    edges = _aggregate_edges(forecast, context, rows)
    return DelayResult(rows, forecast, context, edges, compute_queue_cost(context), diagnostics)


def _find_overdue_flights(context: ForecastContext) -> Bools:
    """Mark the flights whose take-off time, after any ATFM delay, passed more than `MAX_OVERDUE_S` ago."""
    return np.fmax(context.trajectories.takeoff_s, context.queue_slot_s) < context.as_of_s - MAX_OVERDUE_S


def _aggregate_edges(forecast: DelayForecast, context: ForecastContext, rows: Ints) -> pl.DataFrame:
    trajectories = context.trajectories
    off_block_s = (coalesce_nan(trajectories.filed_takeoff_s, trajectories.takeoff_s) - trajectories.taxi_s)[rows]
    flights = context.flights["adep", "ades"][rows].with_columns(
        hour=np.round(off_block_s, 3) // HOUR_S * HOUR_S,
        mean_min=forecast.delays.mean_min,
        delayed_flights=forecast.delays.p_delayed,
    )
    edges = flights.group_by("adep", "ades", hour=to_times(pl.col("hour"))).agg(
        pl.len().alias("flights"), pl.col("mean_min").mean().round(2), pl.col("delayed_flights").sum().round(2)
    )
    return edges.sort("adep", "ades", "hour")


def _build_warnings(context: ForecastContext, model: DelayModel) -> list[str]:
    has_regulations = bool(context.snapshot.active_regulations)
    is_trained_with_regulations = bool(model.details.longest_queue_min)
    warnings = []
    if is_trained_with_regulations and not has_regulations:
        warnings.append("no regulation is in force")
    if has_regulations and not is_trained_with_regulations:
        warnings.append("this model was trained without regulations: the queue's delay is simply added to its answer")
    if context.snapshot.weather.is_empty():
        warnings.append("there is no airport weather")
    if context.storms is None:
        warnings.append("there is no radar from the last hour")
    return warnings
