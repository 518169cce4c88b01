"""Conversion of filed levels to a piecewise-linear profile over distance."""

import math
from typing import NamedTuple

from sectorcast.engine.trajectory.vertical_profile import GRADIENT_FL_PER_NM


class LevelChange(NamedTuple):
    """A change to `fl` that starts `along_nm` from the origin. A cruise climb then continues to `upper_fl`."""

    along_nm: float
    fl: float
    upper_fl: float | None


class CruiseProfile(NamedTuple):
    """The vertices from the top of climb to the top of descent. The engine adds the climb and the descent."""

    along_nm: list[float]
    fl: list[float]


def build_cruise_profile(
    changes: list[LevelChange], length_nm: float, origin_fl: float | None, destination_fl: float | None
) -> CruiseProfile:
    """Fly `changes`, sorted by distance, at the standard gradient along a route of `length_nm`.

    `origin_fl` and `destination_fl` are the airport elevations, None for an unknown airport. Levels that the route is
    too short to reach are lowered.
    """
    profile = CruiseProfile([], [])
    if not changes:
        return profile
    ceiling_fl = math.inf
    if origin_fl is not None and destination_fl is not None:
        reachable_fl = (length_nm * GRADIENT_FL_PER_NM + origin_fl + destination_fl) / 2
        ceiling_fl = max(reachable_fl // 10 * 10, origin_fl, destination_fl)

    def compute_top_of_descent_nm(fl: float) -> float:
        return length_nm - (0 if destination_fl is None else max(fl - destination_fl, 0) / GRADIENT_FL_PER_NM)

    def add_vertex(along_nm: float, fl: float) -> None:
        if along_nm <= compute_top_of_descent_nm(fl) + 1e-6:
            profile.along_nm.append(along_nm)
            profile.fl.append(fl)

    start_nm = changes[0].along_nm if origin_fl is None else 0.0
    current_fl = changes[0].fl if origin_fl is None else origin_fl
    for change, end_nm in zip(changes, [*(change.along_nm for change in changes[1:]), length_nm], strict=True):
        target_fl = min(change.fl, ceiling_fl)
        if profile.fl or (target_fl < current_fl and start_nm > 0):
            add_vertex(start_nm, current_fl)
        level_off_nm = start_nm + abs(target_fl - current_fl) / GRADIENT_FL_PER_NM
        if level_off_nm > end_nm:
            current_fl += math.copysign((end_nm - start_nm) * GRADIENT_FL_PER_NM, target_fl - current_fl)
        else:
            current_fl = target_fl
            add_vertex(level_off_nm, current_fl)
            upper_fl = min(change.upper_fl or current_fl, ceiling_fl)
            cruise_end_nm = min(end_nm, compute_top_of_descent_nm(upper_fl))
            if level_off_nm < cruise_end_nm:
                current_fl = upper_fl
                add_vertex(cruise_end_nm, current_fl)
        start_nm = end_nm
    return profile
