"""The routes flown on one airport pair, and how well they are forecast."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.charging import Charging
from sectorcast.engine.routes.catalogue import get_empty_catalogue
from sectorcast.forecast.route_choice.analysis import RouteAnalysis, analyze_routes, list_busiest_pairs
from sectorcast.forecast.route_choice.predict import NETWORK
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.route_analysis import RouteAnalysisRequest
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.services.route_choice import build_request_catalogue, override_unit_rates
from sectorcast.services.views.airport_counts import find_airport_index
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.utils.units import DAY_S

MAX_PAIRS = 200


@dataclass(frozen=True)
class RouteAnalysisQuery:
    # Without either airport, the busiest pair is analysed.
    adep: str | None
    ades: str | None
    # What-if unit rates by charging zone.
    unit_rates_eur: Mapping[str, float]

    @classmethod
    def from_request(cls, request: RouteAnalysisRequest) -> RouteAnalysisQuery:
        return cls(request.adep, request.ades, request.unit_rates)


@dataclass(frozen=True)
class RouteAnalysisResult:
    # `adep`, `ades` and the flight count of the busiest pairs.
    pairs: pl.DataFrame
    # `adep` and `ades` of the selected pair. Empty if none was requested and no flight has a route or a track.
    selected_pair: pl.DataFrame
    analysis: RouteAnalysis | None
    charging: Charging | None
    diagnostics: Diagnostics


def get_route_analysis(
    query: RouteAnalysisQuery, source: TrafficSource, bundle: Bundle, inline: InlineInputs
) -> RouteAnalysisResult:
    time_filter = FlightTimeFilter.from_period(source.as_of_s - DAY_S, source.as_of_s)
    inputs = resolve_inputs(source, inline, time_filter, require_trajectory=False)
    snapshot = inputs.snapshot
    reference = inputs.reference
    trial_charging = override_unit_rates(reference.charging, query.unit_rates_eur, source.as_of_s)
    history = source.get_route_observations()
    pairs = list_busiest_pairs(snapshot, reference.get_catalogue() or get_empty_catalogue(), history).head(MAX_PAIRS)
    selected = _get_requested_pair(query) if query.adep or query.ades else pairs.head(1)
    analysis = None
    if len(selected):
        catalogue = build_request_catalogue(selected, inputs, history)
        pair_name = catalogue.get_pair_names(selected["adep"], selected["ades"])[0]
        analysis = analyze_routes(pair_name, snapshot, catalogue, bundle, reference.charging, trial_charging)
    inputs.diagnostics.record_model(bundle, NETWORK)
    return RouteAnalysisResult(pairs, selected, analysis, reference.charging, inputs.diagnostics)


def _get_requested_pair(query: RouteAnalysisQuery) -> pl.DataFrame:
    codes = {"adep": query.adep or "", "ades": query.ades or ""}
    return pl.DataFrame({name: [get_airports().icao[find_airport_index(code, name)]] for name, code in codes.items()})
