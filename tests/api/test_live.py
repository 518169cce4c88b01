import json
import random
import time

import numpy as np
import pytest
from typer.testing import CliRunner

from sectorcast.cli.main import app
from sectorcast.forecast.flow import predict as flow_module
from sectorcast.formatters.common import encode_flights_json
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.world import simulate
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.units import DAY_S, HOUR_S
from support.builders import (
    build_feature_collection,
    build_regulation,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
    parse_clock_s,
)

NOON = format_time("12:00")
SECTORS = build_feature_collection(
    build_sector("NORTH", build_ring(0, 49, 8, 54), capacity_per_hour=15),
    build_sector("SOUTH", build_ring(0, 40, 8, 45)),
)


def build_flight_stream(first_s, last_s, interval_s=120):
    """Amsterdam to Barcelona, each flight exactly on time."""
    plan = {
        "adep": "EHAM",
        "ades": "LEBL",
        "taxi_min": 11,
        "eet_min": 110,
        "known_at": format_iso_time(first_s - DAY_S),
    }
    return [
        plan
        | {
            "id": f"F{time_s:.0f}",
            "eobt": format_iso_time(time_s),
            "atot": format_iso_time(time_s + 660),
            "aldt": format_iso_time(time_s + 7260),
        }
        for time_s in np.arange(first_s, last_s, interval_s).tolist()
    ]


@pytest.fixture
def post_flow(client, post):
    client.put("/airspaces/line", json=SECTORS)
    return lambda **body: post("/forecast/flow", airspace="line", **body)


def get_series(reply, key="mean"):
    return np.array([[sector[kind][key] for kind in ("entries", "occupancy", "peak")] for sector in reply["sectors"]])


def get_stored_history(client, as_of_s, name="line"):
    service = client.app.state.service
    return service.traffic.open_view(as_of_s).get_history(service.reference.get_reference_data().get_airspace(name))


@pytest.fixture(scope="module")
def world():
    return simulate(Scenario(seed=5, flights_per_day=400, sectors=9, region="north", days=1.6))


def test_shuffled_duplicated_updates_give_the_forecast_of_the_inline_request(client, post, world, database_url):
    start_s = world.recording.span_s[0] // DAY_S * DAY_S
    updates = [
        {"known_at": format_iso_time(start_s - DAY_S)} | u
        for u in json.loads(encode_flights_json(world.recording.updates))
    ]
    client.put("/airspaces/sim", json=world.airspace_geojson)
    shuffled = random.Random(0).sample(updates * 2, 2 * len(updates))
    for first in range(0, len(shuffled), 4000):
        assert post("/flights", flights=shuffled[first : first + 4000])["rejected"] == []
        get_stored_history(client, start_s + 33 * HOUR_S, "sim")
    # The second time is earlier than the first: the in-memory state must also move backwards.
    for as_of_s in (start_s + 33.2 * HOUR_S, start_s + 24.5 * HOUR_S):
        history = InMemoryTrafficSource(as_of_s, UpdateLog(world.recording.updates), ReferenceData()).get_history(
            world.airspace
        )
        assert np.nansum(history) > 300
        np.testing.assert_array_equal(get_stored_history(client, as_of_s, "sim"), history)
        inline_history = {
            name: np.where(np.isnan(row), None, row).tolist()
            for name, row in zip(world.airspace.ids, history, strict=True)
        }
        request = {"airspace": "sim", "as_of": format_iso_time(as_of_s), "horizon_min": 240}
        stored = post("/forecast/flow", **request)
        inline = post("/forecast/flow", **request, flights=updates, history=inline_history, use_stored=False)
        assert get_series(stored).sum() > 20 and get_series(stored) == pytest.approx(get_series(inline), abs=0.011)
        assert (get_series(stored, "planned") == get_series(inline, "planned")).all()


def test_inline_items_overlay_the_stored_traffic_for_one_request(post, post_flow):
    post("/flights", flights=build_flight_stream(parse_clock_s("08:00"), parse_clock_s("20:00")))
    regulation = build_regulation("R", {"arrivals": "LEBL"}, "14:00", "16:00", rate_per_hour=20)
    post("/regulations", regulations=[regulation | {"known_at": format_time("09:00")}])
    before = post_flow(as_of=NOON)
    soon, late = (f"F{parse_clock_s(clock):.0f}" for clock in ("12:10", "19:00"))
    changes = [{"id": soon, "cancelled": True}, {"id": late, "eobt": format_time("12:40")}]
    changed = post_flow(as_of=NOON, flights=changes, regulations=[regulation | {"cancelled": True}])
    assert (get_series(changed, "planned") - get_series(before, "planned"))[0, 0].tolist() == [0, 0, -1, 0, 0, 1]
    assert before["queue"]["delayed_flights"] > 50 and changed["queue"] is None
    assert post_flow(as_of=NOON) == before
    assert not get_series(post_flow(as_of=NOON, use_stored=False)).any()


