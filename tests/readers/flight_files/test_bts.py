from datetime import datetime

import polars as pl
import pytest

from sectorcast.domain.flights import FLIGHT_SCHEMA
from sectorcast.readers.flight_files import read_flights
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.errors import InputError

RECORD = {
    "FlightDate": "2024-01-08",
    "Reporting_Airline": "AA",
    "Tail_Number": "N101NN",
    "Flight_Number_Reporting_Airline": "12",
    "Origin": "JFK",
    "Dest": "LAX",
    "CRSDepTime": "0830",
    "DepTime": "0855",
    "DepDelay": "25.00",
    "TaxiOut": "20.00",
    "AirTime": "357.00",
    "TaxiIn": "8.00",
    "ArrDelay": "30.00",
    "CRSElapsedTime": "380.00",
    "Cancelled": "0.00",
    "Diverted": "0.00",
    "NASDelay": "5.00",
}
FIELD_SELECT_HEADER = (
    "FL_DATE,OP_UNIQUE_CARRIER,TAIL_NUM,OP_CARRIER_FL_NUM,ORIGIN,DEST,CRS_DEP_TIME,DEP_TIME,DEP_DELAY,TAXI_OUT,"
    "AIR_TIME,TAXI_IN,ARR_DELAY,CRS_ELAPSED_TIME,CANCELLED,DIVERTED,NAS_DELAY"
)


def parse_utc(text):
    return datetime.fromisoformat(text + "Z")


@pytest.fixture
def read_records(tmp_path):
    def read_records(*overrides, header=RECORD, **options):
        lines = [header, *((RECORD | override).values() for override in overrides)]
        (tmp_path / "bts.csv").write_text("\n".join(map(",".join, lines)))
        return read_flights(tmp_path / "bts.csv", **options)

    return read_records


def get_final_flight(file):
    return UpdateLog(file.updates).final_flights.row(0, named=True)


def test_record_is_converted_to_flight_in_utc(read_records):
    file = read_records({})
    assert (file.format, file.updates.schema) == ("bts", FLIGHT_SCHEMA)
    assert {name: value for name, value in get_final_flight(file).items() if value is not None} == {
        "id": "AA12-JFK-LAX-20240108-0830",
        "callsign": "AA12",
        "airline": "AA",
        "registration": "N101NN",
        "adep": "KJFK",
        "ades": "KLAX",
        "eobt": parse_utc("2024-01-08T13:30"),
        "sibt": parse_utc("2024-01-08T19:50"),
        "aobt": parse_utc("2024-01-08T13:55"),
        "atot": parse_utc("2024-01-08T14:15"),
        "aldt": parse_utc("2024-01-08T20:12"),
        "atfm_delay_min": 5,
        "known_at": parse_utc("2024-01-08T20:20"),
    }


def test_field_select_export_is_month_first_unless_reformatted(read_records):
    header = FIELD_SELECT_HEADER.split(",")
    assert read_records({"FlightDate": "1/8/2024 12:00:00 AM"}, header=header).updates.equals(read_records({}).updates)
    assert read_records({"FlightDate": "08/01/2024"}, day_first=True).updates.equals(read_records({}).updates)
    with pytest.raises(InputError, match="--month-first"):
        read_records({"FlightDate": "08/01/2024"})


def test_delay_and_cancellation_are_not_known_early(read_records):
    update_log = UpdateLog(read_records({}, {"Dest": "SFO", "Cancelled": "1.00"}).updates)

    def get_outcomes_at(time):
        return (
            update_log.flights_at(parse_utc(time).timestamp()).sort("id").select("atfm_delay_min", "cancelled").rows()
        )

    assert get_outcomes_at("2024-01-08T20:20") == [(None, None), (None, None)]
    assert get_outcomes_at("2024-01-09T13:30") == [(5, None), (None, None)]
    assert get_outcomes_at("2024-01-09T13:31") == [(5, None), (None, True)]


def test_missing_nas_delay_is_zero_only_if_file_has_causes(read_records):
    assert read_records({}, {"Dest": "SFO", "NASDelay": ""}).updates["atfm_delay_min"].drop_nulls().to_list() == [5, 0]
    assert read_records({"NASDelay": ""}).updates["atfm_delay_min"].to_list() == [None]


@pytest.mark.parametrize(
    ("override", "field", "expected"),
    [
        ({"CRSDepTime": "2400"}, "eobt", parse_utc("2024-01-09T05:00")),
        ({"CRSDepTime": "0"}, "eobt", parse_utc("2024-01-08T13:30")),
        ({"CRSDepTime": "0", "DepTime": "25"}, "eobt", parse_utc("2024-01-08T05:00")),
        ({"FlightDate": "2024-03-10", "CRSDepTime": "0230"}, "eobt", parse_utc("2024-03-10T07:30")),
        ({"FlightDate": "2024-11-03", "CRSDepTime": "0130"}, "eobt", parse_utc("2024-11-03T05:30")),
        ({"FlightDate": "2024-07-01", "Origin": "PHX"}, "eobt", parse_utc("2024-07-01T15:30")),
        ({"DepDelay": "1432", "ArrDelay": "-18"}, "aobt", parse_utc("2024-01-08T13:22")),
        ({"DepDelay": "1432", "ArrDelay": "1420"}, "aobt", parse_utc("2024-01-09T13:22")),
        ({"DepDelay": "-1200"}, "aobt", parse_utc("2024-01-08T17:30")),
        ({"Diverted": "1.00"}, "atot", parse_utc("2024-01-08T14:15")),
        ({"Diverted": "1.00"}, "aldt", None),
        ({"Diverted": "1.00"}, "atfm_delay_min", None),
        ({"Reporting_Airline": "OH (1)"}, "airline", "OH"),
        ({"Tail_Number": "UNKNOW"}, "registration", None),
        ({"Tail_Number": "0"}, "registration", None),
        ({"Tail_Number": "EI-CIW"}, "registration", "EI-CIW"),
    ],
)
def test_record_edge_cases(read_records, override, field, expected):
    assert get_final_flight(read_records(override))[field] == expected


def test_invalid_records_are_dropped_with_row_numbers(read_records):
    file = read_records({}, {}, {"Origin": "QQQ"}, {"CRSDepTime": "0875"}, {"DepDelay": "-600"}, {"TaxiOut": "long"})
    assert {group.first_rows: group.reason for group in file.dropped} == {
        (3,): "the same flight is in an earlier row",
        (4,): "origin: not a known airport (QQQ)",
        (5,): "crs_dep_time: not a time of day as hhmm",
        (6,): "dep_delay: left more than 180 minutes early",
        (7,): "taxi_out: not a number, such as 'long'",
    }


def test_real_month(real_data):
    file = read_flights(real_data / "us" / "bts-1995-06.parquet")
    plans = file.updates.filter(pl.col("known_at").is_null())
    assert file.rows_read == 439_423 == plans["id"].n_unique() + sum(group.count for group in file.dropped)
    assert len(plans) > 439_000
    assert (plans["aobt"] - plans["eobt"]).dt.total_minutes().max() < 1200


@pytest.mark.parametrize("separator", ".,")
def test_thousands_separators_in_flight_number_and_hhmm(read_records, separator):
    file = read_records({"Flight_Number_Reporting_Airline": f'"1{separator}234"', "CRSDepTime": f'"1{separator}530"'})
    assert file.updates["id"][0] == "AA1234-JFK-LAX-20240108-1530"
