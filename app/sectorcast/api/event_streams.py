"""A worker's open streams of server-sent events."""

import logging
import math
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from types import FrameType
from typing import Any

import anyio
from anyio.lowlevel import RunVar
from starlette.responses import Response, StreamingResponse

from sectorcast.api.error_handlers import build_unavailable_response
from sectorcast.schemas.events import EventOptions
from sectorcast.services.container import ServiceContainer
from sectorcast.services.events import StreamEvent, read_events, validate_event_options
from sectorcast.storage.database import TRANSIENT_DATABASE_ERRORS, get_driver_message
from sectorcast.utils.errors import InputError

MEDIA_TYPE = "text/event-stream"
MAX_STREAMS = 200
POLL_INTERVAL_S = 0.5
# Shorter than the idle timeout of common proxies.
KEEP_ALIVE_INTERVAL_S = 15
# The threads, and so the forecasts and database connections, that all streams together may use.
_THREAD_COUNT = 2
# The second header stops nginx from buffering the stream.
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}

log = logging.getLogger(__name__)


class EventStreams:
    def __init__(self, services: ServiceContainer) -> None:
        self._services = services
        self._stream_count = 0
        self._is_closing = False
        self._limiter = RunVar[anyio.CapacityLimiter]("event_limiter")

    def close_on_shutdown_signal(self) -> None:
        """Uvicorn waits for open responses before it tells the application to stop, so chain its signal handlers."""

        def handle_signal(previous_handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
            self._is_closing = True
            previous_handler(number, frame)

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, partial(handle_signal, handler))

    async def open_stream(self, options: EventOptions, last_id: str | None) -> Response:
        await self._run_in_thread(validate_event_options, options)
        # Read before the response starts, so that a failure has a status, and later writes are seen as changes.
        events, next_id = await self._run_in_thread(read_events, options, last_id)
        if self._stream_count >= MAX_STREAMS:
            return build_unavailable_response(f"this worker already has {MAX_STREAMS} event streams", 10)
        return StreamingResponse(self._iter_chunks(options, events, next_id), headers=_HEADERS, media_type=MEDIA_TYPE)

    async def _iter_chunks(
        self, options: EventOptions, events: list[StreamEvent], next_id: str
    ) -> AsyncIterator[bytes]:
        end_s = time.monotonic() + (math.inf if options.duration_s is None else options.duration_s)
        keep_alive_s = -math.inf
        self._stream_count += 1
        try:
            while True:
                if events or time.monotonic() >= keep_alive_s:
                    yield b"".join(map(_format_event, events)) or b": keep-alive\n\n"
                    keep_alive_s = time.monotonic() + KEEP_ALIVE_INTERVAL_S
                if self._is_closing or time.monotonic() >= end_s:
                    return
                await anyio.sleep(POLL_INTERVAL_S)
                events, next_id = await self._run_in_thread(read_events, options, next_id)
        except (InputError, *TRANSIENT_DATABASE_ERRORS) as error:
            # The client reconnects, and then gets the error with its status.
            log.warning("An event stream is closed: %s", get_driver_message(error))
        finally:
            self._stream_count -= 1

    async def _run_in_thread[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        if self._limiter.get(None) is None:
            self._limiter.set(anyio.CapacityLimiter(_THREAD_COUNT))
        return await anyio.to_thread.run_sync(function, self._services, *arguments, limiter=self._limiter.get())


def _format_event(event: StreamEvent) -> bytes:
    """JSON escapes line breaks, so the data is always one line."""
    id_line = f"id: {event.id}\n" if event.id else ""
    return f"{id_line}event: {event.kind}\ndata: ".encode() + event.content + b"\n\n"
