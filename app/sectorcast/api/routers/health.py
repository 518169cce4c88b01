"""Health checks and metrics. They never queue behind other requests."""

import asyncio

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from sectorcast.api.access import PUBLIC_ACCESS, UNQUEUED_READ_ACCESS, declare_access
from sectorcast.api.dependencies import ServicesDependency, build_json_response
from sectorcast.api.error_handlers import build_unavailable_response
from sectorcast.api.metrics import render_metrics
from sectorcast.api.openapi import build_openapi_metadata

router = APIRouter(tags=["Health"])


@router.get("/health/live", name="live", **build_openapi_metadata(dict[str, str]))
@declare_access(PUBLIC_ACCESS)
async def check_liveness() -> Response:
    return build_json_response({"status": "live"})


@router.get("/health/ready", name="ready", **build_openapi_metadata(dict[str, str]))
@declare_access(PUBLIC_ACCESS)
async def check_readiness(services: ServicesDependency) -> Response:
    """200 once the warm-up has finished, for as long as the database responds and the disks have space."""
    if not services.ready.is_set():
        return build_unavailable_response("the warm-up has not finished")
    # In asyncio's thread pool, so that checks blocked on the database do not exhaust the pool that serves requests.
    await asyncio.to_thread(services.ping_database)
    await asyncio.to_thread(services.check_disk_space)
    return build_json_response({"status": "ready"})


@router.get("/metrics", name="metrics", **build_openapi_metadata(reply_media_type="text/plain"))
@declare_access(UNQUEUED_READ_ACCESS)
def get_metrics(services: ServicesDependency) -> Response:
    """In the Prometheus text format, summed over the workers of this host."""
    return Response(render_metrics(services.models), media_type=CONTENT_TYPE_PLAIN_0_0_4)
