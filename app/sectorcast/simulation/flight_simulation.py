"""Simulates flown tracks minute by minute, with shortcuts, heading noise, winds, storm avoidance and holding."""

import math
from typing import NamedTuple

import numpy as np

from sectorcast.engine.trajectory.vertical_profile import GRADIENT_FL_PER_NM
from sectorcast.simulation.plans import LOW_LEVEL_TIME_PENALTY, FlightPlans, compute_along_path_nm
from sectorcast.simulation.storms import MAX_LIFETIME_S, Storms
from sectorcast.utils.arrays import Floats, Ints, jit_compile
from sectorcast.utils.units import HOUR_S

TICK_S = 60.0
TICKS_PER_POINT = 3
MAX_TICKS = 900
SHORTCUT_PROBABILITY = 0.3
LOOKAHEAD_NM = 80.0
STORM_MARGIN_NM = 10.0
# Within this distance of the destination, flights hold and do not avoid storms.
TERMINAL_RADIUS_NM = 30.0
AVOIDANCE_TURNS_RAD = np.radians([0.0, 10, -10, 20, -20, 32, -32, 45, -45, 60, -60, 80, -80])


class FlightSimulation(NamedTuple):
    """The inputs of `simulate_tracks`."""

    # One element per flight-plan point.
    lat: Floats
    lon: Floats
    fl: Floats
    remaining_nm: Floats
    tailwind_kt: Floats
    # The points of flight `i` are `offsets[i]` up to `offsets[i + 1]`.
    offsets: Ints
    # One element per flight.
    cruise_fl: Floats
    cruise_kt: Floats
    storms: Storms
    # Shape (storm cells, ages).
    core_radius_nm: Floats


def initialize_flight_simulation(plans: FlightPlans, storms: Storms, rng: np.random.Generator) -> FlightSimulation:
    """Sample each flight's actual cruising level and speed around the planned values."""
    paths = plans.paths
    return FlightSimulation(
        lat=paths.lat,
        lon=paths.lon,
        fl=paths.fl,
        remaining_nm=paths.length_nm[paths.path_index] - compute_along_path_nm(paths),
        tailwind_kt=plans.tailwind_kt,
        offsets=paths.offsets,
        cruise_fl=plans.cruise_fl + rng.choice([-20, 0, 20], len(paths), p=[0.17, 0.73, 0.1]),
        cruise_kt=plans.cruise_kt * rng.normal(1, 0.018, len(paths)),
        storms=storms,
        core_radius_nm=storms.compute_core_radii_nm(),
    )


