"""Generates flight plans: routes with a flight level and an elapsed time at each fix."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.aircraft import get_aircraft_performance
from sectorcast.domain.flights import ROUTE_POINT, nest_points, normalize_flight_table
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.engine.trajectory.vertical_profile import GRADIENT_FL_PER_NM, MIN_CRUISE_FRACTION
from sectorcast.simulation.network import Network
from sectorcast.simulation.regions import RegionAirports
from sectorcast.simulation.timetable import Legs, build_identity_table
from sectorcast.simulation.winds import Winds
from sectorcast.utils.arrays import Floats, Ints, expand_ranges
from sectorcast.utils.units import HOUR_S, MINUTE_S, to_times

# The time per mile, relative to cruise, is 1 + LOW_LEVEL_TIME_PENALTY * (1 - fl / cruise_fl) ** 3.
LOW_LEVEL_TIME_PENALTY = 1.5
# Plans account for only this fraction of the wind, so recent flight times help to predict those of later flights.
PLANNED_WIND_FRACTION = 0.6


class FlightPlans(NamedTuple):
    # One per leg, including both airports. `time_coordinate` is in seconds from take-off.
    paths: Polylines
    cruise_fl: Floats
    cruise_kt: Floats
    # Per point: the true tailwind at cruising level on the segment that ends there.
    tailwind_kt: Floats
    # Per point: the fix name, or null for an airport.
    fix_names: pl.Series


def compute_along_path_nm(paths: Polylines) -> Floats:
    """Return the distance of each point from the start of its path."""
    cumulative_nm = np.cumsum(paths.leg_nm)
    return cumulative_nm - paths.get_first(cumulative_nm)[paths.path_index]


def generate_flight_plans(
    legs: Legs, route: Ints, network: Network, winds: Winds, rng: np.random.Generator
) -> FlightPlans:
    """Return one plan per leg. `route` gives each leg's index into `network.routes`."""
    paths = network.routes.take(route)
    flight = paths.path_index
    length_nm = paths.length_nm
    performance = get_aircraft_performance(legs.type_names)

    reachable_fl = length_nm * (1 - MIN_CRUISE_FRACTION) * GRADIENT_FL_PER_NM / 2
    level_offset_fl = rng.choice([-40, -20, 0, 20], len(route), p=[0.15, 0.3, 0.4, 0.15])
    preferred_fl = np.minimum(performance.cruise_fl + level_offset_fl, reachable_fl)
    # The semicircular rule: odd levels eastbound, even levels westbound.
    parity_fl = np.where(paths.get_last(paths.lon) > paths.get_first(paths.lon), 10, 0)
    cruise_fl = (preferred_fl - parity_fl) // 20 * 20 + parity_fl
    cruise_kt = performance.cruise_kt * (0.7 + 0.3 * (cruise_fl / performance.cruise_fl).clip(0, 1))

    along_nm = compute_along_path_nm(paths)
    climb_fl = paths.get_first(paths.fl)[flight] + along_nm * GRADIENT_FL_PER_NM
    descent_fl = paths.get_last(paths.fl)[flight] + (length_nm[flight] - along_nm) * GRADIENT_FL_PER_NM
    fl = np.minimum(np.minimum(climb_fl, descent_fl), cruise_fl[flight]).round()
    # The integral of the low-level time penalty along the path, as extra miles at cruising speed.
    integral = (1 - descent_fl / cruise_fl[flight]).clip(0) ** 4 - (1 - climb_fl / cruise_fl[flight]).clip(0) ** 4
    penalty_nm = integral * (cruise_fl / GRADIENT_FL_PER_NM * LOW_LEVEL_TIME_PENALTY / 4)[flight]

    overflight_s = legs.sobt_s[flight] + along_nm / cruise_kt[flight] * HOUR_S
    tailwind_kt = _compute_tailwind_kt(paths, winds, overflight_s) * (cruise_fl / 370)[flight]
    mean_tailwind_kt = np.bincount(flight, tailwind_kt * paths.leg_nm) / length_nm
    ground_speed_kt = cruise_kt + PLANNED_WIND_FRACTION * 0.8 * mean_tailwind_kt
    elapsed_s = (along_nm + penalty_nm - paths.get_first(penalty_nm)[flight]) / ground_speed_kt[flight] * HOUR_S
    # Round the total to whole minutes, and the time at each fix to a tenth of a minute.
    eet_s = np.round(paths.get_last(elapsed_s) / MINUTE_S) * MINUTE_S
    elapsed_s = (elapsed_s * (eet_s / paths.get_last(elapsed_s))[flight] / 6).round() * 6

    fix_index = pl.Series(network.fix_index[expand_ranges(network.routes.offsets[route], paths.point_counts)[1]])
    fix_names = network.fix_names.gather(fix_index.set(fix_index < 0, None))
    return FlightPlans(replace(paths, fl=fl, time_coordinate=elapsed_s), cruise_fl, cruise_kt, tailwind_kt, fix_names)


def _compute_tailwind_kt(paths: Polylines, winds: Winds, time_s: Floats) -> Floats:
    """Return the wind component along the segment that ends at each point."""
    north_deg = np.diff(paths.lat, prepend=0)
    east_deg = np.diff(paths.lon, prepend=0) * np.cos(np.radians(paths.lat))
    north_kt, east_kt = winds.compute_components_kt(paths.lat, paths.lon, time_s)
    return (north_deg * north_kt + east_deg * east_kt) / np.hypot(north_deg, east_deg).clip(1e-9)


def build_filed_flight_table(legs: Legs, airports: RegionAirports, plans: FlightPlans) -> pl.DataFrame:
    """Return a flight table of the plans as initially filed."""
    paths = plans.paths
    columns = {"lat": paths.lat, "lon": paths.lon, "name": plans.fix_names, "fl": paths.fl}
    fixes = pl.DataFrame(columns | {"elapsed_min": paths.time_coordinate / MINUTE_S}).drop_nulls("name")
    table = build_identity_table(legs, airports).with_columns(
        eobt=to_times(pl.lit(pl.Series(legs.sobt_s))),
        sibt=to_times(pl.lit(pl.Series(legs.sibt_s))),
        taxi_min=legs.taxi_s / MINUTE_S,
        eet_min=paths.get_last(paths.time_coordinate) / MINUTE_S,
        route=nest_points(fixes, paths.point_counts - 2, ROUTE_POINT),
    )
    return normalize_flight_table(table)
