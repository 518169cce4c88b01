"""Decoding a caller's polars or pandas DataFrame of flights, in the API's field names."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from sectorcast.domain.flight_validation import ValidationErrors, drop_rows
from sectorcast.domain.flights import (
    FLIGHT_SCHEMA,
    ROUTE_POINT,
    TRACK_POINT,
    count_points,
    flatten_points,
    nest_points,
    normalize_flight_table,
)
from sectorcast.domain.navdata import Navdata
from sectorcast.services.inputs.flight_decoding import (
    DecodedFlights,
    ValidatedFlights,
    describe_unknown_fields,
    parse_time_columns,
    validate_flights,
)
from sectorcast.state.update_log import get_reference_times_s
from sectorcast.utils.arrays import Ints
from sectorcast.utils.errors import InputError, Rejected
from sectorcast.utils.units import TIME

if TYPE_CHECKING:
    import pandas as pd

_POINT_DTYPES = {"route": ROUTE_POINT, "track": TRACK_POINT}


def read_flight_dataframe(frame: pl.DataFrame | pd.DataFrame, navdata: Navdata) -> ValidatedFlights:
    """Validate flight updates. An unusable column type raises `InputError`; an invalid value rejects its row only."""
    flights = validate_flights(
        _decode_frame(frame if isinstance(frame, pl.DataFrame) else _from_pandas(frame)), navdata
    )
    # A traffic source selects flights by time, so it would omit these without notice.
    has_time = pl.Series(~np.isnan(get_reference_times_s(flights.table)))
    ids = flights.table["id"]
    untimed_rows = (~ids.is_in(ids.filter(has_time).implode())).arg_true()
    errors = dict.fromkeys(untimed_rows, "eobt: missing, and the flight has no other time")
    rejected = [Rejected(int(flights.indices[row]), flights.table["id"][row], reason) for row, reason in errors.items()]
    indices = np.delete(flights.indices, list(errors))
    return ValidatedFlights(drop_rows(flights.table, errors), indices, flights.rejected + rejected, flights.warnings)


def _from_pandas(frame: pd.DataFrame) -> pl.DataFrame:
    """Convert through Python lists, because `polars.from_pandas` needs pyarrow for strings and zoned times."""
    columns = []
    for name, column in frame.items():
        if name not in FLIGHT_SCHEMA:
            columns.append(pl.repeat(None, len(frame), eager=True).alias(str(name)))
            continue
        values = column.astype(object).where(column.notna(), None).tolist()
        try:
            columns.append(pl.DataFrame([{name: value} for value in values], [name], infer_schema_length=None)[name])
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"the column's values must have one type: {error!s:.200}", f"flights.{name}") from None
    return pl.DataFrame(columns)


def _decode_frame(frame: pl.DataFrame) -> DecodedFlights:
    if "id" not in frame.columns:
        raise InputError(f"the DataFrame must have a column 'id', got {frame.columns[:20]}", "flights")
    is_missing_id = frame["id"].is_null()
    rejected = [Rejected(index, None, "id: missing") for index in is_missing_id.arg_true()]
    indices = np.flatnonzero(~is_missing_id.to_numpy())
    frame = frame.filter(~is_missing_id)

    route_text = frame["route"] if frame.schema.get("route") == pl.String else None
    if route_text is not None:
        frame = frame.drop("route")
    errors: ValidationErrors = {}
    unknown_fields: set[str] = set()
    table = _cast_columns(frame, FLIGHT_SCHEMA, np.arange(len(frame)), "", errors, unknown_fields)
    table = normalize_flight_table(table if table.width else pl.DataFrame(schema={"id": pl.String}))
    return DecodedFlights(table, indices, route_text, errors, rejected, describe_unknown_fields(unknown_fields))


def _cast_columns(
    frame: pl.DataFrame,
    schema: Mapping[str, pl.DataType],
    flight_rows: Ints,
    field_prefix: str,
    errors: ValidationErrors,
    unknown_fields: set[str],
) -> pl.DataFrame:
    """Cast the columns to `schema`. `flight_rows` maps each row of `frame` to its flight's key in `errors`."""
    columns = []
    for column in frame.get_columns():
        field = field_prefix + column.name
        if column.name not in schema:
            unknown_fields.add(field[:40])
        elif column.null_count() == len(column):
            continue
        elif column.name in _POINT_DTYPES:
            columns.append(_cast_points(column, errors, unknown_fields))
        elif schema[column.name] == TIME:
            columns.append(_cast_times(column, flight_rows, field_prefix, errors))
        else:
            columns.append(_cast_scalars(column, schema[column.name], flight_rows, field, errors))
    return pl.DataFrame(columns)


def _cast_scalars(
    column: pl.Series, dtype: pl.DataType, flight_rows: Ints, field: str, errors: ValidationErrors
) -> pl.Series:
    if column.dtype.is_nested() != dtype.is_nested() or column.dtype.is_temporal():
        raise InputError(f"expected a column of type {dtype}, got {column.dtype}", f"flights.{field}")
    if column.dtype.is_float():
        column = column.fill_nan(None)
    try:
        values = column.cast(dtype, strict=False)
    except pl.exceptions.PolarsError:
        raise InputError(f"expected a column of type {dtype}, got {column.dtype}", f"flights.{field}") from None
    for row in (values.is_null() & column.is_not_null()).arg_true():
        errors.setdefault(int(flight_rows[row]), f"{field}: expected {dtype}, got {column[row]!r:.40}")
    return values


def _cast_times(column: pl.Series, flight_rows: Ints, field_prefix: str, errors: ValidationErrors) -> pl.Series:
    if column.dtype == pl.String:
        return next(parse_time_columns([column], flight_rows, field_prefix, errors))
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone is not None:
        return column.dt.convert_time_zone("UTC").cast(TIME)
    message = f"expected times with a time zone, or RFC 3339 strings, got {column.dtype}"
    raise InputError(message, f"flights.{field_prefix}{column.name}")


def _cast_points(column: pl.Series, errors: ValidationErrors, unknown_fields: set[str]) -> pl.Series:
    point_dtype = _POINT_DTYPES[column.name]
    if column.dtype == pl.List(pl.Null):
        return pl.repeat(None, len(column), dtype=pl.List(point_dtype), eager=True).alias(column.name)
    if not (isinstance(column.dtype, pl.List) and isinstance(column.dtype.inner, pl.Struct)):
        raise InputError(f"expected lists of points, got {column.dtype}", f"flights.{column.name}")
    point_counts = count_points(column)
    flight_rows = np.repeat(np.arange(len(column)), point_counts)
    _, points = flatten_points(column)
    schema = pl.Schema(point_dtype.to_schema())
    typed = _cast_columns(points, schema, flight_rows, f"{column.name}.", errors, unknown_fields)
    if not typed.width:
        typed = pl.DataFrame(schema=schema).clear(len(points))
    return nest_points(typed, point_counts, point_dtype).alias(column.name)
