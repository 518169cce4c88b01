import csv
import json
import time

import numpy as np
import pytest

from sectorcast.library import Forecaster
from sectorcast.readers.nm_b2b.otmv import read_otmv_plan
from support.builders import (
    build_feature_collection,
    build_flight_table,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
)
from support.commands import run_command
from support.plans import SECTORS, build_otmv_xml, build_row, build_stream

NOON = format_time("12:00")
PLAN_PATH = "/airspaces/line/plan"
PLAN = {
    "configurations": {"collapsed": ["BOTH"], "split": ["NORTH", "SOUTH"]},
    "schedule": [
        build_row("00:00", "13:00", configuration="collapsed"),
        build_row("13:00", "23:00", configuration="split"),
    ],
    "limits": [],
}


@pytest.fixture
def post_flow(client, post):
    client.put("/airspaces/line", json=SECTORS)
    defaults = {"airspace": "line", "as_of": NOON, "horizon_min": 120, "flights": build_stream()}
    return lambda **body: post("/forecast/flow", **defaults | body)


def get_sector(reply, sector_id):
    return next(sector for sector in reply["sectors"] if sector["id"] == sector_id)


def list_hotspots(reply, sector_id=None):
    hotspots = [(item["sector"], item["start"][11:16], item["end"][11:16]) for item in reply["hotspots"]]
    return sorted(item for item in hotspots if sector_id in (None, item[0]))


def test_only_open_sectors_raise_hotspots(client, post_flow):
    unplanned = post_flow()
    assert list_hotspots(unplanned) == [("BOTH", "12:00", "14:50"), ("NORTH", "12:00", "14:50")]
    assert "open" not in get_sector(unplanned, "NORTH")
    inline = post_flow(plan=PLAN)
    assert list_hotspots(inline) == [("BOTH", "12:00", "13:00"), ("NORTH", "13:00", "14:50")]
    assert get_sector(inline, "BOTH")["open"] == [True] * 6 + [False] * 6
    assert get_sector(inline, "BOTH")["p_overload"][6:] == [0] * 6
    assert get_sector(inline, "FREE")["open"] == [True] * 12
    assert get_sector(inline, "NORTH")["entries"] == get_sector(unplanned, "NORTH")["entries"]

    assert client.put(PLAN_PATH, json=PLAN).json()["schedule"] == 2
    assert client.get(PLAN_PATH).json() == PLAN
    assert client.get("/airspaces").json()["airspaces"][0]["has_plan"]
    assert post_flow()["sectors"] == inline["sectors"]
    assert list_hotspots(post_flow(plan={})) == list_hotspots(unplanned)
    assert client.delete(PLAN_PATH).status_code == 204
    assert client.get(PLAN_PATH).status_code == 404
    assert post_flow()["sectors"] == unplanned["sectors"]


def test_traffic_after_a_sector_closes_does_not_overload_it(post_flow):
    reply = post_flow(plan=PLAN, flights=build_stream("12:45", "15:00", 60))
    assert [item[0] for item in list_hotspots(reply)] == ["NORTH"]


def test_a_limit_replaces_the_sectors_own_for_its_period(post_flow):
    limits = [
        build_row("12:30", "13:30", sector="SOUTH", capacity_per_hour=12),
        build_row("13:00", "13:20", sector="FREE", capacity_per_hour=50),
    ]
    reply = post_flow(plan={"limits": limits})
    assert get_sector(reply, "SOUTH")["capacity_per_hour"] == [100] * 3 + [12] * 6 + [100] * 3
    assert list_hotspots(reply, "SOUTH") == [("SOUTH", "12:30", "13:30")]
    assert get_sector(reply, "FREE")["capacity_per_hour"] == [None] * 6 + [50] * 2 + [None] * 4


def test_a_sustained_limit_needs_a_long_enough_overload(post_flow):
    def find_hotspots(sustained_min, **body):
        limit = build_row("00:00", "23:00", sector="FREE", sustained_occupancy=5, sustained_min=sustained_min)
        reply = post_flow(plan={"limits": [limit]}, flights=build_stream("10:30", "11:15"), **body)
        return list_hotspots(reply, "FREE"), get_sector(reply, "FREE")["p_overload"]

    hotspots, p_overload = find_hotspots(20)
    assert len(hotspots) == 1
    assert find_hotspots(90)[0] == []
    assert find_hotspots(20, horizon_min=20)[1] == p_overload[:2]


