import itertools

import numpy as np
import pyproj
import pytest
import shapely

from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.utils.memory_cache import DEFAULT_CACHE_MB, get_cache_size_bytes, set_cache_limit
from support.builders import (
    build_airspace,
    build_flight_table,
    build_ring,
    build_sector,
    build_tracked_flight,
    format_iso_time,
    format_time,
    list_sector_visits,
    parse_clock_s,
)

SECTOR_WITH_HOLE = build_sector("H", build_ring(0, -1, 4, 1), build_ring(1, -0.5, 3, 0.5), floor_fl=245, ceiling_fl=355)
UPPER_SECTOR = build_sector("UP", build_ring(0, -1, 4, 1), floor_fl=355, ceiling_fl=365)


def build_equator_flight(start_fl, end_fl=None):
    return build_tracked_flight(
        "F", ("10:00", 0, -1, start_fl), ("10:30", 0, 5, start_fl if end_fl is None else end_fl)
    )


def test_visits_respect_holes_and_level_limits():
    airspace = build_airspace(SECTOR_WITH_HOLE, UPPER_SECTOR)
    assert list_sector_visits(airspace, build_equator_flight(300)) == [
        ("F", "H", "10:05:00", "10:10:00"),
        ("F", "H", "10:20:00", "10:25:00"),
    ]
    assert list_sector_visits(airspace, build_equator_flight(370)) == []
    assert list_sector_visits(airspace, build_equator_flight(355)) == [("F", "UP", "10:05:00", "10:25:00")]


def test_climb_through_a_layer_between_two_points_is_a_visit():
    assert list_sector_visits(build_airspace(UPPER_SECTOR), build_equator_flight(200, 500)) == [
        ("F", "UP", "10:15:30", "10:16:30")
    ]


@pytest.mark.parametrize("is_eastbound", [True, False])
def test_visits_across_the_antimeridian(is_eastbound):
    sign = 1 if is_eastbound else -1
    flight = build_tracked_flight("F", ("01:10", 0, 179.5 * sign, 300), ("01:20", 0, -179.5 * sign, 300))
    airspace = build_airspace(
        build_sector("ZERO", build_ring(-1, -1, 1, 1)),
        build_sector("ACROSS", build_ring(179.8, -1, -179.8, 1)),
        build_sector("BEYOND", build_ring(-180 * sign, -1, -179 * sign, 1)),
    )
    assert list_sector_visits(airspace, flight) == [
        ("F", "ACROSS", "01:13:00", "01:17:00"),
        ("F", "BEYOND", "01:15:00", "01:20:00"),
    ]


def test_merged_sector_is_one_volume_and_overlaps_count_in_both_sectors():
    airspace = build_airspace(
        build_sector("W", build_ring(0, -1, 2.5, 1)),
        build_sector("E", build_ring(2, -1, 4, 1)),
        build_sector("WE", parts=["W", "E"]),
    )
    assert list_sector_visits(airspace, build_equator_flight(300)) == [
        ("F", "W", "10:05:00", "10:17:30"),
        ("F", "E", "10:15:00", "10:25:00"),
        ("F", "WE", "10:05:00", "10:25:00"),
    ]


@pytest.mark.parametrize(("gap_s", "visit_count"), [(59, 1), (60, 2)])
def test_visits_less_than_a_minute_apart_are_merged(gap_s, visit_count):
    airspace = build_airspace(
        build_sector("A", build_ring(0, -1, 1, 1)), build_sector("A", build_ring(1 + gap_s / 300, -1, 3, 1))
    )
    assert len(list_sector_visits(airspace, build_equator_flight(300))) == visit_count


@pytest.mark.parametrize(("inside_s", "visit_count"), [(0.9, 0), (1.0, 1)])
def test_visits_shorter_than_a_second_are_dropped(inside_s, visit_count):
    airspace = build_airspace(build_sector("A", build_ring(1, -1, 1 + inside_s / 300, 1)))
    assert len(list_sector_visits(airspace, build_equator_flight(300))) == visit_count


def test_flight_along_a_boundary_is_in_exactly_one_sector():
    airspace = build_airspace(build_sector("N", build_ring(0, 0, 4, 1)), build_sector("S", build_ring(0, -1, 4, 0)))
    assert list_sector_visits(airspace, build_equator_flight(300)) == [("F", "N", "10:05:00", "10:25:00")]


def test_long_leg_follows_the_great_circle_over_the_pole():
    cap = build_airspace(build_sector("CAP", [[0, 80], [120, 80], [-120, 80], [0, 80]]))
    flight = build_tracked_flight("F", ("10:00", 60, 10, 350), ("16:00", 60, -170, 350))
    assert list_sector_visits(cap, flight) == [("F", "CAP", "12:00:00", "14:00:00")]


