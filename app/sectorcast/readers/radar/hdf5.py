"""Validated opening of untrusted HDF5 files, the container of both ODIM and NetCDF-4."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from sectorcast.domain.radar import MAX_PIXELS
from sectorcast.utils.errors import InputError, TooLargeError

# Deflate, shuffle, Fletcher-32, szip, n-bit, scale-offset and LZF. Any other filter makes HDF5 search for a plug-in.
_BUILT_IN_FILTER_IDS = {1, 2, 3, 4, 5, 6, 32000}
_GLOBAL_HEAP_SIGNATURE = b"GCOL\x01"
# The size of both a global heap's header and an object's header.
_HEAP_HEADER_BYTES = 16


@contextmanager
def open_hdf5(data: bytes) -> Iterator[h5py.File]:
    """Open `data`, rejecting files that would make HDF5 hang, load a plug-in or read another file."""
    _check_global_heaps(data)
    with h5py.File(io.BytesIO(data), "r") as file:
        links: list[tuple[str, object]] = []
        file.visititems_links(lambda name, link: links.append((name, link)))
        for name, link in links:
            if isinstance(link, h5py.ExternalLink):
                raise InputError(f"{name!r:.80} links to another file; provide a self-contained file")
        for name, link in links:
            if isinstance(link, h5py.HardLink) and isinstance(dataset := file[name], h5py.Dataset):
                _check_storage(dataset)
        yield file


def to_python_value(attribute: Any) -> Any:
    """Convert an HDF5 or NetCDF attribute to a string, a number or a list."""
    array = np.asarray(attribute)
    value = array.item() if array.size == 1 else array.tolist()
    return value.decode(errors="replace").strip("\0 ") if isinstance(value, bytes) else value


def _check_global_heaps(data: bytes) -> None:
    """Reject invalid object lengths: HDF5 loops forever on a global heap with a zero-length object."""
    offset = 0
    while (heap_start := data.find(_GLOBAL_HEAP_SIGNATURE, offset)) >= 0:
        offset = heap_start + _HEAP_HEADER_BYTES
        heap_end = heap_start + int.from_bytes(data[heap_start + 8 : offset], "little")
        while offset + _HEAP_HEADER_BYTES <= heap_end <= len(data):
            object_index, size = struct.unpack_from("<H6xQ", data, offset)
            padded_size = (size + 7) // 8 * 8
            # Object 0 is the free space, whose size includes its header.
            length = _HEAP_HEADER_BYTES + padded_size if object_index else size
            if not 0 < length <= heap_end - offset:
                raise InputError(f"the HDF5 file is damaged: the heap object at byte {offset} has length {length}")
            offset += length


def _check_storage(dataset: h5py.Dataset) -> None:
    if dataset.is_virtual or dataset.external:
        raise InputError(f"dataset {dataset.name!r:.80} is stored in another file; provide a self-contained file")
    properties = dataset.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        filter_id = properties.get_filter(index)[0]
        if filter_id not in _BUILT_IN_FILTER_IDS:
            raise InputError(f"the file is compressed with an HDF5 plug-in (filter {filter_id}); write it with deflate")
    chunk_bytes = math.prod(dataset.chunks or ()) * dataset.dtype.itemsize
    max_chunk_bytes = 8 * MAX_PIXELS
    if chunk_bytes > max_chunk_bytes:
        raise TooLargeError(f"an HDF5 chunk decompresses to {chunk_bytes:,} bytes; the limit is {max_chunk_bytes:,}")
