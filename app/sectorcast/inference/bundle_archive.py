"""A bundle as a zip file. It is read in memory, so no member name is ever used as a file system path."""

import io
import zipfile
import zlib
from pathlib import Path

from sectorcast.inference.bundle import MANIFEST_FILE, list_bundle_files
from sectorcast.utils.errors import InputError, TooLargeError

MAX_BUNDLE_MB = 256
_CORRUPT_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, OverflowError)
# Only these methods stop decompressing at the requested size.
_BOUNDED_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def pack_bundle(directory: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in list_bundle_files(directory):
            archive.write(file, file.name)
    return buffer.getvalue()


def unpack_bundle(content: bytes) -> dict[str, bytes]:
    """Return the manifest and the ONNX files beside it, whether they are at the root of the zip or in a directory."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = _find_bundle_members(archive)
            _validate_members(members)
            return {name: archive.open(member).read(member.file_size) for name, member in members.items()}
    except _CORRUPT_ZIP_ERRORS:
        raise InputError("not a zip file, or a damaged one", "model") from None


def _find_bundle_members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    manifests = [name for name in archive.namelist() if name.rpartition("/")[2] == MANIFEST_FILE]
    if len(manifests) != 1:
        raise InputError(f"the zip file contains {len(manifests)} files named {MANIFEST_FILE}; expected 1", "model")
    prefix = manifests[0].removesuffix(MANIFEST_FILE)
    members = {
        member.filename.removeprefix(prefix): member
        for member in archive.infolist()
        if member.filename.startswith(prefix) and member.filename.endswith((".onnx", MANIFEST_FILE))
    }
    return {name: member for name, member in members.items() if "/" not in name}


def _validate_members(members: dict[str, zipfile.ZipInfo]) -> None:
    size_mb = sum(member.file_size for member in members.values()) / 2**20
    if size_mb > MAX_BUNDLE_MB:
        raise TooLargeError(f"the bundle is {size_mb:.1f} MB uncompressed; the limit is {MAX_BUNDLE_MB} MB", "model")
    for name, member in members.items():
        if member.compress_type not in _BOUNDED_COMPRESSION_METHODS:
            raise InputError(
                f"{name[:80]!r} uses zip compression method {member.compress_type}; it must be stored or deflated",
                "model",
            )
