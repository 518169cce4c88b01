import base64
import zlib

import numpy as np
import pytest

from support.builders import (
    build_feature_collection,
    build_regulation,
    build_ring,
    build_sector,
    build_tracked_flight,
    format_time,
)

WEST, EAST = (
    build_sector("WEST", build_ring(0, -1, 2, 1), capacity_per_hour=4),
    build_sector("EAST", build_ring(2, -1, 4, 1)),
)
HOUR = {"start": format_time("12:00"), "end": format_time("13:00")}


def build_eastbound_flight(name, eobt, **fields):
    """Along the equator at a degree per ten minutes, from 1°W."""
    route = [{"lat": 0, "lon": -1, "fl": 300, "elapsed_min": 0}, {"lat": 0, "lon": 5, "fl": 360, "elapsed_min": 60}]
    return {"id": name, "eobt": format_time(eobt), "taxi_min": 0, "route": route, **fields}


def test_outlines_show_sectors_as_they_were_parsed(client):
    features = [
        build_sector(
            "LOW", build_ring(0, 0, 2, 2), build_ring(0.5, 0.5, 1, 1), upper=245, capacity_per_hour=30, colour="red"
        ),
        build_sector("HIGH", build_ring(0, 0, 2, 2), floor_fl=245, ceiling_fl=400),
        build_sector("TOP", build_ring(0, 0, 2, 2), floor_fl=500),
        build_sector("DATELINE", build_ring(170, 0, -170, 2)),
        build_sector("BOTH", parts=["LOW", "HIGH"]),
    ]
    client.put("/airspaces/a", json=build_feature_collection(*features))
    reply = client.get("/airspaces/a/outlines").json()
    file_reply = client.post("/read/sectors", json=build_feature_collection(*features)).json()
    assert file_reply.keys() - reply.keys() == {"geojson", "notes", "properties"}
    assert reply == {name: file_reply[name] for name in reply}
    low, high, top, dateline, both = reply["sectors"]
    assert (low["floor_fl"], low["ceiling_fl"], low["capacity_per_hour"], len(low["rings"])) == (0, 245, 30, 2)
    assert [s["neighbours"] for s in (low, high, top)] == [["HIGH", "BOTH"], ["LOW", "BOTH"], []]
    assert (top["ceiling_fl"], both["ceiling_fl"], len(both["rings"])) == (None, 400, 1)
    assert sorted(min(lon for lon, _ in part) for part in dateline["rings"]) == [-180, 170]
    assert reply["ignored_properties"] == ["colour"]


def test_inline_sectors_are_used_and_not_stored(client, post):
    client.put("/airspaces/a", json=build_feature_collection(build_sector("STORED", build_ring(0, -1, 4, 1))))
    request = {
        "airspace": "a",
        "as_of": format_time("11:00"),
        "flights": [build_eastbound_flight("1", "12:00")],
        **HOUR,
    }
    assert [s["id"] for s in post("/counts", sectors=build_feature_collection(WEST, EAST), **request)["sectors"]] == [
        "WEST",
        "EAST",
    ]
    assert [s["id"] for s in post("/counts", sectors=None, **request)["sectors"]] == ["STORED"]
    problem = client.post(
        "/counts", json=request | {"sectors": build_feature_collection(build_sector("FLAT", [[0, 0], [1, 1]]))}
    ).json()
    assert (problem["status"], problem["field"], "'FLAT'" in problem["detail"]) == (422, "sectors", True)
    assert client.post("/inputs", json={"sectors": build_feature_collection(WEST)}).json()["field"] == "airspace"


def test_hourly_entries_are_returned_on_request(post):
    flights = [build_eastbound_flight(str(n), f"12:{10 + 3 * n}") for n in range(10)]
    request = {
        "airspace": "a",
        "sectors": build_feature_collection(WEST),
        "as_of": format_time("12:00"),
        "flights": flights,
    }
    assert "hour_entries" not in post("/forecast/flow", **request)["sectors"][0]
    west = post("/forecast/flow", hourly=True, **request)["sectors"][0]
    low, mean, high = (west["hour_entries"][name][0] for name in ("p10", "mean", "p90"))
    assert low < mean < high and mean == pytest.approx(sum(west["entries"]["mean"]), abs=2)


