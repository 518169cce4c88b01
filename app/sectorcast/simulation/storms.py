"""Generates convective complexes: lines of cells within an area of stratiform rain, which drift, grow and decay."""

import math
from typing import NamedTuple

import numpy as np

from sectorcast.domain.radar import DBZ_OFFSET, RadarFrame
from sectorcast.simulation.regions import BoundingBox
from sectorcast.simulation.scenario import Scenario
from sectorcast.utils.arrays import Floats, jit_compile
from sectorcast.utils.units import HOUR_S, KM_PER_NM

CORE_DBZ = 40.0
MIN_ECHO_DBZ = 8.0
# The drop in reflectivity from a cell's centre to its radius.
RADIAL_DROP_DBZ = 15.0
# The drop in reflectivity from the middle of a cell's lifetime to its start or end.
LIFECYCLE_DROP_DBZ = 45.0
MAX_LIFETIME_S = 10.0 * HOUR_S
COMPLEXES_PER_MILLION_NM2 = 26
PIXEL_KM = 10.0


class Storms(NamedTuple):
    """One row per cell or stratiform area, sorted by `start_s`. `lat` and `lon` are the position at `start_s`."""

    start_s: Floats
    lifetime_s: Floats
    lat: Floats
    lon: Floats
    north_deg_per_s: Floats
    east_deg_per_s: Floats
    radius_nm: Floats
    peak_dbz: Floats

    def sample_dbz(self, lat: Floats, lon: Floats, time_s: Floats) -> Floats:
        """Return the reflectivity, in the broadcast shape of the arguments."""
        points = np.array(np.broadcast_arrays(lat, lon, time_s), float)
        return _sample_points_dbz(self, *points.reshape(3, -1)).reshape(points.shape[1:])

    def compute_core_radii_nm(self, age_count: int = 64) -> Floats:
        """Return the radius that exceeds `CORE_DBZ` at evenly spaced ages, with shape (cells, `age_count`)."""
        lifecycle_drop = ((np.arange(age_count) + 0.5) / age_count * 2 - 1) ** 4
        excess_dbz = self.peak_dbz[:, None] - LIFECYCLE_DROP_DBZ * lifecycle_drop - CORE_DBZ
        return self.radius_nm[:, None] * np.sqrt(excess_dbz.clip(0) / RADIAL_DROP_DBZ)

    def render_radar(self, box: BoundingBox, time_s: float) -> RadarFrame:
        west, south, east, north = box
        pixel_deg = PIXEL_KM / KM_PER_NM / 60
        row_count = round((north - south) / pixel_deg)
        column_count = round((east - west) * math.cos(math.radians((north + south) / 2)) / pixel_deg)
        lat = north - (np.arange(row_count) + 0.5) * (north - south) / row_count
        lon = west + (np.arange(column_count) + 0.5) * (east - west) / column_count
        dbz = _render_grid_dbz(self, lat, lon, float(time_s))
        return RadarFrame.from_bbox(time_s, box, dbz, echo_top_fl=(dbz - MIN_ECHO_DBZ) * 9)


def generate_storms(scenario: Scenario, box: BoundingBox) -> Storms:
    rng = scenario.create_event_rng("storms")
    west, south, east, north = box
    cos_lat = math.cos(math.radians((north + south) / 2))
    area_million_nm2 = (north - south) * (east - west) * cos_lat * 3600 / 1e6
    day_count = len(scenario.midnights_s)
    is_storm_day = rng.random(day_count) < math.sqrt(scenario.storms)
    mean_per_day = np.where(is_storm_day, COMPLEXES_PER_MILLION_NM2 * area_million_nm2 * math.sqrt(scenario.storms), 0)
    day = np.repeat(np.arange(day_count), rng.poisson(mean_per_day * rng.gamma(4, 1 / 4, day_count)))
    complex_count = len(day)

    # The complexes of one day cluster in one air mass, peak in the afternoon and share a steering wind.
    relative_position = rng.uniform(0.3, 0.7, (2, day_count))[:, day] + rng.normal(0, 0.17, (2, complex_count))
    lat = south + relative_position[0] * (north - south)
    lon = west + relative_position[1] * (east - west)
    lifetime_s = rng.uniform(3 * HOUR_S, MAX_LIFETIME_S, complex_count)
    start_s = scenario.midnights_s[day] + rng.normal(15, 4, complex_count) * HOUR_S - lifetime_s / 2
    heading_rad = np.radians(rng.normal(65, 35, day_count)[day] + rng.normal(0, 12, complex_count))
    speed_deg_per_s = rng.uniform(10, 32, day_count)[day] * rng.uniform(0.8, 1.2, complex_count) / 60 / HOUR_S
    north_deg_per_s = speed_deg_per_s * np.cos(heading_rad)
    east_deg_per_s = speed_deg_per_s * np.sin(heading_rad) / cos_lat
    half_length_nm = rng.lognormal(np.log(40), 0.55, complex_count).clip(10, 120)
    stratiform_areas = Storms(
        start_s=start_s,
        lifetime_s=lifetime_s,
        lat=lat,
        lon=lon,
        north_deg_per_s=north_deg_per_s,
        east_deg_per_s=east_deg_per_s,
        radius_nm=0.7 * half_length_nm + 15,
        peak_dbz=rng.uniform(24, 33, complex_count),
    )

    # The cells of a complex lie along a line that is roughly perpendicular to its motion.
    parent = np.repeat(np.arange(complex_count), 2 + rng.poisson(half_length_nm / 6))
    cell_count = len(parent)
    cell_lifetime_s = lifetime_s[parent] * rng.uniform(0.3, 0.7, cell_count)
    onset_s = (lifetime_s[parent] - cell_lifetime_s) * rng.random(cell_count)
    line_rad = (heading_rad + rng.normal(np.pi / 2, 0.5, complex_count))[parent]
    along_deg = half_length_nm[parent] * rng.uniform(-1, 1, cell_count) / 60
    jitter_deg = rng.normal(0, 0.12, (2, cell_count))
    cells = Storms(
        start_s=start_s[parent] + onset_s,
        lifetime_s=cell_lifetime_s,
        lat=lat[parent] + north_deg_per_s[parent] * onset_s + along_deg * np.cos(line_rad) + jitter_deg[0],
        lon=lon[parent] + east_deg_per_s[parent] * onset_s + (along_deg * np.sin(line_rad) + jitter_deg[1]) / cos_lat,
        north_deg_per_s=north_deg_per_s[parent] * rng.normal(1, 0.1, cell_count),
        east_deg_per_s=east_deg_per_s[parent] * rng.normal(1, 0.1, cell_count),
        radius_nm=rng.uniform(8, 24, cell_count),
        peak_dbz=rng.uniform(44, 60, cell_count),
    )
    columns = np.hstack([stratiform_areas, cells])
    return Storms(*np.ascontiguousarray(columns[:, np.argsort(columns[0])]))


