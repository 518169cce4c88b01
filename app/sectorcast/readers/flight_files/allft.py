"""The `allft` format: EUROCONTROL's ALL_FT+, a line per flight with its slot and filed, regulated and flown profile."""

import re
from collections.abc import Iterable

import polars as pl

from sectorcast.readers.common.row_validation import RowValidationReport
from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.readers.common.text_lines import read_line_batches
from sectorcast.readers.flight_files.interfaces import LineReader, ReadContext
from sectorcast.readers.flight_files.post_ops import (
    CANCELLATION_LAG,
    SCHEDULE_FIELDS,
    aggregate_route,
    compute_elapsed_min,
    concatenate_updates,
    estimate_flight_known_at,
    estimate_plan_known_at,
    validate_profile_points,
)
from sectorcast.readers.flight_files.tracks import aggregate_track

# 0-based, as in the NEST manual.
_FIELD_INDICES = {
    "adep": 0,
    "ades": 1,
    "callsign": 2,
    "airline": 3,
    "aircraft_type": 4,
    "aobt": 5,
    "plan_id": 6,
    "iobt": 7,
    "exemption_by_type": 11,
    "exemption_by_distance": 12,
    "late_filer": 13,
    "eobt": 17,
    "state": 19,
    "tact_id": 22,
    "regulation": 28,
    "last_slot_message": 43,
    "registration": 57,
    "flight_type": 58,
    "requested_levels": 81,
    "filed": 85,
    "regulated": 99,
    "flown": 113,
}
# Requiring one field after the last used one proves that the latter is not truncated.
_MIN_FIELD_COUNT = max(_FIELD_INDICES.values()) + 2
_VERIFIED_VERSIONS = ("4", "5")
_FLIGHT_LINE_PATTERN = re.compile(
    rb'[A-Za-z0-9]{4}"?;"?[A-Za-z0-9]{4}"?;(?:[^;\r\n]{0,20};){9} ?"?[A-Za-z]{4}"?;(?:[^;\r\n]{0,30};){40}'
)
_DETECTION_BYTES = 10_000
_POINT_FIELDS = ["time", "name", "airway", "fl", "distance_km", "kind", "position"]
_POSITION_PATTERN = r"^\d\d[0-5]\d[0-6]\d[NS]\d{3}[0-5]\d[0-6]\d[EW]$"
_MAX_REPORTED_REGULATIONS = 5


def is_allft(content: bytes) -> bool:
    return _FLIGHT_LINE_PATTERN.search(content[:_DETECTION_BYTES]) is not None


def read_allft(blocks: Iterable[bytes], context: ReadContext) -> pl.DataFrame:
    report = context.report
    # An invalid point is dropped from its profile but its row is kept, so points have a separate report.
    point_report = RowValidationReport()
    flights = pl.concat(
        _parse_flights(_extract_fields(lines, report), report, point_report) for lines in read_line_batches(blocks)
    )
    is_duplicate = ~pl.col("id").is_first_distinct()
    flights = report.drop_invalid_rows(flights, {"the same flight is in an earlier row": is_duplicate})
    flights = flights.filter(pl.col("id").is_in(report.validate_flights(flights)["id"].implode()))
    report.notes += [f"points of profiles, {group}" for group in point_report.dropped]
    report.notes += _summarize_slots(flights)
    return _split_into_updates(flights)


