"""Assigning an id to each request, and recording the request in the log and the metrics."""

import logging
import re
import secrets
import time
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sectorcast.api.access import AccessTable
from sectorcast.api.error_handlers import build_problem_response
from sectorcast.api.logging_config import current_request_id
from sectorcast.api.metrics import REQUEST_SECONDS, REQUESTS

_VALID_REQUEST_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_KNOWN_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})
_MONITORING_PREFIXES = ("/health/", "/metrics")

log = logging.getLogger("sectorcast.requests")


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp, access_table: AccessTable) -> None:
        self._app = app
        self._access_table = access_table

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_s = time.perf_counter()
        status = 0
        provided_id = Headers(scope=scope).get("x-request-id", "")
        request_id = provided_id if _VALID_REQUEST_ID.fullmatch(provided_id) else secrets.token_hex(8)
        extra_headers = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *extra_headers]
            await send(message)

        token = current_request_id.set(request_id)
        try:
            await self._app(scope, receive, send_with_headers)
        except Exception:
            log.exception("The request failed")
            if not status:
                detail = f"internal error; the service's log has the cause under request id {request_id}"
                await build_problem_response(500, detail)(scope, receive, send_with_headers)
        finally:
            self._record_request(scope, status, time.perf_counter() - start_s)
            current_request_id.reset(token)

    def _record_request(self, scope: Scope, status: int, duration_s: float) -> None:
        method = scope["method"] if scope["method"] in _KNOWN_METHODS else "other"
        # A request that the middleware refused never reached the router.
        route = getattr(scope.get("route"), "path", None) or self._access_table.find_access(scope).path or "other"
        REQUESTS.labels(method, route, status).inc()
        REQUEST_SECONDS.labels(method, route).observe(duration_s)
        # Percent-encoded to prevent log injection. Headers, query strings and bodies are never logged.
        path = quote(scope["path"][:200], errors="replace")
        duration_ms = round(duration_s * 1000, 1)
        fields = {"method": method, "path": path, "status": status, "duration_ms": duration_ms}
        level = logging.DEBUG if path.startswith(_MONITORING_PREFIXES) else logging.INFO
        log.log(level, "%s %s %s in %s ms", method, path, status, duration_ms, extra=fields)
