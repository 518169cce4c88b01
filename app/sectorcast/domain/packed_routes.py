"""A single route: as points, and in a packed form that converts to a table column without a loop over points."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.flights import FLIGHT_SCHEMA, ROUTE_POINT, nest_points

_NUMERIC_FIELDS = ("lat", "lon", "fl", "elapsed_min")
_DTYPE = np.dtype("<f8")


class RoutePoint(NamedTuple):
    lat: float
    lon: float
    name: str | None = None
    fl: float | None = None
    elapsed_min: float | None = None


class PackedRoute(msgspec.Struct, frozen=True, array_like=True):
    # [points, _NUMERIC_FIELDS] in row-major order.
    numbers: bytes = b""
    # Point names, separated by spaces.
    names: str = ""


def pack_route(points: Sequence[RoutePoint]) -> PackedRoute:
    numbers = np.array([(point.lat, point.lon, point.fl, point.elapsed_min) for point in points], _DTYPE)
    return PackedRoute(numbers.tobytes(), " ".join(point.name or "" for point in points))


def build_route_column(routes: Sequence[PackedRoute]) -> pl.Series:
    """Return a flight table's `route` column. An empty route becomes null."""
    bytes_per_point = len(_NUMERIC_FIELDS) * _DTYPE.itemsize
    point_counts = np.array([len(route.numbers) for route in routes], np.int64) // bytes_per_point
    if not point_counts.any():
        return pl.repeat(None, len(routes), dtype=FLIGHT_SCHEMA["route"], eager=True).alias("route")
    numbers = np.frombuffer(b"".join(route.numbers for route in routes), _DTYPE).reshape(-1, len(_NUMERIC_FIELDS))
    names = pl.Series([route.names for route in routes if route.numbers]).str.split(" ").explode(empty_as_null=False)
    points = pl.DataFrame(dict(zip(_NUMERIC_FIELDS, numbers.T, strict=True))).fill_nan(None)
    return nest_points(points.with_columns(name=names.replace("", None)), point_counts, ROUTE_POINT).alias("route")
