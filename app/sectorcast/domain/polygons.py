"""Conversion of GeoJSON geometries to planar polygons between 180°W and 180°E."""

from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError

# A ring that intersects itself is repaired if that changes its area by less than this fraction.
_MAX_REPAIRED_FRACTION = 1e-4
# The cost of a repair grows with the number of intersections, which can be quadratic.
_MAX_REPAIRED_VERTICES = 5000


def parse_footprint(geometry: Any, repairs: list[str] | None = None) -> shapely.MultiPolygon:
    """Return the area of a decoded GeoJSON Polygon or MultiPolygon, split at the antimeridian.

    The defect of each repaired ring is appended to `repairs`.
    """
    repairs = [] if repairs is None else repairs
    geometry_type = geometry.get("type") if isinstance(geometry, dict) else None
    if geometry_type not in ("Polygon", "MultiPolygon"):
        raise InputError(f"the geometry must be a Polygon or MultiPolygon, got {geometry_type!r:.40}")
    coordinates = geometry.get("coordinates")
    polygons = [coordinates] if geometry_type == "Polygon" else coordinates
    if not isinstance(polygons, list) or not polygons or not all(isinstance(p, list) and p for p in polygons):
        raise InputError(f"the geometry has no rings: its coordinates are {coordinates!r:.40}")
    parts = [_subtract_holes([_build_ring_polygon(_parse_ring(ring), repairs) for ring in rings]) for rings in polygons]
    if len(parts) == 1 and isinstance(parts[0], shapely.Polygon) and parts[0].area > 0:
        return shapely.MultiPolygon([parts[0]])
    footprint = _extract_polygons(shapely.union_all(parts))
    if footprint.is_empty:
        raise InputError("the geometry has no area")
    return footprint


def _subtract_holes(ring_polygons: list[shapely.Geometry]) -> shapely.Geometry:
    shell, *holes = ring_polygons
    if holes and not all(shapely.intersects(shell, holes)):
        raise InputError("a hole lies outside its exterior ring; use a MultiPolygon for separate areas")
    return shapely.difference(shell, shapely.union_all(holes)) if holes else shell


def _parse_ring(positions: Any) -> Floats:
    """Return [points + 1, 2]: longitude and latitude, with the first point repeated at the end."""
    try:
        ring = np.array([position[:2] for position in positions], float).reshape(len(positions), 2)
    except TypeError, ValueError, KeyError, OverflowError:
        raise InputError(f"a ring must be a list of [longitude, latitude] pairs, got {positions!r:.60}") from None
    if (distinct_count := len(set(map(tuple, ring.tolist())))) < 3:
        raise InputError(f"a ring has fewer than three distinct points (got {distinct_count})")
    is_in_range = (np.abs(ring) <= [360, 90]).all(axis=1)
    if not is_in_range.all():
        raise InputError(f"a position must be [longitude, latitude] in degrees, got {ring[~is_in_range][0].tolist()}")
    return np.vstack([ring, ring[:1]])


def _build_ring_polygon(ring: Floats, repairs: list[str]) -> shapely.Geometry:
    lon_steps = np.diff(ring[:, 0])
    # Most rings are valid and far from the antimeridian.
    if np.abs(ring[:, 0]).max() <= 180 and np.abs(lon_steps).max() <= 180 and (plain := shapely.Polygon(ring)).is_valid:
        return plain
    wrap_counts = np.where(np.abs(lon_steps) > 180, -np.round(lon_steps / 360), 0)
    # An edge from -180 to 180 is the side of a band around the globe, if that interpretation gives a valid ring.
    vertices = _unwrap_longitudes(ring, np.where(np.abs(lon_steps) == 360, 0, wrap_counts))
    if not (np.allclose(vertices[0], vertices[-1]) and shapely.Polygon(vertices).is_valid):
        vertices = _close_ring(_unwrap_longitudes(ring, wrap_counts))
    polygon = _repair_polygon(shapely.Polygon(vertices), repairs)
    west, _, east, _ = shapely.bounds(polygon)
    if west >= -180 and east <= 180:
        return polygon
    shifts = range(int((west + 180) // 360) * 360, int(east + 180) + 1, 360)
    world = shapely.box(-180, -90, 180, 90)
    return shapely.union_all(
        [_extract_polygons(shapely.intersection(translate(polygon, -shift), world)) for shift in shifts]
    )


def _repair_polygon(polygon: shapely.Polygon, repairs: list[str]) -> shapely.Geometry:
    if polygon.is_valid:
        return polygon
    defect = shapely.is_valid_reason(polygon)
    if shapely.get_num_coordinates(polygon) <= _MAX_REPAIRED_VERTICES:
        repaired = _extract_polygons(shapely.make_valid(polygon, method="structure", keep_collapsed=False))
        # The area of the invalid ring counts a reversed loop as negative, and a repeated loop twice.
        if abs(repaired.area - polygon.area) < _MAX_REPAIRED_FRACTION * repaired.area:
            repairs.append(defect)
            return repaired
    raise InputError(f"the outline is not a simple ring: {defect}")


def _unwrap_longitudes(ring: Floats, wrap_counts: Floats) -> Floats:
    """`wrap_counts` is, per edge, the multiple of 360° to add to all later longitudes."""
    return np.column_stack([ring[:, 0] + 360 * np.append(0, np.cumsum(wrap_counts)), ring[:, 1]])


def _close_ring(ring: Floats) -> Floats:
    """A ring that circles the globe once is closed through the nearer pole."""
    if np.allclose(ring[0], ring[-1]):
        return ring[:-1]
    pole_lat = np.copysign(90, ring[:, 1].mean())
    return np.vstack([ring, [ring[-1, 0], pole_lat], [ring[0, 0], pole_lat]])


def _extract_polygons(geometry: shapely.Geometry) -> shapely.MultiPolygon:
    parts = shapely.get_parts(geometry)
    return shapely.MultiPolygon([part for part in parts if isinstance(part, shapely.Polygon) and part.area > 0])
