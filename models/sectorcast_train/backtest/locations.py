"""The geometry of scored locations (sectors, airports and city pairs), and the spatial autocorrelation of errors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.airspace import Airspace
from sectorcast.engine.sectors.outlines import compute_outlines
from sectorcast.engine.trajectory.geodesy import to_lat_lon, to_unit_vectors
from sectorcast.utils.arrays import Bools, Floats
from sectorcast_train.spatial.weights import (
    NEAREST_NEIGHBOUR_COUNT,
    build_nearest_weights,
    compute_morans_i,
    to_cartesian_nm,
)

# The mean error of a location with fewer cases is mostly noise.
MAX_LAYERS = 10
MIN_LOCATION_CASES = 5
# With fewer locations, nearly every location is a neighbour of every other.
MIN_LOCATION_COUNT = 2 * NEAREST_NEIGHBOUR_COUNT
PERMUTATION_COUNT = 999


class Shape(NamedTuple):
    lon: float
    lat: float
    # Arrays of (longitude, latitude): a sector's rings, or a city pair's two airports. An airport has none.
    lines: Sequence[Floats] = ()
    floor_fl: float = -np.inf
    ceiling_fl: float = np.inf
    # The code, longitude and latitude of each airport that a map may label.
    airports: Sequence[tuple[str, float, float]] = ()


class MoransI(msgspec.Struct):
    i: float
    # One-sided: the probability of a value at least as high if the residuals are permuted among the locations.
    p_value: float


def build_sector_shapes(airspace: Airspace) -> dict[str, Shape]:
    shapes = {}
    for sector_id, outline in zip(airspace.ids, compute_outlines(airspace), strict=True):
        lon, lat = map(float, outline.label)
        shapes[sector_id] = Shape(lon, lat, outline.rings, outline.floor_fl, outline.ceiling_fl)
    return shapes


def build_airport_shapes(codes: Sequence[str]) -> dict[str, Shape]:
    """Unknown airports are omitted."""
    airports = get_airports()
    indices = airports.find_indices(pl.Series(codes, dtype=pl.String))
    rows = zip(codes, airports.lon[indices].tolist(), airports.lat[indices].tolist(), strict=True)
    return {code: Shape(lon, lat, airports=[(code, lon, lat)]) for code, lon, lat in rows if not np.isnan(lat)}


def build_pair_shapes(airports_by_pair: Mapping[str, tuple[str, str]]) -> dict[str, Shape]:
    """The position of a city pair is the midpoint between its airports."""
    airport_shapes = build_airport_shapes([code for codes in airports_by_pair.values() for code in codes])
    shapes = {}
    for pair, (adep, ades) in airports_by_pair.items():
        origin, destination = airport_shapes[adep], airport_shapes[ades]
        line = np.array([[origin.lon, origin.lat], [destination.lon, destination.lat]])
        lat, lon = to_lat_lon(to_unit_vectors(line[:, 1], line[:, 0]).sum(axis=0))
        shapes[pair] = Shape(float(lon), float(lat), [line], airports=[*origin.airports, *destination.airports])
    return shapes


def compute_spatial_autocorrelation(shapes: Sequence[Shape], residuals: Mapping[str, Floats]) -> dict[str, MoransI]:
    """Return Moran's I among nearest neighbours. `residuals` has, by method, the mean residual of each shape."""
    if len(shapes) < MIN_LOCATION_COUNT:
        return {}
    lat, lon = np.array([(shape.lat, shape.lon) for shape in shapes]).T
    weights = build_nearest_weights(to_cartesian_nm(lat, lon))
    results = {}
    for method, values in residuals.items():
        observed = compute_morans_i(values, weights)
        rng = np.random.default_rng(0)
        permuted = (compute_morans_i(rng.permutation(values), weights) for _ in range(PERMUTATION_COUNT))
        exceedance_count = sum(value >= observed for value in permuted)
        results[method] = MoransI(observed, (exceedance_count + 1) / (PERMUTATION_COUNT + 1))
    return results


def find_layers(airspace: Airspace) -> dict[str, Bools]:
    """Group the sectors by their floor, rounded down to 100 FL if there are over `MAX_LAYERS` floors."""
    floor_fl = np.clip([sector.floor_fl for sector in airspace.sectors], 0, None)
    if len(np.unique(floor_fl)) > MAX_LAYERS:
        floor_fl = floor_fl // 100 * 100
    floors_fl = np.unique(floor_fl)
    return {f"sectors from level {level:03.0f}": floor_fl == level for level in floors_fl} if len(floors_fl) > 1 else {}
