"""Conversion of stored radar values to reflectivity and echo-top codes, for every format."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sectorcast.domain.radar import DBZ_OFFSET, DBZ_STEP, NO_COVERAGE, NO_ECHO, Codes, encode_tops
from sectorcast.domain.regulations import Time
from sectorcast.utils.arrays import Floats, jit_compile
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import HOUR_S, MAX_TIME_S, METRES_PER_FL, MINUTE_S

# The Marshall-Palmer relation: Z = 200 R^1.6, with R in mm/h.
_Z_R_FACTOR = 200.0
_Z_R_EXPONENT = 1.6
# A value outside this range is a fill value that the file did not declare.
_MIN_DBZ = -60.0
_MAX_DBZ = 95.0
# Scaling can leave a dry pixel a rounding error away from zero.
_DRY_TOLERANCE_MM_PER_HOUR = 1e-3
# Unit names are normalized to lowercase, without spaces, `.`, `*` and `^`.
_ACCUMULATION_UNITS = ("mm", "kgm-2")
_MM_PER_HOUR_BY_RATE_UNIT = {
    **dict.fromkeys(("mm/h", "mm/hr", "mmh-1", "mmhr-1"), 1.0),
    **dict.fromkeys(("kgm-2s-1", "mms-1", "mm/s"), 3600.0),
    **dict.fromkeys(("ms-1", "m/s"), 3.6e6),
}

RawValues = NDArray[Any]


class RadarHints(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Metadata that a radar file may lack. Each value overrides the one in the file."""

    time: Time | None = None
    issued_at: Time | None = None
    units: Literal["dBZ", "mm/h", "mm"] | None = None
    accumulation_min: Annotated[float, msgspec.Meta(gt=0)] | None = None
    gain: float | None = None
    offset: float | None = None
    nodata: float | None = None
    undetect: float | None = None

    def resolve_time_s(self, file_time_s: float | None) -> float:
        """Return `time` if set, else `file_time_s`, in Unix seconds."""
        if self.time:
            return self.time.timestamp()
        if file_time_s is None:
            raise InputError("the file has no observation time; specify time", "time")
        if not 0 <= file_time_s < MAX_TIME_S:
            raise InputError(f"the file's time (Unix time {file_time_s:g}) is out of range; specify time", "time")
        return file_time_s

    def resolve_issued_s(self, file_issued_s: float | None = None) -> float | None:
        """Return `issued_at` if set, else `file_issued_s`, in Unix seconds."""
        return self.issued_at.timestamp() if self.issued_at else file_issued_s


class Scale(NamedTuple):
    """A file's encoding, None where unspecified. A value in `units` is `raw * gain + offset`.

    `nodata` (no coverage) and `undetect` (no echo) are raw values.
    """

    units: str | None
    gain: float | None
    offset: float | None
    nodata: Sequence[float] = ()
    undetect: float | None = None
    accumulation_s: float | None = None


def encode_reflectivity(raw: RawValues, scale: Scale, hints: RadarHints) -> Codes:
    """Convert stored reflectivity or rain values to reflectivity codes of the same shape."""
    gain = scale.gain if hints.gain is None else hints.gain
    offset = scale.offset if hints.offset is None else hints.offset
    if gain is None or offset is None or not math.isfinite(gain + offset) or gain == 0:
        raise InputError(
            f"the scale is missing or invalid (gain={gain!r:.40}, offset={offset!r:.40}); specify gain and offset",
            "gain",
        )
    undetect = scale.undetect if hints.undetect is None else hints.undetect
    nodata = scale.nodata if hints.nodata is None else [hints.nodata]
    sentinels = np.array([undetect, *nodata], float)
    if raw.dtype.kind == "f":
        # A sentinel such as -9999.9 equals a stored value only at the stored precision.
        sentinels = sentinels.astype(raw.dtype).astype(float)
    # Numba supports neither float16 nor non-native byte order.
    dtype = np.float32 if raw.dtype.char == "e" else raw.dtype.newbyteorder("=")
    pixels = np.ascontiguousarray(raw, dtype).ravel()
    codes = _encode_pixels(pixels, float(gain), float(offset), sentinels, _compute_mm_per_hour_factor(scale, hints))
    return codes.reshape(raw.shape)


def encode_top_heights(height_m: Floats) -> Codes:
    return encode_tops(height_m / METRES_PER_FL)


def _compute_mm_per_hour_factor(scale: Scale, hints: RadarHints) -> float:
    """Return the factor from the file's units to mm/h, or 0 if the values are dBZ."""
    units = re.sub(r"[\s.*^]", "", hints.units or scale.units or "").lower()
    if units == "dbz":
        return 0.0
    if units in _MM_PER_HOUR_BY_RATE_UNIT:
        return _MM_PER_HOUR_BY_RATE_UNIT[units]
    if units not in _ACCUMULATION_UNITS:
        cause = (
            f"{scale.units[:40]!r} is not a unit of reflectivity or rain" if scale.units else "the file has no units"
        )
        raise InputError(f"{cause}; specify dBZ, mm/h or mm", "units")
    period_s = hints.accumulation_min * MINUTE_S if hints.accumulation_min else scale.accumulation_s
    if period_s is None or not period_s > 0:
        cause = "the file has no accumulation period" if period_s is None else f"the file's period is {period_s:g} s"
        raise InputError(f"{cause}; specify a positive accumulation_min", "accumulation_min")
    return HOUR_S / period_s


@jit_compile
def _encode_pixels(raw: RawValues, gain: float, offset: float, sentinels: Floats, mm_per_hour_factor: float) -> Codes:
    """`sentinels` holds the raw value for no echo, followed by the raw values for no coverage."""
    codes = np.full(len(raw), NO_COVERAGE, np.uint8)
    for pixel in range(len(raw)):
        is_nodata = False
        for index in range(1, len(sentinels)):
            is_nodata |= raw[pixel] == sentinels[index]
        if is_nodata:
            continue
        value = raw[pixel] * gain + offset
        mm_per_hour = value * mm_per_hour_factor
        if raw[pixel] == sentinels[0] or (mm_per_hour_factor > 0 and abs(mm_per_hour) < _DRY_TOLERANCE_MM_PER_HOUR):
            codes[pixel] = NO_ECHO
            continue
        dbz = 10 * (math.log10(_Z_R_FACTOR) + _Z_R_EXPONENT * np.log10(mm_per_hour)) if mm_per_hour_factor else value
        if _MIN_DBZ <= dbz <= _MAX_DBZ:
            codes[pixel] = max(np.rint((dbz - DBZ_OFFSET) / DBZ_STEP), NO_ECHO)
    return codes
