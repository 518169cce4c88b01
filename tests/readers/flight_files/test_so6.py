from datetime import UTC, datetime

import pytest

from sectorcast.readers.flight_files import read_flights
from support.flight_file_samples import build_so6_line


@pytest.fixture
def read_lines(tmp_path):
    def read_lines(*lines):
        (tmp_path / "tracks.txt").write_text("\r\n".join(lines))
        return read_flights(tmp_path / "tracks.txt")

    return read_lines


def get_levels_fl(file):
    return [point["fl"] for point in file.updates["track"][0]]


def test_flight_fields_come_from_track_across_midnight(read_lines):
    file = read_lines(build_so6_line(("235500", 100, 2940.0), ("000500", 200, 3000.0), dates="261231 270101"))
    flight = file.updates.row(0, named=True)
    start, end = datetime(2026, 12, 31, 23, 55, tzinfo=UTC), datetime(2027, 1, 1, 0, 5, tzinfo=UTC)
    assert [tuple(point.values()) for point in flight["track"]] == [(start, 49, -1.5, 100), (end, 50, -1.5, 200)]
    assert [flight[name] for name in ("eobt", "atot", "aldt", "taxi_min")] == [start, start, end, 0]
    assert [flight[name] for name in ("id", "airline", "aircraft_type", "ades")] == ["7", "AFR", "A320", "EGLL"]


def test_shared_endpoints_are_merged_and_gap_keeps_both_endpoints(read_lines):
    a, b, c, d, e = [(f"10{step}000", 300 + step, 2940 + 60 * step) for step in range(5)]
    assert get_levels_fl(read_lines(build_so6_line(d, e), build_so6_line(a, b), build_so6_line(b, c))) == [
        300,
        301,
        302,
        303,
        304,
    ]


def test_outlier_is_dropped_from_conflicting_points(read_lines):
    a, outlier, b, c = ("100000", 100, 2940), ("101000", 380, 3000), ("101010", 80, 3001), ("102000", 50, 3050)
    assert get_levels_fl(read_lines(build_so6_line(a, outlier), build_so6_line(outlier, b), build_so6_line(b, c))) == [
        100,
        80,
        50,
    ]


def test_infeasible_segments_are_dropped_with_line_numbers(read_lines):
    start = ("000000", 300, 2940)
    file = read_lines(
        "My tracks",
        build_so6_line(start, ("001000", 300, 3000)),
        "",
        build_so6_line(("001000", 300, 3000), start, flight=8),
        build_so6_line(start, ("000010", 300, 3300), flight=9),
        build_so6_line(start, ("235000", 300, 3000), flight=10),
        build_so6_line(start, ("001000", 1200, 3000), flight=11),
        build_so6_line(("230000", 300, 3100), ("231000", 300, 3190)),
    )
    assert (file.format, file.rows_read, get_levels_fl(file)) == ("so6", 7, [300, 300])
    assert [group.first_rows for group in file.dropped] == [(1,), (7,), (4,), (5, 6), (8,)]


def test_real_day(real_data):
    file = read_flights(real_data / "europe" / "tracks-2018-01-01.so6.gz")
    assert {group.reason: group.count for group in file.dropped}["the segment ends before it starts"] == 251
    assert len(file.updates) > 11_000
    assert (file.updates["aldt"] - file.updates["atot"]).dt.total_hours().max() < 18
