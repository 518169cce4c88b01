"""Decoding a JSON array of flights into columns. After this step a flight is a table row, never an object."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain
from operator import iadd
from typing import Any

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.flight_validation import (
    ValidationErrors,
    drop_rows,
    find_duplicate_ids,
    find_invalid_rows,
    find_reused_ids,
)
from sectorcast.domain.flights import (
    FLIGHT_SCHEMA,
    ROUTE_POINT,
    TRACK_POINT,
    create_empty_flight_table,
    nest_points,
    normalize_flight_table,
)
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata
from sectorcast.readers.field15 import expand_routes
from sectorcast.schemas.common import Flight, RoutePoint, TrackPoint
from sectorcast.services.inputs.decoding import (
    DECODING_ERRORS,
    check_array_length,
    check_item_count,
    decode_items,
    decode_json,
    get_decoder,
)
from sectorcast.utils.arrays import Ints
from sectorcast.utils.errors import InputError, Rejected
from sectorcast.utils.units import TIME, TIME_HINT, parse_times

ROUTE_TEXT = "route_text"
_POINT_TYPES: dict[str, tuple[type[msgspec.Struct], pl.Struct]] = {
    "route": (RoutePoint, ROUTE_POINT),
    "track": (TrackPoint, TRACK_POINT),
}


@dataclass(frozen=True)
class DecodedFlights:
    """A flight table whose values have not been validated yet. `indices` is each row's index in the caller's list."""

    table: pl.DataFrame = field(default_factory=create_empty_flight_table)
    indices: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    # Routes given as ICAO field 15, by row. None if no flight has one.
    route_text: pl.Series | None = None
    errors: ValidationErrors = field(default_factory=dict)
    rejected: list[Rejected] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ValidatedFlights:
    """The valid flights. `indices` is each row's index in the caller's list."""

    table: pl.DataFrame
    indices: Ints
    rejected: list[Rejected]
    warnings: list[str]


def decode_flights(content: msgspec.Raw) -> DecodedFlights:
    if len(content) == len(b"[]") and bytes(content) == b"[]":
        return DecodedFlights()
    check_array_length(content, "flights")
    unknown_fields: set[str] = set()
    rejected: list[Rejected] = []
    try:
        flights = get_decoder(list[Flight]).decode(content)
        check_item_count(len(flights), "flights")
        indices = np.arange(len(flights))
    except DECODING_ERRORS:
        decoded = decode_items(content, "flights", partial(_decode_flight_leniently, unknown_fields=unknown_fields))
        flights = decoded.items
        indices = np.array(decoded.indices, np.int64)
        rejected = decoded.rejected
    errors: ValidationErrors = {}
    columns = _build_columns(flights, Flight, FLIGHT_SCHEMA, np.arange(len(flights)), "", errors)
    table = normalize_flight_table(columns if columns.width else pl.DataFrame(schema={"id": pl.String}))
    route_text = columns.get_column(ROUTE_TEXT, default=None)
    return DecodedFlights(table, indices, route_text, errors, rejected, describe_unknown_fields(unknown_fields))


def validate_flights(
    decoded: DecodedFlights, navdata: Navdata = EMPTY_NAVDATA, allow_repeated_ids: bool = False
) -> ValidatedFlights:
    """Expand text routes with `navdata` and drop the invalid rows.

    Unless `allow_repeated_ids` is set, an id may repeat only with a different `known_at`.
    """
    table = decoded.table
    warnings = list(decoded.warnings)
    if table.is_empty():
        return ValidatedFlights(table, decoded.indices, list(decoded.rejected), warnings)
    if decoded.route_text is not None:
        expanded = expand_routes(decoded.route_text, table["adep"], table["ades"], navdata)
        warnings += expanded.warnings
        # The filed speeds supply the EET of a full plan. A route-only update must not replace a stated EET.
        eet_min = pl.when(pl.col("eobt").is_not_null()).then(expanded.eet_min)
        table = table.with_columns(pl.coalesce("route", expanded.route), pl.coalesce("eet_min", eet_min))
    errors = find_invalid_rows(table) | decoded.errors
    id_checks: list[Callable[[pl.DataFrame], ValidationErrors]] = [] if allow_repeated_ids else [find_duplicate_ids]
    id_checks.append(find_reused_ids)
    for find_errors in id_checks:
        valid_rows = np.delete(np.arange(len(table)), list(errors))
        errors |= {int(valid_rows[row]): reason for row, reason in find_errors(drop_rows(table, errors)).items()}
    rejected = [Rejected(int(decoded.indices[row]), table["id"][row][:200], reason) for row, reason in errors.items()]
    indices = np.delete(decoded.indices, list(errors))
    return ValidatedFlights(drop_rows(table, errors), indices, decoded.rejected + rejected, warnings)


def describe_unknown_fields(names: set[str]) -> list[str]:
    return [f"fields of flights that were not used: {', '.join(sorted(names)[:20])}"] if names else []


def parse_time_columns(
    texts: list[pl.Series], flight_rows: Ints, field_prefix: str, errors: ValidationErrors
) -> Iterator[pl.Series]:
    """Parse string columns of equal length. An invalid time is added to `errors` under its row in `flight_rows`."""
    if not texts:
        return
    # One call for all columns, so that each distinct time is parsed once.
    all_times = parse_times(pl.concat(texts, rechunk=True))
    for column_index, text in enumerate(texts):
        times = all_times.slice(column_index * len(text), len(text)).alias(text.name)
        if times.null_count() > text.null_count():
            for row in (times.is_null() & text.is_not_null()).arg_true():
                errors.setdefault(int(flight_rows[row]), f"{field_prefix}{text.name}: {text[row][:40]!r} {TIME_HINT}")
        yield times


def _decode_flight_leniently(raw: msgspec.Raw, unknown_fields: set[str]) -> Flight:
    """Accept an integer id, and drop unknown fields after adding their names to `unknown_fields`."""
    try:
        return get_decoder(Flight).decode(raw)
    except DECODING_ERRORS:
        fields = decode_json(raw, dict[str, Any])

    def drop_unknown_fields(value: Any, struct_type: type[msgspec.Struct], prefix: str) -> Any:
        if not isinstance(value, dict):
            return value
        unknown_fields.update(prefix + name[:40] for name in value.keys() - struct_type.__struct_fields__)
        return {name: value[name] for name in struct_type.__struct_fields__ if name in value}

    fields = drop_unknown_fields(fields, Flight, "")
    for name, (point_type, _) in _POINT_TYPES.items():
        if isinstance(fields.get(name), list):
            fields[name] = [drop_unknown_fields(point, point_type, f"{name}.") for point in fields[name]]
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    try:
        return decode_json(msgspec.json.encode(fields), Flight)
    except RecursionError:
        raise InputError("JSON is nested too deeply") from None


def _build_columns(
    items: Sequence[msgspec.Struct],
    struct_type: type[msgspec.Struct],
    schema: pl.Schema,
    flight_rows: Ints,
    field_prefix: str,
    errors: ValidationErrors,
) -> pl.DataFrame:
    """One column for each field that is set in any item. `flight_rows` maps each item to its flight's row."""
    columns = []
    time_texts = []
    names = struct_type.__struct_fields__
    # Slicing one flat list is twice as fast as transposing the rows with zip.
    flat_values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, items), [])
    for field_index, name in enumerate(names):
        values = flat_values[field_index :: len(names)]
        if not values or (values[0] is None and values.count(None) == len(values)):
            continue
        if name in _POINT_TYPES:
            columns.append(_build_point_column(name, values, errors))
            if str in set(map(type, values)):
                route_texts = [value if type(value) is str else None for value in values]
                columns.append(pl.Series(ROUTE_TEXT, route_texts, pl.String))
        elif schema[name] == TIME:
            time_texts.append(pl.Series(name, values, pl.String))
        else:
            columns.append(pl.Series(name, values, schema[name]))
    return pl.DataFrame([*columns, *parse_time_columns(time_texts, flight_rows, field_prefix, errors)])


def _build_point_column(name: str, values: Sequence[Any], errors: ValidationErrors) -> pl.Series:
    struct_type, point_dtype = _POINT_TYPES[name]
    point_lists = [points if type(points) is list else () for points in values]
    point_counts = np.fromiter(map(len, point_lists), np.int64, len(point_lists))
    flight_rows = np.repeat(np.arange(len(point_lists)), point_counts)
    points = list(chain.from_iterable(point_lists))
    schema = pl.Schema(point_dtype.to_schema())
    table = _build_columns(points, struct_type, schema, flight_rows, f"{name}.", errors)
    return nest_points(table if points else pl.DataFrame(schema=schema), point_counts, point_dtype).alias(name)
