"""Storing and reading the catalogue of flown routes."""

from fastapi import APIRouter, Response

from sectorcast.api.access import READ_ACCESS, WRITE_ACCESS, declare_access
from sectorcast.api.dependencies import Body, ServicesDependency, build_json_response
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.formatters.route_choice import to_known_routes
from sectorcast.schemas.reference import CatalogueSummary, FlownFlights, KnownRoutes, NewCatalogue
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.services.inputs.flight_decoding import decode_flights
from sectorcast.services.route_catalogue import extend_catalogue, list_known_routes, replace_catalogue
from sectorcast.storage.reference import SINGLETON_NAME

router = APIRouter(prefix="/routes", tags=["Reference data"])
_FLOWN = {"id": "1", "adep": "LFPG", "ades": "LEMD", "eobt": "2026-08-18T09:00:00Z", "route": [{"lat": 45, "lon": -1}]}


@router.put("", **build_openapi_metadata(CatalogueSummary, NewCatalogue, {"flights": [_FLOWN]}))
@declare_access(WRITE_ACCESS)
def put_routes(body: Body, services: ServicesDependency) -> Response:
    """Replace the catalogue with the routes or tracks of these flights. Routes that remain keep their ids."""
    request = decode_json(body, NewCatalogue)
    return build_json_response(replace_catalogue(services.reference, decode_flights(request.flights), request.cities))


@router.post("", **build_openapi_metadata(CatalogueSummary, FlownFlights, {"flights": [_FLOWN]}))
@declare_access(WRITE_ACCESS)
def add_routes(body: Body, services: ServicesDependency) -> Response:
    """Add flights to the catalogue and fit it again."""
    flights = decode_flights(decode_json(body, FlownFlights).flights)
    return build_json_response(extend_catalogue(services.reference, flights))


@router.get("", **build_openapi_metadata(KnownRoutes))
@declare_access(READ_ACCESS)
def list_routes(services: ServicesDependency, adep: str | None = None, ades: str | None = None) -> Response:
    """The route clusters of every city pair, or of the pair given by `adep` and `ades`."""
    return build_json_response(to_known_routes(list_known_routes(services.reference, adep, ades)))


@router.delete("", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_routes(services: ServicesDependency) -> None:
    services.reference.catalogue.delete(SINGLETON_NAME)
