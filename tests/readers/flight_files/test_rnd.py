import gzip
import itertools
from datetime import UTC, datetime

import polars as pl
import pytest

from sectorcast.readers.common import compression
from sectorcast.readers.flight_files import read_flights, rnd
from sectorcast.services.inputs.file_loading import load_updates
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.errors import InputError
from support.flight_file_samples import (
    RND_ACTUAL_POINTS,
    RND_FILED_POINTS,
    RND_FLIGHTS,
    RND_POINTS_HEADER,
    build_rnd_points,
)


def build_time(time_of_day, day=2):
    return datetime.fromisoformat(f"2026-03-{day:02}T{time_of_day}").replace(tzinfo=UTC)


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write_file


@pytest.fixture
def archive_paths(write_file):
    names = ("Flights_202603.csv.gz", "Flight_Points_Filed_202603.csv.gz", "Flight_Points_Actual_202603.csv.gz")
    return [
        write_file(name, text)
        for name, text in zip(names, (RND_FLIGHTS, RND_FILED_POINTS, RND_ACTUAL_POINTS), strict=True)
    ]


def test_three_files_merge_in_any_order(archive_paths):
    results = [
        UpdateLog(load_updates(paths, None, None, None)).final_flights
        for paths in itertools.permutations(archive_paths)
    ]
    assert all(result.sort("id").equals(results[0].sort("id")) for result in results)
    flight, private = results[0].sort("id").rows(named=True)
    times = [flight[name] for name in ("eobt", "aobt", "atot", "aldt")]
    assert times == [build_time("10:00"), build_time("10:20"), build_time("10:32"), build_time("11:25")]
    assert [flight[name] for name in ("id", "airline", "taxi_min", "eet_min")] == ["300000001", "AFR", 15, 50]
    assert [(point["fl"], point["elapsed_min"]) for point in flight["route"]] == [(0, 0), (330, 25), (0, 50)]
    assert [point["time"] for point in flight["track"]] == [
        build_time("10:32"),
        build_time("10:58"),
        build_time("11:25"),
    ]
    assert (private["airline"], flight["atfm_delay_min"]) == (None, None)


@pytest.mark.parametrize(
    ("as_of", "flight_count", "known_fields"),
    [
        (build_time("10:00", day=1), 0, set()),
        (build_time("07:00"), 1, {"eobt"}),
        (build_time("07:01"), 1, {"eobt", "route", "registration"}),
        (build_time("10:30"), 2, {"eobt", "route", "registration", "aobt"}),
        (build_time("11:00"), 2, {"eobt", "route", "registration", "aobt", "atot", "track"}),
    ],
)
def test_replay_has_no_look_ahead(archive_paths, as_of, flight_count, known_fields):
    snapshot = UpdateLog(load_updates(archive_paths, None, None, None)).flights_at(as_of.timestamp())
    first = snapshot.filter(id="300000001").select("eobt", "route", "registration", "aobt", "atot", "track", "aldt")
    assert (len(snapshot), {column.name for column in first if column.is_not_null().any()}) == (
        flight_count,
        known_fields,
    )


def test_ambiguous_point_file_name_requires_format(write_file):
    path = write_file("points.csv", RND_FILED_POINTS)
    with pytest.raises(InputError, match="--format rnd-filed or rnd-actual"):
        read_flights(path)
    assert read_flights(path, "rnd-filed").updates["eobt"].to_list() == [build_time("10:00")]
    assert read_flights(path, "rnd-actual").updates["atot"].to_list() == [build_time("10:15")]


def test_reformatted_dates_and_rounded_ids_are_not_guessed(write_file):
    reformatted = write_file("flights.csv", RND_FLIGHTS.replace("02-03-2026", "2/3/2026"))
    with pytest.raises(InputError, match="--day-first"):
        read_flights(reformatted)
    assert read_flights(reformatted, day_first=True).updates["eobt"][0] == build_time("10:00")
    assert read_flights(write_file("original.csv", RND_FLIGHTS), zone="Asia/Tokyo", day_first=False).updates["eobt"][
        0
    ] == build_time("10:00")
    with pytest.raises(InputError, match=r"id: not a whole number, such as '3E\+08'"):
        read_flights(write_file("rounded.csv", RND_FLIGHTS.replace("300000001", "3E+08").replace("300000002", "3E+08")))


def test_batched_read_equals_single_batch(write_file, monkeypatch):
    rows = [
        build_rnd_points("10:00", "10:15", "10:16", "11:05", flight=7),
        build_rnd_points("10:00", "10:15", "10:99", "11:05", flight=8),
        build_rnd_points("10:00", flight=9),
        build_rnd_points("10:00", "10:15", "25:00", "11:05", flight=10),
    ]
    path = write_file("filed.csv", RND_POINTS_HEADER + "".join(rows))
    single_batch = read_flights(path)
    monkeypatch.setattr(compression, "BLOCK_BYTES", 150)
    monkeypatch.setattr(rnd, "_POINTS_PER_BATCH", 4)
    batched = read_flights(path)
    assert single_batch.updates.sort("id").equals(batched.updates.sort("id"))
    assert single_batch.updates["route"].list.len().to_list() == [2, 2, 2]
    for file in (single_batch, batched):
        assert (file.rows_read, sorted(group.first_rows for group in file.dropped)) == (13, [(4,), (8, 13), (10,)])


def test_real_sample(real_data):
    paths = sorted((real_data / "europe" / "formats").glob("Flight*.csv"))
    flights = UpdateLog(load_updates(paths, None, None, None)).final_flights.sort("id")
    counts = flights.select("ades", "taxi_min", pl.col("route", "track").list.len())
    assert counts.rows() == [("LEMG", 21, 30, 28), ("LEBL", 18, 18, 20)]
