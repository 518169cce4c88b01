"""Route cluster ids that stay stable across refits."""

import numpy as np
import polars as pl

from sectorcast.utils.arrays import Floats

OFFSET_STEP_NM = 10
# A route keeps its id if it moves at most this many cluster radii between two fits.
MAX_SHIFT_RADII = 2


def assign_route_ids(
    routes: pl.DataFrame, shapes_nm: Floats, old_routes: pl.DataFrame, old_shapes_nm: Floats
) -> pl.Series:
    """Return an id per row of `routes` (`pair`, `radius_nm`). The shapes are [routes, stations].

    A route inherits the id of one of `old_routes` (`pair`, `id`) if each is the other's nearest. A new id encodes the
    mean lateral offset from the great circle, as in `KIAH-KBOS-L120`, so that similar data gives the same ids.
    """
    routes = routes.select("pair", "radius_nm").with_row_index("new")
    candidates = routes.join(old_routes.select("pair", "id").with_row_index("old"), on="pair")
    differences_nm = shapes_nm[candidates["new"].to_numpy()] - old_shapes_nm[candidates["old"].to_numpy()]
    candidates = candidates.with_columns(shift_nm=np.sqrt((differences_nm**2).mean(axis=1)))
    matches = candidates.sort("shift_nm", "new", "old").filter(
        pl.col("new").is_first_distinct(),
        pl.col("old").is_first_distinct(),
        pl.col("shift_nm") <= MAX_SHIFT_RADII * pl.col("radius_nm"),
    )
    id_by_row = dict(matches.select("new", "id").iter_rows())
    used_ids = set(old_routes["id"])
    mean_offset_nm = shapes_nm.mean(axis=1)
    pairs = routes["pair"].to_list()
    for row in np.argsort(mean_offset_nm, kind="stable").tolist():
        if row not in id_by_row:
            offset_nm = round(mean_offset_nm[row] / OFFSET_STEP_NM) * OFFSET_STEP_NM
            id_by_row[row] = _generate_unique_id(pairs[row], offset_nm, used_ids)
            used_ids.add(id_by_row[row])
    return pl.Series("id", [id_by_row[row] for row in range(len(routes))], pl.String)


def _generate_unique_id(pair: str, left_offset_nm: int, used_ids: set[str]) -> str:
    side = "L" if left_offset_nm > 0 else "R" if left_offset_nm < 0 else "C"
    route_id = prefix = f"{pair}-{side}{abs(left_offset_nm)}"
    suffix = 1
    while route_id in used_ids:
        suffix += 1
        route_id = f"{prefix}.{suffix}"
    return route_id
