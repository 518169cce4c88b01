import asyncio
import gzip
import sys
import threading

import httpx

from sectorcast.api.middleware import body_buffer
from sectorcast.api.routers.airspaces import EXAMPLE_AIRSPACE

NO_CACHE = {"Cache-Control": "no-cache"}
GZIP = {"Content-Encoding": "gzip"}


def create_async_client(client):
    return httpx.AsyncClient(transport=httpx.ASGITransport(client.app), base_url="http://127.0.0.1")


def test_the_body_limit_applies_before_and_after_decompression(make_client):
    client = make_client(max_body_mb=1)
    at_limit = b"{}".ljust(2**20)
    too_large = at_limit + b" "

    def get_status(content, headers=None):
        return client.post("/route-choice", content=content, headers=headers).status_code

    assert [get_status(at_limit) for _ in range(body_buffer.MAX_BUFFERED_BODIES + 1)] == [200] * 5
    assert (get_status(too_large), get_status(iter([at_limit, b" "]))) == (413, 413)
    assert (get_status(gzip.compress(at_limit), GZIP), get_status(gzip.compress(too_large), GZIP)) == (200, 413)
    assert (get_status(gzip.compress(at_limit)[:-9], GZIP), get_status(b"{}", {"Content-Encoding": "br"})) == (400, 415)


def test_excess_reads_get_503_while_health_checks_and_writes_succeed(make_client, monkeypatch):
    client = make_client(max_running_requests=1, max_waiting_requests=1)
    models = client.app.state.service.models
    may_finish = threading.Event()
    get_bundle = models.get_bundle
    monkeypatch.setattr(models, "get_bundle", lambda name: may_finish.wait(60) and get_bundle(name))
    client.app.state.service.ready.set()

    async def send_concurrent_requests():
        async with create_async_client(client) as http:
            forecasts = [asyncio.create_task(http.post("/route-choice", json={}, headers=NO_CACHE)) for _ in range(3)]
            refused = await next(asyncio.as_completed(forecasts))
            others = [await http.get("/health/ready"), await http.put("/airspaces/a", json=EXAMPLE_AIRSPACE)]
            may_finish.set()
            return refused, others, await asyncio.gather(*forecasts)

    refused, others, forecasts = asyncio.run(send_concurrent_requests())
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert [reply.status_code for reply in others] == [200, 200]
    assert sorted(reply.status_code for reply in forecasts) == [200, 200, 503]


def test_a_stalled_upload_holds_no_permit_and_times_out(make_client, monkeypatch):
    client = make_client(max_running_requests=1, max_waiting_requests=0)
    monkeypatch.setattr(body_buffer, "BODY_READ_TIMEOUT_S", 0.2)

    async def stream_stalled_body():
        yield b"{"
        await asyncio.Event().wait()

    async def send_both_requests():
        async with create_async_client(client) as http:
            return await asyncio.gather(http.post("/counts", content=stream_stalled_body()), http.get("/airspaces"))

    assert [reply.status_code for reply in asyncio.run(send_both_requests())] == [408, 200]


def test_a_missing_radar_extra_is_named(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    monkeypatch.delitem(sys.modules, "sectorcast.readers.radar.geotiff", raising=False)
    reply = client.post("/radar", content=b"II*\0")
    assert (reply.status_code, "needs the radar extra" in reply.json()["detail"]) == (415, True)
