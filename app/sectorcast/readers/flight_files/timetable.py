"""What the `plain` format accepts from a timetable: its usual headings, times of day beside a date, and no ids."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.readers.common.datetimes import AIRPORT_ZONE, TimeOptions, parse_date_column, parse_time_column
from sectorcast.readers.common.headers import format_header
from sectorcast.readers.common.tables import ROW_NUMBER, Table, list_aliases
from sectorcast.readers.flight_files.interfaces import ReadContext
from sectorcast.utils.errors import ChoiceError, InputError

_ZONE_BY_SUFFIX = {"_utc": "UTC", "_z": "UTC", "": None, "_local": AIRPORT_ZONE, "_lt": AIRPORT_ZONE}


def _add_zone_suffixes(names: str) -> list[str]:
    return [name + suffix for name in names.split() for suffix in _ZONE_BY_SUFFIX]


# Field -> its headings besides the field's own name, in order of preference.
ALIASES = {
    "id": ["flight_id"],
    "callsign": ["arcid", "acid"],
    "flight_number": ["flight", "flight_no", "flight_nr", "flight_num", "flt", "flt_no", "flt_nr"],
    "airline": ["carrier", "operator", "airline_code"],
    "registration": ["reg", "ac_reg", "tail", "tail_number"],
    "aircraft_type": ["ac_type", "equipment", "equip"],
    "adep": ["from", "origin", "orig", "origin_airport", "departure_airport", "dep_airport", "dep_stn"],
    "ades": ["to", "destination", "dest", "destination_airport", "arrival_airport", "arr_airport", "arr_stn"],
    "date": ["flight_date", "departure_date", "dep_date", "date_of_flight"],
    "eobt": _add_zone_suffixes("eobt etd std sobt scheduled_departure sched_dep departure_time dep_time"),
    "sibt": _add_zone_suffixes("sibt sta scheduled_arrival sched_arr arrival_time arr_time"),
    "cruise_fl": ["rfl", "requested_fl", "cruise_level"],
}
# Headings that stand for an airport in some timetables and for a time in others.
_AIRPORT_OR_TIME_ALIASES = {("adep", "eobt"): ["departure", "dep"], ("ades", "sibt"): ["arrival", "arr"]}
COLUMN_NAMES = [
    *ALIASES,
    *list_aliases(ALIASES),
    *(name for names in _AIRPORT_OR_TIME_ALIASES.values() for name in names),
]

_ID_FIELDS = ("adep", "ades", "eobt")
# Time field -> the airport at which it applies, and the minimum hours from `eobt` to it, which dates a time of day.
_TIME_FIELDS = {
    "eobt": ("adep", 0),
    "ctot": ("adep", -3),
    "aobt": ("adep", -3),
    "atot": ("adep", -3),
    "sibt": ("ades", 0),
    "aldt": ("ades", -3),
}
# An arrival across the date line is on the day before its departure, or two days after.
_DAY_OFFSETS = (-1, 0, 1, 2)
# 11:08, 11.08, 1108Z, or 908 where a spreadsheet dropped the leading zero. An arrival may be followed by +1.
_TIME_OF_DAY_PATTERN = (
    r"(?i)^(?:(\d\d?[:h]\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)|(\d\d?)\.(\d\d)|(\d{1,4}))"
    r" ?(z|utc)?(?: ?\(?\+[12]\)?)?$"
)


def choose_columns(table: Table) -> dict[str, tuple[str, ...]]:
    """Return, for each field of `ALIASES`, the one column of `table` that holds it, or else the field's own name."""
    candidates = {field: [field, *aliases] for field, aliases in ALIASES.items()}
    for (airport_field, time_field), names in _AIRPORT_OR_TIME_ALIASES.items():
        for name in filter(table.has_columns, names):
            is_time = table.frame[name].cast(pl.String).str.contains(r"^\d").any()
            candidates[time_field if is_time else airport_field].append(name)
    columns = {field: next(filter(table.has_columns, names), field) for field, names in candidates.items()}
    if not table.has_columns(columns["id"]):
        # Updates to one flight may differ in the fields from which an id is made.
        required_fields = ("id",) if table.has_columns("known_at") else _ID_FIELDS
        if missing_fields := [field for field in required_fields if not table.has_columns(columns[field])]:
            raise ChoiceError(
                f"no column named {', '.join(missing_fields)}; the header is {format_header(table.header)}; "
                f"map a column as in --column {missing_fields[0]}=HEADING",
                "column",
                table.header,
            )
    return {field: (name,) for field, name in columns.items()}


