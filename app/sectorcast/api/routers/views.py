"""Data for maps and charts. Each endpoint takes the same traffic inputs as the forecasts."""

from fastapi import APIRouter, Response

from sectorcast.api.access import POLL_ACCESS, declare_access
from sectorcast.api.dependencies import Body, ServicesDependency, build_json_response, open_inputs
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.formatters.views import (
    to_airport_counts_reply,
    to_inputs_reply,
    to_nowcast_reply,
    to_positions_reply,
    to_route_analysis_reply,
    to_sector_flights_reply,
)
from sectorcast.schemas.route_analysis import RouteAnalysisReply, RouteAnalysisRequest
from sectorcast.schemas.views import (
    AirportCountsReply,
    AirportCountsRequest,
    InputsReply,
    InputsRequest,
    NowcastReply,
    NowcastRequest,
    PositionsReply,
    SectorFlightsReply,
    SectorFlightsRequest,
    SteppedRequest,
)
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.services.views.airport_counts import get_airport_counts
from sectorcast.services.views.input_status import get_input_status
from sectorcast.services.views.nowcast import get_nowcast
from sectorcast.services.views.periods import SteppedPeriod
from sectorcast.services.views.positions import get_positions
from sectorcast.services.views.route_analysis import RouteAnalysisQuery, get_route_analysis
from sectorcast.services.views.sector_flights import SectorFlightsQuery, get_sector_flights

router = APIRouter(tags=["Views"])
_DEMO = {"demo": True, "as_of": "2026-08-19T09:00:00Z"}
_HOUR = _DEMO | {"start": "2026-08-19T09:00:00Z", "end": "2026-08-19T10:00:00Z"}
_SECTOR_HOUR = _HOUR | {"airspace": "demo", "sector": "L01"}


@router.post("/inputs", name="inputs", **build_openapi_metadata(InputsReply, InputsRequest, _DEMO))
@declare_access(POLL_ACCESS)
def describe_inputs(body: Body, services: ServicesDependency) -> Response:
    """The count and the age of each input that a forecast would use, and the active regulations."""
    source, inline = open_inputs(services, decode_json(body, InputsRequest))
    return build_json_response(to_inputs_reply(get_input_status(source, inline)))


@router.post("/positions", name="positions", **build_openapi_metadata(PositionsReply, SteppedRequest, _HOUR))
@declare_access(POLL_ACCESS)
def list_positions(body: Body, services: ServicesDependency) -> Response:
    """Each flight's position at each step: from its track, then from its plan. No model is involved."""
    request = decode_json(body, SteppedRequest)
    source, inline = open_inputs(services, request)
    return build_json_response(to_positions_reply(get_positions(SteppedPeriod.from_request(request), source, inline)))


@router.post("/nowcast", name="nowcast", **build_openapi_metadata(NowcastReply, NowcastRequest, _DEMO))
@declare_access(POLL_ACCESS)
def compute_nowcast(body: Body, services: ServicesDependency) -> Response:
    """Radar on one grid per 10-minute bin, from three hours before `as_of` to the end of the nowcast."""
    source, inline = open_inputs(services, decode_json(body, NowcastRequest))
    return build_json_response(to_nowcast_reply(get_nowcast(source, services.cache, inline)))


@router.post(
    "/sector-flights",
    name="sector_flights",
    **build_openapi_metadata(SectorFlightsReply, SectorFlightsRequest, _SECTOR_HOUR),
)
@declare_access(POLL_ACCESS)
def list_sector_flights(body: Body, services: ServicesDependency) -> Response:
    """The flights in a sector's count for a period, and those that may enter, with their probabilities."""
    request = decode_json(body, SectorFlightsRequest)
    bundle = services.models.get_bundle(request.model)
    source, inline = open_inputs(services, request)
    result = get_sector_flights(SectorFlightsQuery.from_request(request), source, bundle, services.cache, inline)
    return build_json_response(to_sector_flights_reply(result))


@router.post(
    "/airport-counts",
    name="airport_counts",
    **build_openapi_metadata(AirportCountsReply, AirportCountsRequest, _HOUR | {"airport": "EGLL"}),
)
@declare_access(POLL_ACCESS)
def count_airport_movements(body: Body, services: ServicesDependency) -> Response:
    """Landings and take-offs in the hour from each step, before and after slot allocation."""
    request = decode_json(body, AirportCountsRequest)
    bundle = services.models.get_bundle(request.model)
    source, inline = open_inputs(services, request)
    period = SteppedPeriod.from_request(request)
    result = get_airport_counts(request.airport, period, source, bundle, services.cache, inline)
    return build_json_response(to_airport_counts_reply(result))


@router.post(
    "/route-analysis", name="route_analysis", **build_openapi_metadata(RouteAnalysisReply, RouteAnalysisRequest, _DEMO)
)
@declare_access(POLL_ACCESS)
def analyze_routes(body: Body, services: ServicesDependency) -> Response:
    """An airport pair's route clusters and flights, with the forecast and the actual share of each cluster."""
    request = decode_json(body, RouteAnalysisRequest)
    bundle = services.models.get_bundle(request.model)
    source, inline = open_inputs(services, request)
    result = get_route_analysis(RouteAnalysisQuery.from_request(request), source, bundle, inline)
    return build_json_response(to_route_analysis_reply(result))
