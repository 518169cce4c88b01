from datetime import UTC, datetime

import pytest

from sectorcast.readers.common import compression
from sectorcast.readers.flight_files import read_flights
from sectorcast.state.update_log import UpdateLog
from support.flight_file_samples import ALLFT_SLOT_FIELDS, build_allft_line, build_allft_profile, format_allft_time


def build_time(time_of_day, day=2):
    return datetime.fromisoformat(f"2026-03-{day:02}T{time_of_day}").replace(tzinfo=UTC)


@pytest.fixture
def read_lines(tmp_path):
    def read_lines(*lines, version="5"):
        (tmp_path / "day").write_text("\n".join([version, *lines]))
        return read_flights(tmp_path / "day")

    return read_lines


def get_flight_at(file, as_of):
    flights = UpdateLog(file.updates).flights_at(as_of.timestamp())
    return flights.row(0, named=True) if len(flights) else None


def test_regulated_flight_fields(read_lines):
    file = read_lines(build_allft_line(ALLFT_SLOT_FIELDS))
    flight = get_flight_at(file, build_time("23:00"))
    assert (file.format, flight["id"], flight["registration"]) == ("allft", "AA00000001-20260302", "FTEST")
    times = [flight[name] for name in ("eobt", "ctot", "aobt", "atot", "aldt")]
    assert times == [build_time(time_of_day) for time_of_day in ("10:00", "10:35", "10:20", "10:33", "11:25")]
    assert [flight[name] for name in ("atfm_delay_min", "taxi_min", "eet_min", "cruise_fl")] == [20, 15, 50, 330]
    assert flight["route"][1] == {"lat": 47, "lon": 1, "name": None, "fl": 330, "elapsed_min": 25}
    assert (flight["track"][2]["lat"], flight["track"][2]["lon"]) == pytest.approx((44.82833, -0.71556), abs=1e-5)
    assert file.notes == ["flights with a slot: 1; regulations: 1; most delay: LFBDA02M 20 min"]


@pytest.mark.parametrize(
    ("overrides", "delay_min", "is_exempt"),
    [
        ({}, 0, False),
        ({12: "LONG"}, 0, True),
        (ALLFT_SLOT_FIELDS | {43: "SLC"}, 0, False),
        (ALLFT_SLOT_FIELDS | {99: ""}, None, False),
    ],
)
def test_delay_label_without_slot(read_lines, overrides, delay_min, is_exempt):
    flight = get_flight_at(read_lines(build_allft_line(overrides)), build_time("23:00"))
    assert (flight["ctot"], flight["atfm_delay_min"], flight["atfm_exempt"]) == (None, delay_min, is_exempt)


def test_slot_is_hidden_until_takeoff(read_lines):
    regulated = read_lines(build_allft_line(ALLFT_SLOT_FIELDS))
    unregulated = read_lines(build_allft_line())
    for time_of_day in ("06:00", "08:31", "10:21", "10:33"):
        assert get_flight_at(regulated, build_time(time_of_day)) == get_flight_at(unregulated, build_time(time_of_day))
    assert [get_flight_at(file, build_time("10:34"))["atfm_delay_min"] for file in (regulated, unregulated)] == [20, 0]


def test_postponed_eobt_is_hidden_until_final_eobt(read_lines):
    postponed = read_lines(build_allft_line({7: format_allft_time("09:00")}))
    on_time = read_lines(build_allft_line())
    assert get_flight_at(postponed, build_time("09:00", day=1)) is None
    assert get_flight_at(postponed, build_time("06:00"))["route"] is None
    assert (
        get_flight_at(postponed, build_time("06:01"))["route"]
        == get_flight_at(on_time, build_time("07:01"))["route"]
        is not None
    )
    assert [get_flight_at(postponed, build_time(time_of_day))["eobt"] for time_of_day in ("10:00", "10:01")] == [
        build_time("09:00"),
        build_time("10:00"),
    ]


def test_unscheduled_late_filer_is_known_at_eobt(read_lines):
    file = read_lines(build_allft_line({13: "Y", 58: "G"}))
    assert get_flight_at(file, build_time("10:00")) is None
    assert get_flight_at(file, build_time("10:01"))["taxi_min"] == 15


def test_cancellation_has_no_label_and_is_known_next_day(read_lines):
    file = read_lines(build_allft_line(ALLFT_SLOT_FIELDS | {19: "CA"}))
    before = get_flight_at(file, build_time("09:00", day=3))
    after = get_flight_at(file, build_time("11:00", day=3))
    assert (before["cancelled"], after["cancelled"]) == (None, True)
    assert [after[name] for name in ("ctot", "atfm_delay_min", "aobt", "track")] == [None] * 4


def test_reused_plan_id_is_a_different_flight(read_lines):
    assert (
        read_lines(build_allft_line(), build_allft_line().replace("20260302", "20270302")).updates["id"].n_unique() == 2
    )


@pytest.mark.parametrize("block_bytes", [10_000, 700])
def test_invalid_lines_and_points_are_dropped_and_reported(read_lines, monkeypatch, block_bytes):
    monkeypatch.setattr(compression, "BLOCK_BYTES", block_bytes)
    file = read_lines(
        build_allft_line({113: build_allft_profile("10:33", "10:58", "11:25").replace("470000N", "47N")}),
        build_allft_line(),
        build_allft_line({6: "AA00000002", 17: "2.02603E+13"}),
        build_allft_line({6: "AA00000003", 85: build_allft_profile("09:15", "09:40", "10:05")}),
        build_allft_line({6: "AA00000004"})[:400],
        version="9",
    )
    assert {group.first_rows: group.reason[:20] for group in file.dropped} == {
        (3,): "the same flight is i",
        (4,): "eobt: not a time as ",
        (5,): "taxi_min: not betwee",
        (6,): "fewer than 115 field",
    }
    assert (file.rows_read, len(get_flight_at(file, build_time("23:00"))["track"])) == (5, 2)
    assert [note[:20] for note in file.notes] == ["version 9 is read wi", "points of profiles, "]


def test_real_sample(real_data):
    file = read_flights(real_data / "europe" / "formats" / "test1.ALL_FT+")
    flights = UpdateLog(file.updates).final_flights.sort("callsign")
    assert flights["atfm_delay_min"].to_list() == [0, 0, 0, 0, 16]
    assert flights["atfm_exempt"].to_list() == [False, False, True, True, False]
    assert not file.dropped
