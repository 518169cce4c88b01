"""Small requests that would need much time or memory, and requests whose caller or disk is gone."""

import asyncio
import errno
import io
import json
import random
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from sectorcast.engine.sectors import intersections
from sectorcast.inference.onnx_session import Session
from sectorcast.services.inputs import decoding, demo_source, flight_decoding
from sectorcast.services.inputs.json_limits import count_json_values
from sectorcast.utils.memory_cache import DEFAULT_CACHE_MB, get_cache_size_bytes, set_cache_limit
from support.builders import build_feature_collection, build_ring, build_sector, format_time

FLIGHT = {"adep": "EHAM", "ades": "LEBL", "eobt": format_time("12:10")}


def generate_value(rng, depth):
    """Return a JSON value, and the number of values in it."""
    if not depth or rng.random() < 0.3:
        return rng.choice([1.5, None, "".join(rng.choices('"\\,[]{}é', k=4))]), 0
    values, counts = zip(*(generate_value(rng, depth - 1) for _ in range(rng.randint(1, 4))), strict=True)
    container = rng.choice([list(values), {f'"{index},': value for index, value in enumerate(values)}])
    return container, len(values) + sum(counts)


def test_values_are_counted_whatever_the_strings_contain():
    rng = random.Random(0)
    for _ in range(200):
        values, counts = zip(*(generate_value(rng, 3) for _ in range(rng.randint(1, 5))), strict=True)
        assert count_json_values(json.dumps(values).encode()) == (len(values), len(values) + sum(counts))


@pytest.mark.parametrize("field", ["flights", "regulations", "weather", "radar"])
def test_too_many_items_are_refused_before_they_are_decoded(client, monkeypatch, field):
    def decode_only_small_arrays(value_type):
        def decode(content):
            assert not bytes(content).startswith(b"[") or len(content) < 100
            return get_decoder(value_type).decode(content)

        return SimpleNamespace(decode=decode)

    get_decoder = decoding.get_decoder
    for module in (decoding, flight_decoding):
        monkeypatch.setattr(module, "get_decoder", decode_only_small_arrays)
    response = client.post("/route-choice", content=b'{"%b":[%b{}]}' % (field.encode(), b"{}," * 1_500_000))
    assert (response.status_code, response.json()["field"]) == (413, field)
    assert "got 1,500,001 items" in response.json()["detail"]