def _extract_fields(lines: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    """Return a string column per key of `_FIELD_INDICES`, skipping the lines that state the format version."""
    lines = lines.with_columns(version=pl.col("line").str.extract(r'^[\s"]*(\d{1,3})[\s";]*$'))
    for version in sorted({*lines["version"].drop_nulls()} - {*_VERIFIED_VERSIONS}):
        report.notes.append(f"version {version} is read with the field positions of versions 4 and 5")
    lines = lines.filter(pl.col("version").is_null()).select(ROW_NUMBER, fields=pl.col("line").str.split(";"))
    report.rows_read += len(lines)
    is_truncated = pl.col("fields").list.len() < _MIN_FIELD_COUNT
    lines = report.drop_invalid_rows(lines, {f"fewer than {_MIN_FIELD_COUNT} fields": is_truncated})
    frame = lines.select(
        ROW_NUMBER, **{name: pl.col("fields").list.get(index) for name, index in _FIELD_INDICES.items()}
    )
    return frame.with_columns(pl.exclude(ROW_NUMBER).str.strip_chars(' \t\u00a0"').str.to_uppercase().replace("", None))


def _parse_flights(frame: pl.DataFrame, report: RowValidationReport, point_report: RowValidationReport) -> pl.DataFrame:
    """Return one row per flight, with the final value of each field."""
    frame = frame.with_columns(pl.col("filed", "regulated").str.extract(r"^([^:]*)").name.suffix("_takeoff"))
    times = frame.select(_parse_timestamp(pl.col("eobt", "iobt", "aobt", "filed_takeoff", "regulated_takeoff")))
    frame = report.apply_parsed_columns(frame, times, "a time as yyyymmddhhmmss")
    checks = {
        "eobt: missing": pl.col("eobt").is_null(),
        "neither a plan id nor a TACT id": pl.col("plan_id").is_null() & pl.col("tact_id").is_null(),
        "the filed profile is missing": pl.col("filed").is_null(),
    }
    frame = report.drop_invalid_rows(frame, checks).with_columns(cancelled=pl.col("state").eq_missing("CA"))
    routes = (
        _parse_profile(frame, "filed", point_report)
        .with_columns(elapsed_min=compute_elapsed_min(pl.col("filed_takeoff"), pl.col("time")))
        .group_by(ROW_NUMBER)
        .agg(aggregate_route(), eet_min=pl.max("elapsed_min"))
    )
    tracks = (
        _parse_profile(frame.filter(~pl.col("cancelled")), "flown", point_report)
        .group_by(ROW_NUMBER)
        .agg(aggregate_track(), atot=pl.first("time"), aldt=pl.last("time"))
    )
    flights = frame.drop("filed", "regulated", "flown")
    for profiles in (routes, tracks):
        flights = flights.join(profiles, on=ROW_NUMBER, how="left", maintain_order="left")
    flights = report.drop_invalid_rows(flights, {"the filed profile has no usable point": pl.col("route").is_null()})
    return _derive_flight_fields(flights)


def _derive_flight_fields(flights: pl.DataFrame) -> pl.DataFrame:
    initial_eobt = pl.coalesce("iobt", "eobt")
    has_flown = pl.col("atot").is_not_null()
    has_slot = pl.col("regulation").is_not_null() & pl.col("last_slot_message").ne_missing("SLC")
    # The CTOT field is a placeholder in version 4, but the regulated profile starts at the CTOT in every version.
    ctot = pl.when(has_slot, has_flown).then("regulated_takeoff")
    return flights.with_columns(
        pl.col("airline", "aircraft_type").replace(["ZZZ", "ZZZZ"], None),
        # Plan ids and TACT ids are counters that wrap around, so the date is needed for uniqueness.
        id=pl.format("{}-{}", pl.coalesce("plan_id", "tact_id"), initial_eobt.dt.to_string("%Y%m%d")),
        iobt=initial_eobt,
        aobt=pl.when(has_flown).then("aobt"),
        taxi_min=compute_elapsed_min(pl.col("eobt"), pl.col("filed_takeoff")),
        cruise_fl=pl.col("requested_levels").str.extract(r"^[FA]([0-9]{3})\b").cast(pl.Float64),
        atfm_exempt=pl.any_horizontal(pl.col("exemption_by_type", "exemption_by_distance") != "NEXE"),
        ctot=ctot,
        atfm_delay_min=pl.when(has_slot)
        .then(compute_elapsed_min(pl.col("filed_takeoff"), ctot).clip(0))
        .when(has_flown)
        .then(0.0),
    )


def _parse_profile(frame: pl.DataFrame, column: str, point_report: RowValidationReport) -> pl.DataFrame:
    """Return one row per valid point of the profile in `column`."""
    fields = pl.col(column).str.split_exact(":", len(_POINT_FIELDS) - 1).struct.rename_fields(_POINT_FIELDS)
    points = (
        frame.select(ROW_NUMBER, "filed_takeoff", pl.col(column).str.extract_all(r"\S+"))
        .drop_nulls(column)
        .explode(column, empty_as_null=False)
        .select(ROW_NUMBER, "filed_takeoff", fields.struct.unnest())
        .with_columns(pl.when(pl.col("position").str.contains(_POSITION_PATTERN)).then("position"))
        .select(
            ROW_NUMBER,
            "filed_takeoff",
            _parse_timestamp(pl.col("time")),
            # Other names, such as *DL39, are generated by the Network Manager's system.
            pl.when(pl.col("name").str.contains(r"^[A-Z][A-Z0-9]{1,4}$")).then("name"),
            pl.col("fl").cast(pl.Int32, strict=False).cast(pl.Float64),
            flight=ROW_NUMBER,
            lat=_parse_coordinate_deg(start=0, digit_count=6, negative_hemisphere="S"),
            lon=_parse_coordinate_deg(start=7, digit_count=7, negative_hemisphere="W"),
        )
    )
    return validate_profile_points(points, point_report)


def _parse_coordinate_deg(start: int, digit_count: int, negative_hemisphere: str) -> pl.Expr:
    """Parse the degrees, minutes, seconds and hemisphere at character `start` of the column `position`."""
    text = pl.col("position")
    dddmmss = text.str.slice(start, digit_count).cast(pl.Int32, strict=False)
    magnitude = dddmmss // 10_000 + dddmmss // 100 % 100 / 60 + dddmmss % 100 / 3600
    return pl.when(text.str.slice(start + digit_count, 1) == negative_hemisphere).then(-magnitude).otherwise(magnitude)


def _parse_timestamp(text: pl.Expr) -> pl.Expr:
    valid_text = pl.when(text.str.contains(r"^[0-9]{14}$")).then(text)
    return valid_text.str.to_datetime("%Y%m%d%H%M%S", time_unit="ms", time_zone="UTC", strict=False)


def _summarize_slots(flights: pl.DataFrame) -> list[str]:
    regulated = flights.filter(pl.col("ctot").is_not_null())
    if regulated.is_empty():
        return []
    delays = regulated.group_by("regulation").agg(pl.sum("atfm_delay_min"))
    largest_delays = delays.sort("atfm_delay_min", "regulation", descending=True).head(_MAX_REPORTED_REGULATIONS)
    ranking = ", ".join(f"{name[:20]} {delay_min:,.0f} min" for name, delay_min in largest_delays.iter_rows())
    return [f"flights with a slot: {len(regulated):,}; regulations: {len(delays):,}; most delay: {ranking}"]


def _split_into_updates(flights: pl.DataFrame) -> pl.DataFrame:
    """Split each flight into updates. The file has only final values, so each is known once it cannot change."""
    iobt = pl.col("iobt")
    eobt = pl.col("eobt")
    plan_final_at = pl.min_horizontal("eobt", "aobt")
    filing_deadline = pl.min_horizontal(estimate_plan_known_at(iobt), plan_final_at)
    plan_known_at = pl.when(late_filer="Y").then(plan_final_at).otherwise(filing_deadline)
    flight_known_at = pl.min_horizontal(
        estimate_flight_known_at(iobt, pl.col("flight_type"), plan_known_at), plan_known_at
    )
    plan_fields = ("registration", "cruise_fl", "taxi_min", "eet_min", "route", "atfm_exempt")
    # A slot visible before take-off would always be the final one, which a live feed cannot guarantee.
    outcome_fields = ("ctot", "atfm_delay_min", "atot", "aldt", "track")
    return concatenate_updates(
        [
            flights.with_columns(known_at=flight_known_at).with_columns(eobt=iobt).select(*SCHEDULE_FIELDS, "known_at"),
            flights.select("id", *plan_fields, "aobt", known_at=plan_known_at),
            flights.filter(eobt != iobt).select("id", "eobt", known_at=plan_final_at),
            flights.drop_nulls("atot").select("id", *outcome_fields, known_at="atot"),
            flights.filter("cancelled").select("id", "cancelled", known_at=eobt + CANCELLATION_LAG),
        ]
    )


READER = LineReader(formats=("allft",), matches=is_allft, read=read_allft)
