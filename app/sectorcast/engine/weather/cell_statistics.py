"""Reflectivity statistics of a radar frame per raster cell. A cell of all zeros has no radar coverage."""

from typing import NamedTuple

import numpy as np

from sectorcast.domain.radar import NO_COVERAGE, Codes, RadarFrame, encode_dbz
from sectorcast.engine.weather.raster import PixelMap
from sectorcast.utils.arrays import Ints, jit_compile

# The thresholds of the light, storm and severe layers.
THRESHOLDS_DBZ = (20, 35, 45)
# The byte value that represents a fraction of 1.
FRACTION_SCALE = 255
# The last axis of `ReflectivityStatistics.fractions`.
KNOWN_LAYER, LIGHT_LAYER, STORM_LAYER, SEVERE_LAYER = range(4)
# The last axis of `ReflectivityStatistics.maxima`.
REFLECTIVITY_LAYER, ECHO_TOP_LAYER = range(2)

_LIGHT_CODE, _STORM_CODE, _SEVERE_CODE = encode_dbz(THRESHOLDS_DBZ).tolist()


class ReflectivityStatistics(NamedTuple):
    """Byte arrays of shape [..., rows, columns, layers]."""

    # The fraction of the cell that has coverage, then the fraction that reaches each of `THRESHOLDS_DBZ`.
    fractions: Codes
    # The maximum reflectivity code, and the maximum echo top code plus one (0 if unknown).
    maxima: Codes

    @classmethod
    def create_unknown(cls, *shape: int) -> ReflectivityStatistics:
        return cls(np.zeros((*shape, 4), np.uint8), np.zeros((*shape, 2), np.uint8))

    def get_time_step(self, index: int) -> ReflectivityStatistics:
        """Return a writable view."""
        return ReflectivityStatistics(self.fractions[index], self.maxima[index])

    def blend(self, other: ReflectivityStatistics) -> None:
        """Copy in the cells where `other` has more coverage, or equal coverage and higher reflectivity."""
        _merge_cells(*self._view_as_words(), *other._view_as_words(), False)

    def overwrite(self, other: ReflectivityStatistics) -> None:
        """Copy in the cells where `other` has any coverage."""
        _merge_cells(*self._view_as_words(), *other._view_as_words(), True)

    def _view_as_words(self) -> tuple[Ints, Ints]:
        return self.fractions.reshape(-1).view("<u4"), self.maxima.reshape(-1).view("<u2")


def aggregate_frame(frame: RadarFrame, pixel_map: PixelMap, shape: tuple[int, int]) -> ReflectivityStatistics:
    """Aggregate the pixels of `frame` onto a raster of `shape` (rows, columns)."""
    statistics = ReflectivityStatistics.create_unknown(*shape)
    fractions, maxima = statistics.fractions.reshape(-1, 4), statistics.maxima.reshape(-1, 2)
    _aggregate_reflectivity(frame.reflectivity, *pixel_map, fractions, maxima)
    if frame.echo_tops is not None:
        _aggregate_echo_tops(frame.echo_tops, *pixel_map, maxima)
    return statistics


def build_identity_pixel_map(pixel_count: int) -> PixelMap:
    """Map each pixel of a one-row frame to its own cell."""
    return PixelMap(
        offsets=np.arange(pixel_count + 1),
        first_row=np.zeros(pixel_count, np.uint32),
        first_column=np.arange(pixel_count, dtype=np.uint32),
        block_shape=np.ones(2, int),
    )


@jit_compile
def _aggregate_reflectivity(
    codes: Codes, offsets: Ints, rows: Ints, columns: Ints, block_shape: Ints, fractions: Codes, maxima: Codes
) -> None:
    # Unsigned indices avoid numba's check for negative indices, which costs as much as the counting itself.
    unsigned = np.uint64
    block_height, block_width = unsigned(block_shape[0]), unsigned(block_shape[1])
    row_count, column_count = unsigned(len(codes)), unsigned(codes.shape[1])
    for cell in range(len(fractions)):
        pixel_count = known_count = light_count = storm_count = severe_count = 0
        max_code = 0
        for block in range(unsigned(offsets[cell]), unsigned(offsets[cell + 1])):
            for row in range(unsigned(rows[block]), min(unsigned(rows[block]) + block_height, row_count)):
                column = unsigned(columns[block])
                stop_column = min(column + block_width, column_count)
                while column < stop_column:
                    code = int(codes[row, column])
                    column += unsigned(1)
                    pixel_count += 1
                    if code != NO_COVERAGE:
                        known_count += 1
                        light_count += code >= _LIGHT_CODE
                        storm_count += code >= _STORM_CODE
                        severe_count += code >= _SEVERE_CODE
                        max_code = max(max_code, code)
        if known_count:
            pixel_weight = FRACTION_SCALE / pixel_count
            fractions[cell, KNOWN_LAYER] = known_count * pixel_weight + 0.5
            fractions[cell, LIGHT_LAYER] = light_count * pixel_weight + 0.5
            fractions[cell, STORM_LAYER] = storm_count * pixel_weight + 0.5
            fractions[cell, SEVERE_LAYER] = severe_count * pixel_weight + 0.5
            maxima[cell, REFLECTIVITY_LAYER] = max_code


@jit_compile
def _aggregate_echo_tops(
    codes: Codes, offsets: Ints, rows: Ints, columns: Ints, block_shape: Ints, maxima: Codes
) -> None:
    for cell in range(len(maxima)):
        max_code = 0
        for block in range(offsets[cell], offsets[cell + 1]):
            for row in range(np.int64(rows[block]), min(rows[block] + block_shape[0], len(codes))):
                for column in range(np.int64(columns[block]), min(columns[block] + block_shape[1], codes.shape[1])):
                    # Adding one modulo 256 maps `NO_COVERAGE` to 0.
                    max_code = max(max_code, (int(codes[row, column]) + 1) % (NO_COVERAGE + 1))
        maxima[cell, ECHO_TOP_LAYER] = max_code


@jit_compile
def _merge_cells(fractions: Ints, maxima: Ints, new_fractions: Ints, new_maxima: Ints, overwrite: bool) -> None:
    """Branch-free, so that it vectorises. Each array has one word per cell, whose low byte is the first layer."""
    for cell in range(len(fractions)):
        old_fraction, old_maximum = fractions[cell], maxima[cell]
        new_fraction, new_maximum = new_fractions[cell], new_maxima[cell]
        old_rank = (old_fraction & 255) << 8 | old_maximum & 255
        new_rank = (new_fraction & 255) << 8 | new_maximum & 255
        use_new = (new_rank > 255) & (overwrite | (new_rank > old_rank))
        fractions[cell] = new_fraction if use_new else old_fraction
        maxima[cell] = new_maximum if use_new else old_maximum
