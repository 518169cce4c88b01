"""The `rnd` formats: Flights, Flight_Points_Filed and Flight_Points_Actual of EUROCONTROL's R&D archive.

The three files of a month are read separately, and their updates merge on ECTRL ID.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import polars as pl

from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.readers.common.datetimes import TimeOptions
from sectorcast.readers.common.row_validation import RowValidationReport
from sectorcast.readers.common.tables import ROW_NUMBER, Table, list_aliases
from sectorcast.readers.flight_files.interfaces import ReadContext, TableReader
from sectorcast.readers.flight_files.post_ops import (
    SCHEDULE_FIELDS,
    aggregate_route,
    compute_elapsed_min,
    concatenate_updates,
    estimate_flight_known_at,
    estimate_plan_known_at,
    validate_profile_points,
)
from sectorcast.readers.flight_files.tracks import aggregate_track
from sectorcast.utils.errors import InputError

_ID_ALIASES = ("ectrl_id", "ectl_id")
_FLIGHT_COLUMNS = {
    "id": _ID_ALIASES,
    "adep": ("adep",),
    "ades": ("ades",),
    "eobt": ("filed_off_block_time",),
    "aobt": ("actual_off_block_time",),
    "aldt": ("actual_arrival_time",),
    "aircraft_type": ("ac_type",),
    "airline": ("ac_operator",),
    "registration": ("ac_registration",),
    "flight_type": ("icao_flight_type",),
    "cruise_fl": ("requested_fl",),
}
_POINT_COLUMNS = {
    "id": _ID_ALIASES,
    "sequence": ("sequence_number",),
    "time": ("time_over",),
    "fl": ("flight_level",),
    "lat": ("latitude",),
    "lon": ("longitude",),
}
_ARCHIVE_TIME_FORMAT = "%d-%m-%Y %H:%M:%S"
_ARCHIVE_TIME_LENGTH = 19
_OFF_BLOCK_SEQUENCE = 0
_TAKEOFF_SEQUENCE = 1
_POINTS_PER_BATCH = 300_000


def is_rnd(table: Table) -> bool:
    return any(map(table.has_columns, _ID_ALIASES)) and not table.has_columns("id")


def resolve_rnd_format(table: Table, format: str, file_name: str) -> str:
    """Identify which of the three files this is.

    The two point files have the same columns, so `format` or else `file_name` must distinguish them.
    """
    if not table.has_columns("time_over"):
        if table.has_columns("sequence_number"):
            raise InputError(
                "lists airspace crossings, which are not used; pass Flights and the two Flight_Points files"
            )
        return "rnd"
    if format != "rnd":
        return format
    keywords = set(re.findall("filed|actual", file_name.lower()))
    if len(keywords) != 1:
        raise InputError(
            "cannot determine whether the points are filed or actual; put either Filed or Actual in the file name, "
            "or pass --format rnd-filed or rnd-actual"
        )
    return f"rnd-{keywords.pop()}"


def read_rnd(batches: Iterable[Table], context: ReadContext) -> pl.DataFrame:
    report = context.report
    if context.format == "rnd":
        return _build_flight_updates(pl.concat(_parse_flight_rows(batch, context) for batch in batches), report)
    points = pl.concat(_parse_point_rows(batch, context) for batch in batches)
    build_updates = _build_route_updates if context.format == "rnd-filed" else _build_track_updates
    updates = [report.validate_flights(build_updates(batch)) for batch in _iterate_profile_batches(points, report)]
    return pl.concat([create_empty_flight_table(), *updates])


def _parse_flight_rows(table: Table, context: ReadContext) -> pl.DataFrame:
    context.report.rows_read += len(table.frame)
    frame = table.select_columns(_FLIGHT_COLUMNS, required=("id", "adep", "ades", "eobt")).frame
    frame = _parse_ids(frame, context.report)
    frame = context.report.parse_numbers(frame, "cruise_fl")
    return _parse_archive_times(frame, context, "eobt", "aobt", "aldt")


def _build_flight_updates(flights: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    checks = {
        "eobt: missing": pl.col("eobt").is_null(),
        "aldt: before aobt": pl.col("aldt") < pl.col("aobt"),
        "the same flight is in an earlier row": ~pl.col("id").is_first_distinct(),
    }
    flights = report.drop_invalid_rows(flights, checks).with_columns(
        pl.col("id").cast(pl.String),
        # ZZZ and ZZZZ are the placeholders for an unknown operator and aircraft type.
        pl.col("airline", "aircraft_type", "flight_type")
        .cast(pl.String)
        .str.to_uppercase()
        .replace(["ZZZ", "ZZZZ"], None),
    )
    plan_known_at = estimate_plan_known_at(pl.col("eobt"))
    flight_known_at = estimate_flight_known_at(pl.col("eobt"), pl.col("flight_type"), plan_known_at)
    flights = report.validate_flights(flights.with_columns(known_at=flight_known_at))
    plans = flights.select("id", "registration", "cruise_fl", "aobt", "aldt", known_at=plan_known_at)
    return concatenate_updates([flights.select(*SCHEDULE_FIELDS, "known_at"), plans])


def _parse_point_rows(table: Table, context: ReadContext) -> pl.DataFrame:
    context.report.rows_read += len(table.frame)
    frame = table.select_columns(_POINT_COLUMNS, required=_POINT_COLUMNS).frame
    frame = _parse_ids(frame, context.report)
    frame = context.report.parse_numbers(frame, "sequence", "fl", "lat", "lon")
    return _parse_archive_times(frame, context, "time")


def _parse_ids(frame: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    """Accept only integers: an id that a spreadsheet rounded to 1.84E+08 would merge thousands of flights."""
    ids = frame["id"].cast(pl.Int64, strict=False)
    if ids.has_nulls():
        digits = pl.col("id").cast(pl.String).str.replace_all(r"[.,]00?$|[.,\s']", "")
        ids = frame.select(digits.cast(pl.Int64, strict=False)).to_series()
    frame = report.apply_parsed_columns(frame, [ids], "a whole number")
    return report.drop_invalid_rows(frame, {"id: missing": pl.col("id").is_null()})


def _parse_archive_times(frame: pl.DataFrame, context: ReadContext, *names: str) -> pl.DataFrame:
    """Parse UTC times. The archive's format is day-first, but a spreadsheet may have rewritten them in either order."""
    text = pl.col(names).cast(pl.String)
    archive_text = pl.when(text.str.len_bytes() == _ARCHIVE_TIME_LENGTH).then(text)
    times = frame.select(
        archive_text.str.to_datetime(_ARCHIVE_TIME_FORMAT, time_unit="ms", time_zone="UTC", strict=False)
    )
    if times.null_count().equals(frame.select(names).null_count()):
        return frame.with_columns(times)
    has_archive_format = any(column.is_not_null().any() for column in times)
    options = TimeOptions("UTC", has_archive_format or context.time_options.day_first)
    return context.report.parse_datetimes(frame, options, *names)


