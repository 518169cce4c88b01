"""Reader for CF NetCDF grids of reflectivity or rain, in the NetCDF-4 and classic containers."""

import io
import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import h5py
import numpy as np
from pyproj import CRS
from scipy.io import netcdf_file

from sectorcast.domain.radar import LON_LAT, MAX_SIDE_PIXELS, NO_COVERAGE, Codes, Grid, RadarFrame
from sectorcast.readers.radar.hdf5 import to_python_value
from sectorcast.readers.radar.scaling import RadarHints, Scale, encode_reflectivity
from sectorcast.readers.radar.validation import check_frame_limits, check_georeferencing, check_no_file_references
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError, TooLargeError

_RAIN_STANDARD_NAME_PATTERN = re.compile(r"(precipitation|rainfall)_(amount|rate|flux)")
_TIME_UNITS_PATTERN = re.compile(
    r"(sec|min|hour|day)\w* since (\d+)-(\d+)-(\d+)(?:[ T](\d+):(\d+)(?::([\d.]+))?)?"
    r" *(?:Z|UTC|GMT|([+-]?)(\d\d?):?(\d\d)?)?"
)
_STANDARD_CALENDARS = ("", "standard", "gregorian", "proleptic_gregorian")
_SECONDS_PER_UNIT = {"sec": 1, "min": 60, "hour": 3600, "day": 86400}
_METRES_PER_UNIT = {"m": 1, "metre": 1, "metres": 1, "meter": 1, "meters": 1, "km": 1000}
_DEFAULT_FILL_VALUES = {"i2": -32767, "u2": 65535, "i4": -2147483647}


class _Variable(NamedTuple):
    """A NetCDF variable of either container. `data` is an h5py dataset or an array."""

    data: Any
    dimensions: tuple[str, ...]
    attributes: dict[str, Any]

    def get_text(self, attribute_name: str) -> str:
        return str(self.attributes.get(attribute_name, ""))

    def read_coordinates(self) -> Floats:
        """Return the scaled values as a flat array."""
        if self.data.size > MAX_SIDE_PIXELS or self.data.dtype.kind not in "iuf":
            raise TooLargeError(
                f"a coordinate variable must have at most {MAX_SIDE_PIXELS:,} numeric values "
                f"(received {self.data.size:,} of type {self.data.dtype!s:.40})"
            )
        gain = self.attributes.get("scale_factor", 1)
        offset = self.attributes.get("add_offset", 0)
        return np.asarray(np.asarray(self.data[()], float).ravel() * gain + offset)


class _FrameTime(NamedTuple):
    """A frame's time metadata, None where the file has none."""

    valid_s: float | None = None
    accumulation_s: float | None = None
    issued_s: float | None = None


type _Variables = dict[str, _Variable]


def read_netcdf4(file: h5py.File, hints: RadarHints) -> list[RadarFrame]:
    variables = {name: _to_variable(dataset) for name, dataset in file.items() if isinstance(dataset, h5py.Dataset)}
    return _read_frames(variables, hints)


def read_netcdf3(data: bytes, hints: RadarHints) -> list[RadarFrame]:
    with netcdf_file(io.BytesIO(data), mmap=False) as file:
        variables = {}
        for name, variable in file.variables.items():
            attributes = {key: to_python_value(value) for key, value in variable._attributes.items()}
            variables[name] = _Variable(variable.data, variable.dimensions, attributes)
        return _read_frames(variables, hints)


def _to_variable(dataset: h5py.Dataset) -> _Variable:
    dimensions = tuple(axis[0].name.lstrip("/") if len(axis) else "" for axis in dataset.dims)
    # Uppercase attributes, such as DIMENSION_LIST, are internal to HDF5.
    attributes = {key: to_python_value(dataset.attrs[key]) for key in dataset.attrs if not key.isupper()}
    return _Variable(dataset, dimensions, attributes)


def _read_frames(variables: _Variables, hints: RadarHints) -> list[RadarFrame]:
    radar = _find_radar_variable(variables)
    check_frame_limits(math.prod(radar.data.shape[:-2]), radar.data.shape[-2:])
    frame_indices = list(np.ndindex(*radar.data.shape[:-2]))
    row_axis, column_axis = (variables.get(name) for name in radar.dimensions[-2:])
    if row_axis is None or column_axis is None:
        raise InputError(
            f"the last two dimensions of the radar variable, {radar.dimensions[-2:]!r:.200}, need coordinate variables"
        )
    is_transposed = _is_x_axis(row_axis) and not _is_x_axis(column_axis)
    x_axis, y_axis = (row_axis, column_axis) if is_transposed else (column_axis, row_axis)
    grid, orientation = _build_grid(variables, radar, x_axis, y_axis)
    frame_times = _read_frame_times(variables, radar, len(frame_indices))
    if hints.time and len(frame_indices) > 1:
        raise InputError(f"cannot override the times of a file with {len(frame_indices)} frames", "time")
    frames = []
    for index, (valid_s, accumulation_s, issued_s) in zip(frame_indices, frame_times, strict=True):
        codes = _read_codes(radar, index, accumulation_s, hints)
        codes = np.ascontiguousarray((codes.T if is_transposed else codes)[orientation])
        is_forecast = issued_s and valid_s and issued_s < valid_s
        time_s = hints.resolve_time_s(valid_s)
        frames.append(RadarFrame(time_s, grid, codes, None, hints.resolve_issued_s(issued_s if is_forecast else None)))
    return frames


