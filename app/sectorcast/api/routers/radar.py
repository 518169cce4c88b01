"""Receiving and retracting radar."""

from fastapi import APIRouter, Request, Response

from sectorcast.api.access import WRITE_ACCESS, declare_access
from sectorcast.api.dependencies import Body, ServicesDependency, build_json_response
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.readers.radar import read_radar
from sectorcast.readers.radar.scaling import RadarHints
from sectorcast.schemas.radar import InlineRadar, RadarStored
from sectorcast.schemas.traffic import TimeSelection
from sectorcast.services import deletions
from sectorcast.services.feeds import store_radar
from sectorcast.services.inputs.decoding import convert_parameters, decode_json
from sectorcast.services.inputs.inline import decode_radar_frames

router = APIRouter(tags=["Traffic picture"])
_EXAMPLE = {"radar": [{"time": "2026-08-19T11:00:00Z", "bbox": [0, 46, 4, 48], "dbz": [[None, 0], [45, 20]]}]}


@router.post(
    "/radar", **build_openapi_metadata(RadarStored, InlineRadar, _EXAMPLE, "application/octet-stream", RadarHints)
)
@declare_access(WRITE_ACCESS)
def post_radar(request: Request, body: Body, services: ServicesDependency) -> Response:
    """Store an ODIM HDF5, CF NetCDF, GeoTIFF or MRMS GRIB2 file sent as the body, or frames as JSON.

    The query parameters supply metadata that a file lacks.
    """
    if body.lstrip().startswith(b"{"):
        decoded = decode_radar_frames(decode_json(body, InlineRadar).radar)
        return build_json_response(RadarStored(store_radar(services, decoded.items), decoded.rejected))
    frames = read_radar(body, convert_parameters(request.query_params, RadarHints))
    return build_json_response(RadarStored(store_radar(services, frames), []))


@router.delete("/radar", status_code=204, **build_openapi_metadata(query=TimeSelection))
@declare_access(WRITE_ACCESS)
def delete_radar(request: Request, services: ServicesDependency) -> None:
    """Retract from now on the frames valid at `time`, or from `start` until `end`. An earlier replay still has them."""
    deletions.delete_radar(services.traffic, convert_parameters(request.query_params, TimeSelection))