def test_an_occupancy_window_counts_more_flights_than_an_instant(post_flow):
    def get_probability(window_min):
        limit = build_row("00:00", "23:00", sector="FREE", peak_occupancy=15, occupancy_window_min=window_min)
        return np.mean(get_sector(post_flow(plan={"limits": [limit]}), "FREE")["p_overload"])

    # About 10 flights are inside at an instant, and another 10 enter within 20 minutes.
    assert get_probability(0) < 0.1
    assert get_probability(20) > 0.8


def test_an_otmv_plan_adds_limits_and_replaces_its_earlier_ones(client, post_flow):
    client.put(PLAN_PATH, json=PLAN | {"limits": [build_row("10:00", "11:00", sector="SOUTH", capacity_per_hour=9)]})
    client.put(PLAN_PATH, content=build_otmv_xml(("SOUTH", 40, 30, 25)))
    stored = client.put(PLAN_PATH, content=build_otmv_xml(("SOUTH", 7, 5, 25), ("ELSEWHERE", 9, 8, 25))).json()
    assert (stored["schedule"], stored["limits"]) == (2, 2)
    assert "'ELSEWHERE'" in stored["warnings"][0]
    assert client.get(PLAN_PATH).json()["limits"][1] == {
        "start": "2026-08-19T00:00:00Z",
        "end": "2026-08-20T00:00:00Z",
        "sector": "SOUTH",
        "peak_occupancy": 7,
        "sustained_occupancy": 5,
        "sustained_min": 25,
        "occupancy_window_min": 11,
    }
    assert list_hotspots(post_flow(), "SOUTH")[0][1] == "13:00"


def test_a_recorded_otmv_plan_is_read(real_data):
    limits, notes = read_otmv_plan((real_data / "formats/nm-b2b/nominal.retrieveOTMVPlan.mock.xml").read_bytes())
    assert len(limits) == 2
    assert all(limit.peak_occupancy > limit.sustained_occupancy for limit in limits)
    assert notes == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"configurations": {"day": ["NOWHERE"]}}, "'NOWHERE'"),
        ({"schedule": [build_row("10:00", "11:00", configuration="day")]}, "schedule[0].configuration ('day')"),
        ({"limits": [build_row("11:00", "10:00", sector="NORTH", peak_occupancy=3)]}, "must be later than start"),
        ({"limits": [build_row("10:00", "11:00", sector="NORTH")]}, "at least one of"),
        (b"<reply><regulations/></reply>", "not an OTMV plan"),
    ],
)
def test_an_invalid_plan_is_refused_with_its_cause(client, content, expected):
    client.put("/airspaces/line", json=SECTORS)
    reply = client.put(PLAN_PATH, content=content if isinstance(content, bytes) else json.dumps(content))
    assert reply.is_client_error
    assert expected in reply.json()["detail"]
    assert client.get(PLAN_PATH).status_code == 404


def test_a_plan_follows_its_airspace(client, post_flow):
    assert client.put("/airspaces/other/plan", json={}).status_code == 404
    client.put(PLAN_PATH, json=PLAN)
    client.put("/airspaces/line", json=build_feature_collection(*SECTORS["features"][:2]))
    warnings = " ".join(post_flow()["warnings"])
    assert "no longer has: 'BOTH'" in warnings
    assert "no configuration in 6 bins" in warnings
    client.delete("/airspaces/line")
    assert client.get(PLAN_PATH).status_code == 404


@pytest.mark.parametrize("levels", [{}, {"floor_fl": 100}])
def test_a_traffic_volume_counts_and_forecasts_only_its_flows(post, levels):
    ring = build_ring(0, 48, 8, 51)
    flows = {"include": [{"ades": ["LE*"]}], "exclude": [{"airlines": ["VLG"]}]}
    sectors = build_feature_collection(
        build_sector("ALL", ring, **levels), build_sector("VOLUME", ring, flows=flows, capacity_per_hour=6, **levels)
    )
    covered = build_stream(interval_s=300, callsign="KLM1")
    others = build_stream(interval_s=600, prefix="V", callsign="VLG1") + build_stream(prefix="T", ades="LFBO")
    body = {"airspace": "volumes", "sectors": sectors, "as_of": NOON, "flights": covered + others}
    counts = post("/counts", **body, start=NOON, end=format_time("13:00"), step_min=60)
    assert [sector["entries"] for sector in counts["sectors"]] == [[48], [12]]
    reply = post("/forecast/flow", **body)
    assert [sum(sector["entries"]["mean"]) for sector in reply["sectors"]] == pytest.approx([48, 12], rel=0.15)
    assert {flight_id[0] for flight_id in reply["hotspots"][0]["flights"]} == {"F"}


