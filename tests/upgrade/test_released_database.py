"""A database written by the release opens on today's code with all its content."""

import numpy as np
import sqlalchemy as sa

from sectorcast.domain.radar import TOP_STEP_FL, RadarFrame
from upgrade import stored_items as items
from upgrade.stored_items import AS_OF, format_time

AIRWAY_FIXES = ["ALPHA", "BRAVO", "DELTA"]


def get_json(client, path, **params):
    return client.get(path, params=params).raise_for_status().json()


def get_regulations_by_id(client, as_of):
    return {item["id"]: item for item in get_json(client, "/regulations", as_of=as_of)["regulations"]}


def get_advisory_rates(client, as_of):
    return [period["rate_per_hour"] for period in get_regulations_by_id(client, as_of)["GDP-KBOS"]["periods"]]


def select_fields(item, *names):
    return tuple(item.get(name) for name in names)


def merge_expected_flights():
    """Merge the JSON updates by id. `known_at` and `route` are left out, as the service derives them."""
    flights = {}
    for update in items.FLIGHT_PLANS + items.FLIGHT_MOVEMENTS + items.FLIGHT_REVISIONS:
        flight = flights.setdefault(update["id"], {})
        flight.update({name: value for name, value in update.items() if name not in ("known_at", "route", "track")})
        if "track" in update:
            flight.setdefault("track", []).extend(update["track"])
    return flights


def test_reference_data_reads_back(client, post):
    assert {airspace["name"] for airspace in get_json(client, "/airspaces")["airspaces"]} == set(items.AIRSPACES)
    for name, geojson in items.AIRSPACES.items():
        assert get_json(client, f"/airspaces/{name}") == geojson
    assert get_json(client, "/airport-capacities")["airports"] == items.AIRPORT_CAPACITIES
    assert client.get("/navdata").text == items.NAVDATA_CSV
    assert get_json(client, "/charging-zones") == items.CHARGING_ZONES
    assert get_json(client, "/unit-rates")["rates"] == items.UNIT_RATES

    # The catalogue maps EHRD to the same city as EHAM.
    routes = get_json(client, "/routes", adep="EHRD", ades="LEBL")["routes"]
    assert [(route["id"], route["flights"], route["route"][1:-1]) for route in routes] == [
        ("Randstad-LEBL-L70", 12, items.EAST_ROUTE),
        ("Randstad-LEBL-R50", 24, items.WEST_ROUTE),
    ]
    new_flight = items.CATALOGUE_FLIGHTS[1] | {"id": "NEW", "eobt": format_time(-30)}
    assert select_fields(post("/routes", flights=[new_flight]), "flights", "routes") == (37, 2)


def test_flight_updates_and_messages_read_back(client, post):
    flights = {flight["callsign"]: flight for flight in get_json(client, "/flights", as_of=AS_OF)["flights"]}
    assert len(flights) == len(items.FLIGHT_PLANS) + 2
    for expected in merge_expected_flights().values():
        assert {name: flights[expected["callsign"]].get(name) for name in expected} == expected
    assert [point["name"] for point in flights["TST83"]["route"]] == AIRWAY_FIXES

    delayed = flights["MSG1"]
    assert select_fields(delayed, "aircraft_type", "registration", "eet_min") == ("B738", "ZZ100", 110)
    assert select_fields(delayed, "eobt", "ctot", "atfm_delay_min") == (format_time(13, 20), format_time(13, 50), 20)
    assert [point["name"] for point in delayed["route"]] == AIRWAY_FIXES
    assert select_fields(flights["MSG2"], "adep", "ades", "atot") == ("LFPG", "LIRF", format_time(11, 14))

    # Earlier versions are stored too.
    [filed] = get_json(client, "/flights", as_of=format_time(8, 30), callsign="MSG1")["flights"]
    assert select_fields(filed, "eobt", "ctot") == (format_time(13), None)

    # A new update merges with a stored one.
    post("/flights", flights=[{"id": "EARLY", "eobt": format_time(20), "known_at": format_time(11, 30)}])
    [merged] = get_json(client, "/flights", as_of=AS_OF, id="EARLY")["flights"]
    assert select_fields(merged, "registration", "eobt") == ("ZZ999", format_time(20))


