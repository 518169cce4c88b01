"""Expansion of ICAO field 15 text to route points, using the user's fixes and airways."""

import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.flight_validation import FIELD_RANGES
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata, Position
from sectorcast.domain.packed_routes import RoutePoint, build_route_column, pack_route
from sectorcast.engine.trajectory.geodesy import compute_distance_nm, interpolate_great_circle
from sectorcast.engine.trajectory.trajectories import TERMINAL_ALLOWANCE_S
from sectorcast.readers.field15.fix_resolution import resolve_points
from sectorcast.readers.field15.levels import CruiseProfile, LevelChange, build_cruise_profile
from sectorcast.readers.field15.parser import FiledPoint, parse_field15
from sectorcast.utils.arrays import Floats
from sectorcast.utils.memory_cache import CacheRegion
from sectorcast.utils.units import MINUTE_S

MAX_ROUTE_CHARS = 5000
_MAX_CACHED_ROUTES = 20_000
# The approximate memory of a route point with its values, or of a warning.
_BYTES_PER_ITEM = 250
_MAX_REPORTED_WARNINGS = 20
# Points closer than this along the route count as the same point.
_DISTANCE_TOLERANCE_NM = 0.5


class ExpandedRoute(NamedTuple):
    points: tuple[RoutePoint, ...]
    warnings: tuple[str, ...]
    # At the filed speeds in still air, including STAY times. None if a speed or an airport is missing.
    eet_min: float | None = None

    @property
    def nbytes(self) -> int:
        """The estimated size, so that the cache need not traverse every point."""
        return _BYTES_PER_ITEM * (1 + len(self.points) + len(self.warnings))


class ExpandedRoutes(NamedTuple):
    route: pl.Series
    warnings: list[str]
    eet_min: pl.Series


class _Airport(NamedTuple):
    icao: str | None
    position: Position | None
    elevation_fl: float | None


_route_cache: CacheRegion[ExpandedRoute] = CacheRegion(max_entries=_MAX_CACHED_ROUTES)


def expand_route(text: str, adep: str | None, ades: str | None, navdata: Navdata = EMPTY_NAVDATA) -> ExpandedRoute:
    """Return the points between the airports `adep` and `ades` (ICAO or IATA codes).

    Accepts any `text`: an element that cannot be resolved is skipped with a warning.
    """
    if len(text) > MAX_ROUTE_CHARS:
        return ExpandedRoute((), (f"a text of more than {MAX_ROUTE_CHARS} characters is left out",))
    # The weak reference keeps the cache from retaining replaced navdata.
    key = (weakref.ref(navdata), text, adep, ades)
    return _route_cache.get_or_compute(
        key, lambda: _build_route(text, _find_airport(adep), _find_airport(ades), navdata)
    )


def expand_routes(
    text: pl.Series, adep: pl.Series, ades: pl.Series, navdata: Navdata = EMPTY_NAVDATA
) -> ExpandedRoutes:
    """Apply `expand_route` to columns of equal length, once per distinct row. A null `text` gives nulls."""
    filed = pl.DataFrame({"text": text, "adep": adep, "ades": ades}).cast(pl.String)
    distinct = filed.drop_nulls("text").unique(maintain_order=True)
    routes = [expand_route(route, origin, destination, navdata) for route, origin, destination in distinct.iter_rows()]
    route_indices = filed.join(
        distinct.with_row_index(), on=filed.columns, how="left", nulls_equal=True, maintain_order="left"
    )["index"]
    return ExpandedRoutes(
        build_route_column([pack_route(route.points) for route in routes]).gather(route_indices),
        summarise_warnings(warning for route in routes for warning in route.warnings),
        pl.Series("eet_min", [route.eet_min for route in routes], pl.Float64).gather(route_indices),
    )


def summarise_warnings(warnings: Iterable[str]) -> list[str]:
    """Deduplicate, truncate and prefix `warnings`: a day's routes can contain thousands of unknown fixes."""
    distinct = list(dict.fromkeys(warnings))
    reported = distinct[:_MAX_REPORTED_WARNINGS]
    if omitted_count := len(distinct) - len(reported):
        reported.append(f"and {omitted_count} more warnings")
    return [f"route: {warning}" for warning in reported]


def _find_airport(code: str | None) -> _Airport:
    table = get_airports()
    if not code or (index := table.find_index(code)) == UNKNOWN_AIRPORT:
        return _Airport(code, None, None)
    position = float(table.lat[index]), float(table.lon[index])
    return _Airport(table.icao[index], position, float(table.elevation_fl[index]))