def test_history_is_null_during_a_feed_outage(client, post, post_flow):
    noon_s = parse_clock_s("12:00")
    post("/flights", flights=build_flight_stream(noon_s - 30 * HOUR_S, noon_s - 14 * HOUR_S))
    post("/flights", flights=build_flight_stream(noon_s - 10 * HOUR_S, noon_s + 4 * HOUR_S))
    north = get_stored_history(client, noon_s)[0]
    # From three hours after the first take-off, without the outage and the three hours after it.
    assert len(north) == 27 * 6 - 1 and np.isnan(north).nonzero()[0].tolist() == list(range(13 * 6, 20 * 6))
    assert set(north[~np.isnan(north)]) == {5}
    assert post_flow(as_of=NOON)["inputs"]["history_slots"] == {"stored": len(north)}
    assert post_flow(as_of=NOON, history={})["inputs"]["history_slots"] == {"inline": 0}
    post("/flights", flights=[{"id": f"F{noon_s - HOUR_S:.0f}", "cancelled": True, "known_at": format_time("11:59")}])
    assert get_stored_history(client, noon_s)[0, -6:].tolist() == [5, 4, 5, 5, 5, 5]


def test_field_15_and_raw_flight_plans_work_inline(client, post, post_flow):
    client.put("/navdata", content="name,lat,lon\nEASTY,47,14\n")
    request = {
        "airspace": "east",
        "as_of": format_time("11:00"),
        "start": NOON,
        "end": format_time("16:00"),
        "step_min": 240,
    }
    client.put("/airspaces/east", json=build_feature_collection(build_sector("EAST", build_ring(12, 45, 16, 49))))
    flight = {"id": "A", "adep": "EHAM", "ades": "LEBL", "eobt": NOON}
    plan = "(FPL-TST1-IS-A320/M-S/C-EHAM1200-N0450F370 DCT EASTY DCT-LEBL0300-DOF/260819)"
    reply = post(
        "/counts",
        **request,
        flights=[flight | {"route": "N0450F370 EASTY ZZ9 NOWHR"}, flight | {"id": "B"}],
        messages=[plan],
    )
    assert reply["sectors"][0]["entries"] == [2] and any("NOWHR" in warning for warning in reply["warnings"])


def test_a_hotspot_keeps_its_id_and_has_hysteresis(make_client, database_url, monkeypatch):
    workers = [make_client(database_url=database_url) for _ in range(2)]
    now_s = time.time()
    workers[0].put("/airspaces/line", json=SECTORS)
    workers[0].post("/flights", json={"flights": build_flight_stream(now_s - HOUR_S, now_s + HOUR_S, 600)})

    def poll_hotspot_ids(probability, bins=slice(3, 5), **body):
        probabilities = np.array([[0.0] * 6, [np.nan] * 6])
        probabilities[0, bins] = probability
        monkeypatch.setattr(flow_module.FlowForecast, "p_over_capacity", probabilities)
        workers.reverse()
        reply = workers[0].post(
            "/forecast/flow", json={"airspace": "line"} | body, headers={"Cache-Control": "no-cache"}
        )
        return [hotspot["id"] for hotspot in reply.json()["hotspots"]]

    assert poll_hotspot_ids(0.45) == []
    [first] = poll_hotspot_ids(0.6)
    assert poll_hotspot_ids(0.6, slice(1, 5)) == [first] == poll_hotspot_ids(0.4)
    assert (
        poll_hotspot_ids(0.1, flights=[{"id": "X"}])
        == poll_hotspot_ids(0.1, as_of=format_iso_time(time.time() + 1))
        == poll_hotspot_ids(0.4, use_stored=False)
        == []
    )
    assert poll_hotspot_ids(0.4) == [first]
    assert poll_hotspot_ids(0.3) == [] == poll_hotspot_ids(0.45)


