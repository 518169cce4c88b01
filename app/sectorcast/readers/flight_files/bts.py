"""The `bts` format: On-Time Performance records of the US Bureau of Transportation Statistics."""

from collections.abc import Iterable

import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.readers.common.datetimes import parse_date_column
from sectorcast.readers.common.row_validation import RowValidationReport
from sectorcast.readers.common.tables import Table, list_aliases
from sectorcast.readers.flight_files.interfaces import ReadContext, TableReader, collect_batches
from sectorcast.readers.flight_files.post_ops import CANCELLATION_LAG, concatenate_updates
from sectorcast.utils.units import TIME

# Matching ignores case and underscores, so dep_delay also matches DepDelay and DEP_DELAY.
_COLUMNS = {
    "flight_date": ("flight_date", "fl_date"),
    "year": ("year",),
    "month": ("month",),
    "day_of_month": ("day_of_month",),
    "carrier": ("reporting_airline", "op_unique_carrier", "unique_carrier", "op_carrier", "operating_airline"),
    "flight_num": (
        "flight_number_reporting_airline",
        "op_carrier_fl_num",
        "flight_num",
        "fl_num",
        "flight_number_operating_airline",
    ),
    "tail_num": ("tail_number", "tail_num"),
    "origin": ("origin",),
    "dest": ("dest",),
    "crs_dep_time": ("crs_dep_time",),
    "dep_time": ("dep_time",),
    "cancelled": ("cancelled",),
    "diverted": ("diverted",),
    "crs_elapsed_time": ("crs_elapsed_time",),
    "dep_delay": ("dep_delay",),
    "taxi_out": ("taxi_out",),
    "air_time": ("air_time",),
    "taxi_in": ("taxi_in",),
    "actual_elapsed_time": ("actual_elapsed_time",),
    "arr_delay": ("arr_delay",),
    "nas_delay": ("nas_delay",),
}
_REQUIRED_COLUMNS = ("carrier", "origin", "dest", "crs_dep_time")
_INTEGER_COLUMNS = ("flight_num", "crs_dep_time", "dep_time")
_DURATION_COLUMNS = (
    "crs_elapsed_time",
    "dep_delay",
    "taxi_out",
    "air_time",
    "taxi_in",
    "actual_elapsed_time",
    "arr_delay",
    "nas_delay",
)
_MINUTES_PER_DAY = 1440
_MAX_EARLY_DEPARTURE_MIN = 180
# An integer that a spreadsheet reformatted as 8:30 or 1,234.
_FORMATTED_INTEGER_PATTERN = r"^(?:(\d\d?):(\d\d)(?::00)?|([1-9])[.,](\d{3}))$"
_REGISTRATION_PATTERN = r"^(N[1-9][0-9A-Z]{0,4}|N0[0-9A-Z]{4}|[1-9]\d\d[A-Z]{2}|[A-Z]{1,2}-[A-Z]{3,4})$"


def is_bts(table: Table) -> bool:
    has_bts_column = any(map(table.has_columns, ("fl_date", "dep_delay", *_COLUMNS["carrier"])))
    is_incomplete_bts = has_bts_column and not table.has_columns("id")
    return table.has_columns("origin", "dest") and (table.has_columns("crs_dep_time") or is_incomplete_bts)


def read_bts(batches: Iterable[Table], context: ReadContext) -> pl.DataFrame:
    report = context.report
    table = collect_batches(batches, report)
    has_date_parts = table.has_columns("year", "month", "day_of_month")
    required = _REQUIRED_COLUMNS if has_date_parts else ("flight_date", *_REQUIRED_COLUMNS)
    frame = table.select_columns(_COLUMNS, required).frame
    frame = _parse_flight_dates(frame, has_date_parts, context.time_options.day_first, report)
    frame = frame.with_columns(
        pl.col(name).str.replace(_FORMATTED_INTEGER_PATTERN, "${1}${2}${3}${4}")
        for name in _INTEGER_COLUMNS
        if frame[name].dtype == pl.String
    )
    frame = report.parse_numbers(frame, *_INTEGER_COLUMNS, *_DURATION_COLUMNS)
    frame = report.parse_booleans(frame, "cancelled", "diverted")
    flights = _validate_records(frame.with_columns(crs_dep_time=_recover_scheduled_hhmm()), report)
    flights = _add_actual_times(flights.with_columns(eobt=_compute_eobt(flights)))
    return _split_into_updates(report.validate_flights(flights.rename({"origin": "adep", "dest": "ades"})))


