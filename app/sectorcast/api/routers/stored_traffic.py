"""Reading the stored traffic as it was known at any time."""

import msgspec
from fastapi import APIRouter, Response

from sectorcast.api.access import READ_ACCESS, declare_access
from sectorcast.api.dependencies import ServicesDependency, build_json_response, parse_optional_time_s
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.formatters.common import encode_flights_json
from sectorcast.schemas.traffic import StoredFlights, StoredRegulations, StoredWeather
from sectorcast.services.stored_traffic import get_stored_flights, get_stored_regulations, get_stored_weather
from sectorcast.utils.units import to_datetime

router = APIRouter(tags=["Traffic picture"])


@router.get("/flights", **build_openapi_metadata(StoredFlights))
@declare_access(READ_ACCESS)
def get_flights(
    services: ServicesDependency,
    as_of: str | None = None,
    start: str | None = None,
    end: str | None = None,
    id: str | None = None,
    callsign: str | None = None,
) -> Response:
    """The flights with an EOBT from `start` until `end`: by default, from a day before `as_of` to two days after.

    With `id`, a flight that was posted as JSON is found whatever its EOBT.
    """
    as_of_s = services.resolve_as_of_s(as_of)
    start_s = parse_optional_time_s(start, "start")
    end_s = parse_optional_time_s(end, "end")
    flights = get_stored_flights(services.traffic, as_of_s, start_s, end_s, id, callsign)
    return build_json_response(StoredFlights(to_datetime(as_of_s), msgspec.Raw(encode_flights_json(flights))))


@router.get("/regulations", **build_openapi_metadata(StoredRegulations))
@declare_access(READ_ACCESS)
def get_regulations(services: ServicesDependency, as_of: str | None = None) -> Response:
    """The last version of each regulation, unless it is cancelled or ended more than a week ago."""
    as_of_s = services.resolve_as_of_s(as_of)
    return build_json_response(
        StoredRegulations(to_datetime(as_of_s), get_stored_regulations(services.traffic, as_of_s))
    )


@router.get("/weather", **build_openapi_metadata(StoredWeather))
@declare_access(READ_ACCESS)
def get_weather(services: ServicesDependency, as_of: str | None = None, airport: str | None = None) -> Response:
    """The observations of the last twelve hours, and the forecasts for those and the next two days."""
    as_of_s = services.resolve_as_of_s(as_of)
    weather = get_stored_weather(services.traffic, as_of_s, airport)
    return build_json_response(StoredWeather(to_datetime(as_of_s), weather.to_dicts()))
