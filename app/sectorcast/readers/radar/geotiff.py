"""Reader for single-band GeoTIFF, with the time and scale in GDAL metadata."""

import re
import warnings
from datetime import UTC, datetime

import numpy as np

from sectorcast.domain.radar import Grid, RadarFrame, check_shape
from sectorcast.readers.radar.scaling import RadarHints, Scale, encode_reflectivity
from sectorcast.readers.radar.validation import check_georeferencing
from sectorcast.utils.errors import InputError, MissingExtraError
from sectorcast.utils.units import parse_time_s

try:
    import rasterio
except ImportError as error:
    raise MissingExtraError("reading GeoTIFF needs the radar extra. In the checkout: pip install '.[radar]'") from error

_DISABLE_SIDECAR_FILES = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
_METADATA_ITEM_PATTERN = re.compile(r'<Item name="([^"]{1,80})"([^<>]{0,200})>([^<]{0,200})<')


def read_geotiff(data: bytes, hints: RadarHints) -> list[RadarFrame]:
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.Env(**_DISABLE_SIDECAR_FILES),
        rasterio.MemoryFile(data) as memory_file,
        # An explicit driver prevents GDAL from trying formats that reference other files, such as VRT.
        memory_file.open(driver="GTiff") as dataset,
    ):
        check_shape(dataset.shape)
        check_shape(dataset.block_shapes[0])
        if dataset.count != 1 or "complex" in dataset.dtypes[0]:
            raise InputError(
                "the GeoTIFF must have one band of real values, not a colour image "
                f"(received {dataset.count} bands of {dataset.dtypes[0]})"
            )
        grid = _read_grid(dataset)
        tags = _read_tags(dataset)
        time_s = hints.resolve_time_s(None if hints.time else _parse_observation_time_s(tags))
        codes = encode_reflectivity(dataset.read(1), _read_scale(dataset, tags), hints)
        is_south_first = dataset.transform.e > 0
    if is_south_first:
        codes = np.ascontiguousarray(codes[::-1])
    return [RadarFrame(time_s, grid, codes, None, hints.resolve_issued_s())]


def _read_grid(dataset: rasterio.DatasetReader) -> Grid:
    # GDAL's transform starts at the outer corner, even if the file's tie point is a pixel centre.
    step_x, rotation_x, west, rotation_y, step_y, origin_y = dataset.transform[:6]
    if dataset.crs is None or dataset.transform.is_identity:
        raise InputError("the TIFF has no projection or no geotransform")
    if rotation_x or rotation_y:
        raise InputError(f"the GeoTIFF grid must not be rotated (rotation terms: {rotation_x:g}, {rotation_y:g})")
    north = max(origin_y, origin_y + step_y * dataset.height)
    grid = Grid(dataset.crs.to_wkt(), west, north, step_x, abs(step_y), *dataset.shape)
    check_georeferencing(grid)
    return grid


def _read_tags(dataset: rasterio.DatasetReader) -> dict[str, str]:
    """Return the dataset and band tags, with lowercase names."""
    tags = {name.lower(): value for name, value in (dataset.tags() | dataset.tags(1)).items()}
    # The Finnish Meteorological Institute nests its items as XML in one tag.
    for name, attributes, value in _METADATA_ITEM_PATTERN.findall(tags.get("gdal_metadata", "")):
        tags[name.lower()] = value
        if unit_match := re.search(r'unit="([^"]*)"', attributes):
            tags.setdefault("units", unit_match[1])
    return tags


def _parse_observation_time_s(tags: dict[str, str]) -> float | None:
    # The TIFF DateTime tag is ignored: it is the time of writing, and has no time zone.
    if "observation time" in tags:
        return datetime.strptime(tags["observation time"], "%Y%m%d%H%M").replace(tzinfo=UTC).timestamp()
    return parse_time_s(tags["time"], "time") if "time" in tags else None


def _read_scale(dataset: rasterio.DatasetReader, tags: dict[str, str]) -> Scale:
    tag_values = {name: float(tags[name]) for name in ("gain", "offset", "nodata", "undetect") if name in tags}
    gain = dataset.scales[0]
    offset = dataset.offsets[0]
    # GDAL reports 1 and 0 for a file without a scale. Integer data is nearly always scaled, so treat that as unknown.
    if (gain, offset) == (1, 0) and np.dtype(dataset.dtypes[0]).kind != "f":
        gain = offset = None
    return Scale(
        units=dataset.units[0] or tags.get("units"),
        gain=tag_values.get("gain", gain),
        offset=tag_values.get("offset", offset),
        nodata=[value for value in (dataset.nodata, tag_values.get("nodata")) if value is not None],
        undetect=tag_values.get("undetect"),
    )
