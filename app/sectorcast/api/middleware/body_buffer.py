"""Reading request bodies within limits on their size and on the time between chunks."""

from dataclasses import dataclass

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sectorcast.api.access import AccessTable
from sectorcast.api.error_handlers import build_problem_response, build_unavailable_response
from sectorcast.settings import Settings

# The longest interval between two chunks of a body.
BODY_READ_TIMEOUT_S = 30.0
# The total size of the bodies that a worker buffers, as a multiple of `max_body_mb`.
MAX_BUFFERED_BODIES = 4


@dataclass
class _Upload:
    size_bytes: int = 0


class BodyBufferMiddleware:
    """Reads the body into `request.state.body` before a permit is acquired, so that a slow sender holds none."""

    def __init__(self, app: ASGIApp, settings: Settings, access_table: AccessTable) -> None:
        self._app = app
        self._settings = settings
        self._access_table = access_table
        self._buffered_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._access_table.find_access(scope).policy.is_queued:
            return await self._app(scope, receive, send)
        upload = _Upload()
        try:
            error_response = await self._read_body(Request(scope, receive), upload)
            await (error_response or self._app)(scope, receive, send)
        finally:
            self._buffered_bytes -= upload.size_bytes
            scope["state"].pop("body", None)

    async def _read_body(self, request: Request, upload: _Upload) -> Response | None:
        """Return an error response, or None on success."""
        limit_mb = self._settings.max_body_mb
        limit_bytes = limit_mb * 2**20
        if (declared_bytes := int(request.headers.get("content-length", 0))) > limit_bytes:
            return build_problem_response(413, f"the body is larger than {limit_mb} MB: {declared_bytes:,} bytes")
        chunks = []
        try:
            with anyio.fail_after(BODY_READ_TIMEOUT_S) as timeout_scope:
                async for chunk in request.stream():
                    timeout_scope.deadline = anyio.current_time() + BODY_READ_TIMEOUT_S
                    chunks.append(chunk)
                    upload.size_bytes += len(chunk)
                    self._buffered_bytes += len(chunk)
                    if upload.size_bytes > limit_bytes:
                        return build_problem_response(413, f"the body is larger than {limit_mb} MB")
                    if chunk and self._buffered_bytes > MAX_BUFFERED_BODIES * limit_bytes:
                        return build_unavailable_response("the service is busy with other large requests")
        except TimeoutError, ClientDisconnect:
            detail = f"the body is incomplete after {upload.size_bytes:,} bytes"
            return build_problem_response(408, detail, headers={"Connection": "close"})
        request.state.body = b"".join(chunks)
        return None
