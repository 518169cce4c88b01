"""Compiled sampling of storm cover along paths and around points, in a cube of time bins by raster cells."""

import math
from typing import NamedTuple

import numpy as np

from sectorcast.domain.radar import Codes
from sectorcast.engine.weather.cell_statistics import FRACTION_SCALE, KNOWN_LAYER, STORM_LAYER
from sectorcast.utils.arrays import Floats, Ints, jit_compile
from sectorcast.utils.units import BIN_DURATION_S

_NM_PER_DEGREE = 60.0
_MIN_STEP_NM = 8.0
# Up to this length, a parabola in latitude and longitude stays within about 2 NM of the great circle.
_MAX_SEGMENT_DEG = 14.0
_MAX_DISC_RADIUS_STEPS = 3


class StormCube(NamedTuple):
    """`fractions` is [bins, rows, columns, layers], and its first bin starts at `start_s`. The rest is in degrees."""

    fractions: Codes
    start_s: float
    west: float
    north: float
    cell_width: float
    cell_height: float


@jit_compile
def sample_along_paths(
    cube: StormCube,
    offsets: Ints,
    lat: Floats,
    lon: Floats,
    leg_nm: Floats,
    time_fraction: Floats,
    start_s: Floats,
    duration_s: Floats,
) -> tuple[Floats, Floats]:
    """Return, per path, the expected distance in storms and the distance with radar coverage, in NM.

    `start_s` and `duration_s` are per path. `time_fraction` is per point, from 0 to 1; NaN is interpolated by distance.
    """
    storm_nm, known_nm = np.zeros(len(start_s)), np.zeros(len(start_s))
    bin_count = len(cube.fractions)
    for path in range(len(start_s)):
        first, last = offsets[path], offsets[path + 1] - 1
        start_bin = (start_s[path] - cube.start_s) / BIN_DURATION_S
        duration_bins = duration_s[path] / BIN_DURATION_S
        if last <= first or not (start_bin < bin_count and start_bin + duration_bins >= 0):
            continue
        elapsed = 0.0 if math.isnan(time_fraction[first]) else time_fraction[first]
        next_timed = first
        fraction_per_nm = 0.0
        for end in range(first + 1, last + 1):
            if end > next_timed:
                next_timed = end
                gap_nm = leg_nm[end]
                while next_timed < last and math.isnan(time_fraction[next_timed]):
                    next_timed += 1
                    gap_nm += leg_nm[next_timed]
                next_fraction = 1.0 if math.isnan(time_fraction[next_timed]) else time_fraction[next_timed]
                fraction_per_nm = (next_fraction - elapsed) / max(gap_nm, 1e-9)
            bin0 = start_bin + elapsed * duration_bins
            elapsed += fraction_per_nm * leg_nm[end]
            bin1 = start_bin + elapsed * duration_bins
            if leg_nm[end] > 0 and bin0 < bin_count and bin1 >= 0:
                leg_storm_nm, leg_known_nm = _sample_leg(
                    cube, lat[end - 1], lon[end - 1], lat[end], lon[end], bin0, bin1, leg_nm[end]
                )
                storm_nm[path] += leg_storm_nm
                known_nm[path] += leg_known_nm
    return storm_nm, known_nm


@jit_compile
def _sample_leg(
    cube: StormCube, lat0: float, lon0: float, lat1: float, lon1: float, bin0: float, bin1: float, length_nm: float
) -> tuple[float, float]:
    bin_count, row_count, column_count, _ = cube.fractions.shape
    length_deg = max(abs(_subtract_longitudes(lon1, lon0)), length_nm / _NM_PER_DEGREE)
    segment_count = int(length_deg / _MAX_SEGMENT_DEG) + 1
    step_count = int(length_nm / segment_count / max(cube.cell_height * _NM_PER_DEGREE, _MIN_STEP_NM)) + 1
    step = 1 / step_count
    bins_per_segment = (bin1 - bin0) / segment_count
    columns_per_360_deg = 360 / cube.cell_width
    storm_sum = known_sum = 0
    to_lat, to_lon = lat0, lon0
    for segment in range(segment_count):
        from_lat, from_lon = to_lat, to_lon
        from_bin = bin0 + segment * bins_per_segment
        if from_bin >= bin_count:
            break
        if segment == segment_count - 1:
            to_lat, to_lon = lat1, lon1
        else:
            to_lat, to_lon = _interpolate_point(lat0, lon0, lat1, lon1, (segment + 1) / segment_count)
        delta_lat, delta_lon = to_lat - from_lat, _subtract_longitudes(to_lon, from_lon)
        # The geodesic equation at the segment's midpoint gives the parabola's curvature.
        tan_lat = math.tan(math.radians(min(max(from_lat + delta_lat / 2, -85.0), 85.0)))
        row_curvature = -math.radians(delta_lon) * delta_lon * tan_lat / (1 + tan_lat * tan_lat) / 2 / cube.cell_height
        column_curvature = -math.radians(delta_lon) * delta_lat * tan_lat / cube.cell_width
        from_row = (cube.north - from_lat) / cube.cell_height
        from_column = (_subtract_longitudes(from_lon, cube.west + 180) + 180) / cube.cell_width
        delta_row, delta_column = -delta_lat / cube.cell_height, delta_lon / cube.cell_width
        for sample in range(step_count):
            fraction = (sample + 0.5) * step
            row = from_row + fraction * (delta_row + row_curvature * (1 - fraction))
            column = from_column + fraction * (delta_column + column_curvature * (1 - fraction))
            time_bin = from_bin + fraction * bins_per_segment
            if not 0 <= column < columns_per_360_deg:
                column %= columns_per_360_deg
            if 0 <= row < row_count and column < column_count and 0 <= time_bin < bin_count:
                bin_index, row_index, column_index = np.uint32(time_bin), np.uint32(row), np.uint32(column)
                storm_sum += cube.fractions[bin_index, row_index, column_index, STORM_LAYER]
                known_sum += cube.fractions[bin_index, row_index, column_index, KNOWN_LAYER]
    scale_nm = length_nm / (segment_count * step_count * FRACTION_SCALE)
    return storm_sum * scale_nm, known_sum * scale_nm


