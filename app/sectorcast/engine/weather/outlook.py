"""Storm features for sectors, routes and airports. All zeros means no radar coverage, not clear weather."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.radar import Grid, RadarFrame, SectorCells, select_known_frames
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.engine.weather.path_sampling import StormCube, sample_along_paths, sample_around_points
from sectorcast.engine.weather.radar_sequence import (
    FORECAST_VALIDITY_S,
    METHOD_VERSION,
    OBSERVATION_VALIDITY_S,
    RADAR_HISTORY_S,
    RadarSequence,
)
from sectorcast.engine.weather.raster import choose_raster
from sectorcast.engine.weather.sector_statistics import (
    FEATURES,
    SectorMap,
    compute_sector_features,
    map_sectors,
    sample_sector_reflectivity,
)
from sectorcast.utils.arrays import Floats
from sectorcast.utils.cache import Arrays, Cache, build_cache_key
from sectorcast.utils.parallel import map_in_two_chunks
from sectorcast.utils.units import BIN_DURATION_S, DAY_S, HOUR_S, floor_to_bin_s

SECTOR_WEATHER_FEATURES = FEATURES
ECHO_VECTOR_LENGTH = 200
AIRPORT_RADIUS_NM = 20.0
STALE_AFTER_S = HOUR_S
MAX_FORECAST_LEAD_S = DAY_S
_COVERAGE_FEATURE = FEATURES.index("known")


class RouteExposure(NamedTuple):
    """Per path. The fractions are of its length; `known_fraction` is the part with radar coverage."""

    storm_fraction: Floats
    storm_nm: Floats
    known_fraction: Floats


class AirportExposure(NamedTuple):
    """Per position. The fractions are of the area within `AIRPORT_RADIUS_NM`."""

    storm_fraction: Floats
    known_fraction: Floats


@dataclass(frozen=True)
class StormOutlook:
    as_of_s: float
    # The age of the latest observation or, if that is stale, the time since the latest forecast was issued.
    age_s: float
    sequences: tuple[RadarSequence, ...]
    # All gridded frames on one raster; None if there are only per-sector values.
    cube: StormCube | None

    def compute_coverage(self, airspace: Airspace) -> float:
        """Return the fraction of a sector's area that the latest radar data covers, averaged over the sectors."""
        latest_s = self.as_of_s - (self.age_s if self.age_s <= STALE_AFTER_S else 0)
        weather = compute_sector_weather(self, airspace, np.array([latest_s, self.as_of_s]), self.sequences[0].cache)
        return min(float(weather[..., _COVERAGE_FEATURE].max(axis=1).mean()), 1.0)


def build_storm_outlook(frames: Iterable[RadarFrame], as_of_s: float, cache: Cache) -> StormOutlook | None:
    """Use the frames known before `as_of_s`. Return None without a recent observation or a current forecast."""
    start_s = floor_to_bin_s(as_of_s) - RADAR_HISTORY_S
    # Of several frames with the same grid, time and issue time, the last is a correction of the others.
    unique_frames = {
        (frame.grid, frame.time_s, frame.issued_s): frame
        for frame in select_known_frames(frames, as_of_s)
        if _is_in_range(frame, start_s) and not frame.is_blank
    }
    usable = sorted(unique_frames.values(), key=lambda frame: (frame.time_s, frame.key))
    observed_s = [f.time_s for f in usable if f.issued_s is None and as_of_s - f.time_s <= STALE_AFTER_S]
    issued_s = [frame.issued_s for frame in usable if frame.issued_s is not None]
    if not observed_s and not issued_s:
        return None
    sequences = [
        RadarSequence(layout, [frame for frame in usable if frame.grid == layout], start_s, cache)
        for layout in dict.fromkeys(frame.grid for frame in reversed(usable) if isinstance(frame.grid, SectorCells))
    ]
    cube = None
    if grids := frozenset(frame.grid for frame in usable if isinstance(frame.grid, Grid)):
        raster = choose_raster(grids)
        sequences.append(RadarSequence(raster, [frame for frame in usable if frame.grid in grids], start_s, cache))
        fractions = sequences[-1].statistics.fractions
        cube = StormCube(fractions, float(start_s), raster.west, raster.north, raster.pixel_width, raster.pixel_height)
    return StormOutlook(as_of_s, as_of_s - max(observed_s or issued_s), tuple(sequences), cube)


