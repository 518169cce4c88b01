from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectorcast.readers.common.datetimes import TimeOptions, parse_time_column
from sectorcast.utils.errors import InputError

EXPECTED_TIME = datetime(2026, 8, 19, 11, 8, tzinfo=UTC)


def parse_values(*values, **options):
    return parse_time_column(
        pl.DataFrame({"eobt": values}).with_row_index("row", 2), "eobt", TimeOptions(**options)
    ).to_list()


@pytest.mark.parametrize(
    "value",
    [
        "2026-08-19T12:08+01:00",
        "2026-08-19 11:08:00 UTC",
        "2026/08/19 06:08 -05",
        "19.08.2026 13:08",
        "8/19/26 1:08:00 PM",
        "19-Aug-2026 13:08",
        "Aug 19, 2026 1:08 pm",
        "202608191308",
        "20260819110800Z",
        "2026-08-19 1108Z",
        "1787137680",
        1787137680000,
        1787137680000000000,
        EXPECTED_TIME.replace(hour=13, tzinfo=None),
        EXPECTED_TIME,
    ],
)
def test_equivalent_formats_parse_to_same_time(value):
    assert parse_values(value, zone="Europe/Paris") == [EXPECTED_TIME]


@pytest.mark.parametrize("value", ["soon", "1108", "46253.46", "2026-08-19", "2026-02-30 10:00"])
def test_invalid_datetime_is_null(value):
    assert parse_values(value, zone="UTC") == [None]


def test_missing_or_invalid_zone_raises():
    with pytest.raises(InputError, match=r"row 3, eobt: '2026-08-19T11:08:00' has no time zone.*--zone"):
        parse_values("2026-08-19T11:08:00Z", "2026-08-19T11:08:00")
    with pytest.raises(InputError, match="zone: 'Paris' is not a time zone"):
        TimeOptions("Paris")


def test_ambiguous_day_month_order_raises():
    with pytest.raises(InputError, match=r"row 2, eobt.*'01/02/2026 10:00Z'.*--day-first"):
        parse_values("01/02/2026 10:00Z")
    assert parse_values("01/02/2026 10:00Z", day_first=False)[0].month == 1
    assert parse_values("01/02/2026 10:00Z", "13/02/2026 10:00Z")[0].month == 2


def test_nonexistent_and_ambiguous_local_times_are_null():
    assert parse_values("2026-03-29 02:30", "2026-10-25 02:30", zone="Europe/Paris") == [None, None]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.integers(10**8, 3 * 10**9), st.integers(-48, 56), st.sampled_from(["%d/%m/%Y %H:%M:%S %z", "%F %I:%M:%S %p%z"])
)
def test_round_trip_with_any_utc_offset(time_s, offset_quarter_hours, time_format):
    expected = datetime.fromtimestamp(time_s, timezone(timedelta(minutes=15 * offset_quarter_hours)))
    assert parse_values(expected.strftime(time_format), day_first=True) == [expected]
