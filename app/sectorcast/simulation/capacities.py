"""The locations that can be regulated, with capacities sized so that some peaks of a typical day exceed them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.domain.regulations import Location, Period, Regulation
from sectorcast.engine.atfm.regulation_entries import RegulationEntries, find_regulation_entries
from sectorcast.engine.demand.counts import Windows, count_traffic
from sectorcast.engine.sectors.intersections import find_intersections
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.sectors.spatial_index import build_edge_grid
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.engine.trajectory.trajectories import Trajectories, build_trajectories
from sectorcast.engine.trajectory.vertical_profile import interpolate_profile
from sectorcast.simulation.plans import compute_along_path_nm
from sectorcast.simulation.regions import RegionAirports
from sectorcast.simulation.scenario import STEP_S, STEPS_PER_HOUR, Scenario
from sectorcast.simulation.sector_maps import GeoJson
from sectorcast.utils.arrays import Floats, Ints, to_float_array
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S, to_datetime

METERED_FIX_COUNT = 8
# By kind of location: the range of the ratio of capacity to the typical day's peak hourly demand.
CAPACITY_RATIO_RANGES = {"sector": (0.84, 1.25), "arrivals": (0.9, 1.4), "departures": (0.97, 1.5), "fix": (0.9, 1.3)}
MIN_CAPACITY_PER_HOUR = {"sector": 4, "arrivals": 6, "departures": 6, "fix": 4}


class Capacities(NamedTuple):
    """One row per location, in the order sectors, airport arrivals, airport departures, fixes."""

    locations: list[Location]
    kind: np.ndarray
    per_hour: Floats
    # Shape (locations, steps per day): the flights in the hour that starts at each step of the typical day.
    typical_demand: Floats
    airspace_geojson: GeoJson
    airspace: Airspace


def generate_capacities(
    scenario: Scenario, airports: RegionAirports, sector_map: GeoJson, typical_day: pl.DataFrame
) -> Capacities:
    """Size every location's capacity on the flight table `typical_day`, and add sector capacities to `sector_map`."""
    rng = scenario.create_layout_rng("capacities")
    airspace = parse_airspace(sector_map)
    fix_names = typical_day["route"].explode(empty_as_null=False).struct.field("name")
    busiest_fixes = fix_names.value_counts().sort("count", "name", descending=True)["name"][:METERED_FIX_COUNT]
    locations_by_kind = {
        "sector": [Location(scenario.airspace_name, sector) for sector in airspace.ids],
        "arrivals": [Location(arrivals=code) for code in airports.icao],
        "departures": [Location(departures=code) for code in airports.icao],
        "fix": [Location(fix=name) for name in busiest_fixes],
    }
    locations = [location for group in locations_by_kind.values() for location in group]
    kind = np.repeat(list(locations_by_kind), [len(group) for group in locations_by_kind.values()])
    trajectories = build_trajectories(typical_day)
    entries = find_location_entries(locations, typical_day, trajectories, {scenario.airspace_name: airspace})
    step = ((trajectories.takeoff_s[entries.flight] + entries.offset_s) % DAY_S // STEP_S).astype(np.int64)
    demand = compute_hourly_demand(entries.regulation, step, (len(locations), DAY_S // STEP_S))
    min_ratio, max_ratio = np.array([CAPACITY_RATIO_RANGES[name] for name in kind]).T
    capacity_ratio = rng.uniform(min_ratio, max_ratio, len(locations)) * scenario.spare_capacity
    per_hour = np.maximum(np.round(demand.max(axis=1) * capacity_ratio), [MIN_CAPACITY_PER_HOUR[name] for name in kind])

    is_sector = kind == "sector"
    windows = Windows(float(to_float_array(typical_day["eobt"]).min()), 30, HOUR_S, HOUR_S)
    profile = compute_sector_profile(airspace, trajectories)
    peak_occupancy = count_traffic(profile, trajectories.anchor_s, len(airspace.ids), windows).peak.max(axis=1)
    occupancy_limits = np.maximum(np.round(peak_occupancy * capacity_ratio[is_sector]), 3)
    features = [
        feature | {"properties": feature["properties"] | {"capacity_per_hour": int(rate), "peak_occupancy": int(limit)}}
        for feature, rate, limit in zip(sector_map["features"], per_hour[is_sector], occupancy_limits, strict=True)
    ]
    geojson = sector_map | {"features": features}
    return Capacities(locations, kind, per_hour, demand, geojson, parse_airspace(geojson))


def find_location_entries(
    locations: list[Location], flights: pl.DataFrame, trajectories: Trajectories, airspaces: dict[str, Airspace]
) -> RegulationEntries:
    """Return the entries of `flights` into `locations`. The `regulation` column is an index into `locations`."""
    # Entries do not depend on a regulation's periods.
    periods = (Period(to_datetime(0), to_datetime(MINUTE_S)),)
    regulations = [Regulation("", location, periods) for location in locations]
    return find_regulation_entries(flights, trajectories, regulations, airspaces)


def compute_hourly_demand(location: Ints, step: Ints, shape: tuple[int, int]) -> Floats:
    """Count the entries in the hour that starts at each step, wrapping around after the last step.

    `location` and `step` have one element per entry. The result has the given `shape`, (locations, steps).
    """
    counts = np.bincount(location * shape[1] + step, minlength=shape[0] * shape[1]).reshape(shape)
    return np.sum([np.roll(counts, -offset, axis=1) for offset in range(STEPS_PER_HOUR)], axis=0, dtype=float)


def estimate_regulation_probability(capacities: Capacities, routes: Polylines) -> Floats:
    """Estimate from the typical load the probability that a flight at FL360 and 400 kt enters a regulated sector.

    The result has the shape (routes, 24), by UTC hour of departure.
    """
    load = capacities.typical_demand / capacities.per_hour[:, None]
    log_p_unregulated = np.log(1 - 0.8 / (1 + np.exp((1 - load) / 0.06)))
    all_routes = np.ones(len(routes), bool)
    timed_routes = routes.replace_time_coordinate(compute_along_path_nm(routes) / 400 * HOUR_S)
    profiles = interpolate_profile(timed_routes, np.full(len(routes), 360.0), all_routes, all_routes)
    entries = find_intersections(build_edge_grid(capacities.airspace), profiles)
    steps_by_hour = (entries.entry_time // STEP_S).astype(np.int64) + STEPS_PER_HOUR * np.arange(24)[:, None] + 1
    log_p_by_hour = [
        np.bincount(entries.path, log_p_unregulated[entries.sector, steps % load.shape[1]], len(routes))
        for steps in steps_by_hour
    ]
    return 1 - np.exp(np.transpose(log_p_by_hour))
