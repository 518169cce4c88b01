"""When flights enter the locations that regulations protect: airports, sectors and fixes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.airspace import Airspace, Sector
from sectorcast.domain.flights import flatten_points
from sectorcast.domain.regulations import Regulation
from sectorcast.engine.atfm.fix_crossings import find_fix_crossings
from sectorcast.engine.atfm.flight_selection import FlightMatcher, Selection
from sectorcast.engine.atfm.locations import resolve_locations
from sectorcast.engine.sectors.sector_profile import SectorProfile, compute_sector_profile
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.utils.arrays import Bools, Floats, Ints, compute_offsets, expand_ranges, to_float_array
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.units import HOUR_S

TYPICAL_GROUND_SPEED_KT = 450.0

# Floor (inclusive) and ceiling (exclusive) flight levels.
LevelBand = tuple[float, float]
ProfileFunction = Callable[[Airspace, Trajectories], SectorProfile]
RegulationsByIndex = dict[int, Regulation]
# Flight row, regulation index, and seconds since the flight's anchor.
_EntryColumns = tuple[Ints, Ints, Floats]
_ALL_LEVELS = (-math.inf, math.inf)


class RegulationEntries(NamedTuple):
    """One row per entry of a flight into a regulation's location, whether or not the regulation is active then."""

    # Row in the flight table.
    flight: Ints
    # Index in the regulation list.
    regulation: Ints
    # Seconds since take-off. Zero if the regulation is `by_takeoff`.
    offset_s: Floats
    # The flight's planned mean.
    ground_speed_kt: Floats
    is_exempt: Bools
    # By regulation index, why it cannot be applied.
    location_errors: dict[int, str]
    # Per regulation: the declared capacity of its location, or NaN.
    capacity_per_hour: Floats | None = None


def find_regulation_entries(
    flights: pl.DataFrame,
    trajectories: Trajectories,
    regulations: Sequence[Regulation],
    airspaces: Mapping[str, Airspace],
    airport_capacities: pl.DataFrame | None = None,
    compute_profile: ProfileFunction = compute_sector_profile,
) -> RegulationEntries:
    """Find the entries of the flights that each regulation covers. Cancelled flights and regulations have none.

    `trajectories` has one row per row of `flights`. `airport_capacities` has the columns of `CAPACITY_SCHEMA`.
    `compute_profile` supplies the flights' visits to regulated sectors.
    """
    locations = resolve_locations(regulations, airspaces, airport_capacities)
    active = locations.regulations
    errors = locations.errors
    batches = [
        *_find_airport_entries(trajectories, active, errors),
        *_find_sector_entries(trajectories, active, locations.sector_indices, airspaces, errors, compute_profile),
        *_find_fix_entries(flights, trajectories, active, errors),
    ]
    flight, regulation, since_anchor_s = (np.concatenate(column) for column in zip(*batches, strict=True))
    matcher = FlightMatcher(flights, trajectories.adep, trajectories.ades)
    is_covered, is_exempt = _select_flights(matcher, locations.selections, flight, regulation)
    if flights["cancelled"].any():
        is_covered &= ~flights["cancelled"].fill_null(False).to_numpy()[flight]
    if not is_covered.all():
        flight, regulation, since_anchor_s, is_exempt = (
            column[is_covered] for column in (flight, regulation, since_anchor_s, is_exempt)
        )
    by_takeoff = np.array([item.by_takeoff for item in regulations], bool)
    offset_s = (trajectories.anchor_s - trajectories.takeoff_s)[flight] + since_anchor_s
    return RegulationEntries(
        flight=flight,
        regulation=regulation,
        offset_s=np.where(by_takeoff[regulation], 0.0, offset_s),
        ground_speed_kt=_compute_ground_speed_kt(trajectories)[flight],
        is_exempt=is_exempt | flights["atfm_exempt"].fill_null(False).to_numpy()[flight],
        location_errors=dict(sorted(errors.items())),
        capacity_per_hour=locations.capacity_per_hour,
    )


