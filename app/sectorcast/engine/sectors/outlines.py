"""Simplified sector outlines for map display, with label positions and adjacent sectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from sectorcast.domain.airspace import Airspace, Sector
from sectorcast.utils.arrays import Floats

# About 200 metres: below screen resolution, and enough to close the gaps between manually digitised sectors.
SIMPLIFY_TOLERANCE_DEG = 0.002
MAX_NEIGHBOUR_GAP_DEG = 3 * SIMPLIFY_TOLERANCE_DEG
# Only the nearest are listed, because overlapping sectors would otherwise make the lists quadratic in size.
MAX_NEIGHBOURS = 100


class Outline(NamedTuple):
    # Exterior and interior rings, each of shape [points, 2]: longitude and latitude.
    rings: Sequence[Floats]
    # The longitude and latitude of a point inside the sector.
    label: Floats
    # Infinite where unlimited.
    floor_fl: float
    ceiling_fl: float
    # Indices of the sectors that touch or overlap this one, horizontally or vertically.
    neighbours: list[int]


def compute_outlines(airspace: Airspace) -> list[Outline]:
    footprints = np.array([_merge_footprints(sector) for sector in airspace.sectors])
    footprints = shapely.simplify(footprints, SIMPLIFY_TOLERANCE_DEG)
    floor_fl = np.array([sector.floor_fl for sector in airspace.sectors])
    ceiling_fl = np.array([sector.ceiling_fl for sector in airspace.sectors])
    polygons, polygon_sector = shapely.get_parts(footprints, return_index=True)
    rings, ring_polygon = shapely.get_rings(polygons, return_index=True)
    ring_points = np.split(shapely.get_coordinates(rings).round(4), np.cumsum(shapely.get_num_coordinates(rings))[:-1])
    ring_offsets = np.searchsorted(polygon_sector[ring_polygon], np.arange(len(footprints) + 1))
    labels = shapely.get_coordinates(shapely.point_on_surface(footprints)).round(4)
    tree = shapely.STRtree(footprints)
    search_boxes = shapely.box(*(shapely.bounds(footprints) + np.array([-1, -1, 1, 1]) * MAX_NEIGHBOUR_GAP_DEG).T)

    def find_neighbours(index: int) -> list[int]:
        candidates = np.sort(tree.query(search_boxes[index]))
        is_level_adjacent = (floor_fl[candidates] <= ceiling_fl[index]) & (floor_fl[index] <= ceiling_fl[candidates])
        candidates = candidates[(candidates != index) & is_level_adjacent]
        squared_distance = np.square(labels[candidates] - labels[index]).sum(axis=1)
        candidates = candidates[squared_distance.argsort(kind="stable")[:MAX_NEIGHBOURS]]
        is_adjacent = shapely.dwithin(footprints[index], footprints[candidates], MAX_NEIGHBOUR_GAP_DEG)
        return sorted(candidates[is_adjacent].tolist())

    return [
        Outline(
            rings=ring_points[ring_offsets[index] : ring_offsets[index + 1]],
            label=labels[index],
            floor_fl=floor_fl[index],
            ceiling_fl=ceiling_fl[index],
            neighbours=find_neighbours(index),
        )
        for index in range(len(footprints))
    ]


def _merge_footprints(sector: Sector) -> shapely.Geometry:
    footprints = [prism.footprint for prism in sector.prisms]
    return footprints[0] if len(footprints) == 1 else shapely.union_all(footprints)
