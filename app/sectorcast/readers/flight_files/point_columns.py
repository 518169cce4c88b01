"""Parsing of `route` and `track` columns from JSON text, Parquet lists of structs, or ICAO field 15 text."""

import polars as pl

from sectorcast.domain.flights import ROUTE_POINT, TRACK_POINT, count_points, nest_points
from sectorcast.readers.common.datetimes import TimeOptions, parse_time_column
from sectorcast.readers.common.row_validation import RowValidationReport
from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.readers.common.values import is_unparsed, parse_number_columns
from sectorcast.readers.field15 import expand_routes
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import TIME

_POINT_TYPES = {"route": ROUTE_POINT, "track": TRACK_POINT}
_JSON_START_PATTERN = r"^[\[{]"
_FLAT_OBJECT_LIST_PATTERN = r"^\[(\s*\{[^\[\]{}]*\}\s*,?)*\s*\]$"


def parse_point_column(
    frame: pl.DataFrame, name: str, options: TimeOptions, report: RowValidationReport
) -> pl.DataFrame:
    """Convert the column `name` ("route" or "track") to lists of points, dropping the rows that fail to parse."""
    if name == "route" and frame[name].dtype == pl.String and not frame[name].str.contains(_JSON_START_PATTERN).all():
        return _parse_mixed_routes(frame, options, report)
    point_type = _POINT_TYPES[name]
    if frame[name].dtype == pl.String and frame[name].is_not_null().any():
        frame = _decode_json_points(frame, name, report)
    counts = count_points(frame[name])
    if not counts.any():
        return frame.with_columns(pl.lit(None).alias(name))
    exploded = frame.filter(counts > 0).select(ROW_NUMBER, name).explode(name, empty_as_null=False)
    if exploded[name].dtype != pl.Struct:
        raise InputError(f"expected lists of structs (points), received lists of {exploded[name].dtype!s:.80}", name)
    points = exploded.select(ROW_NUMBER).with_columns(
        exploded[name].struct.field(field.name)
        if field.name in exploded[name].struct.fields
        else pl.lit(None).alias(field.name)
        for field in point_type.fields
    )
    number_fields = [field.name for field in point_type.fields if field.dtype == pl.Float64]
    time_fields = [field.name for field in point_type.fields if field.dtype == TIME]
    parsed_columns = parse_number_columns(points.select(ROW_NUMBER, *number_fields))
    parsed_columns += [parse_time_column(points, field_name, options) for field_name in time_fields]
    checks = {
        f"{name}: a point's {column.name} cannot be read": pl.col(ROW_NUMBER).is_in(
            points[ROW_NUMBER].filter(is_unparsed(points[column.name], column)).implode()
        )
        for column in parsed_columns
    }
    points = points.with_columns(parsed_columns)
    if name == "track":
        points = points.sort(ROW_NUMBER, "time")
    return report.drop_invalid_rows(frame.with_columns(nest_points(points, counts, point_type).alias(name)), checks)


def _parse_mixed_routes(frame: pl.DataFrame, options: TimeOptions, report: RowValidationReport) -> pl.DataFrame:
    """Parse a `route` column in which some rows are field 15 text and the others JSON."""
    is_json = pl.col("route").str.contains(_JSON_START_PATTERN)
    frame = frame.with_columns(route_text=pl.when(~is_json).then("route"), route=pl.when(is_json).then("route"))
    frame = parse_point_column(frame, "route", options, report)
    routes = expand_routes(frame["route_text"], frame["adep"], frame["ades"])
    report.notes += routes.warnings
    return frame.drop("route_text").with_columns(
        pl.col("route").cast(routes.route.dtype).fill_null(routes.route), pl.col("eet_min").fill_null(routes.eet_min)
    )


def _decode_json_points(frame: pl.DataFrame, name: str, report: RowValidationReport) -> pl.DataFrame:
    text = pl.col(name)
    is_invalid_json = text.is_not_null() & text.str.json_path_match("$").is_null()
    is_malformed = ~text.str.contains(_FLAT_OBJECT_LIST_PATTERN) | is_invalid_json
    frame = report.drop_invalid_rows(frame, {f"{name}: not a JSON list of points": is_malformed})
    # Decode every field as a string, so that one invalid value drops its row instead of failing the column.
    dtype = pl.List(pl.Struct({field.name: pl.String for field in _POINT_TYPES[name].fields}))
    return frame.with_columns(text.str.json_decode(dtype))
