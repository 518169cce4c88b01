"""The `so6` format: EUROCONTROL trajectories with one straight segment per line."""

import re
from collections.abc import Iterable

import polars as pl

from sectorcast.engine.trajectory.track_cleaning import flag_infeasible_steps, flag_inliers
from sectorcast.readers.common.row_validation import RowValidationReport
from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.readers.common.text_lines import read_line_batches, split_fields
from sectorcast.readers.flight_files.interfaces import LineReader, ReadContext
from sectorcast.readers.flight_files.tracks import MAX_FL, MIN_FL, aggregate_track, extract_airline

# Field indices are 0-based.
_ID_FIELD_INDEX = 16
_FLIGHT_FIELD_INDICES = {"adep": 1, "ades": 2, "aircraft_type": 3, "callsign": 9}
_ENDPOINT_FIELD_INDICES = {
    "start": {"hhmmss": 4, "fl": 6, "yymmdd": 10, "lat": 12, "lon": 13},
    "end": {"hhmmss": 5, "fl": 7, "yymmdd": 11, "lat": 14, "lon": 15},
}
_SEGMENT_PATTERN = re.compile(rb"(?:^|[\r\n])[ \t]*(\S+[ \t]+){4}(\d{1,6}[ \t]+){2}(\S+[ \t]+){4}(\d{5,6}[ \t]+){2}")
_DETECTION_BYTES = 10_000
_ARC_MINUTES_PER_DEGREE = 60


def is_so6(content: bytes) -> bool:
    return _SEGMENT_PATTERN.search(content[:_DETECTION_BYTES]) is not None


def read_so6(blocks: Iterable[bytes], context: ReadContext) -> pl.DataFrame:
    report = context.report
    lines = pl.concat(split_fields(batch) for batch in read_line_batches(blocks))
    report.rows_read = len(lines)
    lines = report.drop_invalid_rows(lines, {"not 17 to 20 fields": ~pl.col("fields").list.len().is_between(17, 20)})
    segments = lines.select(
        ROW_NUMBER,
        id=_get_field(_ID_FIELD_INDEX),
        **{name: _get_field(index) for name, index in _FLIGHT_FIELD_INDICES.items()},
        **{endpoint: _parse_endpoint(indices) for endpoint, indices in _ENDPOINT_FIELD_INDICES.items()},
    )
    flights = (
        _extract_points(_validate_segments(segments, report), report)
        .group_by("id", maintain_order=True)
        .agg(
            pl.col(ROW_NUMBER).unique(),
            pl.col(list(_FLIGHT_FIELD_INDICES)).first(),
            aggregate_track().filter(pl.col("time").is_first_distinct()),
            # The track is the whole flight, so nothing is extrapolated before its first point or after its last.
            eobt=pl.col("time").first(),
            atot=pl.col("time").first(),
            aldt=pl.col("time").last(),
        )
    )
    return report.validate_flights(flights.with_columns(extract_airline(), taxi_min=0))


def _get_field(index: int) -> pl.Expr:
    return pl.col("fields").list.get(index)


def _parse_endpoint(field_indices: dict[str, int]) -> pl.Expr:
    def parse_number(name: str) -> pl.Expr:
        return _get_field(field_indices[name]).str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)

    timestamp = _get_field(field_indices["yymmdd"]).str.zfill(6) + _get_field(field_indices["hhmmss"]).str.zfill(6)
    return pl.struct(
        time=timestamp.str.to_datetime("%y%m%d%H%M%S", time_unit="ms", time_zone="UTC", strict=False),
        lat=parse_number("lat") / _ARC_MINUTES_PER_DEGREE,
        lon=parse_number("lon") / _ARC_MINUTES_PER_DEGREE,
        fl=parse_number("fl"),
    )


def _validate_segments(segments: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    def is_out_of_range(name: str, minimum: float, maximum: float) -> pl.Expr:
        values = [pl.col(endpoint).struct.field(name) for endpoint in _ENDPOINT_FIELD_INDICES]
        return ~pl.all_horizontal(value.is_between(minimum, maximum).fill_null(False) for value in values)

    start_time, end_time = (pl.col(endpoint).struct.field("time") for endpoint in _ENDPOINT_FIELD_INDICES)
    has_invalid_position = is_out_of_range("lat", -90, 90) | is_out_of_range("lon", -180, 180)
    checks = {
        "a date or time is not yymmdd or hhmmss": start_time.is_null() | end_time.is_null(),
        "a position is not a latitude and longitude in minutes": has_invalid_position,
        f"a level is not between FL{MIN_FL} and FL{MAX_FL}": is_out_of_range("fl", MIN_FL, MAX_FL),
        "the segment ends before it starts": end_time < start_time,
    }
    segments = report.drop_invalid_rows(segments, checks)
    is_infeasible = flag_infeasible_steps(segments["start"].struct.unnest(), segments["end"].struct.unnest())
    return report.drop_invalid_rows(
        segments, {"the segment is too fast, too steep or too long to have been flown": is_infeasible}
    )


def _extract_points(segments: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    """Return both endpoints of every segment, without outliers. Consecutive segments need not be contiguous."""
    endpoints = [
        segments.select(ROW_NUMBER, "id", *_FLIGHT_FIELD_INDICES, pl.col(endpoint).struct.unnest())
        for endpoint in ("end", "start")
    ]
    points = pl.concat(endpoints).sort("id", "time", maintain_order=True)
    points = points.filter(flag_inliers(points, "id"))
    is_outlier = ~segments[ROW_NUMBER].is_in(points[ROW_NUMBER].implode())
    segments = report.drop_invalid_rows(
        segments, {"the segment cannot be reached from the rest of its flight": is_outlier}
    )
    if partial_count := 2 * len(segments) - len(points):
        report.notes.append(
            f"segments of which one end cannot be reached, so that only the other is used: {partial_count}"
        )
    return points


READER = LineReader(formats=("so6",), matches=is_so6, read=read_so6)
