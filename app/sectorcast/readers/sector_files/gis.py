"""Reading of shapefiles, GeoPackages and KML with GDAL."""

import math
import re
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import shapely

from sectorcast.domain.airspace import MAX_PRISMS
from sectorcast.readers.common.compression import MemoryFile, to_text
from sectorcast.readers.common.file_kinds import FileKind, identify_file_kind
from sectorcast.readers.common.headers import format_header
from sectorcast.readers.sector_files.geojson import build_collection, build_feature, reproject_geometries
from sectorcast.utils.errors import ChoiceError, InputError, TooLargeError

KINDS = (FileKind.SHAPEFILE, FileKind.GEOPACKAGE, FileKind.KML)
_POLYGON_TYPES = ("Polygon", "MultiPolygon", "GeometryCollection", "Unknown")
# A comment longer than the start of a file that GDAL's drivers inspect.
_KML_PREAMBLE = f"<!-- <kml>{' ' * 2**16} -->"
# The fields that GDAL adds to every KML feature.
_KML_STYLE_FIELDS = ("description", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")
# A shapefile truncates field names to 10 characters, and GIS formats have no lists or objects.
_TRUNCATED_NAMES = {"capacity_p": "capacity_per_hour", "peak_occup": "peak_occupancy"}
_JSON_PROPERTIES = ("parts", "flows")


def read_gis_file(source: MemoryFile, files: Sequence[MemoryFile], layer: str | None, notes: list[str]) -> Any:
    """Return a FeatureCollection in WGS 84. `files` holds the other files of a shapefile."""
    from pyogrio.errors import DataLayerError, DataSourceError

    kind = identify_file_kind(source.content)
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = _write_dataset(source, files, Path(directory))
        try:
            features = [
                feature for name in _choose_layers(path, layer, kind) for feature in _read_layer(path, name, notes)
            ]
        except (DataSourceError, DataLayerError, shapely.errors.ShapelyError, UnicodeDecodeError) as error:
            cause = str(error).replace(str(path), source.name).replace(directory, "").partition(";")[0][:200]
            raise InputError(f"the file is {kind}, but is damaged or incomplete: {cause}") from None
    if len(features) > MAX_PRISMS:
        raise TooLargeError(f"more than {MAX_PRISMS} features")
    if kind == FileKind.KML:
        _normalize_placemarks([feature["properties"] for feature in features])
    return build_collection(features)


def _write_dataset(source: MemoryFile, files: Sequence[MemoryFile], directory: Path) -> Path:
    """GDAL picks a driver by content, and some of its text formats can refer to other files or to URLs.

    It is therefore only given files that start with a verified binary signature or with `_KML_PREAMBLE`.
    """
    match identify_file_kind(source.content):
        case FileKind.KML:
            path = directory / "sectors.kml"
            path.write_text(_KML_PREAMBLE + re.sub(r"^\s*<\?xml.*?\?>", "", to_text(source.content)), "utf-8")
        case FileKind.GEOPACKAGE:
            path = directory / "sectors.gpkg"
            path.write_bytes(source.content)
        case _:
            path = directory / "sectors.shp"
            contents = {file.suffix: file.content for file in files} | {".shp": source.content}
            if missing_suffixes := [suffix for suffix in (".shx", ".dbf") if suffix not in contents]:
                raise InputError(f"the shapefile needs its {' and '.join(missing_suffixes)}; pass all of its files")
            for suffix in contents.keys() & {".shp", ".shx", ".dbf", ".prj", ".cpg"}:
                path.with_suffix(suffix).write_bytes(contents[suffix])
    return path


def _choose_layers(path: Path, layer: str | None, kind: FileKind | None) -> list[str]:
    """The folders of a KML document are layers of one airspace. Those of a GeoPackage are unrelated."""
    from pyogrio import list_layers

    names = [name for name, geometry_type in list_layers(path) if str(geometry_type).startswith(_POLYGON_TYPES)]
    if not names:
        raise InputError(f"the file is {kind} without polygons")
    if layer is not None and layer in names:
        return [layer]
    if layer is not None or (len(names) > 1 and kind != FileKind.KML):
        problem = "the file has several layers" if layer is None else f"no layer of polygons is named {layer[:40]!r}"
        raise ChoiceError(f"{problem}; select one of {format_header(names)} with --layer", "layer", names)
    return names


def _read_layer(path: Path, layer: str, notes: list[str]) -> list[dict[str, Any]]:
    from pyogrio.raw import read

    metadata, _, wkb, columns = read(
        path, layer=layer, force_2d=True, datetime_as_string=True, max_features=MAX_PRISMS + 1
    )
    geometries = shapely.from_wkb(wkb, on_invalid="fix")
    if metadata["crs"]:
        geometries = reproject_geometries(geometries, metadata["crs"], notes)
    names = [_TRUNCATED_NAMES.get(name.lower(), name) for name in metadata["fields"]]
    values = [column.tolist() for column in columns]
    features = []
    for index, geometry in enumerate(geometries):
        raw_properties = {name: _convert_value(name, column[index]) for name, column in zip(names, values, strict=True)}
        properties = {name: value for name, value in raw_properties.items() if value is not None}
        polygons = [part for part in shapely.get_parts(geometry) if isinstance(part, shapely.Polygon)]
        if polygons or "parts" in properties:
            features.append(build_feature(properties, shapely.MultiPolygon(polygons) if polygons else None))
    if skipped_count := len(geometries) - len(features):
        notes.append(f"{skipped_count} feature(s) of the layer {layer} are not polygons, and are left out")
    return features


def _convert_value(name: str, value: Any) -> Any:
    """Return a JSON value. GDAL returns an integer field with nulls as floats with NaN."""
    if isinstance(value, float):
        return (int(value) if value.is_integer() else value) if math.isfinite(value) else None
    if name in _JSON_PROPERTIES and isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return msgspec.json.decode(value)
        except msgspec.DecodeError:
            return value
    if hasattr(value, "tolist"):
        return value.tolist()
    return None if value == "" or isinstance(value, bytes) else value


def _normalize_placemarks(all_properties: list[dict[str, Any]]) -> None:
    """Use the placemarks' names as ids, since their XML ids are usually generated."""
    has_names = all("Name" in properties for properties in all_properties)
    for properties in all_properties:
        for name in _KML_STYLE_FIELDS:
            properties.pop(name, None)
        if has_names:
            properties["id"] = properties.pop("Name")