def compute_sector_weather(
    outlook: StormOutlook | None, airspace: Airspace, bin_starts_s: Floats, cache: Cache
) -> Floats:
    """Return float32 [sectors, bins, SECTOR_WEATHER_FEATURES], each row from the source with the most coverage."""
    weather = np.zeros((len(airspace.sectors), len(bin_starts_s), len(FEATURES)), np.float32)
    for sequence in outlook.sequences if outlook else ():
        features = _select_bins(_get_sector_features(sequence, airspace, cache), sequence, bin_starts_s)
        has_more_coverage = features[..., _COVERAGE_FEATURE] > weather[..., _COVERAGE_FEATURE] + 1e-4
        weather = np.where(has_more_coverage[..., None], features, weather)
    return weather


def compute_sector_echo_vectors(
    outlook: StormOutlook | None, airspace: Airspace, bin_starts_s: Floats, cache: Cache
) -> Floats:
    """Return float32 [sectors, bins, ECHO_VECTOR_LENGTH], the weather input of the flow prediction paper.

    It is zero both without coverage and in clear weather.
    """
    vectors = np.zeros((len(airspace.sectors), len(bin_starts_s), ECHO_VECTOR_LENGTH), np.float32)
    for sequence in outlook.sequences if outlook else ():
        sector_map = _get_sector_map(sequence, airspace, cache)
        samples = sample_sector_reflectivity(sequence.statistics, sector_map, ECHO_VECTOR_LENGTH)
        np.maximum(vectors, _select_bins(samples, sequence, bin_starts_s), out=vectors)
    return vectors


def compute_route_exposure(
    outlook: StormOutlook | None, paths: Polylines, start_s: Floats, duration_s: Floats
) -> RouteExposure:
    """Each path is flown from its `start_s` for its `duration_s`. Its time coordinate is from 0 to 1, or NaN."""
    if outlook is None or outlook.cube is None:
        return RouteExposure(*np.zeros((3, len(paths))))
    cube = outlook.cube
    starts_s, durations_s = (np.broadcast_to(values, len(paths)).astype(float) for values in (start_s, duration_s))
    points = (paths.lat, paths.lon, paths.leg_nm, paths.time_coordinate)

    def sample_chunk(start: int, stop: int) -> tuple[Floats, Floats]:
        return sample_along_paths(cube, paths.offsets[start:], *points, starts_s[start:stop], durations_s[start:stop])

    storm_nm, known_nm = np.concatenate(map_in_two_chunks(sample_chunk, len(paths)), axis=1)
    length_nm = np.fmax(paths.length_nm, 1e-9)
    return RouteExposure(storm_nm / length_nm, storm_nm, known_nm / length_nm)


def compute_airport_exposure(
    outlook: StormOutlook | None, lat: Floats, lon: Floats, time_s: Floats | float
) -> AirportExposure:
    """Sample each position at its `time_s`. A NaN position or time gives zeros."""
    if outlook is None or outlook.cube is None:
        return AirportExposure(*np.zeros((2, len(lat))))
    lat, lon, times_s = (values.astype(float) for values in np.broadcast_arrays(lat, lon, time_s))
    return AirportExposure(*sample_around_points(outlook.cube, lat, lon, times_s, AIRPORT_RADIUS_NM))


def _is_in_range(frame: RadarFrame, start_s: float) -> bool:
    if frame.issued_s is None:
        return frame.time_s >= start_s - OBSERVATION_VALIDITY_S
    lead_s = frame.time_s - start_s - RADAR_HISTORY_S
    return BIN_DURATION_S / 2 - FORECAST_VALIDITY_S <= lead_s <= MAX_FORECAST_LEAD_S


def _select_bins(values: Floats, sequence: RadarSequence, bin_starts_s: Floats) -> Floats:
    """Index axis 1 of `values` by time. Bins outside `sequence` are zero."""
    bins = ((np.asarray(bin_starts_s) - sequence.start_s) // BIN_DURATION_S).astype(int)
    selected = values.take(bins, axis=1, mode="clip")
    selected[:, (bins < 0) | (bins >= values.shape[1])] = 0
    return selected


def _get_sector_features(sequence: RadarSequence, airspace: Airspace, cache: Cache) -> Floats:
    def compute_features() -> Arrays:
        return {"features": compute_sector_features(sequence.statistics, _get_sector_map(sequence, airspace, cache))}

    key = build_cache_key("sector-weather", METHOD_VERSION, sequence.key, airspace.version)
    return cache.get_or_compute(key, compute_features)["features"]


def _get_sector_map(sequence: RadarSequence, airspace: Airspace, cache: Cache) -> SectorMap:
    key = build_cache_key("sector-map", METHOD_VERSION, sequence.layout, airspace.version)
    return SectorMap(**cache.get_or_compute(key, lambda: map_sectors(sequence.layout, airspace)._asdict()))
