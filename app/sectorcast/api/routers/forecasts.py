"""The counts and the three forecasts."""

from fastapi import APIRouter, HTTPException, Request, Response

from sectorcast.api.access import POLL_ACCESS, declare_access
from sectorcast.api.dependencies import Body, ServicesDependency, build_json_response, open_inputs
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.formatters.counts import to_counts_reply
from sectorcast.formatters.delay import to_delay_reply
from sectorcast.formatters.flow import to_flow_reply
from sectorcast.formatters.reroutes import to_reroutes_reply
from sectorcast.formatters.route_choice import to_routes_reply
from sectorcast.schemas.counts import CountsReply, CountsRequest
from sectorcast.schemas.delay import DelayReply, DelayRequest
from sectorcast.schemas.flow import FlowReply, FlowRequest
from sectorcast.schemas.reroutes import ReroutesReply, ReroutesRequest
from sectorcast.schemas.route_choice import RoutesReply, RoutesRequest
from sectorcast.services.counts import CountsQuery, get_counts
from sectorcast.services.delay import DelayQuery, get_delay_forecast
from sectorcast.services.flow import FlowQuery, get_flow_forecast
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.services.reroutes import RerouteQuery, add_flight_to_inline_flights, get_reroutes
from sectorcast.services.route_choice import RouteQuery, get_route_forecast
from sectorcast.settings import WRITE
from sectorcast.utils.errors import InputError

router = APIRouter(tags=["Forecasts"])
_DEMO = {"demo": True, "airspace": "demo"}
_MORNING = {"as_of": "2026-08-19T09:00:00Z", "start": "2026-08-19T08:00:00Z", "end": "2026-08-19T10:00:00Z"}
_EXAMPLE_REROUTES = _DEMO | {
    "as_of": _MORNING["as_of"],
    "flight": {"id": "TRIAL", "adep": "EHAM", "ades": "LEBL", "eobt": "2026-08-19T11:00:00Z"},
    "avoid": [{"type": "Polygon", "coordinates": [[[2, 46], [5, 46], [5, 48], [2, 48], [2, 46]]]}],
}


@router.post("/counts", name="counts", **build_openapi_metadata(CountsReply, CountsRequest, _DEMO | _MORNING))
@declare_access(POLL_ACCESS)
def count_flights(body: Body, services: ServicesDependency) -> Response:
    """Entries, occupancy and peak per sector. No model is involved."""
    request = decode_json(body, CountsRequest)
    source, inline = open_inputs(services, request)
    return build_json_response(to_counts_reply(get_counts(CountsQuery.from_request(request), source, inline)))


@router.post("/forecast/flow", **build_openapi_metadata(FlowReply, FlowRequest, _DEMO | {"horizon_min": 120}))
@declare_access(POLL_ACCESS)
def forecast_flow(http_request: Request, body: Body, services: ServicesDependency) -> Response:
    """Flights per sector and 10-minute bin, with quantiles, overload probabilities and hotspots."""
    request = decode_json(body, FlowRequest)
    if request.keep and WRITE not in http_request.state.scopes:
        raise HTTPException(403, "keep: this API key has read scope, and keeping a forecast needs write scope")
    if request.keep and request.demo:
        raise InputError("a forecast of the demo cannot be kept", "keep")
    bundle = services.models.get_bundle(request.model)
    source, inline = open_inputs(services, request)
    archive = None if request.demo else services.archive
    result = get_flow_forecast(FlowQuery.from_request(request), source, bundle, services.cache, inline, archive)
    return build_json_response(to_flow_reply(result, request.hourly))


@router.post("/predict/atfm-delay", **build_openapi_metadata(DelayReply, DelayRequest, _DEMO | {"predict": "all"}))
@declare_access(POLL_ACCESS)
def predict_atfm_delay(body: Body, services: ServicesDependency) -> Response:
    """The distribution of each flight's ATFM delay, and its delay from slot allocation alone."""
    request = decode_json(body, DelayRequest)
    bundle = services.models.get_bundle(request.model)
    source, inline = open_inputs(services, request)
    result = get_delay_forecast(DelayQuery.from_request(request), source, bundle, services.cache, inline)
    return build_json_response(to_delay_reply(result))


@router.post(
    "/route-choice",
    name="route_choice",
    **build_openapi_metadata(RoutesReply, RoutesRequest, {"demo": True, "predict": "all"}),
)
@declare_access(POLL_ACCESS)
def forecast_routes(body: Body, services: ServicesDependency) -> Response:
    """The probability of each route, for flights that have filed none."""
    request = decode_json(body, RoutesRequest)
    bundle = services.models.get_bundle(request.model)
    source, inline = open_inputs(services, request)
    result = get_route_forecast(RouteQuery.from_request(request), source, bundle, services.cache, inline)
    return build_json_response(to_routes_reply(result, request.geojson))


@router.post("/reroutes", **build_openapi_metadata(ReroutesReply, ReroutesRequest, _EXAMPLE_REROUTES))
@declare_access(POLL_ACCESS)
def find_reroutes(body: Body, services: ServicesDependency) -> Response:
    """The known routes and detours for one flight, each with its delay, distance, charges and regulations."""
    request = add_flight_to_inline_flights(decode_json(body, ReroutesRequest))
    query = RerouteQuery.from_request(request)
    bundle = services.models.get_bundle(request.model)
    source, inline = open_inputs(services, request)
    return build_json_response(to_reroutes_reply(get_reroutes(query, source, bundle, services.cache, inline)))