def to_flight_rows(frame: pl.DataFrame, columns: Mapping[str, tuple[str, ...]], context: ReadContext) -> pl.DataFrame:
    """Parse the times, and replace `date` and `flight_number` with the flight fields that they imply.

    `columns` holds the source column of each field, whose name may state a time zone.
    """
    report = context.report
    frame = frame.with_columns(pl.col("adep", "ades", "airline", "callsign", "flight_number").cast(pl.String))
    has_ids = frame["id"].is_not_null().any()
    if not has_ids:
        frame = report.drop_invalid_rows(frame, {f"{name}: missing": pl.col(name).is_null() for name in _ID_FIELDS})
    if frame["date"].is_not_null().any() and _extract_time_of_day(frame["eobt"]).is_not_null().any():
        dates = parse_date_column(frame, "date", context.time_options.day_first)
        frame = report.apply_parsed_columns(frame, [dates], "a date")
    for name in _TIME_FIELDS:
        if frame[name].is_not_null().any():
            zone = _ZONE_BY_SUFFIX.get("_" + columns[name][0].rpartition("_")[2]) or context.time_options.zone
            options = replace(context.time_options, zone=zone)
            times = _parse_times(frame, name, options)
            frame = report.apply_parsed_columns(frame, [times], options.describe_valid_time())
    frame = frame.with_columns(callsign=pl.coalesce("callsign", _build_callsign()))
    if not has_ids and len(frame):
        parts = pl.coalesce("callsign", "airline"), "adep", "ades", pl.col("eobt").dt.to_string("%Y%m%d-%H%M")
        frame = frame.with_columns(id=pl.concat_str(parts, separator="-", ignore_nulls=True).str.to_uppercase())
    return frame.drop("date", "flight_number")


def _build_callsign() -> pl.Expr:
    number = pl.col("flight_number").str.replace_all(r"[\s-]", "").str.to_uppercase()
    has_airline_code = pl.col("airline").str.contains(r"^\w{2,3}$")
    is_bare_number = number.str.contains(r"^\d+[A-Z]?$")
    return pl.when(is_bare_number).then(pl.when(has_airline_code).then(pl.col("airline") + number)).otherwise(number)


def _parse_times(frame: pl.DataFrame, name: str, options: TimeOptions) -> pl.Series:
    """Parse the column `name`. For any other than `eobt`, that column must have been parsed."""
    airport_field, min_offset_hours = _TIME_FIELDS[name]
    airports = get_airports()
    zones = airports.time_zone.gather(airports.find_indices(frame[airport_field]))
    time_of_day = _extract_time_of_day(frame[name])
    if 2 * time_of_day.count() <= frame[name].count():
        return parse_time_column(frame, name, options, zones)

    def parse_on_dates(dates: pl.Series) -> pl.Series:
        text = pl.select(pl.concat_str(dates.cast(pl.String), time_of_day, separator=" ").alias(name))
        return parse_time_column(text.with_columns(frame[ROW_NUMBER]), name, options, zones)

    if name == "eobt" and frame["date"].dtype == pl.Date:
        return parse_on_dates(frame["date"])
    if frame["eobt"].dtype != pl.Datetime or name == "eobt":
        row_number, value = frame.filter(time_of_day.is_not_null()).select(ROW_NUMBER, name).row(0)
        raise InputError(
            f"row {row_number}, {name}: {str(value)!r} is a time of day without a date; "
            "add a column named date, or map one as in --column date=HEADING"
        )
    candidates = [pl.lit(parse_on_dates((frame["eobt"].dt.offset_by(f"{days}d")).dt.date())) for days in _DAY_OFFSETS]
    earliest = pl.col("eobt") + pl.duration(hours=min_offset_hours, time_unit="ms")
    return frame.select(pl.coalesce(pl.when(time > earliest).then(time) for time in candidates).alias(name)).to_series()


def _extract_time_of_day(column: pl.Series) -> pl.Series:
    """Return each time of day as text that can follow a date, and null for any other value."""
    clock, hour, minute, digits, zone = map(pl.nth, range(5))
    groups = column.cast(pl.String).str.extract_groups(_TIME_OF_DAY_PATTERN).struct.unnest()
    return groups.select(pl.coalesce(clock, hour + minute, digits.str.zfill(4)) + zone.fill_null("")).to_series()
