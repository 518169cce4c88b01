"""The `plain` format: tables in the API's field names or a timetable's, with one row per flight or track point."""

from collections.abc import Iterable

import polars as pl

from sectorcast.domain.flights import FLIGHT_SCHEMA, TIME_FIELDS
from sectorcast.readers.common.datetimes import TimeOptions
from sectorcast.readers.common.row_validation import COORDINATE_CHECKS, RowValidationReport
from sectorcast.readers.common.tables import ROW_NUMBER, Table, list_aliases
from sectorcast.readers.flight_files import timetable
from sectorcast.readers.flight_files.interfaces import ReadContext, TableReader, collect_batches
from sectorcast.readers.flight_files.point_columns import parse_point_column
from sectorcast.readers.flight_files.tracks import aggregate_track

_FLIGHT_COLUMNS: dict[str, tuple[str, ...]] = {name: (name,) for name in FLIGHT_SCHEMA}
_POINT_COLUMNS = {"time": ("time", "timestamp"), "lat": ("lat", "latitude"), "lon": ("lon", "longitude"), "fl": ("fl",)}
_ALL_COLUMNS = _FLIGHT_COLUMNS | _POINT_COLUMNS
# The fields to which a column can be mapped.
FIELD_NAMES = tuple(_ALL_COLUMNS | timetable.ALIASES)


def read_native(batches: Iterable[Table], context: ReadContext) -> pl.DataFrame:
    report = context.report
    table = collect_batches(batches, report)
    if any(map(table.has_columns, (*_POINT_COLUMNS["lat"], *_POINT_COLUMNS["lon"]))):
        # In a table of positions, a column named `track` is the direction of flight.
        columns = {name: aliases for name, aliases in _ALL_COLUMNS.items() if name != "track"}
        frame = table.select_columns(columns, required=("id", "time", "lat", "lon")).frame
        flights = _parse_point_rows(frame, context.time_options, report)
    else:
        columns = _FLIGHT_COLUMNS | timetable.choose_columns(table)
        frame = table.select_columns(columns).frame
        flights = _parse_flight_rows(timetable.to_flight_rows(frame, columns, context), context.time_options, report)
    used_names = [*list_aliases(columns), *context.headings.values()]
    if unused_columns := table.get_other_columns(used_names):
        report.notes.append(f"columns not used: {', '.join(unused_columns)}")
    return report.validate_flights(flights)


def _parse_flight_rows(frame: pl.DataFrame, options: TimeOptions, report: RowValidationReport) -> pl.DataFrame:
    has_only_id = pl.all_horizontal(pl.exclude(ROW_NUMBER, "id").is_null())
    is_total = pl.col("id").cast(pl.String).str.contains(r"(?i)^(grand )?(total|sum):?$") & pl.col("eobt").is_null()
    frame = report.drop_invalid_rows(frame, {"not a flight: a total, or nothing but an id": has_only_id | is_total})
    flights = parse_point_column(_parse_flight_fields(frame, options, report), "track", options, report)
    is_duplicate = pl.col("known_at").is_null() & ~pl.struct("id", "known_at").is_first_distinct()
    checks = {"id: an earlier row has the same id; give known_at if this is an update": is_duplicate}
    return report.drop_invalid_rows(flights, checks)


def _parse_point_rows(frame: pl.DataFrame, options: TimeOptions, report: RowValidationReport) -> pl.DataFrame:
    points = _parse_flight_fields(frame, options, report)
    points = report.parse_numbers(points, "lat", "lon", "fl")
    points = report.parse_datetimes(points, options, "time")
    checks = {
        "the point has no time, lat or lon": pl.any_horizontal(pl.col("time", "lat", "lon").is_null()),
        **COORDINATE_CHECKS,
        "the flight has another point at the same time": ~pl.struct("id", "time").is_first_distinct(),
    }
    flight_fields = pl.exclude(ROW_NUMBER, "id", "known_at", *_POINT_COLUMNS)
    return (
        report.drop_invalid_rows(points, checks)
        .sort("id", "time")
        .group_by("id", maintain_order=True)
        .agg(ROW_NUMBER, flight_fields.last(ignore_nulls=True), pl.col("known_at").max(), aggregate_track())
    )


def _parse_flight_fields(frame: pl.DataFrame, options: TimeOptions, report: RowValidationReport) -> pl.DataFrame:
    """Convert every flight column except `track` to its type in `FLIGHT_SCHEMA`."""
    frame = frame.with_columns(pl.col(_list_fields_of_type(pl.String)).cast(pl.String))
    frame = report.drop_invalid_rows(frame, {"id: missing": pl.col("id").is_null()})
    frame = report.parse_numbers(frame, *_list_fields_of_type(pl.Float64))
    frame = report.parse_booleans(frame, *_list_fields_of_type(pl.Boolean))
    frame = report.parse_datetimes(frame, options, *TIME_FIELDS)
    if frame.schema["clear"] == pl.String:
        # In a text file, the names are separated by spaces or commas, or written as a JSON list.
        frame = frame.with_columns(pl.col("clear").str.extract_all(r"\w+"))
    return parse_point_column(frame, "route", options, report)


def _list_fields_of_type(dtype: type[pl.DataType]) -> list[str]:
    return [name for name, field_dtype in FLIGHT_SCHEMA.items() if field_dtype == dtype]


READER = TableReader(
    formats=("plain",),
    column_names=[*list_aliases(_ALL_COLUMNS), *timetable.COLUMN_NAMES],
    matches=lambda table: True,
    read=read_native,
)
