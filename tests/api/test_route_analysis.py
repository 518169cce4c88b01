import pytest

from support.builders import build_feature_collection, build_ring, build_sector, format_time

NORTH, SOUTH = [{"lat": 52, "lon": 8}], [{"lat": 46.5, "lon": 8}]
AS_OF = format_time("20:00")


def build_flown_flight(index, route, **fields):
    """Paris to Prague, one every half hour from 05:00."""
    eobt = format_time(f"{5 + index // 2:02}:{30 * (index % 2):02}")
    return {"id": f"F{index}", "adep": "LFPG", "ades": "LKPR", "eobt": eobt, "mtow_t": 50, "route": route, **fields}


# The first fourteen alternate between north and south. The last six, which are held out, go north.
FLIGHTS = [build_flown_flight(n, NORTH if n % 2 or n >= 14 else SOUTH, airline="AAA") for n in range(20)]


@pytest.fixture
def stored_charging(client):
    zones = [
        build_sector("N", build_ring(0, 49.5, 16, 55)),
        build_sector("S", build_ring(0, 44, 16, 49.5)),
        build_sector("FAR", build_ring(30, 0, 31, 1)),
    ]
    client.put("/charging-zones", json=build_feature_collection(*zones))
    period = {"start": format_time("00:00", "2026-08-01"), "end": format_time("00:00", "2026-09-01")}
    client.put("/unit-rates", json={"rates": [{"zone": zone, "eur": 50, **period} for zone in ("N", "S", "FAR")]})


def test_the_newest_flights_are_predicted_from_the_others_alone(post):
    other_pair = build_flown_flight(0, NORTH, id="X", ades="EPWA")
    reply = post("/route-analysis", as_of=AS_OF, flights=[*FLIGHTS, other_pair, build_flown_flight(34, SOUTH)])
    assert [(pair["ades"], pair["flights"]) for pair in reply["pairs"]] == [("LKPR", 20), ("EPWA", 1)]
    north, south, other = reply["routes"]
    assert (reply["held_out"], north["flights"], south["flights"], other["id"]) == (6, 13, 7, None)
    assert (north["actual_share"], north["earlier_share"], north["path"][1]) == (1, 0.5, [8, 52])
    assert 0.3 < north["predicted_share"] < 0.7 and north["next_share"] > north["predicted_share"]
    assert sum(route["predicted_share"] for route in reply["routes"]) == pytest.approx(1, abs=1e-3)
    assert (north["charges_eur"], reply["zones"]) == (None, [])


def test_a_flight_is_measured_by_its_track_and_its_actual_times(post):
    points = [("05:10", 49.01, 2.55), ("06:00", 53, 8), ("06:50", 50.1, 14.26)]
    track = [{"time": format_time(clock), "lat": lat, "lon": lon} for clock, lat, lon in points]
    tracked = build_flown_flight(
        0, NORTH, track=track, atot=format_time("05:10"), aldt=format_time("06:50"), atfm_delay_min=5
    )
    reply = post(
        "/route-analysis", as_of=AS_OF, flights=[tracked, build_flown_flight(1, NORTH)], adep="CDG", ades="PRG"
    )
    first, second = reply["flights"]
    assert (first["duration_min"], first["arrival"], first["path"][1]) == (100, format_time("06:50"), [8, 53])
    assert first["length_nm"] > second["length_nm"] + 30 and second["path"][1] == [8, 52]
    assert (reply["routes"][0]["regulated_share"], reply["routes"][0]["predicted_share"]) == (0.5, None)


def test_flights_with_only_a_short_track_are_not_counted_in_a_pair(post):
    track = [
        {"time": format_time("19:50"), "lat": 49.01, "lon": 2.55},
        {"time": format_time("19:55"), "lat": 49.3, "lon": 3},
    ]
    climbing = [build_flown_flight(n, None, ades="EPWA", track=track) for n in (28, 29)]
    reply = post("/route-analysis", as_of=AS_OF, flights=[*climbing, build_flown_flight(0, NORTH)])
    assert reply["pairs"] == [reply["pair"]] == [{"adep": "LFPG", "ades": "LKPR", "flights": 1}]


def test_a_higher_unit_rate_raises_charges_and_lowers_the_share(client, post, stored_charging):
    client.put("/routes", json={"flights": FLIGHTS})
    before, after = (post("/route-analysis", as_of=AS_OF, unit_rates=rates) for rates in ({}, {"N": 100}))
    assert [(z["outline"]["id"], z["unit_rate_eur"], z["routes"]) for z in after["zones"]] == [
        ("N", 50, 2),
        ("S", 50, 2),
        ("FAR", 50, 0),
    ]
    north, north_at_higher_rate = before["routes"][0], after["routes"][0]
    assert (
        north["trial_share"]
        == north["next_share"]
        == north_at_higher_rate["next_share"]
        > north_at_higher_rate["trial_share"] + 0.1
    )
    assert (
        north_at_higher_rate["charges_eur"] > 1.7 * north["charges_eur"]
        and north_at_higher_rate["predicted_share"] == north["predicted_share"]
    )


@pytest.mark.parametrize(("fields", "field"), [({"adep": "LFPG"}, "ades"), ({"unit_rates": {"N": 1}}, "unit_rates")])
def test_an_invalid_request_names_its_field(client, fields, field):
    assert client.post("/route-analysis", json=fields).json()["field"] == field
