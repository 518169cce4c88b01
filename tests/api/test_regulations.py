"""Regulations through HTTP: refusals, what-ifs on stored slots, and queues that the store fills."""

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

NOW = format_time("06:00")
VIENNA = {"arrivals": "LOWW"}
DAY_S = 86_400


def build_leg(name, takeoff_s, **fields):
    times = {"eobt": format_iso_time(takeoff_s), "taxi_min": 0, "eet_min": 60}
    return {"id": name, "adep": "LSZH", "ades": "LOWW"} | times | fields


def predict_queue_min(post, flight_id, **body):
    reply = post("/predict/atfm-delay", as_of=NOW, predict=[flight_id], **body)
    return reply["flights"][0]["queue_min"]


def test_absurd_rate_is_rejected(post):
    regulation = build_regulation("R", VIENNA, "10:00", "12:00", rate_per_hour=1e-9)
    reply = post("/predict/atfm-delay", as_of=NOW, regulations=[regulation])
    assert "expected 0 for a closure, or at least 0.1; got 1e-09" in reply["rejected"][0]["reason"]


def test_issued_slot_is_the_queue_delay_without_any_regulation(post):
    flight = build_leg("A", parse_clock_s("09:00"), ctot=format_time("10:15"))
    assert predict_queue_min(post, "A", flights=[flight]) == 75


def test_what_if_moves_a_stored_slot_but_a_repeated_regulation_does_not(client, post):
    closure = build_regulation("R", VIENNA, "10:00", "12:00", rate_per_hour=0)
    flight = build_leg("A", parse_clock_s("09:00"), ctot=format_time("09:20"), known_at=format_time("05:30"))
    client.post("/flights", json={"flights": [flight]}).raise_for_status()
    client.post("/regulations", json={"regulations": [closure | {"known_at": format_time("05:00")}]}).raise_for_status()
    assert predict_queue_min(post, "A") == predict_queue_min(post, "A", regulations=[closure]) == 20
    assert predict_queue_min(post, "A", regulations=[closure | {"id": "WHAT-IF"}]) == 120


@pytest.mark.parametrize(("location", "entry_min"), [(VIENNA, 60), ({"airspace": "alps", "sector": "ALL"}, 0)])
def test_usual_demand_fills_the_queue_of_an_own_leg(client, post, location, entry_min):
    airspace = build_feature_collection(build_sector("ALL", build_ring(7, 46, 18, 50)))
    client.put("/airspaces/alps", json=airspace).raise_for_status()
    # 20 flights an hour, throughout the last two days.
    flown = [
        build_leg(f"F{takeoff_s}", takeoff_s, atot=format_iso_time(takeoff_s), aldt=format_iso_time(takeoff_s + 3600))
        | {"known_at": format_iso_time(takeoff_s + 3601)}
        for takeoff_s in range(int(parse_clock_s("04:00")) - 2 * DAY_S, int(parse_clock_s("04:00")), 180)
    ]
    client.post("/flights", json={"flights": flown}).raise_for_status()
    body = {
        "flights": [build_leg("OWN", parse_clock_s("11:00") - entry_min * 60)],
        "regulations": [build_regulation("R", location, "10:00", "14:00", rate_per_hour=10)],
    }
    # After one hour, 20 flights have come and 10 have had a slot.
    assert predict_queue_min(post, "OWN", **body) == pytest.approx(60, abs=6)
    assert predict_queue_min(post, "OWN", use_stored=False, **body) < 6
