"""Reader for MRMS GRIB2: a longitude-latitude grid with PNG packing.

ecCodes is not used because it aborts the process on a truncated image.
"""

import struct
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import cv2
import numpy as np

from sectorcast.domain.radar import LON_LAT, Codes, Grid, RadarFrame
from sectorcast.readers.radar.scaling import RadarHints, RawValues, Scale, encode_reflectivity, encode_top_heights
from sectorcast.readers.radar.validation import check_frame_limits, check_georeferencing
from sectorcast.utils.errors import InputError

# GRIB2 section numbers.
_IDENTIFICATION = 1
_GRID_DEFINITION = 3
_PRODUCT_DEFINITION = 4
_DATA_REPRESENTATION = 5
_BITMAP = 6
_DATA = 7

_END_MARKER = b"7777"
_MRMS_DISCIPLINE = 209
_PNG_TEMPLATE = 41
_NO_BITMAP = 255
_SCAN_MODE_OFFSET = 71
_SCAN_SOUTH_TO_NORTH = 64
_PNG_PREFIX = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
# Products are (category, number): ReflectivityAtLowestAltitude, SeamlessHSR, MergedReflectivityQCComposite, PrecipRate.
_UNITS_BY_PRODUCT = {(3, 57): "dBZ", (8, 8): "dBZ", (10, 0): "dBZ", (6, 1): "mm/h"}
_ECHO_TOP_18_PRODUCT = (3, 44)
_NO_ECHO_DBZ = -99
_NO_ECHO_TOP_KM = -1


class _Message(NamedTuple):
    product: tuple[int, int]
    time_s: float
    grid: Grid
    sections: dict[int, bytes]


def read_mrms(data: bytes, hints: RadarHints) -> list[RadarFrame]:
    """Return a frame per message. An EchoTop_18 message adds its echo tops to the frame of the same time and grid."""
    messages = []
    for sections in _split_messages(data):
        messages.append(_parse_message(sections))
        check_frame_limits(len(messages), max((message.grid.shape for message in messages), key=np.prod))
    top_messages = {
        (message.time_s, message.grid): message for message in messages if message.product == _ECHO_TOP_18_PRODUCT
    }
    frames = []
    for message in messages:
        if message.product == _ECHO_TOP_18_PRODUCT:
            continue
        codes = _read_reflectivity(message, hints)
        top_message = top_messages.get((message.time_s, message.grid))
        top_codes = _read_echo_tops(top_message) if top_message else None
        time_s = hints.resolve_time_s(message.time_s)
        frames.append(RadarFrame(time_s, message.grid, codes, top_codes, hints.resolve_issued_s()))
    if not frames:
        raise InputError("the file contains only echo tops; concatenate it with the reflectivity file of the same time")
    return frames


def _split_messages(data: bytes) -> Iterator[dict[int, bytes]]:
    """Yield the sections of each message, by section number."""
    offset = 0
    while offset < len(data):
        signature, discipline, edition, length = struct.unpack_from(">4s2xBBQ", data, offset)
        if (signature, edition, discipline) != (b"GRIB", 2, _MRMS_DISCIPLINE):
            raise InputError(
                f"only MRMS products are supported (GRIB edition 2, discipline {_MRMS_DISCIPLINE}); "
                f"received {signature!r}, edition {edition}, discipline {discipline}"
            )
        end = offset + length - len(_END_MARKER)
        if length < 20 or not data.startswith(_END_MARKER, min(end, len(data))):
            raise InputError(f"the GRIB2 file is truncated: the message at byte {offset} has no end marker")
        sections: dict[int, bytes] = {}
        offset += 16
        while offset < end:
            size, section_number = struct.unpack_from(">IB", data, offset)
            if not 5 <= size <= end - offset or section_number in sections:
                raise InputError(
                    "the GRIB2 message is damaged, or contains more than one field "
                    f"(section {section_number} at byte {offset}, size {size})"
                )
            sections[section_number] = data[offset : offset + size]
            offset += size
        yield sections
        offset += len(_END_MARKER)


def _parse_message(sections: dict[int, bytes]) -> _Message:
    year, month, day, hour, minute, second = struct.unpack_from(">H5B", sections[_IDENTIFICATION], 12)
    time = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    product = (sections[_PRODUCT_DEFINITION][9], sections[_PRODUCT_DEFINITION][10])
    return _Message(product, time.timestamp(), _parse_grid(sections[_GRID_DEFINITION]), sections)


