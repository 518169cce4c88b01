import numpy as np
import pytest

from support.builders import (
    build_feature_collection,
    build_regulation,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
    parse_clock_s,
)

PAIR = {"adep": "EHAM", "ades": "LEBL", "airline": "TST", "aircraft_type": "A320"}
EAST = [{"lat": 47, "lon": 6.5, "name": "EASTY"}]
WEST = [{"lat": 47, "lon": 0.3, "name": "WESTY"}]
SIDES = build_feature_collection(
    build_sector("EAST", build_ring(4.5, 45, 9, 49), capacity_per_hour=50),
    build_sector("WEST", build_ring(-2, 45, 2, 49), capacity_per_hour=50),
    build_sector("HIGH", build_ring(-2, 45, 9, 49), floor_fl=450),
)
FLOWN = [
    PAIR | {"id": f"P{day}{hour}", "eobt": format_time(f"{hour}:00", f"2026-08-{day}"), "route": route}
    for day in range(10, 18)
    for hour, route in ((10, EAST), (11, WEST), (12, EAST), (13, EAST))
]
QUEUE = [
    PAIR | {"id": f"Q{index}", "eobt": format_iso_time(parse_clock_s("11:50") + 60 * index), "route": EAST}
    for index in range(10)
]
REGULATIONS = [
    build_regulation("EAST1", {"airspace": "sides", "sector": "EAST"}, "12:00", "16:00", rate_per_hour=10),
    build_regulation("WEST1", {"airspace": "sides", "sector": "WEST"}, "12:00", "16:00", rate_per_hour=3),
]
NOW = format_time("06:00")


@pytest.fixture(autouse=True)
def _store_reference_data(client):
    client.put("/airspaces/sides", json=SIDES)
    client.put("/routes", json={"flights": FLOWN})
    client.put("/charging-zones", json=build_feature_collection(*SIDES["features"][:2]))
    period = {"start": format_time("00:00", "2026-08-01"), "end": format_time("00:00", "2026-09-01")}
    client.put("/unit-rates", json={"rates": [period | {"zone": zone, "eur": 60} for zone in ("EAST", "WEST")]})


def get_route_id(client, name):
    return next(route["id"] for route in client.get("/routes").json()["routes"] if route["route"][1]["name"] == name)


def test_each_route_has_the_delay_that_filing_it_would_give(client, post):
    competitor = PAIR | {"id": "W", "eobt": format_time("11:50"), "route": WEST}
    body = {"as_of": NOW, "flights": [*QUEUE, competitor], "regulations": REGULATIONS}
    reply = post("/reroutes", flight="Q9", **body)
    routes = {route["id"]: route for route in reply["routes"]}
    assert routes.keys() == {"current", get_route_id(client, "WESTY"), "detour-1", "detour-2"}
    assert reply["current"] == routes["current"]
    assert routes["current"]["delay_min"] > 40
    assert (routes["current"]["regulation"], routes["current"]["extra_eur"]) == ("EAST1", 0)
    assert routes[get_route_id(client, "WESTY")]["regulations"] == ["WEST1"]
    best = reply["routes"][0]
    assert (best["id"], best["delay_min"], best["regulations"], best["charges_eur"]) == ("detour-1", 0, [], 0)
    assert best["extra_eur"] == -routes["current"]["charges_eur"] < 0
    for route in routes.values():
        flights = [*QUEUE[:9], competitor, QUEUE[9] | {"route": route["route"], "eet_min": route["flying_min"]}]
        [filed] = post("/predict/atfm-delay", predict=["Q9"], **body | {"flights": flights})["flights"]
        assert route["delay_min"] == pytest.approx(filed["queue_min"], abs=0.2)


@pytest.mark.parametrize("avoid", [["EAST"], "EAST1", [SIDES["features"][0]["geometry"]], ["EAST", "WEST", "HIGH"]])
def test_no_route_enters_what_is_avoided(post, avoid):
    body = {"as_of": NOW, "airspace": "sides"}
    reply = post("/reroutes", flight=QUEUE[0], avoid=avoid, regulations=REGULATIONS, **body)
    assert "detour-1" in [route["id"] for route in reply["routes"]]
    flights = [QUEUE[0] | {"id": route["id"], "route": route["route"]} for route in reply["routes"]]
    counts = post("/counts", flights=flights, start=NOW, end=format_time("18:00"), step_min=720, **body)
    east, west, _ = (sector["entries"][0] for sector in counts["sectors"])
    assert east == 0
    assert (west == 0) == ("WEST" in avoid)


def test_an_area_round_the_destination_leaves_no_route(post):
    area = {"type": "Polygon", "coordinates": [build_ring(0, 40, 4, 43)]}
    reply = post("/reroutes", as_of=NOW, flight=QUEUE[0], avoid=area)
    assert reply["routes"] == []
    assert any("no route stays out" in warning for warning in reply["warnings"])


@pytest.mark.parametrize(
    ("body", "field", "expected"),
    [
        ({"flight": "NONE"}, "flight", "'NONE'"),
        ({"flight": QUEUE[0] | {"atot": format_time("05:30"), "eobt": format_time("05:20")}}, "flight", "taken off"),
        ({"flight": QUEUE[0] | {"eobt": "noon"}}, "flight", "eobt"),
        ({"flight": PAIR}, "flight.id", "None"),
        ({"flight": QUEUE[0], "avoid": ["NOWHERE"]}, "avoid[0]", "'NOWHERE'"),
        ({"flight": QUEUE[0], "avoid": [{"type": "Point"}]}, "avoid[0]", "'Point'"),
    ],
)
def test_an_invalid_request_names_its_field(client, body, field, expected):
    problem = client.post("/reroutes", json={"as_of": NOW} | body).json()
    assert problem["field"] == field
    assert expected in problem["detail"]


def test_unit_rates_and_closed_routes_reach_the_load_of_the_next_day(client, post):
    tomorrow = format_time("00:00", "2026-08-20")
    eobts = [format_iso_time(parse_clock_s("00:00") + 86_400 + 1800 * index) for index in range(40)]
    timetable = [PAIR | {"id": f"T{index}", "eobt": eobt} for index, eobt in enumerate(eobts)]
    filed = [PAIR | {"id": f"F{index}", "eobt": eobt, "route": EAST} for index, eobt in enumerate(eobts)]
    closed = [{"id": get_route_id(client, "EASTY"), "adep": "AMS", "ades": "BCN", "closed": True}]

    def forecast_loads(flights, **trial):
        body = {"airspace": "sides", "as_of": NOW, "start": tomorrow, "horizon_min": 1440, "flights": flights}
        reply = post("/forecast/flow", **body, **trial)
        assert len(reply["times"]) == 144
        assert reply["rejected"] == []
        return np.array([sum(sector["entries"]["mean"]) for sector in reply["sectors"][:2]])

    usual = forecast_loads(timetable)
    assert usual == pytest.approx([30, 10], abs=6)
    assert forecast_loads(timetable, unit_rates={"EAST": 60}) == pytest.approx(usual, abs=0.2)
    east_change, west_change = forecast_loads(timetable, unit_rates={"EAST": 200}) - usual
    assert east_change < -2
    assert west_change == pytest.approx(-east_change, rel=0.3)
    assert forecast_loads(timetable, candidates=closed) == pytest.approx([0, 40], abs=5)
    assert forecast_loads(filed, candidates=closed) == pytest.approx([0, 40], abs=5)
    assert forecast_loads(filed, unit_rates={"EAST": 200}) == pytest.approx([40, 0], abs=5)
