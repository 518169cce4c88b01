"""Spatial weight matrices and Moran's I.

Every matrix has a zero diagonal and rows that sum to 1. `points` are planar, with shape (rows, 2), or the result of
`to_cartesian_nm`, with shape (rows, 3).
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, KDTree

from sectorcast.engine.trajectory.geodesy import to_unit_vectors
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.units import EARTH_RADIUS_NM

NEAREST_NEIGHBOUR_COUNT = 6
# Keeps the distance-band matrix sparse when a dense cluster lies among scattered points.
MAX_NEIGHBOURS_IN_BAND = 24


def to_cartesian_nm(lat: Floats, lon: Floats) -> Floats:
    """Return Earth-centred coordinates, in which neither the poles nor the antimeridian distort distances."""
    return EARTH_RADIUS_NM * to_unit_vectors(lat, lon)


def build_nearest_weights(points: Floats) -> sparse.csr_array:
    distance, neighbours = _find_nearest_neighbours(points, NEAREST_NEIGHBOUR_COUNT)
    return _build_row_standardized_matrix(neighbours, np.ones_like(distance))


def build_distance_weights(points: Floats) -> sparse.csr_array:
    """Weight by inverse distance within a band that gives 75% of the points `NEAREST_NEIGHBOUR_COUNT` neighbours.

    A point's nearest neighbour is always included.
    """
    distance, neighbours = _find_nearest_neighbours(points, MAX_NEIGHBOURS_IN_BAND)
    band = np.quantile(distance[:, :NEAREST_NEIGHBOUR_COUNT].max(axis=1), 0.75)
    is_in_band = distance <= np.maximum(band, distance[:, :1])
    # The offset prevents an infinite weight between two rows at the same location.
    inverse_distance = 1 / (distance + (0.05 * band or 1))
    return _build_row_standardized_matrix(neighbours, np.where(is_in_band, inverse_distance, 0.0))


def build_contiguity_weights(points: Floats) -> sparse.csr_array:
    """Connect the points whose Voronoi cells touch, which are those adjacent in the Delaunay triangulation."""
    planar_points = _project_stereographic(points) if points.shape[1] == 3 else points - points.mean(axis=0)
    # Qhull's joggle option (QJ) allows duplicate and collinear points.
    offsets, neighbours = Delaunay(planar_points, qhull_options="QJ Qbb").vertex_neighbor_vertices
    counts = np.diff(offsets)
    return sparse.csr_array((np.repeat(1 / counts, counts), neighbours, offsets), shape=(len(points),) * 2)


WEIGHT_BUILDERS: dict[str, Callable[[Floats], sparse.csr_array]] = {
    "nearest": build_nearest_weights,
    "distance": build_distance_weights,
    "contiguity": build_contiguity_weights,
}


def compute_morans_i(values: Floats, weights: sparse.csr_array) -> float:
    """Return the spatial autocorrelation: near 0 without a pattern, and near 1 if neighbours have similar values."""
    centred = values - values.mean()
    return float(centred @ (weights @ centred) / (centred @ centred or 1))


def _project_stereographic(points: Floats) -> Floats:
    """Project about the centroid. The projection preserves circles, and so the spherical Delaunay triangulation."""
    normal, *plane_axes = np.linalg.svd(points.mean(axis=0, keepdims=True))[2]
    height = points @ normal
    denominator = EARTH_RADIUS_NM * (1 + 1e-9) + height * np.sign(height.sum() or 1)
    return points @ np.transpose(plane_axes) / denominator[:, None]


def _find_nearest_neighbours(points: Floats, count: int) -> tuple[Floats, Ints]:
    """Return the distances and indices of the `count` nearest other points."""
    count = min(count, len(points) - 1)
    distance, indices = KDTree(points).query(points, count + 1)
    # Among duplicate points, a point may appear at any position of its own result, or not at all.
    order = np.argsort(indices == np.arange(len(points))[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(distance, order, 1), np.take_along_axis(indices, order, 1)


def _build_row_standardized_matrix(neighbours: Ints, weights: Floats) -> sparse.csr_array:
    rows, ranks = np.nonzero(weights)
    normalized = weights / weights.sum(axis=1, keepdims=True)
    return sparse.csr_array((normalized[rows, ranks], (rows, neighbours[rows, ranks])), shape=(len(neighbours),) * 2)
