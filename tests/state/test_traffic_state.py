import itertools
import random

import pytest

from sectorcast.readers.messages import read_messages
from sectorcast.state.corrections import Correction
from sectorcast.state.traffic_state import TrafficState
from sectorcast.state.updates import Updates
from support.builders import build_flight_table, format_time, parse_clock_s
from support.update_scenarios import (
    AS_OF_MINUTES,
    compute_expected_flights,
    generate_events,
    to_compared_fields,
    to_time,
)

PLAN = {
    "id": "A",
    "callsign": "TST1",
    "adep": "EHAM",
    "ades": "LEBL",
    "eobt": format_time("12:30"),
    "known_at": format_time("06:00"),
}
FPL = "(FPL-TST1-IS-A320/M-S/C-EHAM1230-N0450F370 DCT-LEBL0150-DOF/260819)"
DLA = "(DLA-TST1-EHAM1430-LEBL-DOF/260819)"


def read_flight_messages(*texts, hhmm=None):
    header = f"FF EHAMZPZX\n19{hhmm} EUCHZMFP\n" if hhmm else ""
    messages = read_messages("\n\n".join(header + text for text in texts), parse_clock_s("23:59") + 7200)
    assert not messages.rejected
    return messages.flights


def format_clocks(flights, name):
    return flights[name].dt.strftime("%H:%M").to_list()


@pytest.mark.parametrize("seed", range(3))
def test_batches_and_moves_in_time_give_the_expected_flights_and_complete_change_sets(seed):
    rng = random.Random(seed)
    events = generate_events(rng, flight_count=12)
    state = TrafficState()
    received = []
    replica = {}
    for batch in itertools.batched(events, 8, strict=False):
        updates = [event for event in batch if not event.title]
        messages = [event for event in batch if event.title]
        received += updates + messages
        as_of = to_time(rng.choice([0, *AS_OF_MINUTES]))
        table = build_flight_table(*(event.to_json() for event in updates))
        changes = state.apply(
            Updates(table, read_flight_messages(*(event.to_message() for event in messages))), as_of.timestamp()
        )
        replica |= to_compared_fields(changes.flights)
        for flight_id in changes.removed_ids:
            del replica[flight_id]
        assert replica == to_compared_fields(state.flights)
        # The oracle does not model a message whose flight has no plan yet.
        planned_ids = {event.flight_id for event in received if "adep" in event.fields}
        expected, ignored_ids = compute_expected_flights([e for e in received if e.flight_id in planned_ids], as_of)
        assert {key: flight for key, flight in replica.items() if key in planned_ids} == expected
        ignored_landings = {name for name, kinds in state.corrections.items() if Correction.LANDING in kinds}
        assert ignored_landings & planned_ids == ignored_ids


def test_only_affected_flights_are_merged_again():
    state = TrafficState(parse_clock_s("11:00"))
    state.apply(Updates(build_flight_table(PLAN, PLAN | {"id": "B", "callsign": "TST2"})))
    assert state.apply(Updates(build_flight_table({"id": "B", "taxi_min": 9}))).flights["id"].to_list() == ["B"]
    assert state.apply(Updates(messages=read_flight_messages(DLA, hhmm="1200"))).flights.is_empty()
    assert state.move_to(parse_clock_s("12:01")).flights["id"].to_list() == ["A"]
    assert state.move_to(parse_clock_s("13:00")).flights.is_empty()


def test_a_flight_created_by_a_message_is_removed_when_its_plan_arrives():
    state = TrafficState()
    state.apply(Updates(messages=read_flight_messages(DLA, hhmm="1000")))
    changes = state.apply(Updates(build_flight_table(PLAN)))
    assert changes.removed_ids.to_list() == ["TST1-EHAM-LEBL-20260819T1430"]
    assert state.flights["id"].to_list() == ["A"]
    assert format_clocks(state.flights, "eobt") == ["14:30"]


def test_a_json_update_of_a_flight_created_by_messages_keeps_their_fields():
    update = {"id": "TST1-EHAM-LEBL-20260819T1230", "registration": "PHAAA", "known_at": format_time("11:00")}
    messages = read_flight_messages(FPL, hhmm="0600") + read_flight_messages(DLA, hhmm="1000")
    flights = TrafficState().apply(Updates(build_flight_table(update), messages)).flights
    assert flights.select("callsign", "adep", "ades", "registration").rows() == [("TST1", "EHAM", "LEBL", "PHAAA")]
    assert format_clocks(flights, "eobt") == ["14:30"]


@pytest.mark.parametrize("hhmm", ["1000", None])
def test_a_delay_received_before_its_plan_holds_if_their_times_are_equal_or_missing(hhmm):
    flights = TrafficState().apply(Updates(messages=read_flight_messages(DLA, FPL, hhmm=hhmm))).flights
    assert format_clocks(flights, "eobt") == ["14:30"]


def test_an_unrelated_message_does_not_replace_the_takeoff_with_an_impossible_landing():
    takeoff = {"id": "A", "atot": format_time("12:44"), "known_at": format_time("12:45")}
    landing = {"id": "A", "aldt": format_time("11:00"), "known_at": format_time("13:00")}
    change = read_flight_messages("(CHG-TST1-EHAM1230-LEBL-DOF/260819-9/B738/M)", hhmm="1400")
    state = TrafficState()
    state.apply(Updates(build_flight_table(PLAN, takeoff, landing), change))
    assert state.flights.select("aircraft_type", "aldt").rows() == [("B738", None)]
    assert format_clocks(state.flights, "atot") == ["12:44"]
    assert "'A'" in state.warnings[0]


def test_a_corrected_landing_ends_the_warning():
    state = TrafficState()
    state.apply(Updates(build_flight_table(PLAN | {"atot": format_time("12:44")})))
    for aldt, known_at, warning_count in (("11:00", "13:00", 1), ("14:00", "14:05", 0)):
        landing = {"id": "A", "aldt": format_time(aldt), "known_at": format_time(known_at)}
        state.apply(Updates(build_flight_table(landing)))
        assert len(state.warnings) == warning_count


def test_updates_override_base_flights_field_by_field_whatever_their_time():
    base = build_flight_table(PLAN | {"cancelled": True}, {"id": "B"})
    overrides = build_flight_table({"id": "A", "ades": "MAD", "known_at": format_time("01:00")}, {"id": "C"})
    flights = TrafficState(base=base).apply(Updates(overrides)).flights.sort("id")
    assert flights["id"].to_list() == ["A", "B", "C"]
    assert flights.select("adep", "ades", "cancelled").row(0) == ("EHAM", "LEMD", True)


@pytest.mark.parametrize(("hhmm", "expected_eobt"), [("0900", "14:30"), ("1030", "13:00")])
def test_a_message_overrides_a_base_field_only_if_it_is_newer_than_that_field(hhmm, expected_eobt):
    registration = {"id": "A", "registration": "PHAAA", "known_at": format_time("11:00")}
    stored = TrafficState()
    stored.apply(Updates(build_flight_table(PLAN, registration), read_flight_messages(DLA, hhmm="1000")))
    state = TrafficState(base=stored.flights, base_field_times=stored.get_field_times(stored.flights["id"]))
    state.apply(Updates(messages=read_flight_messages(DLA.replace("1430", "1300"), hhmm=hhmm)))
    assert format_clocks(state.flights, "eobt") == [expected_eobt]
