import math

import numpy as np
import polars as pl
import pytest

from sectorcast.engine.trajectory.track_cleaning import CONTEXT_POINT_COUNT, clean_tracks
from sectorcast.readers.flight_files import read_flights
from sectorcast.state.update_log import UpdateLog
from support.builders import (
    build_airspace,
    build_feature_collection,
    build_flight_table,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
    list_sector_visits,
    parse_clock_s,
)

START_S = parse_clock_s("09:00")
SECTORS = build_feature_collection(
    build_sector("NEAR", build_ring(-3, 51, 3, 53), floor_fl=200, ceiling_fl=400),
    build_sector("ABOVE", build_ring(-3, 51, 3, 53), floor_fl=400),
    build_sector("SOUTH", build_ring(-3, 40, 3, 50)),
)


def build_point(minute, **changes):
    """A flight eastbound along 52N at about 440 kt."""
    return {"time": format_iso_time(START_S + minute * 60), "lat": 52, "lon": -2 + 0.2 * minute, "fl": 330} | changes


def get_cleaned_track(points):
    return clean_tracks(build_flight_table({"id": "A", "track": points}))[0]["track"][0]


def count_entries(post, **body):
    period = {"as_of": format_time("12:00"), "start": format_time("08:00"), "end": format_time("11:00")}
    reply = post("/counts", airspace="test", sectors=SECTORS, **period, **body)
    return {sector["id"]: sum(sector["entries"]) for sector in reply["sectors"]}, reply["warnings"]


@pytest.mark.parametrize("interface", ["inline", "stored", "stored point by point"])
@pytest.mark.parametrize("fault", [{"lat": 12, "lon": 1}, {"fl": 590}, {"time": "2026-08-18T09:04:00Z"}])
def test_a_false_point_is_removed_and_reported(post, interface, fault):
    points = [build_point(minute, **(fault if minute == 4 else {})) for minute in range(9)]
    groups = [[point] for point in points] if interface == "stored point by point" else [points]
    flights = [{"id": "A", "track": group, "known_at": format_time("09:30")} for group in groups]
    if interface != "inline":
        post("/flights", flights=flights)
        flights = []
    entries, warnings = count_entries(post, flights=flights)
    assert entries == {"NEAR": 1, "ABOVE": 0, "SOUTH": 0}
    assert [warning for warning in warnings if warning.startswith("track points were ignored for 1 flight")]


def test_a_point_with_the_wrong_date_does_not_move_its_flight_in_a_log():
    track = [build_point(-24 * 60, lon=-2), build_point(1)]
    flights = UpdateLog(build_flight_table({"id": "A", "track": track})).flights_at(np.inf, START_S, START_S + 600)
    assert flights["track"].list.len().to_list() == [1]


def test_slow_circling_at_altitude_is_removed_even_if_it_has_most_points():
    angles = np.arange(25) * 0.7
    circle = [
        build_point(20 + index, lat=50 + 0.02 * math.sin(angle), lon=1 + 0.03 * math.cos(angle))
        for index, angle in enumerate(angles.tolist())
    ]
    track = get_cleaned_track([*map(build_point, range(4)), *circle, *map(build_point, range(46, 50))])
    assert track.struct.field("lat").to_list() == [52] * 8


@pytest.mark.parametrize("interval_min", [0.2, 1, 2, 4.5])
def test_a_holding_pattern_is_kept(interval_min):
    minutes = np.arange(0, 27, interval_min)
    angles = 2 * np.pi * minutes / 4.5
    points = [
        build_point(minute, lat=52 + 0.055 * math.sin(angle), lon=0.09 * math.cos(angle) + 1e-4 * minute)
        for minute, angle in zip(minutes.tolist(), angles.tolist(), strict=True)
    ]
    assert len(get_cleaned_track(points)) == len(points)


