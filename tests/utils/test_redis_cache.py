import os
import shutil
import signal
import time

import numpy as np
import pytest
import redis

from sectorcast.utils import redis_cache
from sectorcast.utils.errors import InputError
from sectorcast.utils.memory_cache import open_cache
from sectorcast.utils.redis_cache import REFILL_S, RedisCache
from support.servers import Redis


class Worker:
    """A Redis cache with a fake clock and a count of its misses."""

    def __init__(self, url):
        self.now_s = 0.0
        self.miss_count = 0
        self.cache = RedisCache(url, clock=lambda: self.now_s)

    def request_value(self, key):
        def compute():
            self.miss_count += 1
            return {
                "text": np.frombuffer(key.encode(), np.uint8),
                "grid": np.eye(2, dtype=np.float32),
                "none": np.empty(0),
            }

        arrays = self.cache.get_or_compute(key, compute)
        assert arrays["text"].tobytes() == key.encode()
        assert (arrays["grid"].dtype, arrays["grid"].tolist(), arrays["none"].size) == (np.float32, [[1, 0], [0, 1]], 0)

    def is_cache_hit(self, key):
        self.now_s += REFILL_S
        previous_miss_count = self.miss_count
        self.request_value(key)
        return self.miss_count == previous_miss_count


def wait_until(condition):
    for _ in range(2000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("timed out waiting for the condition")


@pytest.fixture
def server(tmp_path):
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not installed")
    server = Redis(tmp_path)
    yield server
    server.stop()


def test_an_invalid_url_error_names_the_setting():
    with pytest.raises(InputError, match="REDIS_URL"):
        open_cache("localhost")


def test_workers_share_values_that_expire(server):
    first, second = Worker(server.url), Worker(server.url)
    wait_until(lambda: first.is_cache_hit("a"))
    wait_until(lambda: second.is_cache_hit("a"))
    assert 0 < server.client.ttl(server.client.keys()[0]) <= redis_cache.EXPIRY_S


@pytest.mark.parametrize("corruption", ["flush", "garbage", "flipped bit", "other key's value", "other type"])
def test_missing_or_corrupt_values_are_recomputed_and_overwritten(server, corruption):
    worker = Worker(server.url)
    client = server.client
    wait_until(lambda: worker.is_cache_hit("a"))
    wait_until(lambda: worker.is_cache_hit("b"))
    a, b = sorted(client.keys())
    value = client.get(a)
    client.delete(a)
    {
        "flush": client.flushall,
        "garbage": lambda: client.set(a, b"\x80\x04junk"),
        "flipped bit": lambda: client.set(a, value[:-9] + bytes([value[-9] ^ 1]) + value[-8:]),
        "other key's value": lambda: client.copy(b, a),
        "other type": lambda: client.rpush(a, value),
    }[corruption]()
    assert not worker.is_cache_hit("a")
    wait_until(lambda: worker.is_cache_hit("a"))


@pytest.mark.parametrize("failure", ["down", "frozen"])
def test_a_failing_redis_is_tried_once_and_used_again_when_it_recovers(server, failure, monkeypatch):
    worker = Worker(server.url)
    wait_until(lambda: worker.is_cache_hit("a"))
    if failure == "down":
        server.stop()
    else:
        server.process.send_signal(signal.SIGSTOP)
    calls = []
    execute_command = redis.Redis.execute_command
    monkeypatch.setattr(redis.Redis, "execute_command", lambda *a, **k: calls.append(a[1]) or execute_command(*a, **k))
    worker.now_s += REFILL_S
    for key in "bcdefgh":
        worker.request_value(key)
    assert calls.count("MGET") <= 1
    if failure == "down":
        server.start()
    else:
        server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: worker.is_cache_hit("b"))


def test_replies_just_within_the_timeout_open_the_circuit_too(server, monkeypatch):
    worker = Worker(server.url)
    calls = []
    monkeypatch.setattr(redis.Redis, "mget", lambda *_: calls.append(time.sleep(0.005)) or [None])
    for key in "abcdefghijklmnop":
        worker.request_value(key)
    assert len(calls) <= 3
