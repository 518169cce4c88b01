"""Resolution of filed points to positions: disambiguation of fixes that share a name, and airway expansion."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from sectorcast.domain.navdata import Navdata, Position
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.readers.field15.parser import FiledPoint, FixOffset
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import EARTH_RADIUS_NM

# A fix is rejected if the way through it, between the airports or between its neighbours, is longer than this factor
# times the direct distance plus the allowance: it only shares its name with the intended fix, which the navdata lacks.
_MAX_DETOUR_FACTOR = 1.5
_DETOUR_ALLOWANCE_NM = 1000
_MAX_CANDIDATES_PER_POINT = 64


def resolve_points(
    filed_points: list[FiledPoint], origin: Position | None, destination: Position | None, navdata: Navdata
) -> tuple[list[FiledPoint], list[str]]:
    """Return the points with their positions and the airway fixes between them, and the warnings.

    A point that cannot be resolved stays in the list with `position` None.
    """
    warnings: list[str] = []
    outbound_airways = [point.airway for point in filed_points[1:]] + [None]
    all_candidates = [
        _list_candidates(point, airway, navdata) for point, airway in zip(filed_points, outbound_airways, strict=False)
    ]
    candidates = _reject_detours(all_candidates, origin, destination) if origin and destination else all_candidates
    # Filed coordinates have no namesakes, so they are never rejected.
    candidates = [
        [point.position] if point.position else accepted
        for point, accepted in zip(filed_points, candidates, strict=True)
    ]
    positions = _choose_positions(candidates, origin, destination)
    while (index := _find_worst_detour(filed_points, positions, origin, destination)) is not None:
        positions[index] = None
    points: list[FiledPoint] = []
    for point, known, position in zip(filed_points, all_candidates, positions, strict=True):
        if position is None:
            warnings.append(f"point {point.name} is {'far off the way' if known else 'unknown'}, and is left out")
        resolved = replace(point, position=position)
        if point.airway:
            airway_points = _expand_airway(point.airway, points[-1], resolved, navdata) if points else None
            if point.airway not in navdata.airways:
                warnings.append(f"airway {point.airway} is unknown, and is flown direct")
            elif airway_points is None:
                entry_name = points[-1].name if points else "the airport"
                warnings.append(
                    f"airway {point.airway} does not join {entry_name} to {point.name}, and is flown direct"
                )
            points += airway_points or []
        points.append(resolved)
    return points, warnings


def _list_candidates(point: FiledPoint, outbound_airway: str | None, navdata: Navdata) -> list[Position]:
    """Return the possible positions of `point`. Fixes on its inbound or outbound airway exclude all others."""
    if point.position:
        return [point.position]
    if point.offset:
        return [_apply_offset(position, point.offset) for position in navdata.fixes.get(point.offset.fix_name, ())]
    positions = navdata.fixes.get(point.name, ())
    if len(positions) < 2:
        return list(positions)
    airways = (navdata.airways.get(airway or "", ()) for airway in (point.airway, outbound_airway))
    return [position for fixes in airways for name, position in fixes if name == point.name] or list(positions)


def _apply_offset(start: Position, offset: FixOffset) -> Position:
    lat = np.radians(start[0])
    bearing = np.radians(offset.bearing_deg)
    angle = offset.distance_nm / EARTH_RADIUS_NM
    sin_end_lat = np.clip(np.sin(lat) * np.cos(angle) + np.cos(lat) * np.sin(angle) * np.cos(bearing), -1, 1)
    delta_lon = np.arctan2(np.sin(bearing) * np.sin(angle) * np.cos(lat), np.cos(angle) - np.sin(lat) * sin_end_lat)
    return float(np.degrees(np.arcsin(sin_end_lat))), float((start[1] + np.degrees(delta_lon) + 180) % 360 - 180)


def _compute_distance_matrix_nm(starts: list[Position], ends: list[Position]) -> Floats:
    rows = np.array(starts)[:, None]
    columns = np.array(ends)[None]
    return compute_distance_nm(rows[..., 0], rows[..., 1], columns[..., 0], columns[..., 1])


def _reject_detours(candidates: list[list[Position]], origin: Position, destination: Position) -> list[list[Position]]:
    flattened = [position for positions in candidates for position in positions]
    direct_nm, *lengths_nm = _compute_distance_matrix_nm([origin, destination], [origin, *flattened]).sum(0).tolist()
    is_accepted = (length_nm <= _MAX_DETOUR_FACTOR * direct_nm + _DETOUR_ALLOWANCE_NM for length_nm in lengths_nm)
    return [[position for position in positions if next(is_accepted)] for positions in candidates]


def _find_worst_detour(
    points: list[FiledPoint], positions: list[Position | None], origin: Position | None, destination: Position | None
) -> int | None:
    """Return the index of the named fix that most exceeds the allowed detour between its neighbours, if any does."""
    path = {index: position for index, position in enumerate([origin, *positions, destination], -1) if position}
    indices = list(path)[1:-1]
    if not indices:
        return None
    lat, lon = np.array(list(path.values())).T
    legs_nm = compute_distance_nm(lat[:-1], lon[:-1], lat[1:], lon[1:])
    direct_nm = compute_distance_nm(lat[:-2], lon[:-2], lat[2:], lon[2:])
    excess_nm = legs_nm[:-1] + legs_nm[1:] - _MAX_DETOUR_FACTOR * direct_nm - _DETOUR_ALLOWANCE_NM
    excess_nm[[points[index].position is not None for index in indices]] = 0
    return indices[excess_nm.argmax()] if excess_nm.max() > 0 else None


def _choose_positions(
    candidates: list[list[Position]], origin: Position | None, destination: Position | None
) -> list[Position | None]:
    """Choose one candidate per point so that the route is shortest. A point without candidates gets None."""
    stages = [positions[:_MAX_CANDIDATES_PER_POINT] for positions in candidates if positions]
    if origin:
        stages.insert(0, [origin])
    if destination:
        stages.append([destination])
    path = _find_shortest_path(stages)
    chosen = iter(path[1:] if origin else path)
    return [next(chosen) if positions else None for positions in candidates]


def _find_shortest_path(stages: list[list[Position]]) -> list[Position]:
    """Return the shortest path through one position of each stage (Viterbi algorithm)."""
    if all(len(stage) == 1 for stage in stages):
        return [stage[0] for stage in stages]
    best_lengths_nm = np.zeros(len(stages[0]))
    backpointers = []
    for previous, current in pairwise(stages):
        lengths_nm = best_lengths_nm[:, None] + _compute_distance_matrix_nm(previous, current)
        backpointers.append(lengths_nm.argmin(0))
        best_lengths_nm = lengths_nm.min(0)
    indices = [int(best_lengths_nm.argmin())]
    for predecessors in reversed(backpointers):
        indices.append(int(predecessors[indices[-1]]))
    return [stage[index] for stage, index in zip(stages, reversed(indices), strict=True)]


def _expand_airway(
    airway: str, entry_point: FiledPoint, exit_point: FiledPoint, navdata: Navdata
) -> list[FiledPoint] | None:
    """Return the fixes strictly between the two points, or None unless both are on `airway`."""
    fixes = navdata.airways.get(airway, ())
    try:
        start, end = (fixes.index((point.name, point.position)) for point in (entry_point, exit_point))
    except ValueError:
        return None
    intermediate = fixes[start + 1 : end] if start <= end else fixes[end + 1 : start][::-1]
    return [FiledPoint(name, airway, position) for name, position in intermediate]
