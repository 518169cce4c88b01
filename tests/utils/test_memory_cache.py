import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from sectorcast.forecast.flow.count_forecast import CountForecast
from sectorcast.utils.arrays import IdIndex
from sectorcast.utils.memory_cache import (
    DEFAULT_CACHE_MB,
    CacheRegion,
    MemoryCache,
    get_cache_size_bytes,
    memoize,
    set_cache_limit,
)
from sectorcast.utils.object_size import estimate_size_bytes

MB = 2**20


@pytest.fixture(autouse=True)
def empty_caches():
    set_cache_limit(0)
    set_cache_limit(DEFAULT_CACHE_MB * MB)
    yield
    set_cache_limit(DEFAULT_CACHE_MB * MB)


def allocate(size_bytes):
    return np.zeros(size_bytes, np.uint8)


def test_array_cache_evicts_the_least_recently_used_entry():
    cache = MemoryCache(max_bytes=25_000)
    computed_keys = []
    for key in "abacab":
        arrays = cache.get_or_compute(key, lambda key=key: computed_keys.append(key) or {"x": allocate(10_000)})
    assert computed_keys == list("abcb")
    assert not arrays["x"].flags.writeable
    cache.get_or_compute("oversized", lambda: {"x": allocate(30_000)})
    assert 20_000 < get_cache_size_bytes() <= 25_000


def test_all_caches_together_keep_no_more_than_the_limit_alive():
    set_cache_limit(MB)
    references = []

    def allocate_tracked(size_bytes):
        array = allocate(size_bytes)
        references.append(weakref.ref(array))
        return array

    array_cache = MemoryCache()
    region = CacheRegion(max_entries=5)
    memoized = memoize()(allocate_tracked)
    operations = [
        lambda size: array_cache.get_or_compute(str(size), lambda: {"x": allocate_tracked(size)}),
        lambda size: region.put(size % 7, allocate_tracked(size)),
        memoized,
    ]
    sizes = np.random.default_rng(0).integers(1, 200_000, 600).tolist()
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda size: operations[size % 3](size) is None, sizes))
    alive_bytes = sum(array.nbytes for reference in references if (array := reference()) is not None)
    assert 0.7 * MB < alive_bytes <= get_cache_size_bytes() <= MB


def test_eviction_order_is_least_recently_used_across_regions():
    set_cache_limit(25_000)
    first, second = CacheRegion(), CacheRegion()
    first.put("key", allocate(10_000))
    second.put("key", allocate(10_000))
    first.get("key")
    first.put("other", allocate(10_000))
    assert (len(first), len(second)) == (2, 0)


def test_a_value_that_grows_beyond_the_limit_is_evicted_alone():
    set_cache_limit(25_000)
    region = CacheRegion()
    region.put("small", allocate(100))
    chunks = region.get_or_compute("growing", list)
    chunks.append(allocate(30_000))
    region.put("growing", chunks)
    assert region.get("growing") is None
    assert region.get("small") is not None


def test_memoize_honours_max_entries_and_the_key_function():
    calls = []
    memoized = memoize(max_entries=2, key=str.lower)(calls.append)
    for text in "aAbca":
        memoized(text)
    assert calls == list("abca")


def test_values_are_freed_with_their_region():
    region = CacheRegion()
    reference = weakref.ref(region.get_or_compute("key", lambda: allocate(100)))
    del region
    gc.collect()
    assert reference() is None


def test_size_estimate_counts_nested_and_shared_data_once():
    array = allocate(MB)
    frame = pl.DataFrame({"x": np.zeros(MB // 8)})
    assert estimate_size_bytes({"a": CountForecast(array[:1], array), "b": [frame]}) == pytest.approx(2 * MB, rel=0.01)
    assert estimate_size_bytes(IdIndex(pl.Series(range(10_000)))) > 16 * 10_000


def test_the_cache_mb_setting_limits_caches_outside_the_service_container(make_client):
    region = CacheRegion()
    for key in range(8):
        region.put(key, allocate(MB // 2))
    client = make_client(cache_mb=2)
    request = {"flights": [{"id": "A", "adep": "LFPG", "ades": "LOWW"}]}
    assert client.post("/route-choice", json=request).status_code == 200
    assert len(region) < 4
    assert get_cache_size_bytes() <= 2 * MB