def _join_on_location(locations: Ints, location_by_regulation: Mapping[int, int]) -> tuple[Ints, Ints]:
    """Return the row in `locations` and the regulation index of every pair with the same location code."""
    items = sorted(location_by_regulation.items(), key=lambda item: item[1])
    regulation_indices, regulated_locations = np.array(items, np.int64).reshape(-1, 2).T
    # The extra last element is read by the code -1, an unknown location.
    code_count = max(locations.max(initial=0), regulated_locations.max(initial=0)) + 2
    regulation_counts = np.bincount(regulated_locations, minlength=code_count)
    rows = np.flatnonzero(regulation_counts[locations])
    first_items = np.searchsorted(regulated_locations, locations[rows])
    match, item = expand_ranges(first_items, regulation_counts[locations[rows]])
    return rows[match], regulation_indices[item]


def _find_airport_entries(
    trajectories: Trajectories, regulations: RegulationsByIndex, errors: dict[int, str]
) -> Iterator[_EntryColumns]:
    for movement, airport, since_anchor_s in (
        ("arrivals", trajectories.ades, trajectories.remaining_s),
        ("departures", trajectories.adep, trajectories.takeoff_s - trajectories.anchor_s),
    ):
        airport_by_regulation = {}
        for index, regulation in regulations.items():
            if (code := getattr(regulation.location, movement)) is None:
                continue
            airport_index = get_airports().find_index(code)
            if airport_index == UNKNOWN_AIRPORT:
                errors[index] = f"{code!r} is not a known ICAO or IATA airport"
            else:
                airport_by_regulation[index] = airport_index
        flight, regulation_indices = _join_on_location(airport, airport_by_regulation)
        yield flight, regulation_indices, since_anchor_s[flight]


def _get_level_band(regulation: Regulation) -> LevelBand:
    floor_fl = regulation.floor_fl or -math.inf
    ceiling_fl = math.inf if regulation.ceiling_fl is None else regulation.ceiling_fl
    return floor_fl, ceiling_fl


def _find_sector_entries(
    trajectories: Trajectories,
    regulations: RegulationsByIndex,
    sector_indices: Mapping[int, int],
    airspaces: Mapping[str, Airspace],
    errors: dict[int, str],
    compute_profile: ProfileFunction,
) -> Iterator[_EntryColumns]:
    volumes_by_airspace: dict[str, dict[int, tuple[int, LevelBand]]] = {}
    for index, sector_index in sector_indices.items():
        name = regulations[index].location.airspace
        assert name is not None
        sector = airspaces[name].sectors[sector_index]
        band = _get_level_band(regulations[index])
        if band == _ALL_LEVELS or _clip_sector(sector, band).prisms:
            volumes_by_airspace.setdefault(name, {})[index] = sector_index, band
        else:
            errors[index] = f"sector {sector.id!r} has no level within the regulation's band"
    for name, volumes in volumes_by_airspace.items():
        airspace, sector_by_regulation = _build_traffic_volumes(airspaces[name], volumes)
        profile = compute_profile(airspace, trajectories)
        rows, regulation_indices = _join_on_location(profile.sector, sector_by_regulation)
        yield profile.flight[rows], regulation_indices, profile.entry_s[rows]


def _build_traffic_volumes(
    airspace: Airspace, volume_by_regulation: dict[int, tuple[int, LevelBand]]
) -> tuple[Airspace, dict[int, int]]:
    """Return an airspace with one sector per (sector index, level band), and each regulation's sector index in it."""
    if all(band == _ALL_LEVELS for _, band in volume_by_regulation.values()):
        # Reuse the original airspace, whose intersections other requests have already cached.
        return airspace, {index: sector_index for index, (sector_index, _) in volume_by_regulation.items()}
    volumes = sorted(set(volume_by_regulation.values()))
    sectors = tuple(_clip_sector(airspace.sectors[sector_index], band) for sector_index, band in volumes)
    sector_by_volume = {volume: sector_index for sector_index, volume in enumerate(volumes)}
    sector_by_regulation = {index: sector_by_volume[volume] for index, volume in volume_by_regulation.items()}
    return Airspace(f"{airspace.version} {volumes}", sectors), sector_by_regulation


