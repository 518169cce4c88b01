"""Identification of a file by its first bytes, to select its reader or to name it in an error."""

import re
from enum import StrEnum

_SIGNATURE_BYTES = 4096
_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"


class FileKind(StrEnum):
    """Each value completes the sentence "the file is ..."."""

    GZIP = "a gzip archive"
    BZIP2 = "a bzip2 archive"
    XZ = "an xz archive"
    ZIP = "a zip archive or an Office document"
    SEVEN_ZIP = "a 7-Zip archive (extract it, or compress it as .gz or .zip)"
    RAR = "a RAR archive (extract it, or compress it as .gz or .zip)"
    TAR = "a tar archive (extract it, or compress it as .gz or .zip)"
    ZSTANDARD = "a Zstandard archive (extract it, or compress it as .gz or .zip)"
    LEGACY_OFFICE = "an Office 97 document or a password-protected workbook"
    PARQUET = "a Parquet table"
    ARROW = "an Arrow (Feather) table"
    SHAPEFILE = "a shapefile"
    GEOPACKAGE = "a GeoPackage"
    SQLITE = "an SQLite database"
    PDF = "a PDF document"
    IMAGE = "an image"
    RADAR = "an HDF5, NetCDF or GRIB file"
    RTF = "an RTF document"
    HTML = "an HTML page"
    KML = "a KML document"
    XML = "an XML document"
    GEOJSON = "a GeoJSON document"
    JSON = "a JSON document"


_TEXT_KINDS = (FileKind.HTML, FileKind.KML, FileKind.XML, FileKind.GEOJSON, FileKind.JSON)
# The first match wins.
_SIGNATURES = {
    FileKind.GZIP: rb"\x1f\x8b",
    FileKind.BZIP2: rb"BZh[1-9]1AY&SY",
    FileKind.XZ: rb"\xfd7zXZ\0",
    FileKind.ZIP: rb"PK(?:\x03\x04|\x05\x06)",
    FileKind.SEVEN_ZIP: rb"7z\xbc\xaf",
    FileKind.RAR: rb"Rar!\x1a",
    FileKind.TAR: rb".{257}ustar(?:\0|  \0)",
    FileKind.ZSTANDARD: rb"\x28\xb5\x2f\xfd",
    FileKind.LEGACY_OFFICE: rb"\xd0\xcf\x11\xe0",
    FileKind.PARQUET: rb"PAR1",
    FileKind.ARROW: rb"ARROW1\0",
    FileKind.SHAPEFILE: rb"\0\0\x27\x0a",
    FileKind.GEOPACKAGE: rb"SQLite format 3\0.{52}GP",
    FileKind.SQLITE: rb"SQLite format 3\0",
    FileKind.PDF: rb"%PDF-",
    FileKind.IMAGE: rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*",
    FileKind.RADAR: rb"\x89HDF|CDF[\x01\x02\x05]|GRIB...[\x01\x02]",
    FileKind.RTF: rb"\{\\rtf",
    FileKind.HTML: _TEXT_START + rb"(?i:<!doctype html|<html)",
    FileKind.KML: _TEXT_START + rb"(?=<).*<(?:\w+:)?kml\b",
    FileKind.XML: _TEXT_START + rb"<[?!A-Za-z]",
    FileKind.GEOJSON: _TEXT_START + rb'\{.*"Feature(?:Collection)?"',
    FileKind.JSON: _TEXT_START + rb'(?:\{\s*["}]|\[\s*[\[\]{])',
}


def identify_file_kind(content: bytes) -> FileKind | None:
    """Return None for content without a signature, such as CSV."""
    start = content[:_SIGNATURE_BYTES]
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def identify_binary_kind(content: bytes) -> FileKind | None:
    kind = identify_file_kind(content)
    return None if kind in _TEXT_KINDS else kind
