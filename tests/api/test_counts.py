import json

import pytest

from support.builders import build_feature_collection, build_ring, build_sector, build_tracked_flight, format_time

WINDOW = {"airspace": "box", "as_of": format_time("23:00"), "start": format_time("10:00"), "end": format_time("10:30")}
GOOD = build_tracked_flight("GOOD", ("10:02", 0, 1, 300), ("10:12", 0, 2, 300))


@pytest.fixture(autouse=True)
def _store_airspace(client):
    client.put("/airspaces/box", json=build_feature_collection(build_sector("S", build_ring(0, -1, 4, 1))))


def test_entries_occupancy_peak_and_flight_lists(post):
    flights = [
        build_tracked_flight(name, (enter, 0, 1, 300), (leave, 0, 2, 300))
        for name, enter, leave in (("A", "10:02", "10:12"), ("B", "10:05", "10:09:30"), ("C", "10:10", "10:25"))
    ]
    reply = post("/counts", flights=[*flights, GOOD | {"cancelled": True}], include_flights=True, **WINDOW)
    assert reply["times"] == [format_time("10:00"), format_time("10:10"), format_time("10:20")]
    assert reply["sectors"] == [
        {
            "id": "S",
            "entries": [2, 1, 0],
            "occupancy": [2, 2, 1],
            "peak": [2, 2, 1],
            "entering_flights": [["A", "B"], ["C"], []],
            "occupying_flights": [["A", "B"], ["A", "C"], ["C"]],
        }
    ]


def test_an_observation_from_as_of_on_is_ignored(post):
    flight = build_tracked_flight("F", ("10:00", 0, -2, 300), ("10:05", 0, -1, 300), ("10:15", 0, 1, 300))
    entries = [
        post("/counts", flights=[flight], **WINDOW | {"as_of": format_time(t)})["sectors"][0]["entries"]
        for t in ("10:15", "10:16")
    ]
    assert entries == [[0, 0, 0], [0, 1, 0]]


def test_times_in_any_zone_are_converted_to_utc(post):
    reply = post("/counts", **WINDOW | {"as_of": "2026-08-19T12:08+01:00", "start": "2026-08-19T05:00:00.000-05:00"})
    assert (reply["as_of"], reply["times"][0]) == (format_time("11:08"), format_time("10:00"))


@pytest.mark.parametrize(
    ("flight", "reason"),
    [
        (
            {"id": "X", "adep": "EGLL", "ades": "LFPG", "eobt": "2026-08-19T11:08:00"},
            "eobt: '2026-08-19T11:08:00' is not a time with a zone",
        ),
        ({"id": "X", "adep": "EGLL", "ades": "QQQQ", "eobt": format_time("10:00")}, "ades: not a known"),
        ({"id": "X", "adep": "EGLL", "ades": "LFPG"}, "eobt: missing"),
        ({"id": "X"}, "adep: missing"),
        ({"id": "X", "taxi_min": "ten"}, "taxi_min: expected"),
        ({"id": "X", "eet_min": -5}, "eet_min: not between"),
        ({"id": "X", "atot": format_time("10:00"), "aldt": format_time("09:00")}, "aldt: before atot"),
        ({"id": "X", "eobt": "9999-01-01T00:00:00Z"}, "eobt: not between the years"),
        ({"id": "X", "route": [{"lat": 1}]}, "route[0].lon"),
        (build_tracked_flight("X", ("10:00", 95, 0, 300)), "track: a point's lat"),
        ({"id": "X", "track": [{"time": "noon", "lat": 0, "lon": 0}]}, "track.time: 'noon'"),
        (GOOD, "id: an earlier flight has the same id"),
        ({"adep": "EGLL"}, "id"),
        ("a flight", "expected `object`"),
        (None, "expected `object`"),
    ],
)
def test_an_invalid_flight_is_rejected_alone(post, flight, reason):
    reply = post("/counts", flights=[GOOD, flight], **WINDOW)
    assert reply["sectors"][0]["entries"] == [1, 0, 0]
    [rejected] = reply["rejected"]
    assert (rejected["index"], rejected["id"]) == (1, flight.get("id") if isinstance(flight, dict) else None)
    assert reason in rejected["reason"]


def test_integer_ids_are_accepted_and_unknown_fields_give_a_warning(post):
    reply = post("/counts", flights=[GOOD | {"id": 7, "gate": "B4"}], include_flights=True, **WINDOW)
    assert reply["sectors"][0]["entering_flights"][0] == ["7"]
    assert reply["warnings"] == ["fields of flights that were not used: gate"]


@pytest.mark.parametrize(
    ("change", "status", "field"),
    [
        ({"as_of": "2026-08-19T11:08:00"}, 422, "as_of"),
        ({"end": format_time("09:00")}, 422, "end"),
        ({"end": format_time("09:00", "2030-01-01")}, 413, "end"),
        ({"step_min": 0}, 422, "step_min"),
        ({"airspace": "other"}, 404, "airspace"),
        ({"flights": {"id": "X"}}, 422, "flights"),
        ({"stepmin": 5}, 422, "stepmin"),
    ],
)
def test_an_invalid_request_names_its_field(client, change, status, field):
    reply = client.post("/counts", json=WINDOW | change)
    assert (reply.status_code, reply.json()["status"], reply.json()["field"]) == (status, status, field)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"\xff\xfe", json.dumps(WINDOW)[:-1].encode() + b', "flights": ' + b"[" * 100_000]
)
def test_a_body_that_is_not_json_gets_a_400(client, body):
    assert client.post("/counts", content=body, headers={"content-type": "application/json"}).status_code == 400