def _clip_sector(sector: Sector, band: LevelBand) -> Sector:
    floor_fl, ceiling_fl = band
    prisms = (
        replace(prism, floor_fl=max(prism.floor_fl, floor_fl), ceiling_fl=min(prism.ceiling_fl, ceiling_fl))
        for prism in sector.prisms
    )
    return replace(sector, prisms=tuple(prism for prism in prisms if prism.floor_fl < prism.ceiling_fl))


def _find_fix_entries(
    flights: pl.DataFrame, trajectories: Trajectories, regulations: RegulationsByIndex, errors: dict[int, str]
) -> Iterator[_EntryColumns]:
    fix_by_regulation = {
        index: regulation.location.fix.strip().upper()
        for index, regulation in regulations.items()
        if regulation.location.fix
    }
    if not fix_by_regulation:
        return
    code_by_fix = {name: code for code, name in enumerate(dict.fromkeys(fix_by_regulation.values()))}
    offsets, points = flatten_points(flights["route"])
    point_codes = points["name"].str.to_uppercase().replace_strict(code_by_fix, default=-1, return_dtype=pl.Int64)
    code_by_regulation = {index: code_by_fix[name] for index, name in fix_by_regulation.items()}
    point, regulation_indices = _join_on_location(point_codes.to_numpy(), code_by_regulation)
    for index in fix_by_regulation.keys() - set(np.unique(regulation_indices).tolist()):
        errors[index] = f"no flight's route names the fix {fix_by_regulation[index]!r}"
    flight = np.searchsorted(offsets, point, "right") - 1
    fix_lat, fix_lon = (to_float_array(points[name].gather(point)) for name in ("lat", "lon"))
    distance_deg, since_anchor_s, fl = find_fix_crossings(trajectories, flight, fix_lat, fix_lon)
    bands = np.zeros((max(fix_by_regulation) + 1, 2))
    bands[list(fix_by_regulation)] = [_get_level_band(regulations[index]) for index in fix_by_regulation]
    floor_fl, ceiling_fl = bands[regulation_indices].T
    is_in_band = np.isfinite(distance_deg) & (floor_fl <= fl.round(3)) & (fl.round(3) < ceiling_fl)
    yield flight[is_in_band], regulation_indices[is_in_band], since_anchor_s[is_in_band]


def _compute_ground_speed_kt(trajectories: Trajectories) -> Floats:
    speed_kt = trajectories.planned_nm / trajectories.planned_flight_time_s * HOUR_S
    return np.where(trajectories.planned_nm > 1, speed_kt, TYPICAL_GROUND_SPEED_KT)


def _select_flights(
    matcher: FlightMatcher, selections: Mapping[int, Selection], flight: Ints, regulation_indices: Ints
) -> tuple[Bools, Bools]:
    """Return, per entry, whether its regulation covers the flight, and whether it exempts it."""
    is_covered = np.ones(len(flight), bool)
    is_exempt = np.zeros(len(flight), bool)
    group_by_selection = {Selection(): 0}
    groups = np.zeros(max(selections, default=0) + 1, np.int64)
    for index, selection in selections.items():
        groups[index] = group_by_selection.setdefault(selection, len(group_by_selection))
    if len(group_by_selection) == 1:
        return is_covered, is_exempt
    entry_group = groups[regulation_indices]
    offsets = compute_offsets(np.bincount(entry_group, minlength=len(group_by_selection)))
    rows_by_group = np.split(np.argsort(entry_group, kind="stable"), offsets[1:-1])
    for selection, rows in zip(group_by_selection, rows_by_group, strict=True):
        raise_if_cancelled()
        is_covered[rows] = matcher.match_covered(selection, flight[rows])
        is_exempt[rows] = matcher.match_exempt(selection, flight[rows])
    return is_covered, is_exempt