@jit_compile
def sample_around_points(
    cube: StormCube, lat: Floats, lon: Floats, time_s: Floats, radius_nm: float
) -> tuple[Floats, Floats]:
    """Return, per point, the fractions of the disc around it that are in storms and that have radar coverage."""
    storm_fraction, known_fraction = np.zeros(len(lat)), np.zeros(len(lat))
    bin_count, row_count, column_count, _ = cube.fractions.shape
    centre_lon = cube.west + column_count * cube.cell_width / 2
    radius_rows = radius_nm / _NM_PER_DEGREE / cube.cell_height
    radius_steps = min(int(radius_rows + 0.5), _MAX_DISC_RADIUS_STEPS)
    rows_per_step = radius_rows / (radius_steps + 0.5)
    for point in range(len(lat)):
        time_bin = (time_s[point] - cube.start_s) / BIN_DURATION_S
        if not 0 <= time_bin < bin_count or math.isnan(lat[point] + lon[point]):
            continue
        point_row = (cube.north - lat[point]) / cube.cell_height
        point_column = column_count / 2 + _subtract_longitudes(lon[point], centre_lon) / cube.cell_width
        columns_per_step = rows_per_step * cube.cell_height / cube.cell_width / math.cos(math.radians(lat[point]))
        storm_sum = known_sum = sample_count = 0
        for dy in range(-radius_steps, radius_steps + 1):
            for dx in range(-radius_steps, radius_steps + 1):
                if dy * dy + dx * dx <= radius_steps * (radius_steps + 1):
                    sample_count += 1
                    row, column = point_row + dy * rows_per_step, point_column + dx * columns_per_step
                    if 0 <= row < row_count and 0 <= column < column_count:
                        bin_index, row_index, column_index = np.uint32(time_bin), np.uint32(row), np.uint32(column)
                        storm_sum += cube.fractions[bin_index, row_index, column_index, STORM_LAYER]
                        known_sum += cube.fractions[bin_index, row_index, column_index, KNOWN_LAYER]
        storm_fraction[point] = storm_sum / (sample_count * FRACTION_SCALE)
        known_fraction[point] = known_sum / (sample_count * FRACTION_SCALE)
    return storm_fraction, known_fraction


@jit_compile
def _subtract_longitudes(lon: float, reference_lon: float) -> float:
    """Return `lon - reference_lon` wrapped to [-180, 180]."""
    return lon - reference_lon - 360 * np.rint((lon - reference_lon) / 360)


@jit_compile
def _interpolate_point(lat0: float, lon0: float, lat1: float, lon1: float, fraction: float) -> tuple[float, float]:
    """Scalar spherical linear interpolation. The returned longitude is not wrapped."""
    lat0_rad, lat1_rad, delta_lon_rad = math.radians(lat0), math.radians(lat1), math.radians(lon1 - lon0)
    x0, z0 = math.cos(lat0_rad), math.sin(lat0_rad)
    cos_lat1 = math.cos(lat1_rad)
    x1, y1, z1 = cos_lat1 * math.cos(delta_lon_rad), cos_lat1 * math.sin(delta_lon_rad), math.sin(lat1_rad)
    angle = math.acos(min(max(x0 * x1 + z0 * z1, -1.0), 1 - 1e-15))
    weight0, weight1 = math.sin((1 - fraction) * angle), math.sin(fraction * angle)
    x, y, z = weight0 * x0 + weight1 * x1, weight1 * y1, weight0 * z0 + weight1 * z1
    return math.degrees(math.atan2(z, math.sqrt(x * x + y * y))), lon0 + math.degrees(math.atan2(y, x))
