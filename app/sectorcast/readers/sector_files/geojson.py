"""Reprojection of GeoJSON, and the choice of its id property. `parse_airspace` reports malformed input."""

import re
from typing import Any

import msgspec
import numpy as np
import shapely
from shapely.geometry import shape

from sectorcast.readers.common.headers import format_header
from sectorcast.utils.errors import ChoiceError, InputError

# EPSG:3035, urn:ogc:def:crs:EPSG::3035 or http://www.opengis.net/def/crs/EPSG/0/3035.
_CRS_NAME_PATTERN = re.compile(r"(EPSG|ESRI)[:/](?:[\d.]*[:/])?(\d+)$", re.IGNORECASE)
_WGS84 = "EPSG:4326"


def build_collection(features: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "FeatureCollection", "features": features}


def build_feature(properties: dict[str, Any], geometry: shapely.Geometry | None = None) -> dict[str, Any]:
    decoded = None if geometry is None else msgspec.json.decode(shapely.to_geojson(geometry))
    return {"type": "Feature", "properties": properties, "geometry": decoded}


def reproject_geometries(geometries: Any, crs: str, notes: list[str]) -> Any:
    """Convert a sequence of Shapely geometries from `crs` (a code or WKT) to longitude and latitude in WGS 84."""
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    if crs == _WGS84:
        return geometries
    try:
        transformer = Transformer.from_crs(crs, _WGS84, always_xy=True)
    except ProjError:
        raise InputError(f"the coordinate reference system {crs!r:.80} cannot be converted to WGS 84") from None
    notes.append(f"the coordinates were converted from {CRS(crs).name}")
    return shapely.transform(geometries, lambda points: np.column_stack(transformer.transform(*points.T)))


def reproject_collection(collection: Any, notes: list[str]) -> Any:
    """Apply the `crs` member that GeoJSON had before RFC 7946, and that GIS programs still write."""
    features = _get_features(collection)
    match collection:
        case {"crs": {"properties": {"name": str(name)}}} if features and (code := _CRS_NAME_PATTERN.search(name)):
            crs = f"{code[1].upper()}:{code[2]}"
        case _:
            return collection
    if crs == _WGS84:
        return collection
    try:
        geometries = [shape(feature["geometry"]) if feature.get("geometry") else None for feature in features]
    except (shapely.errors.ShapelyError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"a geometry is malformed: {error!s:.100}", "features") from None
    return build_collection(
        [
            feature | build_feature(_get_properties(feature), geometry)
            for feature, geometry in zip(features, reproject_geometries(geometries, crs, notes), strict=True)
        ]
    )


def list_property_names(collection: Any) -> list[str]:
    return list(dict.fromkeys(name for feature in _get_features(collection) for name in _get_properties(feature)))


def assign_ids(collection: Any, id_property: str | None, notes: list[str]) -> Any:
    """Replace each feature's `id` property with its `id_property`, if that is given."""
    features = _get_features(collection)
    names = list_property_names(collection)
    if id_property is None:
        _check_default_ids(features, names, notes)
        return collection
    if id_property.lower() not in map(str.lower, names):
        problem = f"no feature has the property {id_property[:40]!r}; the properties are {format_header(names)}"
        raise ChoiceError(problem, "id_property", names)
    converted = []
    for feature in features:
        properties = _get_properties(feature)
        others = {name: value for name, value in properties.items() if name.lower() not in ("id", id_property.lower())}
        converted.append(feature | {"id": None, "properties": others | {"id": _get_value(feature, id_property)}})
    return build_collection(converted)


def _check_default_ids(features: list[dict[str, Any]], names: list[str], notes: list[str]) -> None:
    ids = [sector_id for feature in features if (sector_id := _get_default_id(feature)) is not None]
    text_names = [name for name in names if name.lower() != "id" and isinstance(_get_value(features[0], name), str)]
    if names and not ids:
        problem = f"no feature has the property `id`; select one of {format_header(names)} with --id-property"
        raise ChoiceError(problem, "id_property", names)
    if text_names and all(str(sector_id).isdecimal() for sector_id in ids):
        notes.append(f"the ids are numbers, such as {ids[0]}; --id-property selects one of {format_header(text_names)}")


def _get_default_id(feature: dict[str, Any]) -> Any:
    sector_id = _get_value(feature, "id")
    return feature.get("id") if sector_id is None else sector_id


def _get_features(collection: Any) -> list[dict[str, Any]]:
    features = collection.get("features") if isinstance(collection, dict) else None
    return features if isinstance(features, list) and all(isinstance(item, dict) for item in features) else []


def _get_properties(feature: dict[str, Any]) -> dict[str, Any]:
    properties = feature.get("properties")
    return properties if isinstance(properties, dict) else {}


def _get_value(feature: dict[str, Any], name: str) -> Any:
    return next((value for key, value in _get_properties(feature).items() if key.lower() == name.lower()), None)
