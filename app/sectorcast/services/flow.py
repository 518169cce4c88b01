"""The flow forecast: flights per sector and bin, with hotspots."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sectorcast.domain.airspace import Airspace
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.regulation_impact import build_regulation_warnings, compute_queue_cost
from sectorcast.forecast.flow.airports import AirportForecast, forecast_airports
from sectorcast.forecast.flow.features import PAST_BINS, FlowWindow
from sectorcast.forecast.flow.hotspots import MonitoredForecast, TrackedHotspot, find_hotspots
from sectorcast.forecast.flow.predict import NETWORKS, FlowForecast
from sectorcast.forecast.flow.sector_plan import forecast_flow_with_plan
from sectorcast.forecast.flow.verification import to_issued_forecast
from sectorcast.forecast.route_choice.alternatives import RouteTrial
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.common import QueueCost
from sectorcast.schemas.flow import (
    ALERT_PROBABILITY,
    MAX_HORIZON_MIN,
    AirportHotspot,
    FlowRequest,
    History,
    Hotspot,
    WeatherUsed,
)
from sectorcast.schemas.plans import SectorPlan
from sectorcast.schemas.route_choice import Candidate
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.forecast_context import build_forecast_context
from sectorcast.services.inputs.decoding import DecodedItems, format_time
from sectorcast.services.inputs.inline import NO_INLINE_INPUTS, InlineInputs
from sectorcast.services.inputs.plans import build_plan_warnings, validate_plan
from sectorcast.services.inputs.resolve import ResolvedInputs, resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.services.route_choice import build_request_catalogue, decode_candidates
from sectorcast.services.route_trial import build_route_trial
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.arrays import Floats
from sectorcast.utils.cache import Cache, build_cache_key
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, HOUR_S, MINUTE_S, floor_to_bin_s, parse_time_s

if TYPE_CHECKING:
    from sectorcast.storage.forecast_archive import ForecastArchive

MAX_START_AHEAD_H = 72
MIN_RADAR_COVERAGE = 0.5


@dataclass(frozen=True)
class FlowQuery:
    airspace: str
    horizon_min: int = 60
    # The start of the forecast window. Defaults to the bin that contains `as_of_s`.
    start_s: float | None = None
    # Past entry counts by sector id, oldest first, to use instead of the source's history.
    history: History | None = None
    alert_probability: float = ALERT_PROBABILITY
    # Save the forecast in the archive, to be scored later.
    keep: bool = False
    # False for a replay of a given time, which must not change the hotspot state of live requests.
    is_live: bool = False
    # Replaces the airspace's stored plan.
    plan: SectorPlan | None = None
    candidates: DecodedItems[Candidate] = field(default_factory=DecodedItems)
    # What-if unit rates by charging zone.
    unit_rates_eur: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_request(cls, request: FlowRequest) -> FlowQuery:
        return cls(
            request.airspace,
            request.horizon_min,
            parse_time_s(request.start, "start") if request.start else None,
            request.history,
            request.alert_probability,
            request.keep,
            is_live=request.as_of is None,
            plan=request.plan,
            candidates=decode_candidates(request.candidates),
            unit_rates_eur=request.unit_rates,
        )

    def get_window(self, as_of_s: float) -> FlowWindow:
        start_s = as_of_s if self.start_s is None else self.start_s
        offset_s = floor_to_bin_s(start_s) - floor_to_bin_s(as_of_s)
        if not 0 <= offset_s <= MAX_START_AHEAD_H * HOUR_S:
            allowed = f"the {MAX_START_AHEAD_H} hours from as_of ({format_time(as_of_s)})"
            raise InputError(f"{format_time(start_s)} is not within {allowed}; use /counts for the past", "start")
        bin_count = math.ceil(self.horizon_min * MINUTE_S / BIN_DURATION_S)
        return FlowWindow(as_of_s, bin_count, round(offset_s / BIN_DURATION_S))

    def get_time_filter(self, as_of_s: float) -> FlightTimeFilter:
        # Up to `MAX_HORIZON_MIN`, independent of `horizon_min`: a flight's features depend on the other flights, and a
        # bin's forecast must not change with the horizon.
        end_s = self.get_window(as_of_s).start_s + max(self.horizon_min, MAX_HORIZON_MIN) * MINUTE_S + HOUR_S
        return FlightTimeFilter.from_period(as_of_s - PAST_BINS * BIN_DURATION_S, end_s, include_landed=False)


@dataclass(frozen=True)
class FlowResult:
    forecast: FlowForecast
    context: ForecastContext
    hotspots: list[Hotspot]
    tracked_hotspots: list[TrackedHotspot]
    weather: WeatherUsed
    queue: QueueCost | None
    diagnostics: Diagnostics
    # The plan that the forecast used: the request's, else the stored one.
    plan: SectorPlan | None
    # None without airport capacities.
    airports: AirportForecast | None
    airport_hotspots: list[AirportHotspot]


def get_flow_forecast(
    query: FlowQuery,
    source: TrafficSource,
    bundle: Bundle,
    cache: Cache,
    inline: InlineInputs = NO_INLINE_INPUTS,
    archive: ForecastArchive | None = None,
) -> FlowResult:
    """`archive` stores the hotspot state between requests, and the forecast if `query.keep` is set."""
    as_of_s = source.as_of_s
    window = query.get_window(as_of_s)
    inputs = resolve_inputs(source, inline, query.get_time_filter(as_of_s), filter_inline_flights=True)
    airspace = inputs.reference.get_airspace(query.airspace)
    if query.plan:
        validate_plan(query.plan, airspace)
    plan = query.plan or inputs.reference.plans.get(query.airspace)
    history = source.get_history(airspace) if query.history is None else _to_history_array(query.history, airspace)
    trial = _build_route_trial(query, inputs, source, inline)
    context = build_forecast_context(inputs, source, bundle, cache, trial)
    forecast = forecast_flow_with_plan(context, airspace, window, history, bundle, plan)

    # Requests with the same parameters form a series, within which a hotspot keeps its id.
    fixed_start_s = None if query.start_s is None else window.start_s
    parameters = query.airspace, airspace.version, bundle.name, query.alert_probability, window.bin_count, fixed_start_s
    series = build_cache_key("flow", 1, *parameters)
    has_own_inputs = inputs.has_inline_traffic or any(item is not None for item in (query.history, query.plan, trial))

    def track_hotspots(monitored: MonitoredForecast, key: str) -> tuple[list[Hotspot], list[TrackedHotspot]]:
        find_next_hotspots = partial(find_hotspots, monitored, context, query.alert_probability)
        if archive is None or not inputs.has_source_flights:
            return find_next_hotspots(())
        if has_own_inputs:
            # The caller's own data must not change the state that other callers share.
            return find_next_hotspots(archive.get_tracked_hotspots(key, as_of_s, query.is_live))
        return archive.update_tracked_hotspots(key, as_of_s, query.is_live, find_next_hotspots)

    hotspots, tracked = track_hotspots(forecast, series)
    airports = forecast_airports(context, forecast.timing, window)
    airport_hotspots = []
    if airports:
        overloads, _ = track_hotspots(airports, build_cache_key("airports", 1, series, *airports.ids))
        airport_hotspots = airports.to_airport_hotspots(overloads)
    if archive and query.keep:
        issued = to_issued_forecast(forecast, tracked)
        archive.save_forecast(query.airspace, airspace.version, bundle.name, series, issued)

    weather = _summarize_weather(forecast, context)
    diagnostics = inputs.diagnostics
    diagnostics.input_counts["history_slots"] = {source.name if query.history is None else "inline": history.shape[1]}
    diagnostics.warnings += _build_warnings(context, window, history, weather) + build_regulation_warnings(context)
    diagnostics.record_sector_visits(len(context.status), len(forecast.sector_profile.flight))
    if plan:
        diagnostics.warnings += build_plan_warnings(plan, airspace, window.starts_s)
    diagnostics.record_model(bundle, *NETWORKS)
    queue = compute_queue_cost(context)
    return FlowResult(
        forecast, context, hotspots, tracked, weather, queue, diagnostics, plan, airports, airport_hotspots
    )


def _build_route_trial(
    query: FlowQuery, inputs: ResolvedInputs, source: TrafficSource, inline: InlineInputs
) -> RouteTrial | None:
    if not (query.candidates.items or query.candidates.rejected or query.unit_rates_eur):
        return None
    # Resolved again with the inline flights of earlier days, so that routes have the ids of `POST /route-choice`.
    unfiltered = resolve_inputs(source, inline, query.get_time_filter(source.as_of_s))
    catalogue = build_request_catalogue(inputs.snapshot.flights, unfiltered, source.get_route_observations())
    return build_route_trial(inputs, catalogue, query.candidates, query.unit_rates_eur)


def _to_history_array(history: History, airspace: Airspace) -> Floats:
    """Shape (sector, bin). Shorter series are padded with NaN at the start."""
    if unknown_ids := history.keys() - airspace.ids:
        raise InputError(f"{min(unknown_ids)[:200]!r} is not a sector of the airspace", "history")
    bin_count = max(map(len, history.values()), default=0)
    rows = (history.get(sector_id, []) for sector_id in airspace.ids)
    return np.array([[None] * (bin_count - len(row)) + row for row in rows], float)


def _summarize_weather(forecast: FlowForecast, context: ForecastContext) -> WeatherUsed:
    if context.storms is None:
        return WeatherUsed(None, 0.0, 0.0)
    coverage = context.storms.compute_coverage(forecast.airspace)
    return WeatherUsed(round(context.storms.age_s / MINUTE_S, 1), round(coverage, 3), round(forecast.weather_share, 4))


def _build_warnings(context: ForecastContext, window: FlowWindow, history: Floats, weather: WeatherUsed) -> list[str]:
    status = context.status
    has_history = not np.isnan(history).all()
    warnings = []
    if len(status):
        if not has_history:
            warnings.append("there is no history: only the flights given are forecast")
        if not status.off_block.any():
            warnings.append("no flight has an actual time or a track: the forecast rests on plans")
        last_eobt_s = context.as_of_s + np.fmax.reduce(status.eobt, initial=-np.inf) * MINUTE_S
        if last_eobt_s < window.starts_s[-1]:
            warnings.append("the last plan is due off-block before the last slot: later departures may be missing")
    elif has_history:
        warnings.append("there are no flights: the forecast rests on history alone")
    else:
        warnings.append("there are no flights and no history, so the forecast is zero")
    if weather.radar_age_min is None:
        warnings.append("there is no radar from the last hour: the forecast is weather-blind")
    elif weather.radar_coverage < MIN_RADAR_COVERAGE:
        warnings.append("radar covers less than half of the airspace")
    return warnings