def generate_star_polygon(rng, lon, lat):
    angles = np.linspace(0, 2 * np.pi, rng.integers(5, 40), endpoint=False)
    radii = rng.uniform(0.5, 4, len(angles))
    return np.column_stack([lon + radii * np.cos(angles), lat + radii * np.sin(angles)]).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_time_in_sector_matches_sampling_every_second(seed):
    rng = np.random.default_rng(seed)
    lon, lat = rng.choice([-60, 20, 179]), rng.uniform(-70, 70)
    outlines = [generate_star_polygon(rng, lon + rng.normal(), lat + rng.normal()) for _ in range(5)]
    floors = rng.choice([0, 150, 300], 5).tolist()
    airspace = build_airspace(
        *(build_sector(str(n), outlines[n], floor_fl=floors[n], ceiling_fl=floors[n] + 160) for n in range(5))
    )
    lons, lats, levels = rng.normal(lon, 4, (12, 4)), rng.normal(lat, 4, (12, 4)), rng.uniform(0, 450, (12, 4))
    times = ["10:00", "10:40", "11:20", "12:00"]
    flights = [
        build_tracked_flight(
            str(n),
            *zip(times, lats[n].tolist(), ((lons[n] + 180) % 360 - 180).tolist(), levels[n].tolist(), strict=True),
        )
        for n in range(12)
    ]
    trajectories = build_trajectories(build_flight_table(*flights))
    profile = compute_sector_profile(airspace, trajectories)
    sphere = pyproj.Geod(a=6371000, b=6371000)
    checked_visit_count = 0
    for flight in range(12):
        legs = itertools.pairwise(zip(lons[flight], lats[flight], strict=True))
        x, y = np.vstack([sphere.npts(*a, *b, 4799)[::2] for a, b in legs]).T
        time_s = np.arange(7200) + 0.5
        fl = np.interp(time_s, [0, 2400, 4800, 7200], levels[flight])
        for sector, outline in enumerate(outlines):
            is_inside = shapely.contains_xy(shapely.Polygon(outline), (x - lon + 180) % 360 - 180 + lon, y)
            inside_times_s = time_s[is_inside & (fl >= floors[sector]) & (fl < floors[sector] + 160)]
            gaps_s = np.diff(inside_times_s)
            is_match = (profile.flight == flight) & (profile.sector == sector)
            # Sampling cannot decide whether a gap of about 60 s splits a visit, so skip those cases.
            if not np.any(np.abs(gaps_s - 60.5) < 2):
                expected_s = gaps_s[gaps_s < 60].sum()
                assert (profile.exit_s - profile.entry_s)[is_match].sum() == pytest.approx(
                    expected_s, abs=3.0 * is_match.sum() + 2
                )
                checked_visit_count += is_match.sum()
    assert checked_visit_count > 10


def test_cached_plans_equal_uncached_intersections():
    codes = ["EGLL", "LFPG", "LEMD", "LIRF", "EDDF", "EHAM", "LOWW", "LPPT", "EKCH", "LSZH"]
    flights = [
        {"id": a + b, "adep": a, "ades": b, "eobt": format_time("10:00")} for a, b in itertools.permutations(codes, 2)
    ]
    grid = [
        build_sector(f"{x}/{y}", build_ring(x, y, x + 5, y + 5)) for x in range(-10, 20, 5) for y in range(35, 60, 5)
    ]
    airspace = build_airspace(*grid)
    list_sector_visits(airspace, *flights[::3])
    uncached = [
        visit
        for n, flight in enumerate(flights[:30])
        for visit in list_sector_visits(
            build_airspace(*grid, build_sector(f"new{n}", build_ring(90, 0, 91, 1))), flight
        )
    ]
    assert list_sector_visits(airspace, *flights)[: len(uncached)] == uncached


def test_intersection_cache_counts_towards_the_cache_limit():
    flights = [
        {"id": str(fl), "adep": "EGLL", "ades": "LIRF", "eobt": format_time("10:00"), "cruise_fl": fl}
        for fl in range(100, 400)
    ]
    airspace = build_airspace(build_sector("LIMITED", build_ring(2, 40, 9, 50)))
    set_cache_limit(0)
    try:
        uncached = list_sector_visits(airspace, *flights)
    finally:
        set_cache_limit(DEFAULT_CACHE_MB * 2**20)
    table = build_flight_table(*flights)
    compute_sector_profile(airspace, build_trajectories(table[:1]))
    one_plan_bytes = get_cache_size_bytes()
    compute_sector_profile(airspace, build_trajectories(table))
    assert get_cache_size_bytes() - one_plan_bytes >= 40 * (len(flights) - 1)
    assert list_sector_visits(airspace, *flights) == uncached


def test_two_chunks_equal_a_single_chunk(monkeypatch):
    flights = [build_equator_flight(fl, 400) | {"id": str(fl)} for fl in range(200, 370, 25)]
    single_chunk = list_sector_visits(build_airspace(SECTOR_WITH_HOLE, UPPER_SECTOR), *flights)
    monkeypatch.setattr("sectorcast.utils.parallel.MIN_ITEMS_TO_SPLIT", 1)
    assert list_sector_visits(build_airspace(SECTOR_WITH_HOLE, UPPER_SECTOR), *flights) == single_chunk


def test_track_points_may_be_unsorted():
    flight = {
        "id": "F",
        "track": [
            {"time": format_iso_time(parse_clock_s("10:00") + 300 * n), "lat": 0, "lon": n - 1, "fl": 300}
            for n in (3, 0, 6, 1)
        ],
    }
    assert list_sector_visits(build_airspace(SECTOR_WITH_HOLE), flight) == list_sector_visits(
        build_airspace(SECTOR_WITH_HOLE), build_equator_flight(300)
    )