def _find_radar_variable(variables: _Variables) -> _Variable:
    """Return the only grid in dBZ, else the only rain grid, else the only grid."""
    bounds_names = {variable.get_text("bounds") for variable in variables.values()}
    grids = {
        name: variable
        for name, variable in variables.items()
        if len(variable.dimensions) >= 2
        and variable.data.dtype.kind in "iuf"
        and name not in bounds_names
        and not variable.get_text("units").startswith("degree")
    }
    reflectivity_names = [name for name, grid in grids.items() if grid.get_text("units").lower() == "dbz"]
    rain_names = [
        name for name, grid in grids.items() if _RAIN_STANDARD_NAME_PATTERN.search(grid.get_text("standard_name"))
    ]
    names = reflectivity_names or rain_names or list(grids)
    if len(names) != 1:
        raise InputError(f"expected one grid in dBZ or with a CF standard name for rain, found {names!r:.200}")
    return grids[names[0]]


def _read_codes(radar: _Variable, index: tuple[int, ...], accumulation_s: float | None, hints: RadarHints) -> Codes:
    raw = np.asarray(radar.data[index])
    attributes = radar.attributes
    fill_value = attributes.get("_FillValue", _DEFAULT_FILL_VALUES.get(raw.dtype.str[1:], []))
    fill_values = np.append(fill_value, attributes.get("missing_value", []))
    valid_min, valid_max = attributes.get(
        "valid_range", (attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf))
    )
    if radar.get_text("_Unsigned") == "true":
        modulus = 256**raw.itemsize
        raw = raw.view(raw.dtype.str.replace("i", "u"))
        fill_values = fill_values % modulus
        if valid_max < 0:
            valid_max += modulus
    scale = Scale(
        units=radar.get_text("units"),
        gain=attributes.get("scale_factor", 1),
        offset=attributes.get("add_offset", 0),
        nodata=fill_values.tolist(),
        undetect=attributes.get("_Undetect"),
        accumulation_s=accumulation_s,
    )
    codes = encode_reflectivity(raw, scale, hints)
    # CF applies the valid range to the raw values, before scaling.
    codes[((raw < valid_min) | (raw > valid_max)) & (raw != attributes.get("_Undetect", np.nan))] = NO_COVERAGE
    return codes


def _is_x_axis(axis: _Variable) -> bool:
    return (
        axis.get_text("standard_name") in ("projection_x_coordinate", "longitude", "grid_longitude")
        or axis.get_text("axis") == "X"
        or axis.get_text("units").lower().endswith(("_east", "_e"))
    )


def _build_grid(
    variables: _Variables, radar: _Variable, x_axis: _Variable, y_axis: _Variable
) -> tuple[Grid, tuple[slice, slice]]:
    """Return the grid, and the row and column slices that put the north-west pixel first."""
    crs, unit_factor = _read_crs(variables.get(radar.get_text("grid_mapping")), x_axis, y_axis)
    eastings = x_axis.read_coordinates() * unit_factor
    if crs.is_geographic:
        eastings = np.unwrap(eastings, period=360)
    northings = y_axis.read_coordinates() * unit_factor
    pixel_width = _compute_spacing(eastings)
    pixel_height = _compute_spacing(northings)
    west = float(eastings.min()) - pixel_width / 2
    north = float(northings.max()) + pixel_height / 2
    grid = Grid(crs.to_wkt(), west, north, pixel_width, pixel_height, len(northings), len(eastings))
    check_georeferencing(grid)
    row_step = -1 if northings[0] < northings[-1] else 1
    column_step = -1 if eastings[0] > eastings[-1] else 1
    return grid, np.s_[::row_step, ::column_step]


