"""Generates sector maps for any traffic: small sectors where it is dense, large ones where it is sparse."""

from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from sectorcast.engine.trajectory.geodesy import (
    compute_longitude_difference_deg,
    interpolate_great_circle,
    to_lat_lon,
    to_unit_vectors,
)
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError

GeoJson = dict[str, Any]

SAMPLES_PER_SECTOR = 60
# Each iteration of Lloyd's algorithm makes the cells more regular. Real sectors are irregular, so few are used.
LLOYD_ITERATIONS = 5


def points_between(lat0: Floats, lon0: Floats, lat1: Floats, lon1: Floats, seed: int = 0) -> tuple[Floats, Floats]:
    """Sample 20,000 latitudes and longitudes along great circles, given each flight's airport positions in degrees."""
    rng = np.random.default_rng(seed)
    flight = rng.integers(len(lat0), size=20_000)
    return interpolate_great_circle(lat0[flight], lon0[flight], lat1[flight], lon1[flight], rng.random(len(flight)))


def random_sector_map(
    lat: Floats, lon: Floats, count: int, layered: bool = True, seed: int = 0, margin_deg: float = 1.0
) -> GeoJson:
    """Return `count` sectors, without capacities, that tile the convex hull of the positions plus `margin_deg`.

    `lat` and `lon`, in degrees, may be track points, airports or the result of `points_between`. NaN positions are
    ignored. A `layered` map has up to three vertical layers.
    """
    is_finite = np.isfinite(lat + lon)
    if count < 1 or not is_finite.any():
        raise InputError(
            "a sector map needs at least one sector and one position; "
            f"received count={count} and {is_finite.sum()} finite positions"
        )
    rng = np.random.default_rng(seed)
    centre_lat, centre_lon = to_lat_lon(to_unit_vectors(lat[is_finite], lon[is_finite]).mean(axis=0))
    scale = np.array([max(np.cos(np.radians(centre_lat)), 0.1), 1])
    points = np.column_stack([compute_longitude_difference_deg(centre_lon, lon[is_finite]), lat[is_finite]]) * scale
    hull = shapely.LineString(np.vstack([points, points[:1]])).convex_hull.buffer(margin_deg, quad_segs=2)
    # An edge that spans 180° or more would be interpreted as crossing the antimeridian.
    outline = shapely.segmentize(hull.intersection(shapely.box(-179 * scale[0], -89, 179 * scale[0], 89)), 5)

    boundaries_fl = [int(rng.choice([195, 245, 265, 285])), int(rng.choice([325, 345, 355]))]
    boundaries_fl = boundaries_fl[: min(count - 1, 2)] if layered else []
    levels_fl = [0, *boundaries_fl, 660]
    features = []
    for layer, sector_indices in enumerate(np.array_split(np.arange(count), len(boundaries_fl) + 1)):
        level_band = {"floor_fl": levels_fl[layer], "ceiling_fl": levels_fl[layer + 1]} if boundaries_fl else {}
        id_prefix = "LMU"[layer] if boundaries_fl else "S"
        for number, cell in enumerate(_build_voronoi_cells(points, outline, len(sector_indices), rng), 1):
            ring = (shapely.get_coordinates(cell.exterior) / scale + [centre_lon, 0]).round(5)
            features.append(
                {
                    "type": "Feature",
                    "properties": {"id": f"{id_prefix}{number:02}", **level_band},
                    "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
                }
            )
    return {"type": "FeatureCollection", "features": features}


def _build_voronoi_cells(
    points: Floats, outline: BaseGeometry, count: int, rng: np.random.Generator
) -> list[shapely.Polygon]:
    """Return the Voronoi cells of `count` k-means centres, clipped to `outline` and ordered from west to east."""
    sample = points[rng.integers(len(points), size=SAMPLES_PER_SECTOR * count)]
    # Jitter allows more sectors than there are distinct points.
    jittered = sample + rng.normal(0, 0.25 * np.sqrt(outline.area / count), sample.shape)
    is_inside = shapely.contains_xy(outline, jittered[:, 0], jittered[:, 1])
    sample = np.where(is_inside[:, None], jittered, sample + rng.normal(0, 1e-3, sample.shape))
    centres = sample[:count]
    for _ in range(LLOYD_ITERATIONS):
        nearest = KDTree(centres).query(sample)[1]
        totals = np.column_stack([np.bincount(nearest, axis, count) for axis in sample.T])
        centres = (totals + centres) / (np.bincount(nearest, minlength=count)[:, None] + 1)
    sites = shapely.multipoints(centres[np.argsort(centres[:, 0])])
    cells = shapely.get_parts(shapely.voronoi_polygons(sites, extend_to=outline, ordered=True))
    return list(shapely.intersection(cells if count > 1 else [outline], outline))
