"""Size limits and georeferencing checks for every radar format."""

import math
import re

from sectorcast.domain.radar import LON_LAT, Grid, check_shape
from sectorcast.utils.errors import InputError, TooLargeError
from sectorcast.utils.memory_cache import memoize

MAX_FRAMES = 150
MAX_PIXELS_PER_FILE = 200_000_000

_FILE_REFERENCE_PATTERN = re.compile(
    r"grids\s*=\s*(?!@null\b(?!,))|(file|model)\s*=|init\s*=(?!epsg:)|PARAMETERFILE|_GRIDS", re.IGNORECASE
)


def check_frame_limits(frame_count: int, shape: tuple[int, ...]) -> None:
    """Check `frame_count` frames of `shape` (rows, columns). Call this before decompressing any pixels."""
    check_shape(shape)
    pixel_count = frame_count * math.prod(shape)
    if frame_count > MAX_FRAMES or pixel_count > MAX_PIXELS_PER_FILE:
        raise TooLargeError(
            f"a file may contain at most {MAX_FRAMES} frames and {MAX_PIXELS_PER_FILE:,} pixels "
            f"(received {frame_count:,} frames and {pixel_count:,} pixels); split the file"
        )


def check_no_file_references(crs: str) -> None:
    """Reject a projection that refers to a file, because PROJ would open it."""
    if match := _FILE_REFERENCE_PATTERN.search(crs):
        raise InputError(
            f"the projection refers to another file ({match[0][:40]!r}); write it without grid or init files"
        )


@memoize(max_entries=64)
def check_georeferencing(grid: Grid) -> None:
    """Check that the centre of `grid` projects to a valid latitude and longitude."""
    from pyproj import Transformer

    check_no_file_references(grid.crs)
    centre_x = grid.west + grid.columns * grid.pixel_width / 2
    centre_y = grid.north - grid.rows * grid.pixel_height / 2
    lon, lat = Transformer.from_crs(grid.crs, LON_LAT, always_xy=True).transform(centre_x, centre_y)
    if not (abs(lat) <= 90 and abs(lon) <= 540):
        raise InputError(f"the grid is not on the Earth: its centre projects to lat={lat:g}, lon={lon:g}")
