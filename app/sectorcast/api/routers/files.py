"""Converting uploaded files to the fields of a request. Nothing is stored."""

import time
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from sectorcast.api.access import READ_ACCESS, declare_access
from sectorcast.api.dependencies import ServicesDependency, build_json_response, parse_read_options
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.api.routers.airspaces import EXAMPLE_AIRSPACE
from sectorcast.api.uploads import Uploads
from sectorcast.formatters.views import to_file_flights
from sectorcast.schemas.airspaces import FileSectors
from sectorcast.schemas.files import FileFlights, FileOptions, SectorOptions
from sectorcast.services.file_import import import_flight_files
from sectorcast.services.inputs.decoding import convert_parameters
from sectorcast.services.sector_import import import_sector_files
from sectorcast.services.views.sector_outlines import get_sector_outlines

router = APIRouter(prefix="/read", tags=["Views"])


@router.post(
    "/sectors",
    **build_openapi_metadata(
        FileSectors, dict[str, Any], EXAMPLE_AIRSPACE, query=SectorOptions, accepts_multipart=True
    ),
)
@declare_access(READ_ACCESS)
def read_sectors(request: Request, files: Uploads, services: ServicesDependency) -> Response:
    """The outlines and the GeoJSON of sectors given as GeoJSON, a shapefile, a GeoPackage, KML or NEST files."""
    options = convert_parameters(request.query_params, SectorOptions)
    imported = import_sector_files(files, options, services.settings.max_body_mb)
    outlines = msgspec.structs.asdict(get_sector_outlines(imported.airspace))
    return build_json_response(
        FileSectors(
            **outlines, properties=imported.property_names, notes=imported.notes, geojson=msgspec.Raw(imported.content)
        )
    )


@router.post(
    "/flights",
    **build_openapi_metadata(
        FileFlights, file_media_type="application/octet-stream", query=FileOptions, accepts_multipart=True
    ),
)
@declare_access(READ_ACCESS)
def read_flight_file(request: Request, files: Uploads, services: ServicesDependency) -> Response:
    """The flights of one or more files in any supported format, each of which may be compressed."""
    options = parse_read_options(request, FileOptions)
    imported = import_flight_files(files, options, float(int(time.time())), services.settings.max_body_mb)
    return build_json_response(to_file_flights(imported))
