"""Storing and reading airport capacities, charging zones and unit rates."""

from typing import Any

import msgspec
import polars as pl
from fastapi import APIRouter, Response

from sectorcast.api.access import READ_ACCESS, WRITE_ACCESS, declare_access
from sectorcast.api.dependencies import Body, ServicesDependency, build_json_response
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.api.routers.airspaces import EXAMPLE_AIRSPACE
from sectorcast.domain.airport_capacities import AirportCapacity
from sectorcast.domain.charging import RATE_SCHEMA
from sectorcast.readers.sector_files.nest_volumes import read_charging_zones
from sectorcast.readers.unit_rates import read_unit_rates
from sectorcast.schemas.reference import ChargingZoneFiles, Stored, UnitRates
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.services.reference_data import (
    add_unit_rates,
    read_stored_table,
    store_airport_capacities,
    store_charging_zones,
)
from sectorcast.storage.reference import SINGLETON_NAME

router = APIRouter(tags=["Reference data"])
_CAPACITIES = {"airports": [{"airport": "EGLL", "arrivals_per_hour": 44, "departures_per_hour": 46}]}
_RATES = {"rates": [{"zone": "NORTH", "start": "2026-08-01T00:00:00Z", "end": "2026-09-01T00:00:00Z", "eur": 80}]}


# Not in `schemas`, because `AirportCapacity` validates its code against the airport database.
class AirportCapacities(msgspec.Struct, forbid_unknown_fields=True):
    airports: list[AirportCapacity]


@router.put("/airport-capacities", **build_openapi_metadata(Stored, AirportCapacities, _CAPACITIES))
@declare_access(WRITE_ACCESS)
def put_airport_capacities(body: Body, services: ServicesDependency) -> Response:
    """Replace the declared capacities of all airports."""
    capacities = decode_json(body, AirportCapacities).airports
    return build_json_response(store_airport_capacities(services.reference, capacities))


@router.get("/airport-capacities", **build_openapi_metadata(AirportCapacities))
@declare_access(READ_ACCESS)
def get_airport_capacities(services: ServicesDependency) -> Response:
    return build_json_response({"airports": read_stored_table(services.reference.airport_capacities).to_dicts()})


@router.delete("/airport-capacities", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_airport_capacities(services: ServicesDependency) -> None:
    services.reference.airport_capacities.delete(SINGLETON_NAME)


@router.put("/charging-zones", **build_openapi_metadata(Stored, dict[str, Any], EXAMPLE_AIRSPACE, "text/plain"))
@declare_access(WRITE_ACCESS)
def put_charging_zones(body: Body, services: ServicesDependency) -> Response:
    """Replace the zones: GeoJSON as for an airspace, an `.are` file, or `{"are": text, "sls": text}`."""
    return build_json_response(store_charging_zones(services.reference, _decode_charging_zones(body)))


@router.get("/charging-zones", **build_openapi_metadata(dict[str, Any]))
@declare_access(READ_ACCESS)
def get_charging_zones(services: ServicesDependency) -> Response:
    return Response(services.reference.charging_zones.get_content(SINGLETON_NAME), media_type="application/json")


@router.delete("/charging-zones", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_charging_zones(services: ServicesDependency) -> None:
    services.reference.charging_zones.delete(SINGLETON_NAME)


@router.put("/unit-rates", **build_openapi_metadata(Stored, UnitRates, _RATES, "text/plain"))
@declare_access(WRITE_ACCESS)
def put_unit_rates(body: Body, services: ServicesDependency) -> Response:
    """Add rates, as JSON or as a `.ur` file. A rate replaces the stored one with the same zone and start."""
    if _is_json(body):
        rates = pl.DataFrame(
            map(msgspec.structs.astuple, decode_json(body, UnitRates).rates), RATE_SCHEMA, orient="row"
        )
    else:
        rates = read_unit_rates(body)
    return build_json_response(add_unit_rates(services.reference, rates))


@router.get("/unit-rates", **build_openapi_metadata(UnitRates))
@declare_access(READ_ACCESS)
def get_unit_rates(services: ServicesDependency) -> Response:
    return build_json_response({"rates": read_stored_table(services.reference.unit_rates).to_dicts()})


@router.delete("/unit-rates", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_unit_rates(services: ServicesDependency) -> None:
    services.reference.unit_rates.delete(SINGLETON_NAME)


def _decode_charging_zones(body: bytes) -> dict[str, Any]:
    if not _is_json(body):
        return read_charging_zones(body)
    files = decode_json(body, ChargingZoneFiles)
    if files.are is None:
        return decode_json(body, dict[str, Any])
    return read_charging_zones(files.are.encode(), files.sls.encode() if files.sls else None)


def _is_json(body: bytes) -> bool:
    return body.lstrip().startswith((b"{", b"["))