def test_airports_with_a_capacity_get_forecasts_and_hotspots(client, post_flow):
    capacities = [
        {"airport": "BCN", "arrivals_per_hour": 20},
        {"airport": "EHAM", "arrivals_per_hour": 5, "departures_per_hour": 50},
        {"airport": "KJFK", "arrivals_per_hour": 40},
    ]
    assert client.put("/airport-capacities", json={"airports": capacities}).is_success
    reply = post_flow(horizon_min=60)
    barcelona, amsterdam = reply["airports"]
    assert barcelona.keys() == {"airport", "arrivals"}
    assert barcelona["arrivals"]["hour_mean"] == pytest.approx([30] * 6, abs=4)
    assert amsterdam["departures"]["hour_mean"] == pytest.approx([30] * 6, abs=4)
    assert amsterdam["arrivals"]["mean"] == [0] * 6
    [hotspot] = reply["airport_hotspots"]
    assert (hotspot["airport"], hotspot["movement"], hotspot["start"]) == ("LEBL", "arrivals", NOON)
    assert hotspot["flight_probabilities"][0] > 0.9


def test_an_airport_without_any_capacity_is_not_forecast(client, post_flow):
    client.put("/airport-capacities", json={"airports": [{"airport": "LEBL"}]})
    assert post_flow()["airports"] == []


def test_airport_hotspots_are_events_with_the_ids_of_the_live_forecast(client, post):
    client.put("/airspaces/line", json=SECTORS)
    client.put("/airport-capacities", json={"airports": [{"airport": "EHAM", "departures_per_hour": 4}]})
    eobts = [format_iso_time(time.time() + 120 * index) for index in range(1, 30)]
    post("/flights", flights=[{"id": eobt, "adep": "EHAM", "ades": "LEBL", "eobt": eobt} for eobt in eobts])
    stream = client.get("/events", params={"duration_s": 0}).text
    [hotspot] = post("/forecast/flow", airspace="line")["airport_hotspots"]
    assert "event: airport_hotspot" in stream
    assert hotspot["id"] in stream


def test_the_command_line_takes_a_plan_and_airport_capacities(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_flight_table(*build_stream()).drop("route", "track", "clear", strict=False).write_parquet("flights.parquet")
    plan = PLAN | {"limits": [build_row("00:00", "23:00", sector="NORTH", capacity_per_hour=50)]}
    files = {"line.json": SECTORS, "plan.json": plan, "airports.json": [{"airport": "LEBL", "arrivals_per_hour": 20}]}
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    options = f"--airspace line.json --plan plan.json --airport-capacities airports.json --as-of {NOON} --json"
    reply = json.loads(run_command(f"forecast flow flights.parquet {options}"))
    assert list_hotspots(reply) == [("BOTH", "12:00", "13:00")]
    assert reply["airport_hotspots"][0]["airport"] == "LEBL"
    schedule = run_command(f"propose flights.parquet {options.removesuffix('--json')} --kind configuration")
    rows = [(row["configuration"], row["start"]) for row in csv.DictReader(schedule.splitlines())]
    assert rows == [("collapsed", format_time("00:00")), ("split", NOON)]


def test_the_library_reads_plan_files(tmp_path, post_flow):
    (tmp_path / "plan.json").write_text(json.dumps(PLAN))
    (tmp_path / "otmv.xml").write_bytes(build_otmv_xml(("SOUTH", 7, 5, 25)))
    forecaster = Forecaster(
        SECTORS,
        plan=[tmp_path / "otmv.xml", tmp_path / "plan.json"],
        airport_capacities=[{"airport": "LEBL", "arrivals_per_hour": 20}],
    )
    flights = build_flight_table(*build_stream())
    result = forecaster.forecast_flow(flights, as_of=NOON, horizon_min=120)
    assert sorted(result.hotspots["sector"]) == ["BOTH", "NORTH", "SOUTH"]
    assert result.sectors.filter(sector="BOTH")["open"].to_list() == [True] * 6 + [False] * 6
    assert result.airports.height == 12
    assert result.airport_hotspots["airport"].to_list() == ["LEBL"]
    assert forecaster.forecast_flow(flights, as_of=NOON, plan={}).sectors["open"].all()
