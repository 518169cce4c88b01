"""What the route handlers share. Bodies go through msgspec, which decodes them several times faster than pydantic."""

import gzip
import io
import zlib
from typing import Annotated, Any

import msgspec
from fastapi import Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from sectorcast.schemas.common import TrafficRequest
from sectorcast.schemas.files import ReadOptions
from sectorcast.services.container import ServiceContainer
from sectorcast.services.inputs.decoding import MalformedError, convert_parameters
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.utils.errors import TooLargeError
from sectorcast.utils.units import parse_time_s

_UTF8_BOM = b"\xef\xbb\xbf"


async def _get_services(request: Request) -> ServiceContainer:
    return request.app.state.service


async def _get_body(request: Request) -> bytes:
    # `BodyBufferMiddleware` has already read it.
    body = request.state.body
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding in ("gzip", "x-gzip"):
        body = await run_in_threadpool(decompress_gzip, body, request.app.state.service.settings.max_body_mb)
    elif encoding != "identity":
        raise HTTPException(415, f"Content-Encoding must be gzip, got {encoding[:40]!r}", {"Accept-Encoding": "gzip"})
    return body.removeprefix(_UTF8_BOM)


ServicesDependency = Annotated[ServiceContainer, Depends(_get_services)]
Body = Annotated[bytes, Depends(_get_body)]


def decompress_gzip(body: bytes, limit_mb: int) -> bytes:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit_mb * 2**20 + 1)
    except OSError, EOFError, zlib.error:
        raise MalformedError("the body is not gzip, or is truncated", "Content-Encoding") from None
    if len(content) > limit_mb * 2**20:
        raise TooLargeError(f"the body is larger than {limit_mb} MB after decompression")
    return content


def open_inputs(services: ServiceContainer, request: TrafficRequest) -> tuple[TrafficSource, InlineInputs]:
    """The traffic source that `request` selects, and its decoded inline inputs."""
    return services.open_source(request.as_of, request.demo, request.use_stored), InlineInputs.from_request(request)


def parse_read_options[Options: ReadOptions](request: Request, options_type: type[Options]) -> Options:
    """The query parameters, of which `column` may repeat."""
    return convert_parameters({**request.query_params, "column": request.query_params.getlist("column")}, options_type)


def parse_optional_time_s(text: str | None, field: str) -> float | None:
    return None if text is None else parse_time_s(text, field)


def build_json_response(value: Any) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
