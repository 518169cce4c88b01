"""The coarse longitude-latitude raster onto which radar grids are resampled, and the map from pixels to its cells."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sectorcast.domain.radar import LON_LAT, MAX_SIDE_PIXELS, Grid
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.utils.arrays import Floats, Ints, compute_offsets
from sectorcast.utils.memory_cache import memoize
from sectorcast.utils.units import EARTH_RADIUS_NM, KM_PER_NM

KM_PER_DEGREE = math.radians(EARTH_RADIUS_NM * KM_PER_NM)
MAX_CELLS = 120_000
CELL_KM_RANGE = (2.0, 25.0)
MIN_CELLS_ACROSS = 128
_LATTICE_STEPS = 64


class PixelMap(NamedTuple):
    """Cell `i` consists of the pixel blocks `offsets[i]:offsets[i + 1]`, each identified by its north-west pixel."""

    offsets: Ints
    first_row: Ints
    first_column: Ints
    # The height and width of every block, in pixels.
    block_shape: Ints


class _GridExtent(NamedTuple):
    # Sample points that span the grid.
    lat: Floats
    lon: Floats
    # The median height and width of a pixel.
    pixel_km: tuple[float, float]


@lru_cache(maxsize=64)
def choose_raster(grids: frozenset[Grid]) -> Grid:
    """Return a raster that covers all `grids`, with cells about two pixels wide and square at the central latitude."""
    extents = [_measure_extent(grid) for grid in grids]
    lat = np.concatenate([extent.lat for extent in extents])
    west, width_deg = _find_longitude_range(np.concatenate([extent.lon for extent in extents]))
    height_deg = max(np.ptp(lat), 1e-6)
    width_km = width_deg * KM_PER_DEGREE * math.cos(math.radians(lat.min() + height_deg / 2))
    height_km = height_deg * KM_PER_DEGREE
    min_pixel_km = min(math.sqrt(math.prod(extent.pixel_km)) for extent in extents)
    cell_km = min(np.clip(2 * min_pixel_km, *CELL_KM_RANGE), max(width_km, height_km) / MIN_CELLS_ACROSS)
    cell_km = max(cell_km, math.sqrt(width_km * height_km / MAX_CELLS))
    rows, columns = (min(max(round(km / cell_km), 2), MAX_SIDE_PIXELS) for km in (height_km, width_km))
    return Grid(LON_LAT, west, float(lat.max()), width_deg / columns, float(height_deg / rows), rows, columns)


def get_cell_size_km(raster: Grid) -> float:
    return raster.pixel_height * KM_PER_DEGREE


def compute_cell_centres(raster: Grid) -> tuple[Floats, Floats]:
    """Return the latitude of each row, and the longitude of each column in [-180, 180)."""
    lat = raster.north - (np.arange(raster.rows) + 0.5) * raster.pixel_height
    lon = raster.west + (np.arange(raster.columns) + 0.5) * raster.pixel_width
    return lat, (lon + 180) % 360 - 180


def find_cell_indices(grid: Grid, lat: Floats, lon: Floats) -> Ints:
    """Return the flat index of the pixel that contains each position, or -1 outside `grid`."""
    from pyproj import CRS, Transformer

    x, y = Transformer.from_crs(LON_LAT, grid.crs, always_xy=True).transform(lon, lat)
    with np.errstate(invalid="ignore"):
        x_offset = (x - grid.west) % 360 if CRS(grid.crs).is_geographic else x - grid.west
        row = np.floor((grid.north - y) / grid.pixel_height)
        column = np.floor(x_offset / grid.pixel_width)
        is_inside = (row >= 0) & (row < grid.rows) & (column >= 0) & (column < grid.columns)
        return np.where(is_inside, row * grid.columns + column, -1).astype(np.int64)


def map_pixels(grid: Grid, raster: Grid) -> PixelMap:
    """Assign every pixel of `grid` to a cell, so that no storm is skipped. An empty cell samples its centre."""
    # Project blocks of up to half a cell instead of millions of single pixels.
    pixel_km = np.array(_measure_extent(grid).pixel_km)
    block_shape = np.clip(get_cell_size_km(raster) / 2 / pixel_km, 1, grid.shape).astype(np.int32)
    block_height, block_width = block_shape
    row, column = (axis.ravel() for axis in np.mgrid[0 : grid.rows : block_height, 0 : grid.columns : block_width])
    centre_row = (row + np.minimum(row + block_height, grid.rows)) / 2
    centre_column = (column + np.minimum(column + block_width, grid.columns)) / 2
    cell = find_cell_indices(raster, *_convert_to_lat_lon(grid, centre_row, centre_column))
    cell_count = raster.rows * raster.columns
    empty_cells = np.flatnonzero(np.bincount(cell[cell >= 0], minlength=cell_count) == 0)
    lat, lon = compute_cell_centres(raster)
    centre_pixel = find_cell_indices(grid, lat[empty_cells // raster.columns], lon[empty_cells % raster.columns])
    cell = np.concatenate([cell, np.where(centre_pixel >= 0, empty_cells, -1)])
    row = np.concatenate([row, centre_pixel // grid.columns])
    column = np.concatenate([column, centre_pixel % grid.columns])
    order = np.argsort(cell, kind="stable")[np.count_nonzero(cell < 0) :]
    offsets = compute_offsets(np.bincount(cell[order], minlength=cell_count))
    return PixelMap(offsets, row[order].astype(np.uint16), column[order].astype(np.uint16), block_shape)


def _find_longitude_range(lon: Floats) -> tuple[float, float]:
    """Return the western edge and width in degrees of the narrowest range that contains `lon`."""
    lon = np.sort(lon % 360)
    gaps_deg = np.diff(lon, append=lon[0] + 360)
    widest_gap = int(gaps_deg.argmax())
    if gaps_deg[widest_gap] < 2 * 360 / _LATTICE_STEPS:
        return -180.0, 360.0
    west = (lon[(widest_gap + 1) % len(lon)] + 180) % 360 - 180
    return float(west), float(max(360 - gaps_deg[widest_gap], 1e-6))


@memoize(max_entries=64)
def _measure_extent(grid: Grid) -> _GridExtent:
    """Sample a lattice over the whole grid, because a projected grid's extremes need not be at its corners."""
    fractions = np.linspace(0, 1, _LATTICE_STEPS + 1)
    lat, lon = _convert_to_lat_lon(grid, *np.meshgrid(fractions * grid.rows, fractions * grid.columns, indexing="ij"))
    is_valid = np.isfinite(lat + lon)
    lat, lon = np.where(is_valid, lat.clip(-90, 90), np.nan), np.where(is_valid, lon, np.nan)
    height_nm = np.nanmedian(compute_distance_nm(lat[:-1], lon[:-1], lat[1:], lon[1:])) / grid.rows
    width_nm = np.nanmedian(compute_distance_nm(lat[:, :-1], lon[:, :-1], lat[:, 1:], lon[:, 1:])) / grid.columns
    height_km, width_km = (max(float(nm) * KM_PER_NM * _LATTICE_STEPS, 1e-6) for nm in (height_nm, width_nm))
    return _GridExtent(lat[is_valid], lon[is_valid], (height_km, width_km))


def _convert_to_lat_lon(grid: Grid, row: Floats, column: Floats) -> tuple[Floats, Floats]:
    from pyproj import Transformer

    transformer = Transformer.from_crs(grid.crs, LON_LAT, always_xy=True)
    lon, lat = transformer.transform(grid.west + column * grid.pixel_width, grid.north - row * grid.pixel_height)
    return lat, lon
