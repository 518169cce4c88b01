from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectorcast.domain.flights import FLIGHT_SCHEMA
from sectorcast.readers.flight_files import read_flights
from sectorcast.utils.errors import InputError

EXPECTED_TIME = datetime(2026, 8, 19, 11, 8, tzinfo=UTC)
LINES_WITH_POINTS = (
    "id|route|track",
    'A|[{"lat": 50, "lon": 1.5, "name": "ABC"}]|[{"time": "2026-08-19T12:08+01:00", "lat": 49, "lon": 2, "fl": 9}]',
)


@pytest.fixture(scope="module")
def read_lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "flights.csv"

    def read_lines(*lines, **options):
        path.write_text("\n".join(lines))
        return read_flights(path, **options)

    return read_lines


def get_reasons_by_row(file):
    return {row: group.reason for group in file.dropped for row in group.first_rows}


def test_spreadsheet_export(read_lines):
    file = read_lines(
        "Wednesday;;;",
        "ID;ADEP;EOBT;Taxi min;Cancelled;Gate",
        "007;cdg;19.08.2026 13:08;12,5;no;K3",
        "Total;;;12,5;;",
        zone="Europe/Paris",
    )
    assert file.updates.select("id", "adep", "eobt", "taxi_min", "cancelled").rows() == [
        ("007", "LFPG", EXPECTED_TIME, 12.5, False)
    ]
    assert (file.format, file.rows_read, file.notes) == ("plain", 2, ["columns not used: Gate"])


def test_invalid_rows_are_dropped_and_update_requires_known_at(read_lines):
    file = read_lines("id,taxi_min,known_at", "A,10,", "A,11,", "A,12,2026-08-19T11:08Z", ",1,", "B,x,", "C,999,")
    assert file.updates.select("taxi_min", "known_at").rows() == [(10, None), (12, EXPECTED_TIME)]
    assert get_reasons_by_row(file) == {
        3: "id: an earlier row has the same id; give known_at if this is an update",
        5: "id: missing",
        6: "taxi_min: not a number, such as 'x'",
        7: "taxi_min: not between 0 and 360",
    }


def test_json_route_and_track(read_lines):
    file = read_lines(
        *LINES_WITH_POINTS, 'B|[{"lat": 5,}]|', 'C|[{"lat": "N", "lon": 1}]|', "D|DCT ABC|", 'E|[{"lat": 5}]|', "F|[]|"
    )
    assert file.updates["route"][0].to_list() == [
        {"lat": 50, "lon": 1.5, "name": "ABC", "fl": None, "elapsed_min": None}
    ]
    assert file.updates["track"][0].to_list() == [{"time": EXPECTED_TIME, "lat": 49, "lon": 2, "fl": 9}]
    assert get_reasons_by_row(file) == {
        3: "route: not a JSON list of points",
        4: "route: a point's lat cannot be read",
        6: "route: a point has no lon",
    }
    assert file.notes == ["route: point ABC is unknown, and is left out"]


def test_parquet_round_trip(read_lines, tmp_path):
    updates = read_lines(*LINES_WITH_POINTS, "B|[]|").updates.with_columns(
        eobt=pl.lit(EXPECTED_TIME, FLIGHT_SCHEMA["eobt"])
    )
    updates.write_parquet(tmp_path / "flights.parquet")
    assert read_flights(tmp_path / "flights.parquet").updates.equals(updates)


@pytest.mark.parametrize("column", [{"route": [3]}, {"track": [[1.0]]}, {"eobt": [[1]]}, {"mtow_t": [{"a": 1}]}])
def test_parquet_column_of_wrong_type_raises(tmp_path, column):
    pl.DataFrame({"id": [1], **column}).write_parquet(tmp_path / "flights.parquet")
    with pytest.raises(InputError, match=r"flights\.parquet"):
        read_flights(tmp_path / "flights.parquet")


def test_one_row_per_point(read_lines):
    file = read_lines(
        "id,time,lat,lon,fl,ades",
        "A,2026-08-19T11:18Z,49,2,200,",
        "B,2026-08-19T11:18Z,40,2,,",
        "A,2026-08-19T11:08Z,48,2,100,LHR",
        "A,2026-08-19T11:28Z,99,2,100,",
    )
    assert file.updates.select("id", "ades").rows() == [("A", "EGLL"), ("B", None)]
    assert [point["lat"] for point in file.updates["track"][0]] == [48, 49]
    assert get_reasons_by_row(file) == {5: "the position is not on Earth"}


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["id,eobt", "A,2026-08-19T11:08:00"], {}, "flights.csv: row 2, eobt: '2026-08-19T11:08:00' has no time zone"),
        (["id,eobt", "A,noon"], {}, "flights.csv: no row can be used; row 2: eobt: not a date and time"),
        (["id,eobt"], {}, "flights.csv: has a header but no rows"),
        (["callsign,adep", "A,CDG"], {}, "flights.csv: no column named ades, eobt"),
        (["id,adep", "A,CDG"], {"format": "bts"}, "no column named flight_date or fl_date"),
        (["id,adep", "A,CDG"], {"format": "so6"}, "no row can be used; row 1: not 17 to 20 fields"),
        (["id,adep", "A,CDG"], {"format": "xml"}, "format: 'xml' is not one of"),
    ],
)
def test_error_names_file_and_cause(read_lines, lines, options, message):
    with pytest.raises(InputError, match=message):
        read_lines(*lines, **options)


def test_missing_file_raises(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: cannot be read: No such file"):
        read_flights(tmp_path / "gone.csv")


CSV_VALUES = st.sampled_from(
    ["", "x", "-1", "1e999", "2,5", "true", "2026-08-19T11:08Z", "[]", "[{}]", '[{"lat":true}]', "[1]"]
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(list(FLIGHT_SCHEMA)[1:]), st.lists(CSV_VALUES, max_size=4))
def test_every_row_is_used_or_dropped(read_lines, name, values):
    file = read_lines(
        f"id|other|{name}|{'adep' if name != 'adep' else 'ades'}", "A|||CDG", *(f"B||{value}|CDG" for value in values)
    )
    assert file.updates.schema == FLIGHT_SCHEMA
    assert file.rows_read == 1 + len(values) == len(file.updates) + sum(group.count for group in file.dropped)