def _parse_grid(section: bytes) -> Grid:
    template = int.from_bytes(section[12:14])
    scan_mode = section[_SCAN_MODE_OFFSET]
    if template != 0 or scan_mode not in (0, _SCAN_SOUTH_TO_NORTH):
        raise InputError(
            "the GRIB2 grid must be a longitude-latitude grid with rows from west to east "
            f"(received template {template}, scan mode {scan_mode})"
        )
    column_count, row_count, basic_angle, subdivisions = struct.unpack_from(">4I", section, 30)
    unit_deg = basic_angle / subdivisions if basic_angle not in (0, 2**32 - 1) else 1e-6
    first_lat, first_lon, last_lat, pixel_width, pixel_height = (
        _parse_sign_magnitude(section[offset : offset + 4]) * unit_deg for offset in (46, 50, 55, 63, 67)
    )
    west = (first_lon - pixel_width / 2 + 180) % 360 - 180
    north = max(first_lat, last_lat) + pixel_height / 2
    grid = Grid(LON_LAT, west, north, pixel_width, pixel_height, row_count, column_count)
    check_georeferencing(grid)
    return grid


def _unpack_values(message: _Message) -> tuple[RawValues, float, float]:
    """Return the raw values with the northernmost row first, their gain and their offset."""
    packing = message.sections[_DATA_REPRESENTATION]
    png = message.sections[_DATA][5:]
    template = int.from_bytes(packing[9:11])
    bit_depth = packing[19]
    bitmap_indicator = message.sections[_BITMAP][5]
    if template != _PNG_TEMPLATE or bit_depth not in (0, 8, 16) or bitmap_indicator != _NO_BITMAP:
        raise InputError(
            f"the GRIB2 values must be packed as PNG (template {_PNG_TEMPLATE}) of 8 or 16 bits, without a bitmap "
            f"(received template {template}, {bit_depth} bits, bitmap indicator {bitmap_indicator})"
        )
    decimal_scale = 10.0 ** -_parse_sign_magnitude(packing[17:19])
    gain = 2.0 ** _parse_sign_magnitude(packing[15:17]) * decimal_scale
    offset = struct.unpack_from(">f", packing, 11)[0] * decimal_scale
    if bit_depth == 0:
        return np.zeros(message.grid.shape, np.uint8), gain, offset
    # The PNG declares its own size. It must equal the grid's, or it could bypass the size limit.
    expected_header = _PNG_PREFIX + struct.pack(">IIBB", message.grid.columns, message.grid.rows, bit_depth, 0)
    raw = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED) if png.startswith(expected_header) else None
    if raw is None:
        raise InputError(f"the image in the GRIB2 message is damaged, or its shape is not {message.grid.shape}")
    if message.sections[_GRID_DEFINITION][_SCAN_MODE_OFFSET] == _SCAN_SOUTH_TO_NORTH:
        raw = raw[::-1]
    return raw, gain, offset


def _read_reflectivity(message: _Message, hints: RadarHints) -> Codes:
    units = hints.units or _UNITS_BY_PRODUCT.get(message.product)
    if units is None:
        raise InputError(
            f"MRMS product {message.product} is not a known reflectivity or rain product; specify units", "units"
        )
    raw, gain, offset = _unpack_values(message)
    # The other fill values (-999 dBZ, negative rain) are out of range, so they become NO_COVERAGE.
    undetect = round((_NO_ECHO_DBZ - offset) / gain) if units == "dBZ" else None
    return encode_reflectivity(raw, Scale(units, gain, offset, undetect=undetect), hints)


def _read_echo_tops(message: _Message) -> Codes:
    raw, gain, offset = _unpack_values(message)
    height_km = np.arange(2**16) * gain + offset
    lookup_table = encode_top_heights(np.where(height_km < _NO_ECHO_TOP_KM - 0.5, np.nan, height_km * 1000))
    return lookup_table[raw]


def _parse_sign_magnitude(octets: bytes) -> int:
    """Parse a GRIB signed integer, which has a sign bit instead of two's complement."""
    value = int.from_bytes(octets)
    sign_bit = 1 << (8 * len(octets) - 1)
    return sign_bit - value if value & sign_bit else value
