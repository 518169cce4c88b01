"""Replies shared between workers through Redis, with a lease so that only one worker computes each."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sectorcast.utils.redis_cache import add_checksum, create_redis_client, verify_checksum

EXPIRY_S = 120
# The longest wait for another worker. It then counts as failed, and the next one takes the lease.
LEASE_S = 5
POLL_INTERVAL_S = 0.02
CALL_TIMEOUT_S = 0.1
BYPASS_S = 5.0
_KEY_PREFIX = "sectorcast:1:"
_LEASE_VALUE = b"leased"

log = logging.getLogger(__name__)


class RedisReplies:
    """After an error or a timeout, Redis is bypassed for `BYPASS_S`, and each worker computes its own replies."""

    def __init__(self, url: str) -> None:
        self._client = create_redis_client(url)
        self._executor = ThreadPoolExecutor(4, "redis-replies")
        self._bypassed_until_s = 0.0

    async def get_or_lease(self, key: str) -> bytes | None:
        """Return the reply, waiting while another worker computes it. After None, the caller must call `release`."""
        for _ in range(int(LEASE_S / POLL_INTERVAL_S)):
            value = await self._call(self._client.set, _KEY_PREFIX + key, _LEASE_VALUE, ex=LEASE_S, nx=True, get=True)
            if value != _LEASE_VALUE:
                return verify_checksum(key, value)
            await asyncio.sleep(POLL_INTERVAL_S)
        return None

    async def release(self, key: str, reply: bytes | None) -> None:
        """End the lease, and store `reply` unless it is None."""
        if reply is None:
            await self._call(self._client.delete, _KEY_PREFIX + key)
        else:
            await self._call(lambda: self._client.set(_KEY_PREFIX + key, add_checksum(key, reply), ex=EXPIRY_S))

    async def _call(self, command: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if time.monotonic() < self._bypassed_until_s:
            return None
        try:
            future = asyncio.wrap_future(self._executor.submit(command, *arguments, **options))
            return await asyncio.wait_for(future, CALL_TIMEOUT_S)
        # A server that is not Redis can make the client raise any exception.
        except Exception as error:
            self._bypassed_until_s = time.monotonic() + BYPASS_S
            log.warning("Replies are not shared through Redis for %g s after a %s", BYPASS_S, type(error).__name__)
            return None
