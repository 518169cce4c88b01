"""Equal polls share one computation, within a worker and across workers, and carry an `ETag`.

Polls are equal if their path, query and body are, and nothing was written between them. The state version is read from
the database for every poll, so no reply lacks a write that was acknowledged before the poll was sent.
"""

import asyncio
import time
from concurrent.futures import Future
from importlib.metadata import version

import msgspec
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sectorcast.api.access import AccessTable
from sectorcast.api.error_handlers import build_outage_response
from sectorcast.api.metrics import POLLS
from sectorcast.services.container import ServiceContainer
from sectorcast.services.inputs.decoding import DECODING_ERRORS, get_decoder
from sectorcast.storage.database import TRANSIENT_DATABASE_ERRORS
from sectorcast.storage.state_version import get_state_version
from sectorcast.utils.cache import build_cache_key
from sectorcast.utils.memory_cache import CacheRegion

# Polls without `as_of` are equal only within one such interval. It divides a bin, so no reply outlives its first bin.
LIVE_INTERVAL_S = 5
MAX_POLL_BYTES = 64 * 2**10
# The part of `cache_mb` for replies. A larger reply is shared only with concurrent polls of the same worker.
REPLY_CACHE_SHARE = 1 / 32


class _PollFields(msgspec.Struct):
    as_of: str | None = None
    keep: bool = False
    # Only null or an empty array decodes: a request that brings its own flights is not a poll.
    flights: tuple[()] | None = None


class PollSharingMiddleware:
    """A poll that waits for another's reply holds neither a permit nor a thread."""

    def __init__(self, app: ASGIApp, services: ServiceContainer, access_table: AccessTable) -> None:
        self._app = app
        self._database = services.database
        self._access_table = access_table
        self._release = version("sectorcast"), [bundle.version for bundle in services.models.bundled.values()]
        self._max_cached_bytes = int(services.settings.cache_mb * 2**20 * REPLY_CACHE_SHARE)
        self._replies: CacheRegion[bytes] = CacheRegion(max_bytes=self._max_cached_bytes)
        # By key, the replies being computed. The result is None if the computation fails.
        self._pending: dict[str, Future[bytes | None]] = {}
        self._redis = None
        if redis_url := services.settings.redis_url:
            from sectorcast.utils.redis_replies import RedisReplies

            self._redis = RedisReplies(redis_url.get_secret_value())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._access_table.find_access(scope).policy.is_poll:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        fields = _decode_poll(scope["state"]["body"], headers)
        if fields is None:
            return await self._app(scope, receive, send)
        try:
            key = await self._build_key(scope, is_live=fields.as_of is None)
        except TRANSIENT_DATABASE_ERRORS as error:
            return await build_outage_response(error)(scope, receive, send)
        tag = f'"{key.rpartition(":")[2]}"'
        # Weak, because a reply that is computed again may differ in its `as_of`.
        etag_header = {"ETag": f"W/{tag}"}
        if tag in headers.get("if-none-match", ""):
            POLLS.labels("not_modified").inc()
            return await Response(status_code=304, headers=etag_header)(scope, receive, send)
        if (reply := await self._get_reply(key, scope, receive, send)) is not None:
            await Response(reply, headers=etag_header, media_type="application/json")(scope, receive, send)

    async def _build_key(self, scope: Scope, is_live: bool) -> str:
        # In asyncio's thread pool, so that polls blocked on the database do not exhaust the pool that serves requests.
        state_version = await asyncio.to_thread(get_state_version, self._database)
        live_interval = max(time.time(), state_version / 1000) // LIVE_INTERVAL_S if is_live else None
        request = scope["path"], scope["query_string"], scope["state"]["body"]
        return build_cache_key("reply", 1, self._release, state_version, live_interval, request)

    async def _get_reply(self, key: str, scope: Scope, receive: Receive, send: Send) -> bytes | None:
        """Return the body of a successful reply, or None after an error response has been sent."""
        future: Future[bytes | None] = Future()
        reply = self._replies.get(key)
        while reply is None and (pending := self._pending.setdefault(key, future)) is not future:
            reply = await asyncio.shield(asyncio.wrap_future(pending))
        if reply is not None:
            POLLS.labels("shared").inc()
            return reply
        try:
            reply = await self._load_or_compute_reply(key, scope, receive, send)
            if reply is not None:
                self._replies.put(key, reply)
            return reply
        finally:
            del self._pending[key]
            future.set_result(reply)

    async def _load_or_compute_reply(self, key: str, scope: Scope, receive: Receive, send: Send) -> bytes | None:
        if self._redis is None:
            return await self._compute_reply(scope, receive, send)
        reply = await self._redis.get_or_lease(key)
        if reply is not None:
            POLLS.labels("shared").inc()
            return reply
        try:
            reply = await self._compute_reply(scope, receive, send)
            return reply
        finally:
            await self._redis.release(key, reply if reply and len(reply) <= self._max_cached_bytes else None)

    async def _compute_reply(self, scope: Scope, receive: Receive, send: Send) -> bytes | None:
        chunks: list[bytes] = []
        status = 0

        async def capture_success(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if status == 200:
                chunks.append(message.get("body", b""))
            else:
                await send(message)

        POLLS.labels("computed").inc()
        await self._app(scope, receive, capture_success)
        return b"".join(chunks) if status == 200 else None


def _decode_poll(body: bytes, headers: Headers) -> _PollFields | None:
    """Return None for a request that must be computed by itself."""
    if len(body) > MAX_POLL_BYTES or "content-encoding" in headers or "no-cache" in headers.get("cache-control", ""):
        return None
    try:
        fields: _PollFields = get_decoder(_PollFields).decode(body)
    except DECODING_ERRORS:
        return None
    return None if fields.keep else fields