def test_regulations_and_advisories_read_back(client, post):
    for as_of in (format_time(9, 30), AS_OF):
        latest_versions = {item["id"]: item for item in items.REGULATIONS if item["known_at"] < as_of}
        regulations = get_regulations_by_id(client, as_of)
        assert regulations.pop("GDP-KBOS")["exempt_beyond_nm"] == 1200
        assert regulations == {name: item for name, item in latest_versions.items() if not item.get("cancelled")}
    assert get_advisory_rates(client, format_time(9, 30)) == [20, 24, 28, 32]
    assert get_advisory_rates(client, AS_OF) == [20, 24, 28, 12]

    # An advisory signed between the two stored ones makes the service recompute the later one from its stored form.
    post("/messages", text=items.build_advisory("19/1500Z - 19/1759Z", "10", "10:00"), as_of=AS_OF)
    assert get_advisory_rates(client, AS_OF) == [20, 10, 12]


def test_weather_and_radar_read_back(client, post, released_database_url):
    fields = ("airport", "start", "end", "probability", "wind_kt", "visibility_m", "ceiling_ft", "phenomenon")
    assert [select_fields(row, *fields) for row in get_json(client, "/weather", as_of=AS_OF)["weather"]] == [
        ("EHAM", format_time(11, 25), None, None, 18, 600, None, "fog"),
        ("LEBL", format_time(11, 30), None, None, 12, 4000, 1200, "thunderstorm"),
        ("LEBL", format_time(12), format_time(36), None, 10, 10_000, 40_000, "none"),
        ("LEBL", format_time(13), format_time(16), 0.5, None, 2000, None, "thunderstorm"),
    ]

    for as_of, expected in ((format_time(6), (1, format_time(5, 50))), (AS_OF, (3, format_time(11, 50)))):
        assert select_fields(post("/inputs", as_of=as_of)["ages"]["radar"], "count", "newest") == expected
    assert post("/nowcast", as_of=AS_OF)["grid"]["bbox"] == items.RADAR_BBOX

    # No endpoint returns the pixels unchanged.
    engine = sa.create_engine(
        released_database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )
    with engine.connect() as connection:
        contents = connection.scalars(sa.text("SELECT content FROM radar_frames ORDER BY time_s")).all()
    by_sector, *gridded = map(RadarFrame.from_bytes, contents)
    assert by_sector.grid.ids == ("NORTH", "SOUTH")
    assert by_sector.dbz.tolist() == [[45, 10, 5]]
    np.testing.assert_array_equal([frame.dbz for frame in gridded], np.array([items.RADAR_DBZ] * 3, float))
    assert (gridded[1].echo_tops * TOP_STEP_FL == 380).all()
    assert gridded[2].time_s - gridded[2].issued_s == 40 * 60


def test_kept_forecasts_and_hotspot_state_read_back(client, post):
    scores = get_json(client, "/forecasts/scores", airspace="upper", as_of=AS_OF)
    assert select_fields(scores, "kept", "scored") == (2, 2)
    # Two forecasts of three sectors, with twelve bins each.
    assert [select_fields(lead, "lead_min", "slots") for lead in scores["entries"]] == [(10 * n, 6) for n in range(12)]

    # Without the stored state, the id would carry the time 07:30.
    hotspots = post("/forecast/flow", **items.FLOW_REQUEST, as_of=format_time(7, 30))["hotspots"]
    assert [hotspot["id"] for hotspot in hotspots] == ["NORTH@20260819T0600Z"]


def test_the_installed_model_serves_all_three_forecasts_and_rolls_back(client, post):
    request = {"airspace": "upper", "as_of": AS_OF}
    flow = post("/forecast/flow", **request)
    delay = post("/predict/atfm-delay", **request, predict=["F84", "F85"])
    route_choice = post("/route-choice", **request, predict=["F85"])
    for response in (flow, delay, route_choice):
        assert select_fields(response["model"], "name", "version") == ("default", items.BUNDLE_VERSION)
        assert response["rejected"] == []
    assert {sector["id"]: len(sector["entries"]["mean"]) for sector in flow["sectors"]} == {
        "NORTH": 6,
        "SOUTH": 6,
        "BOTH": 6,
    }
    assert {flight["id"] for flight in delay["flights"] if flight["mean_min"] >= 0} == {"F84", "F85"}
    [flight] = route_choice["flights"]
    assert {route["id"] for route in flight["routes"]} >= {"Randstad-LEBL-L70", "Randstad-LEBL-R50"}

    assert post("/models/default/rollback")["version"] != items.BUNDLE_VERSION
    assert post("/models/default/activate", version=items.BUNDLE_VERSION)["version"] == items.BUNDLE_VERSION