def _parse_flight_dates(
    frame: pl.DataFrame, has_date_parts: bool, day_first: bool | None, report: RowValidationReport
) -> pl.DataFrame:
    if has_date_parts:
        parts = pl.col("year", "month", "day_of_month").cast(pl.Float64, strict=False).cast(pl.Int32, strict=False)
        frame = frame.with_columns(flight_date=pl.concat_str(parts, separator="-"))
    elif day_first is None and frame["flight_date"].cast(pl.String).str.ends_with(" 12:00:00 AM").all():
        # The original BTS export is month-first. A spreadsheet would have rewritten this suffix.
        day_first = False
    return report.apply_parsed_columns(frame, [parse_date_column(frame, "flight_date", day_first)], "a date")


def _validate_records(frame: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    """Drop invalid records, and add the identity fields that the duplicate check needs."""
    missing_checks = {f"{name}: missing": pl.col(name).is_null() for name in ("flight_date", *_REQUIRED_COLUMNS)}
    frame = report.drop_invalid_rows(frame, missing_checks)
    frame = frame.with_columns(pl.col("carrier", "tail_num", "origin", "dest").cast(pl.String).str.to_uppercase())
    for name in ("origin", "dest"):
        is_unknown = pl.Series(get_airports().find_indices(frame[name]) == UNKNOWN_AIRPORT)
        unknown_codes = ", ".join(frame[name].filter(is_unknown).unique().sort().head(10))
        frame = report.drop_invalid_rows(frame, {f"{name}: not a known airport ({unknown_codes})": is_unknown})
    hhmm = pl.col("crs_dep_time")
    airline = pl.col("carrier").str.split("(").list.first().str.strip_chars()
    callsign = airline + pl.col("flight_num").cast(pl.Int64, strict=False).cast(pl.String)
    date_text = pl.col("flight_date").dt.to_string("%Y%m%d")
    hhmm_text = hhmm.cast(pl.Int16, strict=False).cast(pl.String).str.zfill(4)
    frame = frame.with_columns(
        id=pl.format("{}-{}-{}-{}-{}", pl.coalesce(callsign, airline), "origin", "dest", date_text, hhmm_text),
        callsign=callsign,
        airline=airline,
        registration=pl.when(pl.col("tail_num").str.contains(_REGISTRATION_PATTERN)).then("tail_num"),
        dep_delay=_correct_departure_delay(),
        cancelled=pl.col("cancelled").fill_null(False),
    )
    # Without a flight number, rows with the same airline, airports and time are distinct flights.
    occurrence = pl.int_range(1, pl.len() + 1).over("id")
    if frame["callsign"].has_nulls():
        is_repeated = pl.col("callsign").is_null() & (occurrence > 1)
        frame = frame.with_columns(id=pl.when(is_repeated).then(pl.format("{}-{}", "id", occurrence)).otherwise("id"))
    is_too_early = pl.col("dep_delay") < -_MAX_EARLY_DEPARTURE_MIN
    checks = {
        "crs_dep_time: not a time of day as hhmm": ~hhmm.is_between(0, 2400) | (hhmm % 100 >= 60) | (hhmm % 1 != 0),
        "a duration is longer than a week": pl.any_horizontal(pl.col(_DURATION_COLUMNS).abs() > 7 * _MINUTES_PER_DAY),
        f"dep_delay: left more than {_MAX_EARLY_DEPARTURE_MIN} minutes early": is_too_early,
        "the same flight is in an earlier row": ~pl.col("id").is_first_distinct(),
    }
    return report.drop_invalid_rows(frame, checks)


def _recover_scheduled_hhmm() -> pl.Expr:
    """Older records have 0 for a missing `crs_dep_time`. Replace it with `dep_time` minus `dep_delay`."""
    minute_of_day = (_to_minute_of_day(pl.col("dep_time")) - pl.col("dep_delay")) % _MINUTES_PER_DAY
    return pl.coalesce(pl.when(crs_dep_time=0).then(minute_of_day // 60 * 100 + minute_of_day % 60), "crs_dep_time")


def _correct_departure_delay() -> pl.Expr:
    """Correct delays that are off by a day. Some carriers subtract times of day, and report -8 minutes as 1432."""
    delay_min = pl.col("dep_delay")
    exceeds_arrival_delay = delay_min - pl.col("arr_delay") > _MINUTES_PER_DAY / 2
    is_implausible = exceeds_arrival_delay.fill_null(delay_min > _MINUTES_PER_DAY - 60)
    return (
        pl.when(delay_min.is_between(_MINUTES_PER_DAY - _MAX_EARLY_DEPARTURE_MIN, _MINUTES_PER_DAY * 2), is_implausible)
        .then(delay_min - _MINUTES_PER_DAY)
        .when(delay_min < -_MINUTES_PER_DAY / 2)
        .then(delay_min + _MINUTES_PER_DAY)
        .otherwise(delay_min)
    )


def _compute_eobt(flights: pl.DataFrame) -> pl.Series:
    """Convert the scheduled departure from the origin's local time to UTC."""
    midnight = pl.col("flight_date").cast(pl.Datetime("ms"))
    departures = flights.select(
        local_time=_add_minutes(midnight, _to_minute_of_day(pl.col("crs_dep_time"))),
        zone=get_airports().time_zone.gather(get_airports().find_indices(flights["origin"])),
    ).with_row_index("index")
    local_time = pl.col("local_time")
    eobt = pl.Series(dtype=TIME).clear(len(departures))
    for (zone,), group in departures.partition_by("zone", as_dict=True).items():
        # A local time that daylight saving skips is converted with the offset from before the transition.
        fallback = _add_minutes(_to_utc(_add_minutes(local_time, pl.lit(-60)), zone), pl.lit(60))
        eobt.scatter(group["index"], group.select(_to_utc(local_time, zone).fill_null(fallback)).to_series())
    return eobt


def _to_utc(local_time: pl.Expr, zone: str) -> pl.Expr:
    return local_time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.convert_time_zone("UTC")


def _add_actual_times(flights: pl.DataFrame) -> pl.DataFrame:
    """Derive the times from the duration columns, which unlike the hhmm columns need neither a zone nor a date."""
    is_completed = ~pl.col("cancelled") & ~pl.col("diverted").fill_null(False)
    taxi_min = pl.col("taxi_out") + pl.col("taxi_in")
    air_time_min = pl.coalesce(
        _mask_invalid_duration(pl.col("air_time")), _mask_invalid_duration(pl.col("actual_elapsed_time") - taxi_min)
    )
    sibt = _add_minutes(pl.col("eobt"), _mask_invalid_duration(pl.col("crs_elapsed_time")))
    aobt = pl.when(~pl.col("cancelled")).then(_add_minutes(pl.col("eobt"), pl.col("dep_delay")))
    atot = _add_minutes(aobt, pl.col("taxi_out"))
    aldt = pl.when(is_completed).then(_add_minutes(atot, air_time_min))
    aibt = pl.coalesce(
        _add_minutes(aldt, pl.col("taxi_in").clip(0)),
        _add_minutes(aobt, _mask_invalid_duration(pl.col("actual_elapsed_time"))),
        _add_minutes(sibt, pl.col("arr_delay")),
    )
    has_delay_causes = pl.col("nas_delay").is_not_null().any()
    return flights.with_columns(
        sibt=sibt,
        aobt=aobt,
        atot=atot,
        aldt=aldt,
        atfm_delay_min=pl.when(is_completed, has_delay_causes, aibt.is_not_null()).then(
            pl.col("nas_delay").fill_null(0)
        ),
        known_at=pl.when("cancelled").then(pl.col("eobt") + CANCELLATION_LAG).otherwise(aibt),
    )


def _split_into_updates(flights: pl.DataFrame) -> pl.DataFrame:
    """Move delays and cancellations to separate updates with a later `known_at`, to prevent look-ahead in a replay."""
    plans = flights.drop("atfm_delay_min", "cancelled", "known_at")
    delays = flights.select("id", "atfm_delay_min", "known_at").drop_nulls("atfm_delay_min")
    cancellations = flights.select("id", "cancelled", "known_at").filter("cancelled")
    return concatenate_updates([plans, delays, cancellations]).rechunk()


def _to_minute_of_day(hhmm: pl.Expr) -> pl.Expr:
    return hhmm // 100 * 60 + hhmm % 100


def _mask_invalid_duration(duration_min: pl.Expr) -> pl.Expr:
    return pl.when(duration_min > 0, duration_min < _MINUTES_PER_DAY).then(duration_min)


def _add_minutes(time: pl.Expr, minutes: pl.Expr) -> pl.Expr:
    return time + (minutes * 60_000).cast(pl.Int64).cast(pl.Duration("ms"))


READER = TableReader(formats=("bts",), column_names=list_aliases(_COLUMNS), matches=is_bts, read=read_bts)
