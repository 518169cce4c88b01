"""Generates named fixes, and two to four routes over them for each airport pair."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from sectorcast.engine.trajectory.geodesy import (
    compute_distance_nm,
    interpolate_great_circle,
    to_lat_lon,
    to_unit_vectors,
)
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.simulation.regions import RegionAirports
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.timetable import Legs
from sectorcast.utils.arrays import Floats, Ints, compute_offsets, expand_ranges
from sectorcast.utils.units import EARTH_RADIUS_NM

FIX_SPACING_NM = 38.0
SEGMENT_LENGTH_NM = 85.0
# Each alternative's lateral offset from the great circle, as a multiple of the airport pair's base offset.
LATERAL_OFFSET_FACTORS = np.array([0, 1, -1, 1.9])
MAX_ALTERNATIVES = len(LATERAL_OFFSET_FACTORS)


class Network(NamedTuple):
    # Each route includes both airports.
    routes: Polylines
    # For each point of `routes`: its index into `fix_names`, or -1 for an airport.
    fix_index: Ints
    fix_names: pl.Series
    # Shape (departure airport, destination, alternative): an index into `routes`, or -1.
    route_index: Ints

    def get_alternatives(self, legs: Legs) -> Ints:
        """Return route indices with shape (legs, MAX_ALTERNATIVES), padded with -1."""
        return self.route_index[legs.adep, legs.ades]


def build_network(scenario: Scenario, airports: RegionAirports, typical_day: Legs) -> Network:
    rng = scenario.create_layout_rng("network")
    fix_lat, fix_lon = _generate_fixes(airports, rng)
    adep, ades = np.unique([typical_day.adep, typical_day.ades], axis=1)
    pair_count = len(adep)
    # One element per candidate route.
    pair = np.repeat(np.arange(pair_count), MAX_ALTERNATIVES)
    lat0, lon0 = airports.lat[adep[pair]], airports.lon[adep[pair]]
    lat1, lon1 = airports.lat[ades[pair]], airports.lon[ades[pair]]
    direct_nm = compute_distance_nm(lat0, lon0, lat1, lon1)
    signed_scale = rng.choice([-1, 1], pair_count)[pair] * rng.uniform(0.8, 1.3, len(pair))
    offset_nm = np.tile(LATERAL_OFFSET_FACTORS, pair_count) * signed_scale * (0.085 * direct_nm).clip(30, 110)

    # Space points along a half sine wave beside the great circle, and snap each to the nearest fix.
    fix_counts = np.maximum(np.round(direct_nm / SEGMENT_LENGTH_NM).astype(np.int64) - 1, 1)
    route, point_number = expand_ranges(np.ones_like(fix_counts), fix_counts)
    fraction = point_number / (fix_counts[route] + 1)
    direct = to_unit_vectors(*interpolate_great_circle(lat0[route], lon0[route], lat1[route], lon1[route], fraction))
    lateral = np.cross(to_unit_vectors(lat0, lon0), to_unit_vectors(lat1, lon1))
    lateral *= (offset_nm / EARTH_RADIUS_NM / np.linalg.norm(lateral, axis=1))[:, None]
    targets = to_unit_vectors(*to_lat_lon(direct + lateral[route] * np.sin(np.pi * fraction)[:, None]))
    fix = KDTree(to_unit_vectors(fix_lat, fix_lon)).query(targets)[1]

    # `time_coordinate` stores the fix indices, so that they stay aligned while the airports are added.
    no_level = np.full(len(fix), np.nan)
    routes = Polylines(compute_offsets(fix_counts), fix_lat[fix], fix_lon[fix], no_level, fix.astype(float))
    all_routes = np.ones(len(pair), bool)
    no_fix = np.full(len(pair), -1.0)
    routes = routes.prepend(all_routes, lat0, lon0, airports.elevation_fl[adep[pair]], no_fix)
    routes = routes.append(all_routes, lat1, lon1, airports.elevation_fl[ades[pair]], no_fix)

    # Candidates of equal length have snapped to the same fixes.
    length_nm = routes.length_nm.reshape(-1, MAX_ALTERNATIVES)
    is_distinct = ~np.tril(length_nm[:, :, None] == length_nm[:, None, :], -1).any(axis=2)
    alternative = is_distinct.cumsum(axis=1) - 1
    alternative_counts = rng.integers(2, MAX_ALTERNATIVES + 1, pair_count)
    kept = np.flatnonzero(is_distinct & (alternative < alternative_counts[:, None]))
    route_index = np.full((len(airports.size), len(airports.size), MAX_ALTERNATIVES), -1)
    route_index[adep[pair[kept]], ades[pair[kept]], alternative.ravel()[kept]] = np.arange(len(kept))
    routes = routes.take(kept)
    return Network(routes, routes.time_coordinate.astype(np.int64), _generate_fix_names(len(fix_lat), rng), route_index)


def _generate_fixes(airports: RegionAirports, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the latitudes and longitudes of a jittered grid."""
    west, south, east, north = airports.box
    lat_step_deg = FIX_SPACING_NM / 60
    lon_step_deg = lat_step_deg / np.cos(np.radians((south + north) / 2))
    lat, lon = (axis.ravel() for axis in np.mgrid[south:north:lat_step_deg, west:east:lon_step_deg])
    jitter = rng.uniform(-0.35, 0.35, (2, len(lat)))
    return (lat + jitter[0] * lat_step_deg).round(3), (lon + jitter[1] * lon_step_deg).round(3)


def _generate_fix_names(count: int, rng: np.random.Generator) -> pl.Series:
    """Return unique five-letter names that alternate consonants and vowels."""
    alphabets = [list(letters) for letters in ("BDGKLMNPRSTV", "AEIOU") * 3][:5]
    shape = [len(letters) for letters in alphabets]
    digits = np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape)
    columns = [pl.lit(pl.Series(letters).gather(digit)) for letters, digit in zip(alphabets, digits, strict=True)]
    return pl.select(name=pl.concat_str(columns)).to_series()