@jit_compile
def _compute_cell_centre(storms: Storms, cell: int, time_s: float) -> tuple[float, float, float]:
    """Return the latitude, longitude and reflectivity of the centre. Outside its lifetime, a cell has no echo."""
    age_s = time_s - storms.start_s[cell]
    # 0 at the middle of the lifetime, 1 at its start and end.
    phase = abs(2 * age_s / storms.lifetime_s[cell] - 1)
    lat = storms.lat[cell] + storms.north_deg_per_s[cell] * age_s
    lon = storms.lon[cell] + storms.east_deg_per_s[cell] * age_s
    return lat, lon, storms.peak_dbz[cell] - LIFECYCLE_DROP_DBZ * phase**4 if phase < 1 else DBZ_OFFSET


@jit_compile
def _compute_echo_dbz(centre_dbz: float, radius_nm: float, lat: float, north_deg: float, east_deg: float) -> float:
    """Return the reflectivity at an offset of `north_deg` and `east_deg` from a centre at latitude `lat`."""
    y = north_deg * 60 / radius_nm
    x = east_deg * 60 * math.cos(math.radians(lat)) / radius_nm
    dbz = centre_dbz - RADIAL_DROP_DBZ * (x * x + y * y)
    if dbz < MIN_ECHO_DBZ:
        return DBZ_OFFSET
    # A perturbation that moves with the cell, so that echoes are not perfect discs.
    return dbz + 3 * math.sin(3.1 * x + 1.3 * y + radius_nm) * math.sin(2.7 * y - 1.1 * x + 2 * radius_nm)


@jit_compile
def _sample_points_dbz(storms: Storms, lat: Floats, lon: Floats, time_s: Floats) -> Floats:
    dbz = np.full(len(lat), DBZ_OFFSET)
    order = np.argsort(time_s)
    sorted_time_s, sorted_lat, sorted_lon = time_s[order], lat[order], lon[order]
    starts = np.searchsorted(sorted_time_s, storms.start_s)
    stops = np.searchsorted(sorted_time_s, storms.start_s + storms.lifetime_s)
    for cell in range(len(starts)):
        radius_nm = storms.radius_nm[cell]
        start_lat = storms.lat[cell]
        max_lat_difference_deg = radius_nm / 30 + abs(storms.north_deg_per_s[cell]) * storms.lifetime_s[cell]
        for point in range(starts[cell], stops[cell]):
            if abs(sorted_lat[point] - start_lat) < max_lat_difference_deg:
                centre_lat, centre_lon, centre_dbz = _compute_cell_centre(storms, cell, sorted_time_s[point])
                north_deg, east_deg = sorted_lat[point] - centre_lat, sorted_lon[point] - centre_lon
                echo_dbz = _compute_echo_dbz(centre_dbz, radius_nm, centre_lat, north_deg, east_deg)
                dbz[order[point]] = max(dbz[order[point]], echo_dbz)
    return dbz


@jit_compile
def _render_grid_dbz(storms: Storms, lat: Floats, lon: Floats, time_s: float) -> Floats:
    dbz = np.full((len(lat), len(lon)), DBZ_OFFSET)
    for cell in range(len(storms.lat)):
        centre_lat, centre_lon, centre_dbz = _compute_cell_centre(storms, cell, time_s)
        if centre_dbz < MIN_ECHO_DBZ:
            continue
        radius_nm = storms.radius_nm[cell]
        columns = np.flatnonzero(np.abs(lon - centre_lon) * math.cos(math.radians(centre_lat)) < radius_nm / 30)
        for row in np.flatnonzero(np.abs(lat - centre_lat) < radius_nm / 30):
            for column in columns:
                north_deg, east_deg = lat[row] - centre_lat, lon[column] - centre_lon
                echo_dbz = _compute_echo_dbz(centre_dbz, radius_nm, centre_lat, north_deg, east_deg)
                dbz[row, column] = max(dbz[row, column], echo_dbz)
    return dbz