def _read_crs(grid_mapping: _Variable | None, x_axis: _Variable, y_axis: _Variable) -> tuple[CRS, float]:
    """Return the CRS, and the factor from the units of the coordinate variables to those of the CRS."""
    x_units = x_axis.get_text("units")
    y_units = y_axis.get_text("units")
    if grid_mapping is None:
        if not re.fullmatch(r"degrees?_?(east|E)", x_units):
            raise InputError(
                "the radar variable needs a grid_mapping, or coordinates in degrees east and north "
                f"(received x units {x_units[:40]!r})"
            )
        return CRS(LON_LAT), 1.0
    attributes = grid_mapping.attributes
    check_no_file_references(str(attributes))
    crs = CRS.from_cf(attributes)
    if crs.is_geographic:
        return crs, 1.0
    if x_units not in _METRES_PER_UNIT or x_units != y_units:
        raise InputError(
            f"projected coordinates must both be in m or both in km (received {x_units[:40]!r} and {y_units[:40]!r})"
        )
    unit_factor = _METRES_PER_UNIT[x_units] / crs.axis_info[0].unit_conversion_factor
    if unit_factor != 1 and not {"crs_wkt", "spatial_ref"} & attributes.keys():
        # CF states the false origin in the units of the coordinates, but PROJ expects metres.
        false_origin = {key: attributes.get(key, 0) * unit_factor for key in ("false_easting", "false_northing")}
        crs = CRS.from_cf(attributes | false_origin)
    return crs, unit_factor


def _compute_spacing(centres: Floats) -> float:
    step = float(centres[-1] - centres[0]) / max(len(centres) - 1, 1)
    if not step or not np.allclose(np.diff(centres), step, rtol=0.02, atol=0):
        raise InputError(
            "the grid needs at least two rows and columns, evenly spaced "
            f"(received {len(centres)} coordinates from {centres[0]:g} to {centres[-1]:g})"
        )
    return abs(step)


def _read_frame_times(variables: _Variables, radar: _Variable, frame_count: int) -> list[_FrameTime]:
    time_variables = {name: variable for name, variable in variables.items() if " since " in variable.get_text("units")}
    reference_time = next(filter(_is_forecast_reference_time, time_variables.values()), None)
    time_axes = (
        variable
        for name, variable in time_variables.items()
        if variable is not reference_time
        and (name in (*radar.dimensions, "time") or variable.get_text("standard_name") == "time")
    )
    time_axis = next(time_axes, None)
    if frame_count > 1 and (time_axis is None or time_axis.data.size != frame_count):
        raise InputError(
            "besides y and x, the radar variable may vary only with time "
            f"(received dimensions {radar.dimensions!r:.200}); provide a composite"
        )
    if time_axis is None:
        return [_FrameTime()] * frame_count
    valid_times_s = _to_unix_time_s(time_axis.read_coordinates(), time_axis)
    accumulations_s: list[float | None] = [None] * frame_count
    if bounds := variables.get(time_axis.get_text("bounds")):
        bounds_s = _to_unix_time_s(bounds.read_coordinates(), time_axis).reshape(-1, 2)
        # An accumulation is not known before the end of its period, whatever its time coordinate is.
        valid_times_s = bounds_s.max(axis=1)
        accumulations_s = np.ptp(bounds_s, axis=1).tolist()
    elif start_time := time_variables.get("start_time"):
        accumulations_s = (valid_times_s - _to_unix_time_s(start_time.read_coordinates(), start_time)).tolist()
    issue_times_s: list[float | None] = [None] * frame_count
    if reference_time:
        reference_times_s = _to_unix_time_s(reference_time.read_coordinates(), reference_time)
        issue_times_s = np.broadcast_to(reference_times_s, frame_count).tolist()
    return list(map(_FrameTime, valid_times_s.tolist(), accumulations_s, issue_times_s, strict=True))


def _is_forecast_reference_time(variable: _Variable) -> bool:
    return variable.get_text("standard_name") == "forecast_reference_time"


def _to_unix_time_s(values: Floats, time_variable: _Variable) -> Floats:
    """Convert `values` from the units and calendar of `time_variable`."""
    units = time_variable.get_text("units")
    calendar = time_variable.get_text("calendar")
    match = _TIME_UNITS_PATTERN.fullmatch(units)
    if not match:
        raise InputError(f"unsupported time units {units[:60]!r}; expected, for example, 'seconds since 1970-01-01'")
    if calendar.lower() not in _STANDARD_CALENDARS:
        raise InputError(f"unsupported calendar {calendar[:60]!r}; expected the standard calendar")
    unit, year, month, day, hour, minute, second, sign, zone_hour, zone_minute = match.groups("0")
    utc_offset = timedelta(hours=int(zone_hour), minutes=int(zone_minute))
    if sign == "-":
        utc_offset = -utc_offset
    epoch = datetime(int(year), int(month), int(day), int(hour), int(minute), tzinfo=UTC) - utc_offset
    return np.round(epoch.timestamp() + float(second) + values * _SECONDS_PER_UNIT[unit], 3)
