"""Flows, scope, holds by take-off time, issued slots and missing traffic, from flight tables to delays."""

import msgspec
import numpy as np
import pytest

from sectorcast.domain.airport_capacities import AirportCapacity, build_capacity_table
from sectorcast.domain.regulations import Regulation
from sectorcast.engine.atfm.regulation_entries import find_regulation_entries
from sectorcast.engine.atfm.slot_allocation import allocate_slots
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.utils.errors import InputError
from support.builders import (
    build_airspace,
    build_flight_table,
    build_ring,
    build_sector,
    format_iso_time,
    parse_clock_s,
)

NOON_S = parse_clock_s("12:00")
ALPS = build_ring(8, 45.9, 12, 47.5)


def format_minute(minute):
    return format_iso_time(NOON_S + minute * 60)


def build_flight(name, arrival_min, eet_min=60, **fields):
    eobt = format_minute(arrival_min - eet_min)
    return {"id": name, "adep": "LIMC", "ades": "EDDM", "eobt": eobt, "taxi_min": 0, "eet_min": eet_min} | fields


def build_period(start_min, end_min, rate_per_hour, **fields):
    return {"start": format_minute(start_min), "end": format_minute(end_min), "rate_per_hour": rate_per_hour} | fields


def build_regulation(*periods, **fields):
    return msgspec.convert({"id": "R", "location": {"arrivals": "EDDM"}, "periods": periods} | fields, Regulation)


def allocate(flights, *regulations, as_of_min=-300, airspace=None, capacities=None):
    table = build_flight_table(*flights)
    trajectories = build_trajectories(table)
    entries = find_regulation_entries(table, trajectories, regulations, {"eu": airspace}, capacities)
    return allocate_slots(table, trajectories, regulations, entries, NOON_S + as_of_min * 60)


def compute_delays_min(flights, *regulations, **options):
    return (allocate(flights, *regulations, **options).delay_s / 60).tolist()


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        ({"include": [{"adep": ["LI*"]}]}, "AB"),
        ({"include": [{"adep": ["fco", "EGLL"]}]}, "BC"),
        ({"include": [{"adep": ["LI*"], "airlines": ["DLH"]}]}, "A"),
        ({"include": [{"airlines": ["BA"]}, {"airlines": ["IT*"]}]}, "BC"),
        ({"include": [{"ades": ["ED*"]}], "exclude": [{"adep": ["LIRF"]}]}, "AC"),
        ({"exclude": [{"airlines": ["LH"]}]}, "BC"),
        ({"include": [{"ades": ["EDDF"]}]}, ""),
    ],
)
def test_only_flights_in_the_flows_are_regulated(flows, expected):
    flights = [
        build_flight("A", 1, airline="LH"),
        build_flight("B", 2, adep="LIRF", callsign="ITY404"),
        build_flight("C", 3, adep="EGLL", airline="BAW"),
    ]
    allocation = allocate(flights, build_regulation(build_period(0, 60, 6), flows=flows))
    assert "".join(name for name, index in zip("ABC", allocation.regulation, strict=True) if index == 0) == expected


def test_exempt_flights_reserve_slots_and_unselected_flights_do_not():
    flights = [build_flight("FAR", 0, adep="KJFK"), build_flight("NEAR", 0)]
    period = build_period(0, 60, 6)
    assert compute_delays_min(flights, build_regulation(period, only_departures=["L*"])) == [0, 10]
    assert compute_delays_min(flights, build_regulation(period, only_flights=["NEAR"])) == [0, 0]
    scope = {"only_departures": ["L*"], "exempt_beyond_nm": 500, "included_departures": ["KJFK"]}
    assert compute_delays_min(flights[::-1], build_regulation(build_period(-1, 60, 6), **scope)) == [19, 9]


def test_traffic_volume_definition_replaces_unknown_flows():
    flights = [build_flight("A", 60), build_flight("B", 60, adep="LIME")]
    location = {"airspace": "eu", "sector": "ALPS"}
    regulation = build_regulation(build_period(0, 90, 0), location=location, traffic_volume="TV", unknown_flows="VIA X")
    undefined = allocate(flights, regulation, airspace=build_airspace(build_sector("ALPS", ALPS)))
    assert not undefined.delay_s.any()
    assert "add a sector 'TV'" in undefined.location_errors[0]
    volume = build_sector("TV", parts=["ALPS"], flows={"include": [{"adep": ["LIME"]}]})
    defined = allocate(flights, regulation, airspace=build_airspace(build_sector("ALPS", ALPS), volume))
    assert (defined.regulation.tolist(), defined.location_errors) == ([-1, 0], {})


@pytest.mark.parametrize("flows", [{"include": [{}]}, {"include": [{"adep": ["E*G"]}]}, {"only": []}, "EGLL"])
def test_invalid_sector_flows_are_rejected(flows):
    with pytest.raises(InputError, match="sector 'TV': flows"):
        build_airspace(build_sector("TV", ALPS, flows=flows))


def test_ground_stop_holds_by_takeoff_time_and_releases_at_capacity():
    flights = [
        build_flight("LONG", 190, eet_min=180),
        build_flight("SHORT", 50, eet_min=30),
        build_flight("AIRBORNE", 30, atot=format_minute(-30)),
        build_flight("OVERDUE", 45),
        build_flight("LATER", 125),
    ]
    stop = build_regulation(build_period(0, 60, 0), by_takeoff=True)
    capacities = build_capacity_table([AirportCapacity("MUC", arrivals_per_hour=30)])
    assert compute_delays_min(flights, stop, as_of_min=5, capacities=capacities) == [52, 44, 0, 75, 0]


