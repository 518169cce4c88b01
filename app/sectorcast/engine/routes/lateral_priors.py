"""Routes for an airport pair without history: the great circle, and arcs to either side of it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.flights import ROUTE_POINT, nest_points
from sectorcast.engine.trajectory.geodesy import (
    compute_distance_nm,
    interpolate_great_circle,
    to_lat_lon,
    to_unit_vectors,
)
from sectorcast.engine.trajectory.priors import DISTANCE_KNOTS_NM
from sectorcast.utils.arrays import Ints
from sectorcast.utils.units import EARTH_RADIUS_NM

GREAT_CIRCLE = "great-circle"
# Arcs between nearer airports would all cross the same sectors.
MIN_DISTANCE_NM = 60.0
# By id suffix: the offset to the left in standard deviations, and the probability. Together they quantize a normal
# distribution with the least squared error.
_ARCS = {"left": (0.765, 0.244), "right": (-0.765, 0.244), "far-left": (1.724, 0.107), "far-right": (-1.724, 0.107)}
GREAT_CIRCLE_SHARE = 1 - sum(share for _, share in _ARCS.values())
_STATION_FRACTIONS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


def build_prior_arcs(adep: Ints, ades: Ints, lateral_spread_nm: Sequence[float]) -> pl.DataFrame:
    """Return `index` (into the airport indices `adep` and `ades`), `id`, `prior_share` and the en-route `route`.

    `lateral_spread_nm` is the field of `TrajectoryPriors`.
    """
    airports = get_airports()
    ends = np.array([airports.lat[adep], airports.lon[adep], airports.lat[ades], airports.lon[ades]])
    direct_nm = compute_distance_nm(*ends)
    index = np.flatnonzero(direct_nm >= MIN_DISTANCE_NM)
    lat0, lon0, lat1, lon1 = ends[:, index, None]
    # These arrays have shape [pairs, stations, 3].
    centre = to_unit_vectors(*interpolate_great_circle(lat0, lon0, lat1, lon1, _STATION_FRACTIONS))
    left = np.cross(to_unit_vectors(lat0, lon0), to_unit_vectors(lat1, lon1))
    left /= np.maximum(np.linalg.norm(left, axis=-1, keepdims=True), 1e-12)
    knot_nm = direct_nm[index, None] * _STATION_FRACTIONS * (1 - _STATION_FRACTIONS)
    deviation = np.interp(knot_nm, DISTANCE_KNOTS_NM, lateral_spread_nm)[..., None] / EARTH_RADIUS_NM * left
    point_counts = np.full(len(index), len(_STATION_FRACTIONS))
    tables = []
    for suffix, (score, share) in _ARCS.items():
        lat, lon = to_lat_lon(centre + score * deviation)
        points = pl.DataFrame({"lat": lat.ravel().round(4), "lon": lon.ravel().round(4)})
        arcs = pl.DataFrame({"index": index, "route": nest_points(points, point_counts, ROUTE_POINT)})
        tables.append(arcs.with_columns(id=pl.lit(f"{GREAT_CIRCLE}/{suffix}"), prior_share=share))
    return pl.concat(tables)
