"""Reader for ODIM HDF5 composites and Cartesian images."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import h5py
import numpy as np
from pyproj import Proj

from sectorcast.domain.radar import Codes, Grid, RadarFrame
from sectorcast.readers.radar.hdf5 import to_python_value
from sectorcast.readers.radar.scaling import RadarHints, RawValues, Scale, encode_reflectivity, encode_top_heights
from sectorcast.readers.radar.validation import check_frame_limits, check_georeferencing, check_no_file_references
from sectorcast.utils.errors import InputError

# In order of preference.
_UNITS_BY_QUANTITY = {"DBZH": "dBZ", "DBZV": "dBZ", "TH": "dBZ", "TV": "dBZ", "RATE": "mm/h", "ACRR": "mm"}
_MAX_ECHO_TOP_KM = 100


class _Layer(NamedTuple):
    data: h5py.Dataset
    # The merged attributes of the ODIM `what` groups that apply to `data`.
    what: dict[str, Any]


def is_odim(file: h5py.File) -> bool:
    return "what" in file and "where" in file


def read_odim(file: h5py.File, hints: RadarHints) -> list[RadarFrame]:
    """Return one frame per time. Layers with the same time, such as several altitudes, are merged by maximum."""
    root_what = _read_attributes(file, "what")
    if root_what.get("object") not in ("COMP", "IMAGE"):
        raise InputError(f"the ODIM object is {root_what.get('object')!s:.20}, expected a composite (COMP) or an IMAGE")
    all_layers = list(_iterate_layers(file))
    layers = _select_preferred_quantity(all_layers)
    check_frame_limits(len(layers), layers[0].data.shape)
    where = _read_attributes(file, "where") | _read_attributes(layers[0].data.parent.parent, "where")
    grid = _build_grid(where, layers[0].data.shape)
    file_times_s = [_parse_time_s(layer.what, "end") for layer in layers]
    if len(set(file_times_s)) == 1:
        # A file with a single time uses its nominal time, not the end of the scan.
        file_times_s = [_parse_time_s(root_what, "")] * len(layers)
    codes_by_time: dict[float, Codes] = {}
    for layer, file_time_s in zip(layers, file_times_s, strict=True):
        codes = encode_reflectivity(_read_raw_values(layer, grid), _build_scale(layer.what), hints)
        time_s = hints.resolve_time_s(file_time_s)
        if time_s in codes_by_time:
            # Adding 1 overflows NO_COVERAGE (255) to 0, so that any observed value wins.
            codes = np.maximum(codes + 1, codes_by_time[time_s] + 1) - 1
        codes_by_time[time_s] = codes
    top_layer = next(filter(_is_echo_top_layer, all_layers), None)
    top_codes = _read_echo_tops(top_layer, grid) if top_layer and len(codes_by_time) == 1 else None
    issued_s = hints.resolve_issued_s()
    return [RadarFrame(time_s, grid, codes, top_codes, issued_s) for time_s, codes in codes_by_time.items()]


def _iterate_layers(file: h5py.File) -> Iterator[_Layer]:
    """Yield every /datasetN/dataM layer. An attribute at a lower level overrides the same one at a higher level."""
    for dataset in (file[name] for name in file if re.fullmatch(r"dataset\d+", name)):
        for group in (dataset[name] for name in dataset if re.fullmatch(r"data\d+", name)):
            what = _read_attributes(file, "what") | _read_attributes(dataset, "what") | _read_attributes(group, "what")
            yield _Layer(group["data"], what)


def _select_preferred_quantity(layers: list[_Layer]) -> list[_Layer]:
    for quantity in _UNITS_BY_QUANTITY:
        if selected := [layer for layer in layers if layer.what.get("quantity") == quantity]:
            return selected
    quantities = sorted({str(layer.what.get("quantity")) for layer in layers})
    raise InputError(
        f"the ODIM file contains none of the quantities {', '.join(_UNITS_BY_QUANTITY)} (received {quantities!r:.200})"
    )


def _is_echo_top_layer(layer: _Layer) -> bool:
    return (layer.what.get("product"), layer.what.get("quantity")) == ("ETOP", "HGHT")


def _read_attributes(parent: h5py.Group, name: str) -> dict[str, Any]:
    return {key: to_python_value(value) for key, value in parent[name].attrs.items()} if name in parent else {}


def _parse_time_s(what: dict[str, Any], prefix: str) -> float | None:
    """Parse the attributes `<prefix>date` and `<prefix>time`, or return None if either is missing."""
    if prefix + "date" not in what or prefix + "time" not in what:
        return None
    text = f"{what[prefix + 'date']} {what[prefix + 'time']}"
    return datetime.strptime(text, "%Y%m%d %H%M%S").replace(tzinfo=UTC).timestamp()


def _build_scale(what: dict[str, Any]) -> Scale:
    start_s = _parse_time_s(what, "start")
    end_s = _parse_time_s(what, "end")
    return Scale(
        units=_UNITS_BY_QUANTITY[what["quantity"]],
        gain=what.get("gain"),
        offset=what.get("offset"),
        nodata=[what.get("nodata", np.nan)],
        undetect=what.get("undetect"),
        accumulation_s=end_s - start_s if start_s and end_s else None,
    )


def _build_grid(where: dict[str, Any], shape: tuple[int, int]) -> Grid:
    # A file without the upper-left corner is located by its lower-left one.
    corner = "LL" if "LL_lon" in where and "UL_lon" not in where else "UL"
    if missing := {"projdef", f"{corner}_lon", f"{corner}_lat", "xscale", "yscale"} - where.keys():
        raise InputError(f"the ODIM group /where is missing {', '.join(sorted(missing))}")
    check_no_file_references(where["projdef"])
    projection = Proj(where["projdef"])
    # ODIM corner coordinates are the outer corners of the corner pixels.
    west, corner_y = projection(where[f"{corner}_lon"], where[f"{corner}_lat"])
    if projection.crs.is_geographic:
        opposite = "UR" if corner == "LL" else "LR"
        south, north = sorted(where[f"{name}_lat"] for name in (corner, opposite))
        return Grid.from_bbox((where[f"{corner}_lon"], south, where[f"{opposite}_lon"], north), shape)
    crs_unit_m = projection.crs.axis_info[0].unit_conversion_factor
    cell_height = where["yscale"] / crs_unit_m
    north = corner_y + shape[0] * cell_height if corner == "LL" else corner_y
    grid = Grid(where["projdef"], west, north, where["xscale"] / crs_unit_m, cell_height, *shape)
    check_georeferencing(grid)
    return grid


def _read_raw_values(layer: _Layer, grid: Grid) -> RawValues:
    if layer.data.shape != grid.shape or layer.data.dtype.kind not in "iuf":
        raise InputError(
            f"every ODIM layer must be a numeric array of shape {grid.shape} "
            f"(received {layer.data.dtype!s:.40} of shape {layer.data.shape})"
        )
    return np.asarray(layer.data[()])


def _read_echo_tops(layer: _Layer, grid: Grid) -> Codes:
    raw = _read_raw_values(layer, grid)
    height = raw.astype(np.float32) * layer.what["gain"] + layer.what["offset"]
    height[raw == layer.what.get("undetect", np.nan)] = 0
    height[raw == layer.what.get("nodata", np.nan)] = np.nan
    # The layer declares no unit, but plausible heights in kilometres and in metres do not overlap.
    is_in_metres = (height > _MAX_ECHO_TOP_KM).any()
    return encode_top_heights(height if is_in_metres else height * 1000)
