"""Reading of radar files in any format that `registry.READERS` lists."""

import gzip
import io
import struct
import zlib

from sectorcast.domain.radar import RadarFrame
from sectorcast.readers.radar.registry import dispatch_to_reader
from sectorcast.readers.radar.scaling import RadarHints
from sectorcast.utils.errors import InputError, TooLargeError

MAX_FILE_MB = 256
_MAX_FILE_BYTES = MAX_FILE_MB * 2**20
_GZIP_SIGNATURE = b"\x1f\x8b"
_NO_HINTS = RadarHints()
# The exceptions that HDF5, GDAL, PROJ, scipy, struct and zlib raise for malformed input.
_DECODING_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    struct.error,
    zlib.error,
)


def read_radar(data: bytes, hints: RadarHints = _NO_HINTS) -> list[RadarFrame]:
    """Return the frames of a radar file, optionally gzipped, in time order. `hints` override the file's metadata."""
    try:
        if data.startswith(_GZIP_SIGNATURE):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise TooLargeError(f"the radar file is larger than {MAX_FILE_MB} MB after decompression")
        frames = dispatch_to_reader(data, hints)
    except _DECODING_ERRORS as error:
        raise InputError(f"the radar file is damaged or incomplete ({type(error).__name__}: {error!s:.160})") from error
    if not frames:
        raise InputError("the radar file contains no frames")
    return sorted(frames, key=lambda frame: frame.time_s)
