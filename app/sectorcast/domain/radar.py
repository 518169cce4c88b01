"""A radar frame: reflectivity at one time, independent of the source format."""

import hashlib
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError, TooLargeError

Codes = NDArray[np.uint8]

LON_LAT = "EPSG:4326"
# At ten-minute intervals, this many frames are enough for the nowcast's motion estimate.
RECENT_FRAME_COUNT = 3
MAX_PIXELS = 40_000_000
MAX_SIDE_PIXELS = 16_000

# A pixel is a one-byte code in steps of 0.5 dBZ from -32 dBZ. The lowest and highest codes are reserved.
NO_ECHO = 0
NO_COVERAGE = 255
DBZ_STEP = 0.5
DBZ_OFFSET = -32.0
TOP_STEP_FL = 5.0

_MAGIC = b"SCRADAR1"


class Grid(msgspec.Struct, frozen=True, tag=True):
    """Row 0 is the northernmost. `west` and `north` (outer edges) and the pixel sizes are in the units of `crs`."""

    crs: str
    west: float
    north: float
    pixel_width: float
    pixel_height: float
    rows: int
    columns: int

    def __post_init__(self) -> None:
        check_shape((self.rows, self.columns))
        sizes_are_positive = self.pixel_width > 0 and self.pixel_height > 0
        if not (sizes_are_positive and math.isfinite(self.west + self.north + self.pixel_width + self.pixel_height)):
            raise InputError(
                f"the grid needs a finite corner and a positive pixel size, got corner ({self.west}, {self.north}) "
                f"and pixel size {self.pixel_width} by {self.pixel_height}"
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @classmethod
    def from_bbox(cls, bbox: Sequence[float], shape: tuple[int, ...]) -> Grid:
        """`bbox` is west, south, east, north in degrees. If east < west, it crosses the antimeridian."""
        west, south, east, north = map(float, bbox)
        width = east - west if east >= west else east - west + 360
        if not (-90 <= south < north <= 90 and -180 <= west <= 360 and 0 < width <= 360):
            raise InputError(
                f"expected [west, south, east, north] in degrees with a non-zero area, got {list(bbox)}", "bbox"
            )
        check_shape(shape)
        return cls(LON_LAT, west, north, width / shape[1], (north - south) / shape[0], *shape)


class SectorCells(msgspec.Struct, frozen=True, tag=True):
    """The layout of per-sector values, used in place of a `Grid`: one row with `counts[i]` pixels for `ids[i]`."""

    ids: tuple[str, ...]
    counts: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return 1, sum(self.counts)


class _SerializedFrame(msgspec.Struct):
    time_s: float
    issued_s: float | None
    grid: Grid | SectorCells
    pixels: bytes


@dataclass(frozen=True, eq=False)
class RadarFrame:
    """An observation at `time_s` or, with `issued_s`, a forecast valid then. The arrays must not be modified."""

    time_s: float
    grid: Grid | SectorCells
    reflectivity: Codes
    echo_tops: Codes | None = None
    issued_s: float | None = None

    def __post_init__(self) -> None:
        for layer in self._layers:
            if layer.shape != self.grid.shape or layer.dtype != np.uint8:
                raise InputError(
                    f"reflectivity and echo tops must be uint8 arrays of shape {self.grid.shape}, "
                    f"got {layer.dtype} of shape {layer.shape}"
                )
        if self.issued_s is not None and self.issued_s > self.time_s:
            raise InputError(f"{self.issued_s - self.time_s:g} s later than the frame's valid time", "issued_at")

    @classmethod
    def from_bbox(
        cls,
        time_s: float,
        bbox: Sequence[float],
        dbz: ArrayLike,
        echo_top_fl: ArrayLike | None = None,
        issued_s: float | None = None,
    ) -> RadarFrame:
        """`dbz` and `echo_top_fl` are [rows from the north, columns], NaN if unknown. -32 dBZ or less is no echo."""
        reflectivity = encode_dbz(dbz)
        tops = None if echo_top_fl is None else encode_tops(echo_top_fl)
        return cls(time_s, Grid.from_bbox(bbox, reflectivity.shape), reflectivity, tops, issued_s)

    @property
    def known_s(self) -> float:
        """The frame is available at any `as_of` later than this."""
        return self.time_s if self.issued_s is None else self.issued_s

    @property
    def dbz(self) -> Floats:
        """NaN without coverage, minus infinity without echo."""
        dbz_by_code = np.arange(256, dtype=np.float32) * DBZ_STEP + DBZ_OFFSET
        dbz_by_code[[NO_ECHO, NO_COVERAGE]] = -np.inf, np.nan
        return dbz_by_code[self.reflectivity]

    @cached_property
    def is_blank(self) -> bool:
        """True if no pixel has coverage, as during an outage."""
        return bool(self.reflectivity.min() == NO_COVERAGE)

    @cached_property
    def key(self) -> str:
        """A content digest of 32 hex digits."""
        digest = hashlib.sha256(self._encode_with_pixels(b""))
        for layer in self._layers:
            digest.update(np.ascontiguousarray(layer).data)
        return digest.hexdigest()[:32]

    def to_bytes(self) -> bytes:
        return _MAGIC + self._encode_with_pixels(zlib.compress(np.stack(self._layers).tobytes(), 1))

    @classmethod
    def from_bytes(cls, data: bytes) -> RadarFrame:
        if not data.startswith(_MAGIC):
            raise InputError(f"unsupported stored radar frame format {data[: len(_MAGIC)]!r}, expected {_MAGIC!r}")
        try:
            stored = msgspec.msgpack.decode(data[len(_MAGIC) :], type=_SerializedFrame)
            layers = np.frombuffer(zlib.decompress(stored.pixels), np.uint8).reshape(-1, *stored.grid.shape)
        except (msgspec.DecodeError, zlib.error, ValueError) as error:
            raise InputError(f"the stored radar frame is corrupt: {error}") from None
        return cls(stored.time_s, stored.grid, layers[0], layers[1] if len(layers) > 1 else None, stored.issued_s)

    @property
    def _layers(self) -> list[Codes]:
        return [self.reflectivity] if self.echo_tops is None else [self.reflectivity, self.echo_tops]

    def _encode_with_pixels(self, pixels: bytes) -> bytes:
        issued_s = None if self.issued_s is None else float(self.issued_s)
        return msgspec.msgpack.encode(_SerializedFrame(float(self.time_s), issued_s, self.grid, pixels))


def select_known_frames(frames: Iterable[RadarFrame], as_of_s: float) -> list[RadarFrame]:
    """Return the observations made and the forecasts issued before `as_of_s`."""
    return [frame for frame in frames if frame.known_s < as_of_s]


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or min(shape) < 1:
        raise InputError(f"a radar grid needs at least one row and one column, got the shape {tuple(shape)}")
    if max(shape) > MAX_SIDE_PIXELS or math.prod(shape) > MAX_PIXELS:
        raise TooLargeError(
            f"a radar grid has at most {MAX_PIXELS:,} pixels and {MAX_SIDE_PIXELS:,} per side, "
            f"got {shape[0]:,} by {shape[1]:,}"
        )


def encode_dbz(dbz: ArrayLike) -> Codes:
    return _quantize((np.asarray(dbz, np.float32) - DBZ_OFFSET) / DBZ_STEP)


def encode_tops(echo_top_fl: ArrayLike) -> Codes:
    return _quantize(np.asarray(echo_top_fl, np.float32) / TOP_STEP_FL)


def _quantize(steps: Floats) -> Codes:
    """NaN becomes `NO_COVERAGE`, because `fmin` ignores it."""
    return np.fmin(np.clip(np.rint(steps), NO_ECHO, NO_COVERAGE - 1), NO_COVERAGE).astype(np.uint8)
