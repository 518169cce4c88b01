"""Choosing sector configurations: a minimum-cost cover of the airspace's elementary volumes."""

import numpy as np
import shapely
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from sectorcast.domain.airspace import MAX_LEVEL_FL, Airspace
from sectorcast.utils.arrays import Bools, Floats

# The search for one cover stops after this many nodes, which unlike a time limit gives the same result every time.
MAX_NODE_COUNT = 200
# Moves a prism's inner point off the border between two parts, on which the centre of their union often lies.
_POINT_OFFSET_DEG = (1.3e-6, 0.7e-6)


def find_elementary_volumes(airspace: Airspace) -> csr_array:
    """Return [sectors, volumes]: 1 where the sector contains the volume.

    Each distinct prism stands for one volume by a point inside it, so a sector that is drawn as one polygon contains
    the volumes of its parts just as one that lists them does.
    """
    sector = np.array([index for index, item in enumerate(airspace.sectors) for _ in item.prisms])
    prisms = [prism for item in airspace.sectors for prism in item.prisms]
    footprints = [prism.footprint for prism in prisms]
    floor_fl, ceiling_fl = np.array([(prism.floor_fl, prism.ceiling_fl) for prism in prisms]).T
    level_fl = (floor_fl.clip(0) + ceiling_fl.clip(max=MAX_LEVEL_FL + 1)) / 2
    positions = shapely.get_coordinates(shapely.point_on_surface(footprints)) + _POINT_OFFSET_DEG
    points = np.unique(np.column_stack([positions, level_fl]), axis=0)
    prism, volume = shapely.STRtree(np.asarray(shapely.points(points[:, :2]))).query(footprints, "contains")
    is_inside = (floor_fl[prism] <= points[volume, 2]) & (points[volume, 2] < ceiling_fl[prism])
    shape = len(airspace.sectors), len(points)
    return csr_array((np.ones(is_inside.sum()), (sector[prism[is_inside]], volume[is_inside])), shape).sign()


def choose_cover(coverage: csr_array, cost: Floats) -> Bools:
    """Mark the cheapest rows of `coverage` [options, volumes] that together cover all that any row covers.

    They overlap only if every such cover does.
    """
    is_required = coverage.sum(axis=0) > 0
    for max_count in (1, np.inf):
        solution = milp(
            cost,
            integrality=np.ones(len(cost)),
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(coverage.T, is_required, max_count),
            options={"mip_rel_gap": 0, "node_limit": MAX_NODE_COUNT},
        ).x
        if solution is not None:
            break
    return solution > 0.5
