"""Reports of wind, hail and tornadoes, rendered as radar frames: a sparse substitute where no radar data exists."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sectorcast.domain.radar import NO_ECHO, Grid, RadarFrame, encode_dbz
from sectorcast.readers.common.datetimes import TimeOptions, parse_time_column
from sectorcast.readers.common.tables import ROW_NUMBER, list_aliases, read_table
from sectorcast.readers.common.values import parse_number_columns
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, HOUR_S, MINUTE_S, floor_to_bin_s

_STORM_LIFETIME_S = 45 * MINUTE_S
_STORM_RADIUS_NM = 30.0
_CENTRE_DBZ = 55.0
_EDGE_DBZ = 20.0
_PIXEL_SIZE_DEG = 0.125
_GRID_MARGIN_DEG = 2
_NM_PER_DEGREE = 60
_HISTORY_S = 3 * HOUR_S
_COLUMNS = {"time": ("time",), "lat": ("lat", "latitude"), "lon": ("lon", "longitude")}


@dataclass(frozen=True)
class StormReports:
    """One element per report, sorted by `time_s`. `grid` contains every report, and all of it counts as covered."""

    time_s: Floats
    lat: Floats
    lon: Floats
    grid: Grid


def read_storm_reports(content: bytes) -> StormReports:
    """Read a CSV or Parquet table with the columns `time`, `lat` and `lon` (degrees)."""
    frame = read_table(content, list_aliases(_COLUMNS)).select_columns(_COLUMNS, required=_COLUMNS).frame
    if frame.is_empty():
        raise InputError("the table contains no reports")
    time_s = to_float_array(parse_time_column(frame, "time", TimeOptions()))
    lat, lon = map(to_float_array, parse_number_columns(frame.select(ROW_NUMBER, "lat", "lon")))
    is_invalid = np.isnan(time_s) | ~(np.abs(lat) <= 90) | ~(np.abs(lon) <= 180)
    if is_invalid.any():
        row_number, *values = frame.filter(pl.Series(is_invalid)).row(0)
        raise InputError(f"row {row_number}: expected a time, and lat and lon in degrees; received {values!r:.200}")
    west, south = np.maximum(np.floor([lon.min(), lat.min()]) - _GRID_MARGIN_DEG, [-180, -90])
    east, north = np.minimum(np.ceil([lon.max(), lat.max()]) + _GRID_MARGIN_DEG, [180, 90])
    shape = round((north - south) / _PIXEL_SIZE_DEG), round((east - west) / _PIXEL_SIZE_DEG)
    order = np.argsort(time_s, kind="stable")
    return StormReports(time_s[order], lat[order], lon[order], Grid.from_bbox((west, south, east, north), shape))


def render_report_frames(reports: StormReports, time_s: float) -> list[RadarFrame]:
    """Render a frame at the last second of each bin in the three hours before `time_s`, from earlier reports only."""
    bin_ends_s = floor_to_bin_s(time_s) - np.arange(_HISTORY_S - BIN_DURATION_S, -1, -BIN_DURATION_S)
    return [_render_frame(reports, float(end_s) - 1) for end_s in bin_ends_s]


def _render_frame(reports: StormReports, time_s: float) -> RadarFrame:
    grid = reports.grid
    lat = grid.north - (np.arange(grid.rows) + 0.5) * grid.pixel_height
    lon = grid.west + (np.arange(grid.columns) + 0.5) * grid.pixel_width
    codes = np.full(grid.shape, NO_ECHO, np.uint8)
    for index in range(*np.searchsorted(reports.time_s, [time_s - _STORM_LIFETIME_S, time_s])):
        # Offsets from the report, in storm radii.
        offset_y = (lat - reports.lat[index]) * _NM_PER_DEGREE / _STORM_RADIUS_NM
        offset_x = (
            (lon - reports.lon[index]) * _NM_PER_DEGREE / _STORM_RADIUS_NM * np.cos(np.radians(reports.lat[index]))
        )
        row_mask = np.abs(offset_y) < 1
        column_mask = np.abs(offset_x) < 1
        squared_distance = offset_y[row_mask, None] ** 2 + offset_x[column_mask] ** 2
        dbz = np.where(squared_distance < 1, _CENTRE_DBZ - (_CENTRE_DBZ - _EDGE_DBZ) * squared_distance, -np.inf)
        window = np.ix_(row_mask, column_mask)
        codes[window] = np.maximum(codes[window], encode_dbz(dbz))
    return RadarFrame(time_s, grid, codes)