@jit_compile
def simulate_tracks(
    simulation: FlightSimulation, flights: Ints, takeoff_s: Floats, holding_s: Floats, seeds: Ints
) -> tuple[Floats, Floats]:
    """Return the track points, as rows of (flight, time_s, lat, lon, fl), and each flight's landing time.

    `takeoff_s`, `holding_s` and `seeds` have one element per flight index in `flights`.
    """
    points = np.empty((len(flights) * (MAX_TICKS // TICKS_PER_POINT + 2), 5))
    landing_s = np.empty(len(flights))
    point_count = 0
    for index, flight in enumerate(flights):
        np.random.seed(seeds[index])  # noqa: NPY002 (seeds numba's generator, not NumPy's)
        point_count += _simulate_track(simulation, flight, takeoff_s[index], holding_s[index], points[point_count:])
        landing_s[index] = points[point_count - 1, 1]
    return points[:point_count].copy(), landing_s


@jit_compile
def _sample_uniform() -> float:
    return np.random.random()  # noqa: NPY002


@jit_compile
def _compute_offset_nm(lat: float, lon: float, to_lat: float, to_lon: float) -> tuple[float, float]:
    """Return the northward and eastward offsets in an equirectangular approximation."""
    return (to_lat - lat) * 60, (to_lon - lon) * 60 * math.cos(math.radians((lat + to_lat) / 2))


@jit_compile
def _simulate_track(simulation: FlightSimulation, flight: int, time_s: float, holding_s: float, points: Floats) -> int:
    """Write the track of one flight that takes off at `time_s` to `points`, and return the number of points."""
    first, last = simulation.offsets[flight], simulation.offsets[flight + 1] - 1
    lat, lon, fl = simulation.lat[first], simulation.lon[first], simulation.fl[first]
    cruise_fl = simulation.cruise_fl[flight]
    climb_fl_per_nm = GRADIENT_FL_PER_NM * (0.8 + 0.45 * _sample_uniform())
    descent_fl_per_nm = GRADIENT_FL_PER_NM * (0.8 + 0.3 * _sample_uniform())
    cells = _find_nearby_cells(simulation, first, last, time_s)
    # Beyond this flown distance, a flight stops avoiding storms, so that it always arrives.
    max_avoidance_nm = 1.5 * simulation.remaining_nm[first] + 100
    target = first + 1
    point_count = 0
    flown_nm = 0.0
    heading_rad = 0.0
    turn_rad = 0.0
    # The initial value is large, to model the difference between the runway heading and the route.
    heading_noise_rad = 1.6 * (_sample_uniform() - 0.5)
    for tick in range(MAX_TICKS):
        if tick % TICKS_PER_POINT == 0:
            points[point_count] = float(flight), time_s, lat, lon, fl
            point_count += 1
        north_nm, east_nm = _compute_offset_nm(lat, lon, simulation.lat[target], simulation.lon[target])
        # During storm avoidance, fixes within the lookahead distance are skipped.
        if target < last and math.hypot(north_nm, east_nm) < (LOOKAHEAD_NM if turn_rad else 9.0):
            target += 1
            while target < last and _sample_uniform() < SHORTCUT_PROBABILITY:
                target += 1
            north_nm, east_nm = _compute_offset_nm(lat, lon, simulation.lat[target], simulation.lon[target])
        remaining_nm = math.hypot(north_nm, east_nm) + simulation.remaining_nm[target]
        level_fraction = min(max(fl, 0.0) / cruise_fl, 1.0)
        airspeed_kt = simulation.cruise_kt[flight] / (1 + LOW_LEVEL_TIME_PENALTY * (1 - level_fraction) ** 3)
        ground_speed_kt = airspeed_kt + simulation.tailwind_kt[target] * level_fraction
        tick_nm = ground_speed_kt * TICK_S / HOUR_S
        if remaining_nm <= tick_nm:
            time_s += max(round(TICK_S * remaining_nm / tick_nm), 1)
            break
        if remaining_nm < TERMINAL_RADIUS_NM and holding_s > TICK_S / 2:
            heading_rad += math.pi / 2
            # Only the part of a tick that makes no progress towards the target counts as holding.
            holding_s -= TICK_S * (1 - math.cos(heading_rad - math.atan2(east_nm, north_nm)))
        else:
            heading_noise_rad = 0.8 * heading_noise_rad + 0.16 * (_sample_uniform() - 0.5)
            heading_rad = math.atan2(east_nm, north_nm)
            is_en_route = remaining_nm > TERMINAL_RADIUS_NM
            if is_en_route and TERMINAL_RADIUS_NM / 3 < flown_nm < max_avoidance_nm and len(cells):
                range_nm = min(LOOKAHEAD_NM, remaining_nm - TERMINAL_RADIUS_NM)
                turn_rad = _choose_turn_rad(simulation, cells, lat, lon, time_s, heading_rad, range_nm, turn_rad)
            else:
                turn_rad = 0.0
            heading_rad += turn_rad + heading_noise_rad
            max_fl = min(cruise_fl, simulation.fl[last] + (remaining_nm - tick_nm) * descent_fl_per_nm)
            fl = min(fl + tick_nm * climb_fl_per_nm, max_fl) if is_en_route else min(fl, max_fl)
        lon += tick_nm * math.sin(heading_rad) / 60 / math.cos(math.radians(lat))
        lat += tick_nm * math.cos(heading_rad) / 60
        flown_nm += tick_nm
        time_s += TICK_S
    points[point_count] = float(flight), time_s, simulation.lat[last], simulation.lon[last], simulation.fl[last]
    return point_count + 1


@jit_compile
def _find_nearby_cells(simulation: FlightSimulation, first: int, last: int, takeoff_s: float) -> Ints:
    """Return the storm cells whose core may come near the plan points `first` to `last` during the flight."""
    storms = simulation.storms
    lat, lon = simulation.lat[first : last + 1], simulation.lon[first : last + 1]
    south, north, west, east = lat.min() - 4, lat.max() + 4, lon.min() - 7, lon.max() + 7
    latest_landing_s = takeoff_s + (simulation.remaining_nm[first] / 250 + 0.5) * HOUR_S
    cells = np.empty(len(storms.lat), np.int64)
    cell_count = 0
    for cell in range(len(cells)):
        if takeoff_s - MAX_LIFETIME_S < storms.start_s[cell] < latest_landing_s:
            is_active = storms.start_s[cell] + storms.lifetime_s[cell] > takeoff_s
            is_nearby = south < storms.lat[cell] < north and west < storms.lon[cell] < east
            if is_active and is_nearby and simulation.core_radius_nm[cell].max() > 0:
                cells[cell_count] = cell
                cell_count += 1
    return cells[:cell_count]


@jit_compile
def _choose_turn_rad(
    simulation: FlightSimulation,
    cells: Ints,
    lat: float,
    lon: float,
    time_s: float,
    heading_rad: float,
    range_nm: float,
    previous_turn_rad: float,
) -> float:
    """Return the turn with the lowest cost, which penalises large turns, a change of side and proximity to cores."""
    storms = simulation.storms
    age_count = simulation.core_radius_nm.shape[1]
    cost = 4 * np.abs(AVOIDANCE_TURNS_RAD) + np.where(AVOIDANCE_TURNS_RAD * previous_turn_rad < 0, 3.0, 0.0)
    for cell in cells:
        age_s = time_s - storms.start_s[cell]
        if not 0 <= age_s < storms.lifetime_s[cell]:
            continue
        radius_nm = simulation.core_radius_nm[cell, int(age_s / storms.lifetime_s[cell] * age_count)]
        cell_lat = storms.lat[cell] + storms.north_deg_per_s[cell] * age_s
        if radius_nm == 0 or abs(cell_lat - lat) * 60 > range_nm + radius_nm + STORM_MARGIN_NM:
            continue
        cell_lon = storms.lon[cell] + storms.east_deg_per_s[cell] * age_s
        north_nm, east_nm = _compute_offset_nm(lat, lon, cell_lat, cell_lon)
        if math.hypot(north_nm, east_nm) > range_nm + radius_nm + STORM_MARGIN_NM:
            continue
        for index, turn_rad in enumerate(AVOIDANCE_TURNS_RAD):
            cosine, sine = math.cos(heading_rad + turn_rad), math.sin(heading_rad + turn_rad)
            along_track_nm = min(max(north_nm * cosine + east_nm * sine, 5.0), max(range_nm, 5.0))
            miss_distance_nm = math.hypot(north_nm - along_track_nm * cosine, east_nm - along_track_nm * sine)
            cost[index] += max(radius_nm + STORM_MARGIN_NM - miss_distance_nm, 0.0)
    return AVOIDANCE_TURNS_RAD[np.argmin(cost)]