def test_positions_follow_the_track_and_then_the_plan(post):
    northbound = build_tracked_flight("seen", ("11:55", 10, 20, 100), ("12:15", 12, 20, 300), callsign="TST1")
    flights = [
        build_eastbound_flight("landed", "09:00"),
        northbound,
        build_eastbound_flight("planned", "12:30"),
        build_eastbound_flight("late", "14:00"),
    ]
    reply = post(
        "/positions",
        as_of=format_time("12:20"),
        flights=[*flights, build_eastbound_flight("off", "12:00", cancelled=True)],
        **HOUR,
    )
    assert [(f["id"], f["callsign"]) for f in reply["flights"]] == [("seen", "TST1"), ("planned", None)]
    rows = [list(zip(f["flight"], f["lat"], f["lon"], f["fl"], f["heading_deg"], strict=True)) for f in reply["frames"]]
    assert rows[:3] == [[(0, 10.5, 20, 150, 0)], [(0, 11.5, 20, 250, 0)], []]
    assert rows[3:] == [[(1, 0, -1, 300, 90)], [(1, 0, 0, 310, 90)], [(1, 0, 1, 320, 90)]]


@pytest.mark.parametrize(
    ("path", "fields", "status", "field"),
    [
        ("/positions", {"end": format_time("11:00")}, 422, "end"),
        ("/positions", {"end": format_time("13:00", "2026-08-21")}, 413, "end"),
        ("/positions", {"end": format_time("23:00"), "step_min": 1}, 413, "step_min"),
        ("/sector-flights", {"sector": "NORTH"}, 404, "sector"),
        ("/sector-flights", {"sector": "WEST", "as_of": format_time("12:00", "2025-08-19")}, 413, "end"),
        ("/airport-counts", {"airport": "ZZZZZ"}, 404, "airport"),
    ],
)
def test_an_invalid_request_names_its_field(client, path, fields, status, field):
    problem = client.post(
        path, json={"airspace": "a", "sectors": build_feature_collection(WEST), **HOUR, **fields}
    ).json()
    assert (problem["status"], problem["field"]) == (status, field)


def test_the_number_of_positions_is_limited(client, monkeypatch):
    monkeypatch.setattr("sectorcast.services.views.positions.MAX_POSITIONS", 6)
    request = {
        "as_of": format_time("11:00"),
        "flights": [build_eastbound_flight("1", "12:00"), build_eastbound_flight("later", "14:00")],
        **HOUR,
    }
    assert client.post("/positions", json=request).status_code == 200
    problem = client.post("/positions", json=request | {"step_min": 5}).json()
    assert (problem["status"], problem["field"]) == (413, "step_min")


def test_every_view_works_without_traffic(post):
    request = {"airspace": "a", "sectors": build_feature_collection(WEST), "as_of": format_time("12:00")}
    assert post("/positions", **request, **HOUR)["flights"] == []
    assert post("/sector-flights", sector="WEST", **request, **HOUR)["flights"] == []
    assert post("/airport-counts", airport="LHR", **request, **HOUR)["arrivals"]["planned"] == [0] * 6
    assert (post("/nowcast")["grid"], post("/route-analysis")["pair"]) == (None, None)
    assert {age["count"] for age in post("/inputs")["ages"].values()} == {0}


def test_the_flights_of_a_past_period_are_those_counted(post):
    flights = [
        build_eastbound_flight(name, eobt) for name, eobt in {"gone": "11:00", "in": "11:45", "new": "11:55"}.items()
    ]
    request = {
        "airspace": "a",
        "sectors": build_feature_collection(WEST, EAST),
        "flights": flights,
        "as_of": format_time("15:00"),
    }
    reply = post("/sector-flights", sector="WEST", start=format_time("12:00"), end=format_time("12:10"), **request)
    assert [(f["id"], f["enter"], f["leave"], f["enters"], f["p_inside"]) for f in reply["flights"]] == [
        ("in", format_time("11:55"), format_time("12:15"), False, None),
        ("new", format_time("12:05"), format_time("12:25"), True, None),
    ]


def test_the_flights_of_a_future_period_include_those_that_may_be_delayed_into_it(post):
    flights = [
        build_eastbound_flight(name, eobt) for name, eobt in {"early": "12:48", "due": "13:05", "late": "17:00"}.items()
    ]
    request = {
        "airspace": "a",
        "sectors": build_feature_collection(WEST, EAST),
        "flights": flights,
        "as_of": format_time("12:00"),
    }
    early, due = post(
        "/sector-flights", sector="WEST", start=format_time("13:00"), end=format_time("14:00"), **request
    )["flights"]
    assert (early["id"], early["enters"], early["inside"], due["enters"]) == ("early", False, True, True)
    assert 0.05 < early["p_enters"] < due["p_enters"] <= due["p_inside"] <= 1


