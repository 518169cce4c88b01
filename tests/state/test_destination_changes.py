import pytest

from sectorcast.readers.messages import read_messages
from sectorcast.state.traffic_state import TrafficState
from sectorcast.state.updates import Updates
from support.builders import build_flight_table, format_time, parse_clock_s

FPL = "(FPL-TST1-IS-A320/M-S/C-EHAM1230-N0450F370 DCT 48N003E 44N002E DCT-LEBL0150-DOF/260819)"
DLA = "(DLA-TST1-EHAM1430-LEBL-DOF/260819)"
GENERATED_ID = "TST1-EHAM-LEBL-20260819T1230"
SCHEDULE = {"callsign": "TST1", "adep": "EHAM", "ades": "LEBL", "eobt": format_time("12:30")}


def build_message_update(text, hhmm):
    messages = read_messages(f"FF EHAMZPZX\n19{hhmm} EUCHZMFP\n{text}", parse_clock_s("23:59"))
    assert not messages.rejected
    return Updates(messages=messages.flights)


def build_json_update(flight_id, clock, **fields):
    return Updates(build_flight_table({"id": flight_id, "known_at": format_time(clock), **fields}))


def build_planned_state(flight_id):
    state = TrafficState()
    if flight_id != GENERATED_ID:
        state.apply(build_json_update(flight_id, "05:00", **SCHEDULE))
    state.apply(build_message_update(FPL, "0600"))
    state.apply(build_message_update(DLA, "0700"))
    assert state.flights["route"].list.len().item() >= 2
    return state


@pytest.mark.parametrize("flight_id", ["A", GENERATED_ID])
def test_a_json_change_of_ades_discards_the_route_and_flying_time_of_an_earlier_fpl(flight_id):
    state = build_planned_state(flight_id)
    state.apply(build_json_update(flight_id, "08:00", ades="LEMD"))
    assert state.flights.select("id", "ades", "route", "eet_min", "aircraft_type").rows() == [
        (flight_id, "LEMD", None, None, "A320")
    ]
    assert state.flights["eobt"].dt.strftime("%H:%M").item() == "14:30"


@pytest.mark.parametrize("flight_id", ["A", GENERATED_ID])
def test_a_json_update_that_repeats_ades_keeps_the_route(flight_id):
    state = build_planned_state(flight_id)
    expected = state.flights.select("route", "eet_min").rows()
    state.apply(build_json_update(flight_id, "08:00", ades="LEBL"))
    assert state.flights.select("route", "eet_min").rows() == expected


@pytest.mark.parametrize("flight_id", ["A", GENERATED_ID])
def test_a_route_stated_with_the_new_ades_is_kept(flight_id):
    state = build_planned_state(flight_id)
    state.apply(build_json_update(flight_id, "08:00", ades="LEMD", route=[{"lat": 45.0, "lon": -1.0}]))
    assert [point["lon"] for point in state.flights["route"].item()] == [-1.0]
    assert state.flights["eet_min"].item() is None
