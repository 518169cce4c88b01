"""Authentication by API key. Without configured keys, only local programs and same-origin pages have access."""

import hashlib
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sectorcast.api.access import AccessTable
from sectorcast.api.error_handlers import build_problem_response
from sectorcast.settings import ALL_SCOPES, Settings, is_loopback


class AuthMiddleware:
    """Stores the caller's scopes in `request.state.scopes`."""

    def __init__(self, app: ASGIApp, settings: Settings, access_table: AccessTable) -> None:
        self._app = app
        self._access_table = access_table
        self._keys = [(_hash_key(key), scopes) for key, scopes in settings.scopes_by_key.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        required_scope = self._access_table.find_access(scope).policy.required_scope
        if self._keys:
            scopes = self._find_scopes(headers)
            error_response = _check_scopes(scopes, required_scope)
        else:
            scopes = ALL_SCOPES
            error_response = _check_origin(headers, is_public=required_scope is None)
        scope.setdefault("state", {})["scopes"] = scopes
        await (error_response or self._app)(scope, receive, send)

    def _find_scopes(self, headers: Headers) -> frozenset[str]:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        provided = _hash_key(token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", ""))
        # All digests have the same length and every key is compared, so the timing reveals nothing.
        return frozenset().union(*[scopes for digest, scopes in self._keys if hmac.compare_digest(digest, provided)])


def _hash_key(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _check_scopes(scopes: frozenset[str], required_scope: str | None) -> Response | None:
    if required_scope is None or required_scope in scopes:
        return None
    if scopes:
        return build_problem_response(403, "this API key has read scope, and the request needs write scope")
    detail = "send a valid API key as `Authorization: Bearer KEY`"
    return build_problem_response(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _check_origin(headers: Headers, is_public: bool) -> Response | None:
    host = headers.get("host", "localhost")
    origin = headers.get("origin")
    # DNS rebinding: a site can resolve its own name to 127.0.0.1, but the browser still sends that name as Host.
    if not is_loopback(_parse_host_name(host)):
        detail = f"without SECTORCAST_API_KEYS, Host must be localhost or 127.0.0.1, got {host[:100]!r}"
        return build_problem_response(403, detail, "Host")
    is_cross_origin = origin is not None and origin.partition("://")[2] != host
    # Images and scripts are fetched without an Origin header. Links to the public pages must still work.
    is_embedded = not is_public and headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if is_cross_origin or is_embedded:
        return build_problem_response(403, "cross-origin requests are not allowed", "Origin")
    return None


def _parse_host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
