"""Cooperative cancellation: long computations call `raise_if_cancelled` wherever it is safe to stop."""

import threading
from contextvars import ContextVar

# Set by the caller of a computation that may be abandoned, such as a read request whose client has disconnected.
cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


class ComputationCancelledError(Exception):
    pass


def raise_if_cancelled() -> None:
    event = cancel_event.get()
    if event is not None and event.is_set():
        raise ComputationCancelledError
