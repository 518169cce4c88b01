"""Storing and reading airspaces."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Path, Request, Response

from sectorcast.api.access import READ_ACCESS, WRITE_ACCESS, declare_access
from sectorcast.api.dependencies import (
    Body,
    ServicesDependency,
    build_json_response,
    parse_optional_time_s,
)
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.api.uploads import Uploads
from sectorcast.schemas.airspaces import AirspaceList, AirspaceSummary, SectorOutlines
from sectorcast.schemas.files import SectorOptions
from sectorcast.schemas.plans import PlanStored, SectorPlan
from sectorcast.services.inputs.decoding import convert_parameters
from sectorcast.services.inputs.demo_source import get_demo_day
from sectorcast.services.plans import store_plan
from sectorcast.services.reference_data import list_stored_airspaces, store_airspace, summarize_airspace
from sectorcast.services.sector_import import import_sector_files
from sectorcast.services.views.sector_outlines import get_sector_outlines
from sectorcast.utils.errors import NotFoundError
from sectorcast.utils.units import DAY_S

router = APIRouter(prefix="/airspaces", tags=["Reference data"])
AirspaceName = Annotated[str, Path(pattern=r"^[\w][\w .+-]{0,99}$")]
EXAMPLE_AIRSPACE = {
    "type": "FeatureCollection",
    "features": [
        {
            "type": "Feature",
            "properties": {"id": "NORTH", "floor_fl": 245, "ceiling_fl": 660, "capacity_per_hour": 40},
            "geometry": {"type": "Polygon", "coordinates": [[[0, 46], [4, 46], [4, 48], [0, 48], [0, 46]]]},
        }
    ],
}
EXAMPLE_PLAN = {
    "configurations": {"day": ["NORTH"]},
    "schedule": [{"start": "2026-08-19T05:00:00Z", "end": "2026-08-19T22:00:00Z", "configuration": "day"}],
    "limits": [
        {"sector": "NORTH", "start": "2026-08-19T12:00:00Z", "end": "2026-08-19T14:00:00Z", "capacity_per_hour": 30}
    ],
}


@router.put(
    "/{name}",
    **build_openapi_metadata(
        AirspaceSummary, dict[str, Any], EXAMPLE_AIRSPACE, query=SectorOptions, accepts_multipart=True
    ),
)
@declare_access(WRITE_ACCESS)
def put_airspace(name: AirspaceName, request: Request, files: Uploads, services: ServicesDependency) -> Response:
    """Store sectors, as GeoJSON or as any files that `/read/sectors` reads, replacing any airspace of the same name."""
    options = convert_parameters(request.query_params, SectorOptions)
    imported = import_sector_files(files, options, services.settings.max_body_mb)
    summary = store_airspace(services.reference, name, imported.airspace, imported.content)
    return build_json_response(msgspec.structs.replace(summary, notes=imported.notes))


@router.get("", **build_openapi_metadata(AirspaceList))
@declare_access(READ_ACCESS)
def list_airspaces(services: ServicesDependency, demo: bool = False) -> Response:
    if demo:
        airspaces = get_demo_day().reference.airspaces
        return build_json_response(
            AirspaceList([summarize_airspace(name, airspace, has_plan=True) for name, airspace in airspaces.items()])
        )
    return build_json_response(AirspaceList(list_stored_airspaces(services.reference)))


@router.get("/{name}", **build_openapi_metadata(dict[str, Any]))
@declare_access(READ_ACCESS)
def get_airspace(name: AirspaceName, services: ServicesDependency, demo: bool = False) -> Response:
    """The GeoJSON as it was stored."""
    if demo:
        world, reference = get_demo_day()
        # Raises NotFoundError for any name but the demo's.
        reference.get_airspace(name)
        return build_json_response(world.airspace_geojson)
    return Response(services.reference.airspaces.get_content(name), media_type="application/json")


@router.get("/{name}/outlines", **build_openapi_metadata(SectorOutlines))
@declare_access(READ_ACCESS)
def get_outlines(name: AirspaceName, services: ServicesDependency, demo: bool = False) -> Response:
    """Each sector as it was parsed: its outline, levels, limits and neighbours."""
    reference = get_demo_day().reference if demo else services.reference.get_reference_data()
    return build_json_response(get_sector_outlines(reference.get_airspace(name)))


@router.delete("/{name}", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_airspace(name: AirspaceName, services: ServicesDependency) -> None:
    """Delete the airspace and its plan."""
    services.reference.airspaces.delete(name)
    with suppress(NotFoundError):
        services.reference.plans.delete(name)


@router.put("/{name}/plan", **build_openapi_metadata(PlanStored, SectorPlan, EXAMPLE_PLAN, "application/xml"))
@declare_access(WRITE_ACCESS)
def put_plan(name: AirspaceName, body: Body, services: ServicesDependency) -> Response:
    """Replace the airspace's sector plan. The Network Manager's OTMV plan, as XML, adds its limits to the plan."""
    return build_json_response(store_plan(services.reference, name, body))


@router.get("/{name}/plan", **build_openapi_metadata(SectorPlan))
@declare_access(READ_ACCESS)
def get_plan(
    name: AirspaceName, services: ServicesDependency, demo: bool = False, as_of: str | None = None
) -> Response:
    """The configurations, opening schedule and limits. `as_of` selects the demo's day."""
    if demo:
        as_of_s = parse_optional_time_s(as_of, "as_of")
        reference = get_demo_day(as_of_s and as_of_s // DAY_S).reference
        # Raises NotFoundError for any name but the demo's.
        reference.get_airspace(name)
        return build_json_response(reference.plans[name])
    return Response(services.reference.plans.get_content(name), media_type="application/json")


@router.delete("/{name}/plan", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_plan(name: AirspaceName, services: ServicesDependency) -> None:
    services.reference.plans.delete(name)
