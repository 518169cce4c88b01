"""Parsing of date and time columns in ISO, epoch and spreadsheet formats. Unparseable values become null."""

from dataclasses import dataclass
from zoneinfo import available_timezones

import polars as pl

from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import MAX_TIME_S, TIME, parse_times, to_times

# `first`, `second` and `third` are the date components in the order written.
_DATETIME_PATTERN = (
    r"(?i)^(?<first>\d{4}|\d\d?|[a-z]{3,9})[-/. ](?<second>\d\d?|[a-z]{3,9}),?[-/. ](?<third>\d{4}|\d\d?)"
    r"(?:[T ,]+(?<hour>\d\d?)[:h]?(?<minute>\d\d)(?::?(?<seconds>\d\d(?:[.,]\d+)?))?\s*(?<meridiem>[ap]m)?)?"
    r"\s*(?<zone>z|utc|gmt|(?<sign>[+-])(?<zone_hour>[01]\d):?(?<zone_minute>[0-5]\d)?)?$"
).replace(r"\d", "[0-9]")
# A spreadsheet's day numbers from 1982 to 2064.
_SERIAL_DAY_PATTERN = r"^([3-5][0-9]{4})(?:[.,]0+)?$"
_UNIX_EPOCH_SERIAL_DAY = 25_569
_MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# Numbers outside the epoch ranges are something else: hhmm, a spreadsheet serial date, or yyyymmddhhmm.
_MIN_EPOCH_S = 1e9
_MAX_EPOCH_NS = 1e19
# From here (2030) on, ten digits that also read as yymmddhhmm or yyyymmddhh are more likely to be such a date.
_MIN_AMBIGUOUS_EPOCH_S = 1.9e9
_TEN_DIGIT_DATE_PATTERN = r"^(\d\d{0}([0-5]\d)|20\d\d{0})$".format(
    r"(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])"
)
# The `zone` that stands for the time zone of the airport at which each time applies.
AIRPORT_ZONE = "local"


@dataclass(frozen=True)
class TimeOptions:
    """How to interpret ambiguous values.

    `zone` is the IANA time zone of times without an offset, or `AIRPORT_ZONE`. `day_first` is the order of day and
    month in numeric dates; None infers it from the column.
    """

    zone: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if self.zone not in (None, AIRPORT_ZONE) and self.zone not in available_timezones():
            raise InputError(f"{self.zone!r} is not a time zone such as UTC or Europe/Paris", "zone")

    def describe_valid_time(self) -> str:
        zone = "the zone of a known airport" if self.zone == AIRPORT_ZONE else self.zone
        return "a date and time" if zone in (None, "UTC") else f"one date and time in {zone}"


def parse_date_column(frame: pl.DataFrame, name: str, day_first: bool | None) -> pl.Series:
    """Parse the column `name` as dates, which may be a spreadsheet's serial days. `frame` also needs `ROW_NUMBER`."""
    distinct = frame.select(ROW_NUMBER, pl.col(name).cast(pl.String)).unique(name, keep="first", maintain_order=True)
    dates = _extract_components(distinct, name, day_first)["date"]
    serial_days = distinct[name].str.extract(_SERIAL_DAY_PATTERN).cast(pl.Int32)
    dates = dates.fill_null((serial_days - _UNIX_EPOCH_SERIAL_DAY).cast(pl.Date))
    return frame[name].cast(pl.String).replace_strict(distinct[name], dates).cast(pl.Date)


def parse_time_column(
    frame: pl.DataFrame, name: str, options: TimeOptions, airport_zones: pl.Series | None = None
) -> pl.Series:
    """Parse the column `name` as UTC times. `frame` also needs `ROW_NUMBER`, for error messages.

    Accepts times with an offset, Unix timestamps, and local times in `options.zone`. `airport_zones` holds
    each row's IANA time zone, for `AIRPORT_ZONE`.
    """
    column = frame[name]
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.convert_time_zone("UTC").cast(TIME)
    text = column.cast(pl.String)
    _reject_ten_digit_dates(frame.select(ROW_NUMBER, text), name)
    times = _parse_epoch_times(text)
    if times.null_count() > text.null_count():
        times = times.fill_null(parse_times(text))
    if times.null_count() > text.null_count():
        times = times.fill_null(_parse_free_form_times(frame.select(ROW_NUMBER, text), name, options, airport_zones))
    return times


