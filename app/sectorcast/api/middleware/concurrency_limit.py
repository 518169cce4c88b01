"""Limits on concurrent requests. A request over a limit gets 503, so the others stay fast."""

import asyncio
import threading
import time

import anyio
from anyio.lowlevel import RunVar
from starlette.types import ASGIApp, Receive, Scope, Send

from sectorcast.api.access import AccessTable
from sectorcast.api.error_handlers import build_cancelled_response, build_unavailable_response
from sectorcast.api.metrics import WAIT_SECONDS
from sectorcast.settings import ALL_SCOPES, READ, Settings
from sectorcast.utils.cancellation import cancel_event

QUEUE_TIMEOUT_S = 30.0


class ConcurrencyLimitMiddleware:
    """A read whose client disconnects leaves the queue, or stops at its next `raise_if_cancelled`. A write goes on."""

    def __init__(self, app: ASGIApp, settings: Settings, access_table: AccessTable) -> None:
        self._app = app
        self._settings = settings
        self._access_table = access_table
        self._semaphores = RunVar[dict[str, anyio.Semaphore]]("semaphores")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        policy = self._access_table.find_access(scope).policy
        if policy.required_scope is None or not policy.is_queued:
            return await self._app(scope, receive, send)
        disconnected = threading.Event()
        queue_scope = anyio.move_on_after(QUEUE_TIMEOUT_S)

        async def cancel_on_disconnect() -> None:
            # The body has been read, so the next message is the disconnect.
            if (await receive())["type"] == "http.disconnect":
                disconnected.set()
                queue_scope.cancel()

        watcher = asyncio.create_task(cancel_on_disconnect()) if policy.required_scope == READ else None
        semaphore = self._get_semaphore(policy.required_scope)
        try:
            if await self._acquire_permit(semaphore, policy.required_scope, queue_scope):
                try:
                    with cancel_event.set(disconnected):
                        await self._app(scope, receive, send)
                finally:
                    semaphore.release()
            elif disconnected.is_set():
                await build_cancelled_response()(scope, receive, send)
            else:
                await build_unavailable_response("the service is busy")(scope, receive, send)
        finally:
            if watcher:
                watcher.cancel()

    def _get_semaphore(self, request_class: str) -> anyio.Semaphore:
        if self._semaphores.get(None) is None:
            permit_count = self._settings.max_running_requests
            self._semaphores.set({name: anyio.Semaphore(permit_count, fast_acquire=True) for name in ALL_SCOPES})
        return self._semaphores.get()[request_class]

    async def _acquire_permit(
        self, semaphore: anyio.Semaphore, request_class: str, queue_scope: anyio.CancelScope
    ) -> bool:
        start_s = time.perf_counter()
        if semaphore.value or semaphore.statistics().tasks_waiting < self._settings.max_waiting_requests:
            with queue_scope:
                await semaphore.acquire()
                WAIT_SECONDS.labels(request_class).observe(time.perf_counter() - start_s)
                return True
        return False
