"""Storing and reading the fixes and airways with which field 15 is expanded."""

from fastapi import APIRouter, Response

from sectorcast.api.access import READ_ACCESS, WRITE_ACCESS, declare_access
from sectorcast.api.dependencies import Body, ServicesDependency, build_json_response
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.schemas.reference import NavdataStored
from sectorcast.services.reference_data import get_navdata_table, store_navdata
from sectorcast.storage.reference import SINGLETON_NAME

router = APIRouter(prefix="/navdata", tags=["Reference data"])
_EXAMPLE = "name,lat,lon,airway,sequence\nAAAAA,50,4,UZ1,1\nBBBBB,47,3,UZ1,2\nCCCCC,44,2.5,,\n"


@router.put("", **build_openapi_metadata(NavdataStored, example=_EXAMPLE, file_media_type="text/csv"))
@declare_access(WRITE_ACCESS)
def put_navdata(body: Body, services: ServicesDependency) -> Response:
    """Replace all fixes and airways with a CSV table. Routes that are already stored are not expanded again."""
    return build_json_response(store_navdata(services.reference, body))


@router.get("", **build_openapi_metadata(reply_media_type="text/csv"))
@declare_access(READ_ACCESS)
def get_navdata(services: ServicesDependency) -> Response:
    """The valid rows, as CSV that can be stored again."""
    return Response(get_navdata_table(services.reference).write_csv(), media_type="text/csv")


@router.delete("", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def delete_navdata(services: ServicesDependency) -> None:
    services.reference.navdata.delete(SINGLETON_NAME)