def _reject_ten_digit_dates(frame: pl.DataFrame, name: str) -> None:
    is_late_epoch = pl.col(name).cast(pl.Int64, strict=False) >= _MIN_AMBIGUOUS_EPOCH_S
    dates = frame.filter(is_late_epoch).filter(pl.col(name).str.contains(_TEN_DIGIT_DATE_PATTERN))
    if 2 * len(dates) > frame[name].count():
        row_number, value = dates.row(0)
        raise InputError(
            f"row {row_number}, {name}: {value!r} may be yymmddhhmm, yyyymmddhh or a Unix time; "
            "write it with a four-digit year and minutes, as in 2026-08-19T11:08Z or 202608191108"
        )


def _parse_epoch_times(text: pl.Series) -> pl.Series:
    timestamp = pl.lit(text.cast(pl.Float64, strict=False))
    # The magnitude determines the unit: seconds, milliseconds, microseconds or nanoseconds.
    seconds = timestamp / 1000.0 ** ((timestamp / _MIN_EPOCH_S).log10() // 3)
    is_epoch = timestamp.is_between(_MIN_EPOCH_S, _MAX_EPOCH_NS) & (seconds < MAX_TIME_S)
    return pl.select(to_times(pl.when(is_epoch).then(seconds))).to_series().alias(text.name)


def _parse_free_form_times(
    frame: pl.DataFrame, name: str, options: TimeOptions, airport_zones: pl.Series | None
) -> pl.Series:
    zones = airport_zones if options.zone == AIRPORT_ZONE else options.zone
    components = _extract_components(frame, name, options.day_first).with_columns(naive_time=_build_naive_time())
    naive_time = pl.col("naive_time")
    without_zone = components.filter(naive_time.is_not_null(), pl.col("zone").is_null())
    if len(without_zone) and zones is None:
        row_number, value = without_zone.select(ROW_NUMBER, name).row(0)
        raise InputError(
            f"row {row_number}, {name}: {value!r} has no time zone; add Z or an offset, "
            "or name the file's zone, as in --zone UTC or --zone Europe/Paris"
            + ("" if airport_zones is None else f", or --zone {AIRPORT_ZONE} for each airport's own")
        )
    offset_min = pl.col("zone_hour").cast(pl.Int64) * 60 + pl.col("zone_minute").cast(pl.Int64).fill_null(0)
    offset_min = pl.when(pl.col("sign") == "-").then(-offset_min).otherwise(offset_min).fill_null(0)
    offset_time = (naive_time - pl.duration(minutes=offset_min, time_unit="ms")).dt.replace_time_zone("UTC")
    local_time = _convert_to_utc(components["naive_time"], "UTC" if zones is None else zones)
    time = pl.when(pl.col("zone").is_null()).then(local_time).otherwise(offset_time)
    return components.select(time.cast(TIME)).to_series()


def _convert_to_utc(naive_times: pl.Series, zones: str | pl.Series) -> pl.Series:
    """A time that daylight saving skips or repeats, or whose zone is null, becomes null."""
    if isinstance(zones, str):
        local_times = naive_times.dt.replace_time_zone(zones, ambiguous="null", non_existent="null")
        return local_times.dt.convert_time_zone("UTC")
    times = pl.Series(dtype=TIME).clear(len(naive_times))
    rows = pl.DataFrame({"time": naive_times, "zone": zones}).with_row_index().drop_nulls()
    for (zone,), group in rows.group_by("zone"):
        times.scatter(group["index"], _convert_to_utc(group["time"], zone))
    return times


def _build_naive_time() -> pl.Expr:
    """Combine the columns of `_extract_components` into a time without a zone, null if out of range."""
    hour = pl.col("hour").cast(pl.Int64)
    minute = pl.col("minute").cast(pl.Int64)
    seconds = pl.col("seconds").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    is_pm = pl.col("meridiem").str.to_lowercase() == "pm"
    hour = pl.when(is_pm.is_null()).then(hour).when(hour <= 12).then(hour % 12 + pl.when(is_pm).then(12).otherwise(0))
    time_of_day_s = pl.when(minute < 60, seconds < 60).then(hour * 3600 + minute * 60 + seconds)
    time_of_day = pl.duration(milliseconds=(time_of_day_s * 1000).round(), time_unit="ms")
    return pl.when(time_of_day_s <= 86400).then(pl.col("date").cast(pl.Datetime("ms")) + time_of_day)


def _extract_components(frame: pl.DataFrame, name: str, day_first: bool | None) -> pl.DataFrame:
    """Return a column per group of `_DATETIME_PATTERN`, and the resulting `date`."""
    text = pl.col(name).str.replace(r"^(\d{8})(\d{4}(?:\d\d)?(?:\D|$))", "${1} ${2}")
    text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)([T ]|$)", "${1}-${2}-${3}${4}")
    components = frame.select(ROW_NUMBER, name, groups=text.str.extract_groups(_DATETIME_PATTERN)).unnest("groups")
    first, second, third = (_parse_date_component(group) for group in ("first", "second", "third"))
    is_year_first = pl.col("first").str.contains(r"^\d{4}$")
    is_first_month_name, is_second_month_name = (pl.col(group).str.contains(r"^\D") for group in ("first", "second"))
    if day_first is None:
        numeric_dates = components.filter(~is_year_first, ~is_first_month_name, ~is_second_month_name)
        day_first = _infer_day_first(numeric_dates.select(ROW_NUMBER, name, first, second), name)
    is_day_first = is_second_month_name | (~is_first_month_name & day_first)
    # Two-digit years are 1970 to 2069.
    year = pl.when(third >= 100).then(third).otherwise((third + 30) % 100 + 1970)
    date = (
        pl.when(is_year_first)
        .then(pl.format("{}-{}-{}", first, second, third))
        .when(is_day_first)
        .then(pl.format("{}-{}-{}", year, second, first))
        .otherwise(pl.format("{}-{}-{}", year, first, second))
    )
    return components.with_columns(date=date.str.to_date("%Y-%m-%d", strict=False))


