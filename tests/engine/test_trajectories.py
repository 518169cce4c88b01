import pytest

from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.engine.trajectory.vertical_profile import interpolate_profile
from support.builders import (
    build_airspace,
    build_flight_table,
    build_ring,
    build_sector,
    build_tracked_flight,
    format_time,
    list_sector_visits,
    parse_clock_s,
)

PLAN = {"id": "F", "adep": "EHAM", "ades": "LEBL", "eobt": format_time("10:00"), "taxi_min": 10, "eet_min": 120}
EUROPE = build_ring(-20, 30, 30, 60)
SINGLE_SECTOR = build_airspace(build_sector("ALL", EUROPE))
LAYERS = build_airspace(build_sector("LOW", EUROPE, ceiling_fl=245), build_sector("HIGH", EUROPE, floor_fl=245))


@pytest.mark.parametrize(
    ("known", "takeoff", "landing"),
    [
        ({}, "10:10:00", "12:10:00"),
        ({"ctot": format_time("10:40")}, "10:40:00", "12:40:00"),
        ({"atfm_delay_min": 25}, "10:35:00", "12:35:00"),
        ({"ctot": format_time("10:40"), "aobt": format_time("10:45")}, "10:55:00", "12:55:00"),
        ({"aobt": format_time("10:05"), "atot": format_time("10:30")}, "10:30:00", "12:30:00"),
        ({"atot": format_time("10:30"), "aldt": format_time("12:15")}, "10:30:00", "12:15:00"),
        ({"aldt": format_time("14:00")}, "12:00:00", "14:00:00"),
    ],
)
def test_most_reliable_time_field_sets_takeoff_and_landing(known, takeoff, landing):
    assert list_sector_visits(SINGLE_SECTOR, PLAN | known) == [("F", "ALL", takeoff, landing)]


def test_plan_without_levels_climbs_and_descends_at_the_standard_gradient():
    # The climb to FL245 takes 82 of the 670 NM, and so 14.6 of the 120 minutes.
    low, low_again, high = list_sector_visits(LAYERS, PLAN)
    assert (low[2:], low_again[2][:5], high[1]) == (("10:10:00", "10:24:37"), "11:55", "HIGH")


@pytest.mark.parametrize(
    "change", [{"ades": "EBBR"}, {"aircraft_type": "AT76"}, {"route": [{"lat": 47, "lon": 3, "fl": 200}]}]
)
def test_short_flights_turboprops_and_low_routes_stay_in_the_lower_sector(change):
    assert [visit[1] for visit in list_sector_visits(LAYERS, PLAN | change)] == ["LOW"]


def test_provided_levels_and_times_are_kept_and_missing_ones_interpolated():
    route = [
        {"lat": 0, "lon": 0, "fl": 300, "elapsed_min": 0},
        {"lat": 0, "lon": 1},
        {"lat": 0, "lon": 2, "fl": 340, "elapsed_min": 10},
        {"lat": 0, "lon": 3, "elapsed_min": 40},
    ]
    trajectories = build_trajectories(build_flight_table({"id": "F", "atot": format_time("10:00"), "route": route}))
    paths = interpolate_profile(*trajectories.remaining)
    assert paths.fl == pytest.approx([300, 320, 340, 340])
    assert paths.time_coordinate * trajectories.remaining_s / 60 == pytest.approx([0, 5, 10, 40])


def test_last_track_point_anchors_the_remaining_route():
    route = [{"lat": 0, "lon": lon, "fl": 350} for lon in (0, 2, 4, 6)]
    flight = build_tracked_flight(
        "F", ("10:55", 0, 3, 350), route=route, eobt=format_time("10:00"), taxi_min=0, eet_min=60
    )
    airspace = build_airspace(
        build_sector("BEHIND", build_ring(1, -1, 2.5, 1)), build_sector("AHEAD", build_ring(4, -1, 5, 1))
    )
    assert list_sector_visits(airspace, flight) == [("F", "AHEAD", "11:05:00", "11:15:00")]


def test_track_without_a_destination_is_not_extended():
    flight = build_tracked_flight("F", ("10:00", 50, 4, 300), ("10:10", 49, 4, 300), adep="EHAM")
    assert list_sector_visits(SINGLE_SECTOR, flight) == [("F", "ALL", "10:00:00", "10:10:00")]


def test_track_with_a_destination_is_extended_with_a_descent():
    flight = build_tracked_flight("F", ("10:00", 50, 4, 350), ("10:10", 49, 4, 350), ades="LEBL")
    low, high = list_sector_visits(LAYERS, flight)
    assert "11:00" < high[3] == low[2] < "11:15" < low[3] < "11:30"


def test_taxiing_track_is_not_a_takeoff():
    flight = PLAN | build_tracked_flight("F", ("09:58", 52.309, 4.764, 0), ("10:02", 52.31, 4.77, 0))
    assert build_trajectories(build_flight_table(flight)).anchor_s.tolist() == [parse_clock_s("10:10")]
