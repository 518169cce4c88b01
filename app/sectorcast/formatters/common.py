"""Formatting that several results share."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.flights import flatten_points
from sectorcast.schemas.common import Flight, RoutePoint
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import Rejected
from sectorcast.utils.units import TIME, to_datetime

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"


def build_reply_fields(diagnostics: Diagnostics) -> dict[str, Any]:
    """The keyword arguments of `Reply`."""
    return {
        "as_of": to_datetime(diagnostics.as_of_s),
        "model": diagnostics.model,
        "inputs": diagnostics.input_counts,
        "warnings": diagnostics.warnings,
        "rejected": sort_rejections(diagnostics.rejected),
    }


def sort_rejections(rejected: Sequence[Rejected]) -> list[Rejected]:
    return sorted(rejected, key=lambda item: (item.input, item.index))


def to_datetimes(times_s: Floats) -> list[datetime]:
    return list(map(to_datetime, times_s.tolist()))


def to_structs[Item: msgspec.Struct](struct_type: type[Item], table: pl.DataFrame) -> list[Item]:
    """One struct per row. The columns must be in the order of the struct's fields."""
    return list(map(struct_type, *(column.to_list() for column in table), strict=True))


def build_sector_time_index(sector_ids: Sequence[str], starts_s: Floats) -> pl.DataFrame:
    """The `sector` and `time` of each element of a flattened array of shape (sector, time)."""
    sector = pl.Series(sector_ids, dtype=pl.String).gather(np.repeat(np.arange(len(sector_ids)), len(starts_s)))
    time = pl.Series(to_datetimes(starts_s), dtype=TIME).gather(np.tile(np.arange(len(starts_s)), len(sector_ids)))
    return pl.DataFrame({"sector": sector, "time": time})


def encode_flights_json(flights: pl.DataFrame) -> bytes:
    """A JSON array of flights as the API accepts them, without the null fields."""
    point = pl.element().struct.with_fields(pl.field("time").dt.strftime(_TIME_FORMAT))
    with_text_times = flights.with_columns(pl.col(TIME).dt.strftime(_TIME_FORMAT), pl.col("track").list.eval(point))
    return msgspec.json.encode(msgspec.json.decode(with_text_times.write_json(), type=list[Flight]))


def encode_routes_json(routes: pl.Series) -> list[msgspec.Raw]:
    """One JSON array of points per route, so that a route is encoded once however many flights use it."""
    offsets, table = flatten_points(routes)
    points = to_structs(RoutePoint, table.select(RoutePoint.__struct_fields__))
    return [msgspec.Raw(msgspec.json.encode(points[start:stop])) for start, stop in pairwise(offsets.tolist())]
