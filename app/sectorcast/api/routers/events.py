"""Server-sent events."""

from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from sectorcast.api.access import UNQUEUED_READ_ACCESS, declare_access
from sectorcast.api.event_streams import MEDIA_TYPE, EventStreams
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.schemas.events import EventOptions
from sectorcast.services.inputs.decoding import convert_parameters

router = APIRouter(tags=["Traffic picture"])


@router.get("/events", **build_openapi_metadata(query=EventOptions, reply_media_type=MEDIA_TYPE))
@declare_access(UNQUEUED_READ_ACCESS)
async def stream_events(request: Request, last_event_id: Annotated[str | None, Header()] = None) -> Response:
    """An event when a hotspot or a regulation appears, changes or clears. A new stream starts with the current ones."""
    streams: EventStreams = request.app.state.event_streams
    return await streams.open_stream(convert_parameters(request.query_params, EventOptions), last_event_id)