def test_kept_forecasts_are_scored_once_the_outcome_is_known(client, post, post_flow, database_url):
    flights = build_flight_stream(parse_clock_s("07:00"), parse_clock_s("16:00"))
    post("/flights", flights=flights)
    issued = [post_flow(as_of=format_time(clock), keep=True) for clock in ("12:00", "12:00", "12:30")][1:]
    post_flow(as_of=format_time("12:40"))
    # The five flights planned to take off from 12:50 are cancelled after the forecasts were issued.
    cancelled_ids = [
        f["id"]
        for f in flights
        if format_iso_time(parse_clock_s("12:50")) <= f["atot"] < format_iso_time(parse_clock_s("13:00"))
    ]
    post(
        "/flights",
        flights=[{"id": name, "cancelled": True, "known_at": format_time("12:35")} for name in cancelled_ids],
    )

    def get_scores(**query):
        return client.get("/forecasts/scores", params={"airspace": "line", **query}).json()

    early, late = get_scores(as_of=format_time("12:55")), get_scores()
    assert (early["kept"], early["scored"], early["entries"]) == (2, 0, [])
    assert (late["scored"], [(lead["lead_min"], lead["slots"]) for lead in late["entries"]][5]) == (2, (50, 4))
    assert [lead["planned_mae"] for lead in late["entries"]] == [0, 0, 1.25, 0, 0, 1.25]
    errors = [abs(get_series(reply)[:, 0, 0] - 5) for reply in issued]
    assert late["entries"][0]["mae"] == pytest.approx(np.mean(errors), abs=1e-3)
    assert late["entries"][5]["coverage"] <= 0.75
    assert late["alerts"] | {"brier": 0} == {"slots": 12, "hits": 12, "missed": 0, "false_alerts": 0, "brier": 0}
    assert get_scores(start=format_time("12:10"))["kept"] == 1 and get_scores(model="other")["kept"] == 0
    assert get_scores(model="a\0")["field"] == "model" and get_scores(airspace="none")["status"] == 404
    client.put("/airspaces/line", json=build_feature_collection(SECTORS["features"][0]))
    assert "2 forecasts were for another version of the airspace" in get_scores()["warnings"]


def test_keep_needs_write_scope(make_client):
    client = make_client(api_keys=f"read:{'r' * 16},write:{'w' * 16}")
    reader, writer = ({"authorization": f"Bearer {letter * 16}"} for letter in "rw")
    client.put("/airspaces/line", json=SECTORS, headers=writer)
    replies = [
        client.post("/forecast/flow", json={"airspace": "line", "keep": True}, headers=h) for h in (reader, writer)
    ]
    assert [reply.status_code for reply in replies] == [403, 200]


def test_stored_radar_is_subsampled_to_the_frames_that_the_outlook_uses(client, post, post_flow):
    def build_frame(time_s):
        dbz = np.roll(np.pad(np.full((4, 4), 50), 6), int(time_s // 240) % 12, axis=1)
        return {"time": format_iso_time(time_s), "bbox": [0, 40, 8, 54], "dbz": dbz.tolist()}

    frames = [build_frame(time_s) for time_s in np.arange(parse_clock_s("08:01"), parse_clock_s("12:00"), 240).tolist()]
    post("/radar", radar=frames)
    flights = build_flight_stream(parse_clock_s("08:00"), parse_clock_s("14:00"))
    stored, inline = (
        post_flow(as_of=NOON, flights=flights),
        post_flow(as_of=NOON, flights=flights, radar=frames, use_stored=False),
    )
    assert stored["inputs"]["radar"]["stored"] == 15 + 14
    assert stored["sectors"] == inline["sectors"] and stored["weather"]["radar_age_min"] == 3


def test_the_command_line_reads_flight_plans_with_navdata(tmp_path):
    files = {
        "--airspace": (
            "east.geojson",
            json.dumps(build_feature_collection(build_sector("EAST", build_ring(12, 45, 16, 49)))),
        ),
        "--navdata": ("fixes.csv", "name,lat,lon\nEASTY,47,14\n"),
        "--messages": ("plans.txt", "(FPL-TST1-IS-A320/M-S/C-EHAM1200-N0450F370 DCT EASTY DCT-LEBL0300-DOF/260819)"),
    }
    arguments = ["forecast", "flow", "--as-of", NOON, "--horizon-min", "180", "--json"]
    for option, (name, content) in files.items():
        (tmp_path / name).write_text(content)
        arguments += [option, str(tmp_path / name)]
    reply = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert sum(reply["sectors"][0]["entries"]["planned"]) == 1