def _build_route(text: str, origin: _Airport, destination: _Airport, navdata: Navdata) -> ExpandedRoute:
    filed = parse_field15(text, origin.icao, destination.icao, navdata)
    enroute_points, resolution_warnings = resolve_points(filed.points, origin.position, destination.position, navdata)
    warnings = tuple(dict.fromkeys(filed.warnings + resolution_warnings))
    path = [
        FiledPoint("", position=origin.position, cruise=filed.cruise),
        *enroute_points,
        FiledPoint("", position=destination.position),
    ]
    resolved_indices = [index for index, point in enumerate(path) if point.position]
    if not resolved_indices:
        return ExpandedRoute((), warnings)
    lat, lon = np.array([path[index].position for index in resolved_indices]).T
    resolved_along_nm = np.append(0, compute_distance_nm(lat[:-1], lon[:-1], lat[1:], lon[1:]).cumsum())
    length_nm = float(resolved_along_nm[-1])
    # Unresolved points are spaced evenly between their neighbours, so that their level changes still apply.
    along_nm = np.interp(np.arange(len(path)), resolved_indices, resolved_along_nm)
    changes = [
        LevelChange(point_nm, point.cruise.fl, point.cruise.upper_fl)
        for point, point_nm in zip(path, along_nm.tolist(), strict=True)
        if point.cruise and point.cruise.fl
    ]
    profile = build_cruise_profile(changes, length_nm, origin.elevation_fl, destination.elevation_fl)

    fixes = [
        (point_nm, RoutePoint(*point.position, point.name))
        for point, point_nm in zip(enroute_points, along_nm[1:-1].tolist(), strict=True)
        if point.position
    ]
    vertices_nm = _find_missing_vertices_nm(profile, [point_nm for point_nm, _ in fixes], length_nm)
    waypoints = sorted(fixes + _interpolate_points(vertices_nm, resolved_along_nm, lat, lon), key=lambda item: item[0])
    waypoints_nm = [point_nm for point_nm, _ in waypoints]
    levels_fl = _interpolate_levels_fl(profile, waypoints_nm)

    elapsed_min = _estimate_elapsed_min(path, along_nm) if origin.position and destination.position else None
    # Still-air times are less accurate than prorating the filed EET, so they are only used to locate a STAY.
    times_min: Sequence[float | None] = [None] * len(waypoints)
    if elapsed_min is not None and any(point.stay_min for point in enroute_points):
        times_min = np.interp(waypoints_nm, along_nm, elapsed_min).round(1).tolist()
    points = tuple(
        RoutePoint(point.lat, point.lon, point.name, fl, time_min)
        for (_, point), fl, time_min in zip(waypoints, levels_fl, times_min, strict=True)
    )
    return ExpandedRoute(points, warnings, None if elapsed_min is None else round(float(elapsed_min[-1]), 1))


def _find_missing_vertices_nm(profile: CruiseProfile, fixes_nm: list[float], length_nm: float) -> list[float]:
    """Return the distances at which points must be inserted for linear interpolation to reproduce `profile`."""
    along_nm, fl = profile
    ramp_ends = [index for index in range(1, len(fl)) if fl[index] != fl[index - 1]]
    required_nm = [along_nm[index] for ramp_end in ramp_ends for index in (ramp_end - 1, ramp_end)]
    if fl and not ramp_ends and not any(along_nm[0] <= fix_nm <= along_nm[-1] for fix_nm in fixes_nm):
        # A constant cruise level needs one point to carry it.
        required_nm = [(along_nm[0] + along_nm[-1]) / 2]
    existing_nm = [0, length_nm, *fixes_nm]
    missing_nm = []
    for vertex_nm in required_nm:
        if all(abs(vertex_nm - other_nm) > _DISTANCE_TOLERANCE_NM for other_nm in existing_nm):
            missing_nm.append(vertex_nm)
            existing_nm.append(vertex_nm)
    return missing_nm


def _interpolate_points(
    targets_nm: list[float], along_nm: Floats, lat: Floats, lon: Floats
) -> list[tuple[float, RoutePoint]]:
    """Return each of `targets_nm` with an unnamed point at that distance along the polyline `lat`, `lon`."""
    if not targets_nm:
        return []
    end = np.searchsorted(along_nm, targets_nm)
    start = end - 1
    fraction = (targets_nm - along_nm[start]) / (along_nm[end] - along_nm[start])
    target_lat, target_lon = interpolate_great_circle(lat[start], lon[start], lat[end], lon[end], fraction)
    return list(zip(targets_nm, map(RoutePoint, target_lat.tolist(), target_lon.tolist(), strict=True), strict=True))


def _interpolate_levels_fl(profile: CruiseProfile, targets_nm: list[float]) -> list[float | None]:
    """Return the level at each of `targets_nm`, None in the climb and the descent."""
    if not profile.fl:
        return [None] * len(targets_nm)
    start_nm = profile.along_nm[0] - _DISTANCE_TOLERANCE_NM
    end_nm = profile.along_nm[-1] + _DISTANCE_TOLERANCE_NM
    levels_fl = np.interp(targets_nm, *profile).round().tolist()
    return [
        fl if start_nm <= target_nm <= end_nm else None for target_nm, fl in zip(targets_nm, levels_fl, strict=True)
    ]


def _estimate_elapsed_min(path: list[FiledPoint], along_nm: Floats) -> Floats | None:
    """Return the still-air time from take-off to each point, or None without a speed or above the maximum EET."""
    speed_kt = None
    legs_min = []
    for point, leg_nm in zip(path, np.diff(along_nm).tolist(), strict=False):
        if point.cruise:
            speed_kt = point.cruise.compute_true_airspeed_kt() or speed_kt
        if speed_kt is None:
            return None
        legs_min.append(leg_nm / speed_kt * 60 + point.stay_min)
    legs_min[0] += TERMINAL_ALLOWANCE_S / MINUTE_S
    legs_min[-1] += TERMINAL_ALLOWANCE_S / MINUTE_S
    return np.append(0, np.cumsum(legs_min)) if sum(legs_min) <= FIELD_RANGES["eet_min"][1] else None