def test_airport_counts_show_the_effect_of_a_regulation(client, post):
    client.put("/airport-capacities", json={"airports": [{"airport": "EGLL", "arrivals_per_hour": 40}]})
    plan = {"adep": "LFPG", "ades": "EGLL", "eobt": format_time("11:00"), "taxi_min": 0, "eet_min": 60}
    request = {
        "as_of": format_time("09:00"),
        "start": format_time("12:00"),
        "end": format_time("15:00"),
        "step_min": 60,
    }
    request["flights"] = [{"id": str(n), **plan} for n in range(5)]
    request["regulations"] = [build_regulation("R", {"arrivals": "EGLL"}, "12:00", "13:00", rate_per_hour=2)]
    reply = post("/airport-counts", airport="LHR", **request)
    assert reply["arrivals"] == {"planned": [5, 0, 0], "regulated": [2, 2, 1], "capacity_per_hour": 40}
    assert post("/airport-counts", airport="LFPG", **request)["departures"]["regulated"] == [2, 1, 0]


def test_the_nowcast_extrapolates_a_storm(post):
    def build_frame(clock, column):
        dbz = np.zeros((80, 160))
        dbz[8:24, column : column + 16] = 50
        return {"time": format_time(clock), "bbox": [0, 0, 8, 4], "dbz": dbz.tolist()}

    grid = post("/nowcast", as_of=format_time("12:01"), radar=[build_frame("11:40", 30), build_frame("12:00", 34)])[
        "grid"
    ]
    assert grid["bbox"] == pytest.approx([0, 0, 8, 4])
    frames = {frame["time"]: frame for frame in grid["frames"]}

    def locate_storm(clock):
        shares = np.frombuffer(zlib.decompress(base64.b64decode(frames[format_time(clock)]["shares"])), np.uint8)
        rows, columns = np.nonzero(shares.reshape(grid["rows"], grid["columns"], 4)[..., 3] > 40)
        return 8 * columns.mean() / grid["columns"], 4 - 4 * rows.mean() / grid["rows"]

    assert (frames[format_time("12:00")]["observed"], frames[format_time("12:10")]["observed"]) == (True, False)
    assert locate_storm("12:00") == pytest.approx((2.1, 3.2), abs=0.1)
    assert locate_storm("13:00") == pytest.approx((2.75, 3.2), abs=0.25)


def test_input_ages_are_relative_to_as_of(post):
    post(
        "/flights",
        flights=[build_eastbound_flight("1", "11:00", atot=format_time("11:10"), known_at=format_time("11:15"))],
    )
    reports = [
        {"airport": "EGLL", "time": format_time(clock), "known_at": format_time(clock), "wind_kt": 5}
        for clock in ("11:50", "12:20")
    ]
    post("/weather", weather=reports)
    rate = build_regulation("R", {"arrivals": "EGLL"}, "12:00", "13:00", rate_per_hour=2)
    reply = post("/inputs", as_of=format_time("12:00"), regulations=[rate])
    assert {name: (age["count"], age["age_min"], age["stale"]) for name, age in reply["ages"].items()} == {
        "flights": (1, 45, False),
        "movements": (1, 50, True),
        "regulations": (1, 0, False),
        "weather": (1, 10, False),
        "radar": (0, None, False),
    }
    assert reply["regulations"] == [rate | {"known_at": reply["as_of"]}]


def test_an_observation_that_is_sent_early_does_not_hide_the_one_before(post):
    reports = [
        {"airport": "EGLL", "time": format_time(clock), "known_at": format_time("11:58"), "wind_kt": 5}
        for clock in ("11:30", "12:00")
    ]
    age = post("/inputs", as_of=format_time("11:59"), weather=reports)["ages"]["weather"]
    assert (age["count"], age["age_min"]) == (1, 29)


def test_the_demo_is_scored_by_replay_even_just_after_midnight(client):
    reply = client.get(
        "/forecasts/scores", params={"airspace": "demo", "demo": True, "as_of": format_time("00:30")}
    ).json()
    assert (reply["kept"], reply["scored"], len(reply["entries"])) == (0, 4, 12)
    assert 0 < reply["entries"][0]["mae"] < 2 and "simulated" in reply["warnings"][0]
