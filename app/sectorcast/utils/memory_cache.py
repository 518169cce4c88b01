"""The in-memory data caches of a process, which share one size limit.

Each cache is a `CacheRegion`. One container tracks the entries of all regions and evicts the least recently used,
whichever region holds it, while their total size exceeds the limit (`SECTORCAST_CACHE_MB`).
"""

import math
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import update_wrapper
from operator import attrgetter
from typing import Any, NamedTuple

from cachetools import LRUCache
from cachetools.keys import hashkey

from sectorcast.utils.cache import Arrays, Cache
from sectorcast.utils.object_size import estimate_size_bytes

DEFAULT_CACHE_MB = 512
# New radar arrays arrive with every frame. Capping their share keeps outdated ones from filling the whole limit.
ARRAY_CACHE_SHARE = 0.1
_ENTRY_OVERHEAD_BYTES = 512


class _Entry(NamedTuple):
    value: Any
    size_bytes: int


class _ObservedLRUCache(LRUCache[Any, Any]):
    """An LRU cache that calls `on_evict(key)` for each entry that it evicts."""

    def __init__(self, maxsize: float, getsizeof: Callable[[Any], int] | None, on_evict: Callable[[Any], None]) -> None:
        super().__init__(maxsize, getsizeof)
        self._on_evict = on_evict

    def popitem(self) -> tuple[Any, Any]:
        key, value = super().popitem()
        self._on_evict(key)
        return key, value


class _CacheContainer:
    """The size and recency of every entry, keyed by (weak reference to its region, its key in the region).

    The regions hold the values, so a region's values are freed together with the object that owns the region.
    """

    def __init__(self, max_bytes: int) -> None:
        self.lock = threading.RLock()
        self.sizes = _ObservedLRUCache(max_bytes, int, self._evict_from_region)

    def resize(self, max_bytes: int) -> None:
        with self.lock:
            while self.sizes.currsize > max_bytes:
                self.sizes.popitem()
            resized = _ObservedLRUCache(max_bytes, int, self._evict_from_region)
            resized.update(self.sizes)
            self.sizes = resized

    @staticmethod
    def _evict_from_region(qualified_key: tuple[weakref.ref[CacheRegion[Any]], Hashable]) -> None:
        region_reference, key = qualified_key
        if (region := region_reference()) is not None:
            region.discard(key)


_container = _CacheContainer(DEFAULT_CACHE_MB * 2**20)


def set_cache_limit(max_bytes: int) -> None:
    """Set the limit on all caches of this process together, and evict what exceeds it."""
    _container.resize(max_bytes)


def get_cache_limit_bytes() -> int:
    return int(_container.sizes.maxsize)


def get_cache_size_bytes() -> int:
    """Return the estimated size of all caches of this process."""
    return int(_container.sizes.currsize)


class CacheRegion[Value]:
    """A thread-safe LRU cache whose keys and values count towards the process-wide limit.

    Either `max_entries` or `max_bytes` also limits this region alone. Any entry may be evicted at any time, and one
    that exceeds a limit by itself is not stored. Entries are measured by `estimate_size_bytes` when they are stored.
    """

    def __init__(self, max_entries: int | None = None, max_bytes: int | None = None) -> None:
        reference = self._reference = weakref.ref(self)
        self._entries = _ObservedLRUCache(
            max_bytes or max_entries or math.inf,
            attrgetter("size_bytes") if max_bytes else None,
            lambda key: _container.sizes.pop((reference, key), None),
        )

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> Value | None:
        entry = self._find_entry(key)
        return None if entry is None else entry.value

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute` runs without a lock. If threads compute the same key, all receive the value stored first."""
        entry = self._find_entry(key)
        if entry is None:
            computed = _measure_entry(key, compute())
            with _container.lock:
                entry = self._find_entry(key) or self._store_entry(key, computed)
        value: Value = entry.value
        return value

    def put(self, key: Hashable, value: Value) -> None:
        """Store `value`. Call this again after a mutable value has grown, so that it is measured again."""
        self._store_entry(key, _measure_entry(key, value))

    def discard(self, key: Hashable) -> None:
        with _container.lock:
            self._entries.pop(key, None)
            _container.sizes.pop((self._reference, key), None)

    def clear(self) -> None:
        with _container.lock:
            for key in list(self._entries):
                self.discard(key)

    def _find_entry(self, key: Hashable) -> _Entry | None:
        with _container.lock:
            entry: _Entry | None = self._entries.get(key)
            if entry is not None:
                # The lookup marks the entry as recently used in the container too.
                _container.sizes.get((self._reference, key))
            return entry

    def _store_entry(self, key: Hashable, entry: _Entry) -> _Entry:
        with _container.lock:
            self.discard(key)
            fits_region = self._entries.getsizeof(entry) <= self._entries.maxsize
            if fits_region and entry.size_bytes <= _container.sizes.maxsize:
                self._entries[key] = entry
                _container.sizes[self._reference, key] = entry.size_bytes
        return entry


def _measure_entry(key: Hashable, value: object) -> _Entry:
    return _Entry(value, _ENTRY_OVERHEAD_BYTES + estimate_size_bytes((key, value)))


class MemoizedFunction[**Parameters, Value]:
    """A function whose results are cached in `region`."""

    def __init__(
        self, function: Callable[Parameters, Value], max_entries: int | None, key: Callable[..., Hashable]
    ) -> None:
        update_wrapper(self, function)
        self.region: CacheRegion[Value] = CacheRegion(max_entries)
        self._function = function
        self._build_key = key

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Value:
        return self.region.get_or_compute(self._build_key(*args, **kwargs), lambda: self._function(*args, **kwargs))


class memoize:
    """Decorate a function or a bound method so that its results are cached in a `CacheRegion`.

    `key` maps the arguments to the cache key. By default the arguments are the key, so the cache keeps them alive and
    counts their size. For a large argument, return its version instead.
    """

    def __init__(self, max_entries: int | None = None, key: Callable[..., Hashable] = hashkey) -> None:
        self._max_entries = max_entries
        self._key = key

    def __call__[**Parameters, Value](
        self, function: Callable[Parameters, Value]
    ) -> MemoizedFunction[Parameters, Value]:
        return MemoizedFunction(function, self._max_entries, self._key)


class MemoryCache:
    """A `Cache` of read-only arrays in a region of at most `max_bytes`. A miss is passed on to `backend`."""

    def __init__(self, max_bytes: int | None = 256 * 2**20, backend: Cache | None = None) -> None:
        self._region: CacheRegion[Arrays] = CacheRegion(max_bytes=max_bytes)
        self._backend = backend

    def get_or_compute(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        def load_arrays() -> Arrays:
            arrays = self._backend.get_or_compute(key, compute) if self._backend else compute()
            for array in arrays.values():
                array.flags.writeable = False
            return arrays

        return self._region.get_or_compute(key, load_arrays)


def open_cache(redis_url: str | None = None, max_bytes: int = DEFAULT_CACHE_MB * 2**20) -> MemoryCache:
    """Limit all caches of this process to `max_bytes`, and return the array cache.

    No connection is made to `redis_url` yet, so the service starts while Redis is down.
    """
    set_cache_limit(max_bytes)
    array_cache_bytes = math.ceil(max_bytes * ARRAY_CACHE_SHARE)
    if not redis_url:
        return MemoryCache(array_cache_bytes)
    from sectorcast.utils.redis_cache import RedisCache

    return MemoryCache(array_cache_bytes, backend=RedisCache(redis_url))
