"""An array cache shared between workers through Redis. It tolerates outages, slow replies and corrupt values."""

import hashlib
import logging
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import msgspec
import numpy as np
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from sectorcast.utils.cache import Arrays
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import HOUR_S

EXPIRY_S = 6 * HOUR_S
# The circuit breaker's time budget, and the time in which an empty budget refills.
LATENCY_BUDGET_S = 0.025
REFILL_S = 10.0
_KEY_PREFIX = "sectorcast:1:"
_SOCKET_TIMEOUT_S = 1.0
_MAX_PENDING_WRITES = 64
_CHECKSUM_BYTES = 32

log = logging.getLogger(__name__)


class _StoredValue(msgspec.Struct):
    compute_s: float
    # By array name: dtype, shape and compressed bytes.
    arrays: dict[str, tuple[str, tuple[int, ...], bytes]]


class _LatencyBudget:
    """A circuit breaker that tracks how much more time Redis may cost than it has saved.

    Counting failures instead would not detect a server that replies to every call just within the timeout.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._full_at_s = clock()
        self._lock = threading.Lock()

    @property
    def remaining_s(self) -> float:
        """Zero while less than half remains, because even a healthy server would miss a shorter timeout."""
        fraction = 1 - max(self._full_at_s - self._clock(), 0) / REFILL_S
        return LATENCY_BUDGET_S * fraction if fraction >= 0.5 else 0.0

    def consume(self, cost_s: float) -> None:
        with self._lock:
            now_s = self._clock()
            refill_s = cost_s / LATENCY_BUDGET_S * REFILL_S
            self._full_at_s = min(max(self._full_at_s, now_s) + refill_s, now_s + REFILL_S)


class RedisCache:
    """Redis is called from other threads, so the timeout also covers DNS lookups, handshakes and slow replies."""

    def __init__(self, url: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = create_redis_client(url)
        self._budget = _LatencyBudget(clock)
        self._read_executor = ThreadPoolExecutor(4, "redis-read")
        self._write_executor = ThreadPoolExecutor(1, "redis-write")
        self._write_permits = threading.Semaphore(_MAX_PENDING_WRITES)

    def get_or_compute(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if stored := self._read_with_timeout(key):
            return {
                name: np.frombuffer(zlib.decompress(data), dtype).reshape(shape)
                for name, (dtype, shape, data) in stored.arrays.items()
            }
        start_s = time.perf_counter()
        arrays = compute()
        if self._budget.remaining_s and self._write_permits.acquire(blocking=False):
            future = self._write_executor.submit(self._write_value, key, arrays, time.perf_counter() - start_s)
            future.add_done_callback(lambda _: self._write_permits.release())
        return arrays

    def _read_with_timeout(self, key: str) -> _StoredValue | None:
        timeout_s = self._budget.remaining_s
        if not timeout_s:
            return None
        start_s = time.perf_counter()
        future = self._read_executor.submit(self._read_value, key)
        try:
            stored = future.result(timeout_s)
        # A server that is not Redis can make the client raise any exception.
        except Exception as error:
            future.cancel()
            self._budget.consume(LATENCY_BUDGET_S)
            log.warning("Redis is bypassed for %g s after a read error: %s", REFILL_S / 2, type(error).__name__)
            return None
        saved_s = stored.compute_s if stored else 0
        self._budget.consume(time.perf_counter() - start_s - saved_s)
        return stored

    def _read_value(self, key: str) -> _StoredValue | None:
        # Unlike GET, MGET treats a key of another type as a miss, so that the key gets overwritten.
        (value,) = cast(list[bytes | None], self._client.mget([_KEY_PREFIX + key]))
        body = verify_checksum(key, value)
        return None if body is None else msgspec.msgpack.decode(body, type=_StoredValue)

    def _write_value(self, key: str, arrays: Arrays, compute_s: float) -> None:
        if not self._budget.remaining_s:
            return
        compressed = {
            name: (array.dtype.str, array.shape, zlib.compress(array.tobytes(), 1)) for name, array in arrays.items()
        }
        body = msgspec.msgpack.encode(_StoredValue(compute_s, compressed))
        try:
            self._client.set(_KEY_PREFIX + key, add_checksum(key, body), ex=EXPIRY_S)
        except redis.RedisError as error:
            self._budget.consume(LATENCY_BUDGET_S)
            log.warning("Redis is bypassed for %g s after a write error: %s", REFILL_S / 2, type(error).__name__)


def create_redis_client(url: str) -> redis.Redis:
    try:
        return redis.Redis.from_url(
            url, socket_timeout=_SOCKET_TIMEOUT_S, socket_connect_timeout=_SOCKET_TIMEOUT_S, retry=Retry(NoBackoff(), 0)
        )
    except ValueError:
        # The message omits the URL, which may contain a password.
        raise InputError("must be a redis://, rediss:// or unix:// URL", "SECTORCAST_REDIS_URL") from None


def add_checksum(key: str, body: bytes) -> bytes:
    return _compute_checksum(key, body) + body


def verify_checksum(key: str, value: object) -> bytes | None:
    """Return the body of a value from `add_checksum`, or None if the value is missing or corrupt."""
    if not isinstance(value, bytes):
        return None
    body = value[_CHECKSUM_BYTES:]
    return body if value[:_CHECKSUM_BYTES] == _compute_checksum(key, body) else None


def _compute_checksum(key: str, body: bytes) -> bytes:
    """The checksum covers `key`, so an intact value stored under another key is rejected too."""
    return hashlib.sha256(key.encode() + b"\0" + body).digest()