def test_a_position_that_is_repeated_between_reports_is_kept_once():
    points = [build_point(step / 6, lon=-2 + 0.2 * (step // 6)) for step in range(30)]
    assert get_cleaned_track(points).struct.field("lon").to_list() == pytest.approx([-2, -1.8, -1.6, -1.4, -1.2])


@pytest.mark.parametrize("seed", range(5))
def test_planted_outliers_are_found_in_the_whole_track_and_in_its_tail(seed):
    random = np.random.default_rng(seed)
    is_false = random.random(60) < 0.15
    points = [
        build_point(minute, **({"lat": random.uniform(-60, 30)} if is_false[minute] else {})) for minute in range(60)
    ]
    for start in (0, 60 - CONTEXT_POINT_COUNT):
        shuffled = [points[index] for index in random.permutation(np.arange(start, 60))]
        assert get_cleaned_track(shuffled).struct.field("lat").to_list() == [52] * (~is_false[start:]).sum()


def read_state_vectors(tmp_path, rows):
    """Each row is (minute, lon, altitude, ground speed, on ground), along 52N."""
    lines = ["timestamp,icao24,callsign,latitude,longitude,altitude,groundspeed,onground"]
    for minute, lon, altitude, speed, on_ground in rows:
        lines.append(f"{format_iso_time(START_S + minute * 60)},abc123,ABC1,52,{lon},{altitude},{speed},{on_ground}")
    path = tmp_path / "states.csv"
    path.write_text("\n".join(lines))
    return read_flights(path).updates


@pytest.mark.parametrize(("lon_after_gap", "flight_count"), [(8, 1), (-1, 2)])
def test_a_gap_at_cruising_speed_does_not_end_a_flight(tmp_path, lon_after_gap, flight_count):
    rows = [(0, -2), (1, -1.8), (50, lon_after_gap), (51, lon_after_gap + 0.2)]
    assert len(read_state_vectors(tmp_path, [(*row, 33000, 440, False) for row in rows])) == flight_count


def test_a_taxiing_aircraft_that_broadcasts_a_cruising_level_is_not_a_flight(tmp_path):
    taxi = [(minute, minute * 0.002, 38000 if minute < 3 else "", "", minute >= 3) for minute in range(7)]
    climb = [(7 + step, 0.02 + 0.07 * step, 500 + 2000 * step, 160, False) for step in range(3)]
    flights = read_state_vectors(tmp_path, taxi + climb)
    assert flights["track"].explode(empty_as_null=False).struct.field("fl").to_list() == [5, 25, 45]


@pytest.mark.parametrize(
    ("altitude", "speed", "expected_fl"),
    [(9448.8, "", 310), (9450.3, 228, 310), (31003, 443, 310), (9450, 443, 94.5), (9453, "", 94.5)],
)
def test_the_unit_of_altitude_is_detected(tmp_path, altitude, speed, expected_fl):
    flights = read_state_vectors(tmp_path, [(minute, 0.2 * minute, altitude, speed, False) for minute in range(3)])
    assert flights["track"][0][0]["fl"] == pytest.approx(expected_fl, abs=0.1)


@pytest.mark.parametrize(
    ("track", "passes_turn"),
    [
        ([("09:10", 51.9), ("09:15", 52.3)], True),
        ([("09:15", 52.3)], True),
        ([("09:10", 52.7), ("09:15", 52.3)], False),
        ([("09:50", 52.3)], False),
    ],
)
def test_a_round_trip_continues_on_the_leg_that_it_is_flying(track, passes_turn):
    flight = {"id": "A", "adep": "EGLL", "ades": "EGLL", "eobt": format_time("08:50"), "eet_min": 60}
    flight["route"] = [{"lat": lat, "lon": -0.46, "fl": 200} for lat in (52.5, 54, 52.5)]
    flight["track"] = [{"time": format_time(clock), "lat": lat, "lon": -0.45, "fl": 200} for clock, lat in track]
    airspace = build_airspace(build_sector("TURN", build_ring(-1, 53.5, 0, 54.5)))
    assert bool(list_sector_visits(airspace, flight)) == passes_turn


@pytest.mark.parametrize("is_plan_stored", [False, True])
@pytest.mark.parametrize(("new_destination", "expected_entries"), [("EHAM", 0), ("LEBL", 1)])
def test_a_new_destination_discards_the_old_route(post, is_plan_stored, new_destination, expected_entries):
    plan = {"id": "A", "adep": "EGCC", "ades": "LEBL", "eobt": format_time("08:30"), "eet_min": 120}
    plan |= {"route": [{"lat": 46, "lon": 0}], "known_at": format_time("06:00")}
    flights = [plan, {"id": "A", "ades": new_destination, "known_at": format_time("07:00")}]
    if is_plan_stored:
        post("/flights", flights=[flights.pop(0)])
    assert count_entries(post, flights=flights)[0]["SOUTH"] == expected_entries


@pytest.mark.parametrize("times", [{"eet_min": 9}, {"route": [{"lat": 42, "lon": 2, "elapsed_min": 8}]}])
def test_an_impossible_flying_time_gives_way_to_the_default(post, times):
    plan = {"id": "A", "adep": "EGCC", "ades": "LEBL", "eobt": format_time("10:35")}
    entries, warnings = count_entries(post, flights=[plan | times])
    assert entries["SOUTH"] == 0
    assert [warning for warning in warnings if warning.startswith("the planned flying time was ignored")]


def test_iata_types_are_converted_and_unknown_types_are_named(post):
    plan = {"adep": "EGCC", "ades": "LEBL", "eobt": format_time("08:30")}
    flights = [plan | {"id": name, "aircraft_type": name} for name in ("77w", "DH4", "A320", "QX9")]
    assert build_flight_table(*flights)["aircraft_type"].equals(pl.Series(["B77W", "DH8D", "A320", "QX9"]))
    assert (
        "1 unknown aircraft type(s) are treated as a narrow-body jet: 'QX9'" in count_entries(post, flights=flights)[1]
    )