def test_too_many_values_in_one_object_are_refused(client, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_JSON_VALUES", 100)
    bodies = [{"flights": [{"id": "A", "track": [{}] * 100}]}, {"airspace": "a", "sectors": {"features": [{}] * 100}}]
    assert [client.post("/route-choice", json=body).status_code for body in bodies] == [413, 413]


@pytest.mark.parametrize("outline_step_deg", [0, 0.001])
@pytest.mark.parametrize("level_step_fl", [0, 1])
def test_flights_times_overlapping_sectors_are_limited(client, monkeypatch, outline_step_deg, level_step_fl):
    monkeypatch.setattr(intersections, "BASE_INTERSECTION_LIMIT", 300)
    monkeypatch.setattr(intersections, "INTERSECTION_LIMIT_PER_PATH", 1)
    sectors = [build_sector(f"S{n}", build_ring(0, 46, 6 + n * outline_step_deg, 49)) for n in range(50)]

    def count_flights(flight_count):
        flights = [FLIGHT | {"id": f"F{n}", "cruise_fl": 300 + n * level_step_fl} for n in range(flight_count)]
        body = {"airspace": "a", "sectors": build_feature_collection(*sectors), "flights": flights}
        return client.post("/counts", json=body | {"start": format_time("12:00"), "end": format_time("16:00")})

    assert count_flights(5).status_code == 200
    refused = count_flights(30)
    assert (refused.status_code, "fewer overlapping sectors" in refused.json()["detail"]) == (413, True)


def test_a_long_chain_of_parts_is_refused(client):
    def read_chain(length):
        chain = [{"properties": {"id": f"S{n + 1}", "parts": [f"S{n}"]}} for n in range(length)]
        features = [build_sector("S0", build_ring(0, 46, 6, 49)), *chain]
        return client.post("/read/sectors", json={"features": features}).status_code

    assert (read_chain(20), read_chain(1500)) == (200, 413)


def test_repeated_strings_in_parquet_count_towards_the_size_limit(make_client):
    content = io.BytesIO()
    pl.DataFrame([FLIGHT | {"id": "x" * 1000}] * 2000).write_parquet(content)
    response = make_client(max_body_mb=1).post("/read/flights", content=content.getvalue())
    assert (response.status_code, "its text takes" in response.json()["detail"]) == (413, True)


def test_running_and_waiting_reads_stop_when_their_clients_disconnect(make_client, monkeypatch):
    client = make_client(max_running_requests=1, max_waiting_requests=1)
    client.put("/airspaces/a", json=build_feature_collection(build_sector("A", build_ring(0, 46, 6, 49))))
    body = json.dumps({"airspace": "a", "as_of": format_time("12:00"), "flights": [FLIGHT | {"id": "F"}]}).encode()
    may_continue = threading.Event()
    models = client.app.state.service.models
    get_bundle = models.get_bundle
    monkeypatch.setattr(models, "get_bundle", lambda name: may_continue.wait(60) and get_bundle(name))
    monkeypatch.setattr(Session, "run", lambda *_: pytest.fail("a network ran for a client that has disconnected"))
    statuses = []

    async def send(message):
        if message["type"] == "http.response.start":
            statuses.append(message["status"])

    def start_request():
        messages = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": body})
        scope = {"type": "http", "method": "POST", "path": "/forecast/flow", "query_string": b"", "headers": []}
        return asyncio.create_task(client.app(scope, messages.get, send)), messages

    async def disconnect_both():
        (running, running_messages), (waiting, waiting_messages) = start_request(), start_request()
        for messages in (running_messages, waiting_messages):
            messages.put_nowait({"type": "http.disconnect"})
        await waiting
        assert not running.done()
        may_continue.set()
        await running

    asyncio.run(disconnect_both())
    assert statuses == [499, 499]


def test_a_full_disk_gives_503_for_uploads_and_readiness(client, monkeypatch):
    def fail_to_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    client.app.state.service.ready.set()
    assert client.get("/health/ready").status_code == 200
    monkeypatch.setattr(Path, "write_text", fail_to_write)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    # Flight files are read in memory, so only a GIS upload needs the disk.
    assert (
        client.post("/read/flights", content=b"id,adep,ades,eobt\nA,EHAM,LEBL,2026-08-19T11:10Z\n").status_code == 200
    )
    kml = b'<?xml version="1.0"?><kml xmlns="http://www.opengis.net/kml/2.2"></kml>'
    for response in (client.post("/read/sectors", content=kml), client.get("/health/ready")):
        assert (response.status_code, response.json()["detail"]) == (503, "the server's disk is full")


def test_demo_days_are_cached_within_the_limit_and_the_last_is_always_kept(monkeypatch):
    simulated_days = []
    monkeypatch.setattr(demo_source, "_simulate_day", lambda day: simulated_days.append(day) or [bytes(2**21)])
    demo_days = demo_source._DemoDays()
    set_cache_limit(DEFAULT_CACHE_MB * 2**20)
    size_before_bytes = get_cache_size_bytes()
    for day in (1, 2, 1, 2):
        demo_days.get_day(day)
    assert simulated_days == [1, 2]
    assert get_cache_size_bytes() - size_before_bytes > 2 * 2**21
    set_cache_limit(2**20)
    for day in (2, 3, 3, 1):
        demo_days.get_day(day)
    set_cache_limit(DEFAULT_CACHE_MB * 2**20)
    assert simulated_days == [1, 2, 3, 1]
