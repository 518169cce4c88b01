"""The registry of radar readers. To add a format, write a module with a read function and list it here.

Functions are referenced as "module:function" in this package and imported on first use, because their libraries are
slow to load or optional.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from sectorcast.domain.radar import RadarFrame
from sectorcast.readers.radar.scaling import RadarHints
from sectorcast.utils.errors import InputError


@dataclass(frozen=True)
class Container:
    """A file type, identified by its first bytes. Several readers may share one, and it is opened only once."""

    signatures: tuple[bytes, ...]
    # A context manager from the file's bytes to the source that its readers take. None passes the bytes.
    open: str | None = None


@dataclass(frozen=True)
class RadarReader:
    # The format's name in error messages.
    name: str
    container: Container
    # (source, hints) -> list[RadarFrame]
    read: str
    # (source) -> bool. None accepts every file of this container.
    matches: str | None = None


_HDF5 = Container((b"\x89HDF\r\n\x1a\n",), open="hdf5:open_hdf5")

# The first reader that matches is used.
READERS = (
    RadarReader("ODIM HDF5", _HDF5, "odim:read_odim", matches="odim:is_odim"),
    RadarReader("CF NetCDF-4", _HDF5, "netcdf:read_netcdf4"),
    RadarReader("CF NetCDF-3", Container((b"CDF\x01", b"CDF\x02")), "netcdf:read_netcdf3"),
    RadarReader("GeoTIFF", Container((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")), "geotiff:read_geotiff"),
    RadarReader("MRMS GRIB2", Container((b"GRIB",)), "mrms:read_mrms"),
)


def dispatch_to_reader(data: bytes, hints: RadarHints) -> list[RadarFrame]:
    """Read the decompressed file `data` with the first reader that matches it."""
    if candidates := [reader for reader in READERS if data.startswith(reader.container.signatures)]:
        container = candidates[0].container
        with _import_function(container.open)(data) if container.open else nullcontext(data) as source:
            for reader in candidates:
                if reader.matches is None or _import_function(reader.matches)(source):
                    return _import_function(reader.read)(source, hints)
    names = ", ".join(reader.name for reader in READERS)
    raise InputError(f"not a radar file in a supported format ({names}); it begins with {data[:8]!r}")


def _import_function(reference: str) -> Callable[..., Any]:
    return resolve_name(f"{__package__}.{reference}")