def _parse_date_component(group: str) -> pl.Expr:
    month = pl.col(group).str.head(3).str.to_lowercase().replace_strict(_MONTH_NAMES, range(1, 13), default=None)
    return pl.col(group).cast(pl.Int64, strict=False).fill_null(month)


def _infer_day_first(dates: pl.DataFrame, name: str) -> bool:
    """Infer the order from components above 12. Raises `InputError` if that is inconclusive and the order matters."""
    may_be_year_first = pl.col(name).str.contains(r"^\d\d-(0\d|1[0-2])-\d\d(\D|$)") & (pl.col("first") > 12)
    if len(short_dates := dates.filter(may_be_year_first)):
        row_number, value = short_dates.row(0)[:2]
        raise InputError(
            f"row {row_number}, {name}: {value!r} may begin with the day or with the year; "
            "write the year with four digits, or give --day-first"
        )
    has_day_first = (dates["first"] > 12).any()
    has_month_first = (dates["second"] > 12).any()
    order_dependent = dates.filter(pl.col("first") != pl.col("second"))
    if has_day_first == has_month_first and len(order_dependent):
        row_number, value = order_dependent.row(0)[:2]
        raise InputError(
            f"row {row_number}, {name}: the order of day and month in dates such as {value!r} is ambiguous; "
            "give --day-first or --month-first"
        )
    return has_day_first