def test_closure_without_a_capacity_releases_at_the_busiest_planned_hour():
    flights = [build_flight(f"F{minute}", minute) for minute in (0, 50, 100, *range(300, 360, 5))]
    # A later period must not postpone the release.
    closure = build_regulation(build_period(0, 120, 0), build_period(600, 660, 10))
    assert compute_delays_min(flights, closure)[:4] == [120, 75, 30, 0]
    assert compute_delays_min(flights, build_regulation(build_period(0, 120, 0, release_per_hour=60)))[:3] == [
        120,
        71,
        22,
    ]


def test_closed_sector_costs_more_than_half_its_capacity():
    flights = [build_flight(f"F{minute:03}", minute) for minute in range(0, 180, 2)]
    options = {"airspace": build_airspace(build_sector("ALPS", ALPS, capacity_per_hour=30))}
    closed, halved = (
        allocate(
            flights,
            build_regulation(build_period(0, 120, rate), location={"airspace": "eu", "sector": "ALPS"}),
            **options,
        )
        for rate in (0, 15)
    )
    assert closed.total_delay_s[0] > halved.total_delay_s[0]
    assert np.diff(np.sort(closed.slot_time_s[closed.slot_time_s > 0])).min() == 120


def test_no_delay_window_accepts_a_nearby_free_slot():
    flights = [build_flight(f"F{index}", minute) for index, minute in enumerate([3, 3, 3, 3, 44])]
    period = build_period(0, 60, 10)
    assert compute_delays_min(flights, build_regulation(period)) == [3, 9, 15, 21, 4]
    assert compute_delays_min(flights, build_regulation(period, no_delay_window_min=5)) == [0, 0, 9, 15, 0]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [10, 0]),
        ({"known_at": format_minute(-500)}, [10, 0]),
        ({"known_at": format_minute(-350)}, [0, 10]),
        ({"trial": True}, [0, 10]),
    ],
)
def test_issued_slot_stands_unless_the_regulation_is_newer_or_a_trial(fields, expected):
    flights = [build_flight("A", 0), build_flight("B", 0, ctot=format_minute(-60), known_at=format_minute(-400))]
    assert compute_delays_min(flights, build_regulation(build_period(0, 60, 6), **fields)) == expected


def test_issued_slot_is_held_in_a_queue_that_the_filed_time_precedes():
    flights = [build_flight("A", 20), build_flight("B", -70, ctot=format_minute(-40))]
    assert compute_delays_min(flights, build_regulation(build_period(0, 60, 6))) == [10, 90]
    assert compute_delays_min(flights, build_regulation(build_period(0, 60, 60), trial=True))[1] == 90


@pytest.mark.parametrize(("ctot_min", "is_void"), [(-70, False), (-71, True)])
def test_ctot_that_the_eobt_makes_impossible_is_void(ctot_min, is_void):
    trajectories = build_trajectories(build_flight_table(build_flight("A", 0, ctot=format_minute(ctot_min))))
    assert np.isnan(trajectories.ctot_s[0]) == is_void
    assert trajectories.takeoff_s[0] == NOON_S + 60 * (-60 if is_void else ctot_min)


def test_stated_delay_fills_the_queue_up_to_its_mean():
    flights = [build_flight(f"F{index}", minute) for index, minute in enumerate([0, 0, 30, 200])]
    period = build_period(0, 120, 30)
    allocation = allocate(flights, build_regulation(period, stated_delay={"mean_min": 40}))
    assert allocation.delay_s[:3].mean() / 60 == pytest.approx(40, abs=1)
    assert (allocation.listed_delay_s / 60).tolist() == [0, 2, 0, 0]
    assert allocation.delay_s[3] == 0
    assert compute_delays_min(flights, build_regulation(period, stated_delay={"mean_min": 0.5})) == [0, 2, 0, 0]


@pytest.mark.parametrize("seed", range(10))
def test_demand_gives_own_flights_the_delay_that_they_have_among_all_traffic(seed):
    rng = np.random.default_rng(seed)
    rates = rng.choice([0, 15, 20, 30, 60], 3).tolist()
    demands = rng.choice([10, 30, 60], 3).tolist()
    minutes = [60 * hour + minute for hour in range(3) for minute in range(0, 60, 60 // demands[hour])]
    flights = [build_flight(f"F{minute:03}", minute) for minute in minutes]
    options = {"capacities": build_capacity_table([AirportCapacity("EDDM", arrivals_per_hour=60)])}
    periods = [build_period(60 * hour, 60 * hour + 60, rates[hour]) for hour in range(3)]
    expected = compute_delays_min(flights, build_regulation(*periods), **options)[3::11]
    with_demand = [period | {"demand_per_hour": demand} for period, demand in zip(periods, demands, strict=True)]
    assert compute_delays_min(flights[3::11], build_regulation(*with_demand), **options) == pytest.approx(
        expected, abs=4
    )


def test_stored_rate_below_the_minimum_is_a_closure():
    assert compute_delays_min([build_flight("A", 0)], build_regulation(build_period(0, 90, 1e-12))) == [90]
