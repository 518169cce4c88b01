import asyncio
import threading
from types import SimpleNamespace

import httpx
import pytest

from sectorcast.api.middleware import poll_sharing
from sectorcast.api.routers import forecasts
from sectorcast.utils import redis_replies
from support.bundles import add_flow_bias, zip_files
from support.servers import Redis

SQUARE = {"type": "Polygon", "coordinates": [[[3, 46], [9, 46], [9, 52], [3, 52], [3, 46]]]}
AIRSPACE = {"type": "FeatureCollection", "features": [{"properties": {"id": "A"}, "geometry": SQUARE}]}
FLIGHT = {"id": "F", "adep": "LFPG", "ades": "LOWW", "eobt": "2026-08-19T15:05:00Z", "known_at": "2026-08-19T12:00:00Z"}
POLL = {"airspace": "a", "as_of": "2026-08-19T15:00:00Z"}


@pytest.fixture
def computation(monkeypatch):
    """Counts the flow forecasts, and holds each until `may_finish` is set."""
    state = SimpleNamespace(count=0, may_finish=threading.Event())
    state.may_finish.set()
    get_flow_forecast = forecasts.get_flow_forecast

    def count_forecast(*args, **kwargs):
        state.count += 1
        assert state.may_finish.wait(60)
        return get_flow_forecast(*args, **kwargs)

    monkeypatch.setattr(forecasts, "get_flow_forecast", count_forecast)
    return state


@pytest.fixture
def redis_server(tmp_path, monkeypatch):
    monkeypatch.setattr(redis_replies, "CALL_TIMEOUT_S", 10)
    server = Redis(tmp_path)
    yield server
    server.stop()


def poll_flow(client, headers=None, **fields):
    return client.post("/forecast/flow", json=POLL | fields, headers=headers)


def poll_concurrently(clients, computation, **fields):
    async def send_poll(client):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(client.app), base_url="http://127.0.0.1") as http:
            return await http.post("/forecast/flow", json=POLL | fields)

    async def send_polls():
        asyncio.get_running_loop().call_later(0.3, computation.may_finish.set)
        return await asyncio.gather(*map(send_poll, clients))

    computation.may_finish.clear()
    return asyncio.run(send_polls())


def test_an_equal_poll_is_not_computed_again(client, computation):
    client.put("/airspaces/a", json=AIRSPACE)
    first, second = poll_flow(client), poll_flow(client)
    assert (second.content, second.headers["ETag"], computation.count) == (first.content, first.headers["ETag"], 1)
    not_modified = poll_flow(client, {"If-None-Match": f'"other", {first.headers["ETag"]}'})
    assert (not_modified.status_code, not_modified.content) == (304, b"")
    assert poll_flow(client, {"If-None-Match": first.headers["ETag"]}, horizon_min=30).status_code == 200


@pytest.mark.parametrize(
    "options", [{"keep": True}, {"flights": [FLIGHT]}, {"headers": {"Cache-Control": "no-cache"}}], ids=str
)
def test_other_requests_are_always_computed(client, computation, options):
    client.put("/airspaces/a", json=AIRSPACE)
    assert [poll_flow(client, **options).status_code for _ in range(2)] == [200, 200]
    assert computation.count == 2


def test_every_kind_of_write_on_another_worker_changes_the_reply(make_client, database_url):
    reader, writer = make_client(database_url=database_url), make_client(database_url=database_url)
    period = {"start": "2026-08-19T15:00:00Z", "end": "2026-08-19T19:00:00Z", "rate_per_hour": 0}
    regulation = {"id": "R", "location": {"arrivals": "LOWW"}, "periods": [period], "known_at": FLIGHT["known_at"]}
    radar = {"time": "2026-08-19T14:50:00Z", "bbox": [3, 46, 9, 52]}
    writes = [
        ("PUT", "/airspaces/a", {"json": AIRSPACE}),
        ("POST", "/flights", {"json": {"flights": [FLIGHT]}}),
        ("POST", "/models/default/versions?activate=true", {"content": zip_files(add_flow_bias(1))}),
        ("POST", "/models/default/rollback", {}),
        ("POST", "/regulations", {"json": {"regulations": [regulation]}}),
        ("POST", "/radar", {"json": {"radar": [radar | {"dbz": [[50, 50], [50, 50]]}]}}),
        ("DELETE", "/airspaces/a", {}),
    ]
    previous = poll_flow(reader)
    for method, path, options in writes:
        assert (response := writer.request(method, path, **options)).is_success, response.text
        reply = poll_flow(reader, {"If-None-Match": previous.headers.get("ETag", "")})
        assert reply.content == poll_flow(reader, {"Cache-Control": "no-cache"}).content != previous.content, path
        previous = reply


def test_a_live_poll_is_shared_only_within_its_interval(client, computation, monkeypatch):
    client.put("/airspaces/a", json=AIRSPACE)
    counts = []
    for now_s in (4e9, 4e9 + 4.9, 4e9 + 5):
        monkeypatch.setattr(poll_sharing, "time", SimpleNamespace(time=lambda now_s=now_s: now_s))
        poll_flow(client, as_of=None)
        counts.append(computation.count)
    assert counts == [1, 1, 2]


def test_concurrent_polls_on_two_workers_share_one_computation(make_client, redis_server, computation):
    workers = [make_client(redis_url=redis_server.url, max_running_requests=1, max_waiting_requests=0) for _ in "ab"]
    workers[0].put("/airspaces/a", json=AIRSPACE)
    replies = poll_concurrently(workers * 10, computation)
    assert {(reply.status_code, reply.content) for reply in replies} == {(200, replies[0].content)}
    assert computation.count == 1


def test_an_error_is_not_shared_and_releases_the_lease(make_client, redis_server, computation):
    workers = [make_client(redis_url=redis_server.url) for _ in "ab"]
    assert [reply.status_code for reply in poll_concurrently(workers * 2, computation)] == [404] * 4
    assert redis_server.client.keys("*:reply:*") == []


def test_polls_survive_corrupt_values_and_an_outage_of_redis(make_client, redis_server):
    first, second, third = (make_client(redis_url=redis_server.url) for _ in range(3))
    first.put("/airspaces/a", json=AIRSPACE)
    expected = poll_flow(first).content
    (key,) = redis_server.client.keys("*:reply:*")
    redis_server.client.append(key, b" ")
    assert poll_flow(second).content == expected
    redis_server.stop()
    assert poll_flow(third).content == expected
