import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sectorcast.api import event_streams
from sectorcast.forecast.flow.hotspots import TrackedHotspot
from sectorcast.forecast.flow.predict import FlowForecast
from sectorcast.services import events
from sectorcast.storage import event_log
from sectorcast.utils.units import HOUR_S
from support.builders import build_feature_collection, build_ring, build_sector, format_iso_time

SECTORS = build_feature_collection(build_sector("NORTH", build_ring(0, 49, 8, 54), capacity_per_hour=15))


@pytest.fixture(autouse=True)
def _refresh_without_pause(monkeypatch):
    monkeypatch.setattr(events, "PAUSE_FACTOR", 0)


def fetch_events(client, last_id=None, **query):
    headers = {"Last-Event-ID": last_id} if last_id else {}
    response = client.get("/events", params={"duration_s": 0, **query}, headers=headers)
    assert response.headers["Content-Type"].startswith("text/event-stream"), response.text
    frames = [dict(line.split(": ", 1) for line in frame.split("\n")) for frame in response.text.split("\n\n")[:-1]]
    return [frame | json.loads(frame["data"]) for frame in frames if "data" in frame]


def summarize(frames):
    return [(frame["event"], frame.get("change"), frame.get(frame["event"], {}).get("id")) for frame in frames]


def post_regulation(client, regulation_id, rate_per_hour=10, **fields):
    hour_s = time.time() // HOUR_S * HOUR_S
    period = {
        "start": format_iso_time(hour_s),
        "end": format_iso_time(hour_s + 3 * HOUR_S),
        "rate_per_hour": rate_per_hour,
    }
    regulation = {"id": regulation_id, "location": {"arrivals": "LEBL"}, "periods": [period], **fields}
    assert client.post("/regulations", json={"regulations": [regulation]}).json()["stored"] == 1


def store_traffic(client):
    client.put("/airspaces/upper", json=SECTORS)
    flight = {"id": "F", "adep": "EHAM", "ades": "LEBL", "eobt": format_iso_time(time.time() + 600)}
    client.post("/flights", json={"flights": [flight]})


def set_overload_probability(monkeypatch, probability):
    monkeypatch.setattr(FlowForecast, "p_over_capacity", np.array([[0, 0, 0, probability, 0, 0]]))


def test_a_stream_resumes_on_another_worker(make_client, database_url):
    first, second = (make_client(database_url=database_url) for _ in range(2))
    post_regulation(first, "A\n\ndata: x")
    (appeared,) = fetch_events(first)
    assert summarize([appeared]) == [("regulation", "appeared", "A\n\ndata: x")]
    post_regulation(second, "B")
    assert len(fetch_events(first, appeared["id"])) == 1
    for fields in ({}, {"rate_per_hour": 5}, {"cancelled": True}):
        post_regulation(first, "B", **fields)
        missed = fetch_events(second, appeared["id"])
    assert summarize(missed) == [("regulation", change, "B") for change in ("appeared", "changed", "cleared")]
    assert missed[1]["regulation"]["periods"][0]["rate_per_hour"] == 5
    assert fetch_events(first, missed[0]["id"]) == missed[1:]
    assert summarize(fetch_events(second)) == summarize([appeared])


def test_hotspots_appear_change_and_clear_without_any_poll(client, monkeypatch):
    monkeypatch.setattr(events, "MAX_REFRESH_INTERVAL_S", 0)
    store_traffic(client)
    received = []
    for probability in (0.6, 0.65, 0.9, 0.4, 0.1):
        set_overload_probability(monkeypatch, probability)
        received += fetch_events(client, received[-1]["id"] if received else None)
    changes = [(frame["change"], frame["hotspot"]["probability"]) for frame in received]
    assert changes == [("appeared", 0.6), ("changed", 0.9), ("changed", 0.4), ("cleared", 0.4)]
    assert len({(frame["airspace"], frame["hotspot"]["id"]) for frame in received}) == 1


def test_an_id_that_cannot_be_resumed_resets_the_stream(client, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_RESUMABLE_EVENTS", 1)
    post_regulation(client, "A")
    (first,) = fetch_events(client)
    for rate_per_hour in (1, 2, 3):
        post_regulation(client, "B", rate_per_hour)
        last_id = fetch_events(client)[-1]["id"]
    expected = [("reset", None, None), ("regulation", "appeared", "A"), ("regulation", "appeared", "B")]
    for invalid_id in (first["id"], "text", f"{last_id}0"):
        assert summarize(fetch_events(client, invalid_id)) == expected
    assert summarize(fetch_events(client, last_id, horizon_min=30)) == expected


def test_concurrent_subscribers_publish_each_change_once(make_client, database_url):
    workers = [make_client(database_url=database_url) for _ in range(2)]
    post_regulation(workers[0], "A")
    (first,) = fetch_events(workers[0])
    post_regulation(workers[0], "B")
    with ThreadPoolExecutor(6) as executor:
        list(executor.map(fetch_events, workers * 3))
    assert summarize(fetch_events(workers[1], first["id"])) == [("regulation", "appeared", "B")]


def test_invalid_options_and_too_many_streams_are_refused(client, monkeypatch):
    queries = ("airspace=missing", "model=missing", "horizon_min=0", "horizon=60")
    assert [client.get(f"/events?duration_s=0&{query}").status_code for query in queries] == [404, 404, 422, 422]
    monkeypatch.setattr(event_streams, "MAX_STREAMS", 1)
    assert fetch_events(client) == fetch_events(client) == []
    monkeypatch.setattr(event_streams, "MAX_STREAMS", 0)
    assert client.get("/events?duration_s=0").status_code == 503


def test_a_forecast_with_its_own_history_does_not_change_the_hotspot_state(client, post, monkeypatch):
    store_traffic(client)
    set_overload_probability(monkeypatch, 0.6)
    assert len(post("/forecast/flow", airspace="upper", history={"NORTH": [99]})["hotspots"]) == 1
    # Hysteresis would keep the hotspot at this probability.
    set_overload_probability(monkeypatch, 0.45)
    assert post("/forecast/flow", airspace="upper")["hotspots"] == []


def test_concurrent_updates_of_the_hotspot_state_are_all_kept(client, database_url):
    archive = client.app.state.service.archive

    def add_hotspot(index):
        added = TrackedHotspot(str(index), 0, 0, 0, 0)
        archive.update_tracked_hotspots("series", 1000 - index, True, lambda previous: (None, [*previous, added]))

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(add_hotspot, range(24)))
    assert sorted(int(hotspot.id) for hotspot in archive.get_tracked_hotspots("series", 1000, True)) == list(range(24))