def _iterate_profile_batches(points: pl.DataFrame, report: RowValidationReport) -> Iterator[pl.DataFrame]:
    """Yield the valid points from take-off on, with their flight's `off_block` and `takeoff` times.

    A batch has about `_POINTS_PER_BATCH` points and never splits a flight.
    """

    def get_point_time(sequence: int) -> pl.Expr:
        return pl.when(sequence=sequence).then("time").min().over("flight")

    sequence = pl.col("sequence")
    checks = {
        "sequence: missing": sequence.is_null(),
        "the flight has no times for points 0 and 1, its off-block and take-off": pl.any_horizontal(
            pl.col("off_block", "takeoff").is_null()
        ),
        "the same point is in an earlier row": (pl.col("flight").diff() == 0) & (sequence.diff() == 0),
        "the point is before take-off": (sequence > _TAKEOFF_SEQUENCE) & (pl.col("time") < pl.col("takeoff")),
    }
    order = points["id"].arg_sort()
    sorted_ids = points["id"].gather(order)
    first_ids = sorted_ids.gather_every(_POINTS_PER_BATCH).unique(maintain_order=True)
    for start, end in pairwise([*sorted_ids.search_sorted(first_ids, "left"), len(sorted_ids)]):
        batch = points[order[start:end]].rename({"id": "flight"}).sort("flight", "sequence", ROW_NUMBER)
        batch = batch.with_columns(
            off_block=get_point_time(_OFF_BLOCK_SEQUENCE), takeoff=get_point_time(_TAKEOFF_SEQUENCE)
        )
        batch = report.drop_invalid_rows(batch, checks)
        yield validate_profile_points(batch.filter(sequence != _OFF_BLOCK_SEQUENCE), report)


def _build_route_updates(points: pl.DataFrame) -> pl.DataFrame:
    eobt = pl.col("off_block").first()
    taxi_min = compute_elapsed_min(eobt, pl.col("takeoff").first())
    flights = (
        points.with_columns(elapsed_min=compute_elapsed_min(pl.col("takeoff"), pl.col("time")), name=None)
        .group_by("flight", maintain_order=True)
        .agg(ROW_NUMBER, aggregate_route(), eobt=eobt, taxi_min=taxi_min, eet_min=pl.max("elapsed_min"))
    )
    return flights.with_columns(id=pl.col("flight").cast(pl.String), known_at=estimate_plan_known_at(pl.col("eobt")))


def _build_track_updates(points: pl.DataFrame) -> pl.DataFrame:
    flights = points.group_by("flight", maintain_order=True).agg(
        ROW_NUMBER, aggregate_track(), aobt=pl.first("off_block"), atot=pl.first("takeoff"), aldt=pl.last("time")
    )
    return flights.with_columns(id=pl.col("flight").cast(pl.String), known_at="atot")


READER = TableReader(
    formats=("rnd", "rnd-filed", "rnd-actual"),
    column_names=list_aliases(_FLIGHT_COLUMNS, _POINT_COLUMNS),
    matches=is_rnd,
    read=read_rnd,
    resolve_format=resolve_rnd_format,
)
