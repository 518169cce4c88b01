"""Receiving and retracting flights, regulations, weather and raw messages. Each commits before it replies."""

from fastapi import APIRouter, Request, Response

from sectorcast.api.access import WRITE_ACCESS, declare_access
from sectorcast.api.dependencies import Body, ServicesDependency, build_json_response, parse_read_options
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.api.uploads import Uploads
from sectorcast.readers.common.compression import to_text
from sectorcast.schemas.files import StoredFileOptions
from sectorcast.schemas.traffic import (
    FlightUpdates,
    MessageOptions,
    MessageTexts,
    Receipt,
    RegulationUpdates,
    WeatherSelection,
    WeatherUpdates,
)
from sectorcast.services import deletions
from sectorcast.services.feeds import (
    store_flight_files,
    store_flights,
    store_messages,
    store_regulations,
    store_weather,
)
from sectorcast.services.inputs.decoding import JSON_START_PATTERN, convert_parameters, decode_json
from sectorcast.services.inputs.flight_decoding import decode_flights
from sectorcast.services.inputs.inline import decode_regulations, decode_weather_reports

router = APIRouter(tags=["Traffic picture"])
_FLIGHT = {"id": "TST1-0819", "callsign": "TST1", "adep": "EHAM", "ades": "LEBL", "eobt": "2026-08-19T12:00:00Z"}
_PERIOD = {"start": "2026-08-19T13:00:00Z", "end": "2026-08-19T15:00:00Z", "rate_per_hour": 24}
_REGULATION = {"id": "LEBLA19", "location": {"arrivals": "LEBL"}, "periods": [_PERIOD]}
_METAR = {"text": "LEBL 191130Z 20012KT 9999 FEW030 28/21 Q1015"}
_PLAN = "(FPL-TST2-IS-A320/M-S/C-EHAM1200-N0450F370 DCT 4800N00400E DCT-LEBL0150-DOF/260819)"


@router.post(
    "/flights",
    **build_openapi_metadata(
        Receipt,
        FlightUpdates,
        {"flights": [_FLIGHT]},
        "application/octet-stream",
        StoredFileOptions,
        accepts_multipart=True,
    ),
)
@declare_access(WRITE_ACCESS)
def post_flights(request: Request, body: Body, files: Uploads, services: ServicesDependency) -> Response:
    """Store new flights and updates. An update needs only the `id` and the changed fields.

    The body may instead be any files that `/read/flights` reads. The query parameters apply only to files.
    """
    if JSON_START_PATTERN.match(body):
        return build_json_response(store_flights(services, decode_flights(decode_json(body, FlightUpdates).flights)))
    options = parse_read_options(request, StoredFileOptions)
    return build_json_response(store_flight_files(services, files, options))


@router.post("/regulations", **build_openapi_metadata(Receipt, RegulationUpdates, {"regulations": [_REGULATION]}))
@declare_access(WRITE_ACCESS)
def post_regulations(body: Body, services: ServicesDependency) -> Response:
    """Store regulations. The version known last fully replaces the others with the same `id`."""
    regulations = decode_regulations(decode_json(body, RegulationUpdates).regulations)
    return build_json_response(store_regulations(services, regulations))


@router.post("/weather", **build_openapi_metadata(Receipt, WeatherUpdates, {"weather": [_METAR]}))
@declare_access(WRITE_ACCESS)
def post_weather(body: Body, services: ServicesDependency) -> Response:
    """Store METARs, TAFs or decoded values. Each period of a TAF counts as one stored item."""
    request = decode_json(body, WeatherUpdates)
    reports = decode_weather_reports(request.weather)
    return build_json_response(store_weather(services, reports, services.resolve_as_of_s(request.as_of)))


@router.post(
    "/messages", **build_openapi_metadata(Receipt, MessageTexts, {"messages": [_PLAN]}, "text/plain", MessageOptions)
)
@declare_access(WRITE_ACCESS)
def post_messages(request: Request, body: Body, services: ServicesDependency) -> Response:
    """Store flight-plan and slot messages, advisories, regulation lists, METARs and TAFs, in any mix."""
    options = convert_parameters(request.query_params, MessageOptions)
    if body.lstrip().startswith(b"{"):
        fields = decode_json(body, MessageTexts)
        messages = [fields.messages] if isinstance(fields.messages, str) else fields.messages
        text = "\n\n".join([*messages, fields.text])
        # An option in the body overrides the query string.
        options = MessageOptions(
            **{name: getattr(fields, name) or getattr(options, name) for name in options.__struct_fields__}
        )
    else:
        text = to_text(body) if body.strip() else ""
    return build_json_response(store_messages(services, text, options))


@router.delete("/flights/{id:path}", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_flight(id: str, services: ServicesDependency) -> None:
    """Retract a flight, with its updates and messages, from now on. A replay of an earlier time still has it."""
    deletions.delete_flight(services.traffic, id)


@router.delete("/regulations/{id:path}", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_regulation(id: str, services: ServicesDependency) -> None:
    """Retract a regulation from now on. A replay of an earlier time still has it."""
    deletions.delete_regulation(services.traffic, id)


@router.delete("/weather", status_code=204, **build_openapi_metadata(query=WeatherSelection))
@declare_access(WRITE_ACCESS)
def delete_weather(request: Request, services: ServicesDependency) -> None:
    """Retract from now on the reports observed, issued or starting at `time`, or from `start` until `end`."""
    deletions.delete_weather(services.traffic, convert_parameters(request.query_params, WeatherSelection))
