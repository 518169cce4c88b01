"""Radar nowcast skill and speed, beside baselines: python -m benchmarks.radar DATA_DIRECTORY"""

import argparse
import logging
import resource
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import h5py
import numpy as np
import redis
from benchmarks.measurement import measure_median_cpu_ms

from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.domain.radar import Grid, RadarFrame
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.engine.weather.cell_statistics import (
    FRACTION_SCALE,
    KNOWN_LAYER,
    LIGHT_LAYER,
    STORM_LAYER,
    THRESHOLDS_DBZ,
    ReflectivityStatistics,
    aggregate_frame,
)
from sectorcast.engine.weather.nowcast import advect, estimate_motion
from sectorcast.engine.weather.outlook import (
    build_storm_outlook,
    compute_airport_exposure,
    compute_route_exposure,
    compute_sector_weather,
)
from sectorcast.engine.weather.raster import PixelMap, choose_raster, get_cell_size_km, map_pixels
from sectorcast.engine.weather.sector_statistics import compute_sector_features, map_sectors
from sectorcast.readers.radar import read_radar
from sectorcast.utils.cache import Arrays, Cache
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.redis_cache import RedisCache

# A cell is a hit if more than this share of its observed area reaches the threshold.
HIT_SHARE = 0.25
NOON_S = 1_750_000_200.0
US_BBOX = (-125.0, 24.0, -66.0, 50.0)


@dataclass
class TimedCache:
    cache: Cache
    overhead_s: float = 0.0

    def get_or_compute(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        def compute_untimed() -> Arrays:
            start_s = time.perf_counter()
            arrays = compute()
            self.overhead_s -= time.perf_counter() - start_s
            return arrays

        start_s = time.perf_counter()
        arrays = self.cache.get_or_compute(key, compute_untimed)
        self.overhead_s += time.perf_counter() - start_s
        return arrays


def build_grid_airspace(west: float, south: float, east: float, north: float) -> Airspace:
    """Return a grid of 128 rectangular sectors."""
    width, height = (east - west) / 16, (north - south) / 8
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    rings = [((corners + cell) * (width, height) + (west, south)).tolist() for cell in np.ndindex(16, 8)]
    features = [{"id": n, "geometry": {"type": "Polygon", "coordinates": [ring]}} for n, ring in enumerate(rings)]
    return parse_airspace({"features": features})


def build_pixel_map(frame: RadarFrame) -> tuple[Grid, PixelMap]:
    assert isinstance(frame.grid, Grid)
    raster = choose_raster(frozenset([frame.grid]))
    return raster, map_pixels(frame.grid, raster)


def print_nowcast_skill(name: str, paths: list[Path]) -> None:
    """Print the critical success index over every start time with two frames, on cells observed at both times."""
    frames = [frame for path in paths for frame in read_radar(path.read_bytes())]
    raster, pixels = build_pixel_map(frames[0])
    observed = {frame.time_s: aggregate_frame(frame, pixels, raster.shape) for frame in frames}
    for lead_s, layer in ((lead_s, layer) for lead_s in (1800, 3600) for layer in (LIGHT_LAYER, STORM_LAYER)):
        counts = np.zeros((3, 2))
        starts = [time_s for time_s in observed if time_s + lead_s in observed]
        # With five frames, the only start for a one-hour lead has no earlier frame, so use 45 minutes.
        if len(starts) == 1:
            lead_s -= 900
            starts = [time_s for time_s in observed if time_s + lead_s in observed]
        for start_s in starts[1:]:
            earlier_s = min((t for t in observed if t < start_s), key=lambda t: abs(start_s - t - 1200))
            now = observed[start_s]
            truth = observed[start_s + lead_s].fractions
            motion = estimate_motion(observed[earlier_s], now, start_s - earlier_s)
            advected, stationary = (
                advect(now, m, np.array([lead_s]), get_cell_size_km(raster)).fractions[0] for m in (motion, motion * 0)
            )
            scored = np.minimum(truth[..., KNOWN_LAYER], now.fractions[..., KNOWN_LAYER]) > FRACTION_SCALE // 2
            is_event, *forecasts = (
                (s[..., layer] > HIT_SHARE * s[..., KNOWN_LAYER])[scored]
                for s in (truth, advected, now.fractions, stationary)
            )
            counts += [((hit & is_event).sum(), (hit | is_event).sum()) for hit in forecasts]
        nowcast, persistence, blurred = counts[:, 0] / counts[:, 1]
        print(
            f"{name} ({get_cell_size_km(raster):.0f} km cells, {len(starts) - 1} starts) +{lead_s // 60} min, "
            f"{THRESHOLDS_DBZ[layer - 1]} dBZ: "
            f"nowcast {nowcast:.3f}, persistence {persistence:.3f}, blurred {blurred:.3f}"
        )


def print_motion_error(frame: RadarFrame) -> None:
    """Estimate the motion of a real frame that is shifted by whole pixels: 10 km east and 4 km south in 20 minutes."""
    raster, pixels = build_pixel_map(frame)
    shifted = replace(frame, reflectivity=np.roll(frame.reflectivity, (8, 20), (0, 1)))
    before, after = (aggregate_frame(item, pixels, raster.shape) for item in (frame, shifted))
    motion_km = estimate_motion(before, after, 1)[after.fractions[..., LIGHT_LAYER] > 0] * get_cell_size_km(raster)
    error = np.linalg.norm(motion_km - [10, 4], axis=1).mean() / np.hypot(10, 4)
    print(f"planted motion: mean error {error:.1%} over the cells with echo")


def measure_opera(paths: list[Path]) -> None:
    def read_with_h5py(_: int) -> None:
        with h5py.File(paths[1]) as file:
            file["dataset1/data1/data"][()]

    def compute_features(_: int) -> object:
        frame = read_radar(paths[1].read_bytes())[0]
        shares, peaks = aggregate_frame(frame, pixels, raster.shape)
        return frame.key, compute_sector_features(ReflectivityStatistics(shares[None], peaks[None]), sectors)

    def run_pipeline(run: int) -> None:
        frame = read_radar(paths[1].read_bytes())[0]
        compute_weather_inputs([earlier, replace(frame, time_s=frame.time_s + 20 + run)], airspace, cache)

    airspace = build_grid_airspace(-10, 36, 30, 62)
    cache = MemoryCache()
    earlier, latest = (read_radar(path.read_bytes())[0] for path in paths[:2])
    raster, pixels = build_pixel_map(latest)
    sectors = map_sectors(raster, airspace)
    h5py_ms = measure_median_cpu_ms(read_with_h5py)
    features_ms = measure_median_cpu_ms(compute_features)
    all_ms = measure_median_cpu_ms(run_pipeline)
    nowcast_ms = measure_median_cpu_ms(
        lambda run: build_storm_outlook(
            [earlier, replace(latest, time_s=latest.time_s + run)], latest.time_s + 60, cache
        )
    )
    first_ms = measure_median_cpu_ms(lambda _: compute_weather_inputs([latest], airspace, MemoryCache()), 3)
    print(f"OPERA: h5py {h5py_ms:.0f} ms; file to features {features_ms:.0f} ms ({features_ms / h5py_ms:.2f} x);")
    print(f"  nowcast {nowcast_ms:.0f} ms ({nowcast_ms / h5py_ms:.2f} x); first frame of a grid {first_ms:.0f} ms")
    print(f"  file, nowcast and the features of every bin {all_ms:.0f} ms ({all_ms / h5py_ms:.2f} x)")


def compute_weather_inputs(frames: list[RadarFrame], airspace: Airspace, cache: Cache) -> None:
    as_of_s = frames[-1].time_s + 60
    compute_sector_weather(
        build_storm_outlook(frames, as_of_s, cache), airspace, as_of_s + 600 * np.arange(-18, 36), cache
    )


def generate_frames() -> list[RadarFrame]:
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(300, 300)), (0, 0), 4)
    dbz = np.where(noise > noise.std(), 20 * noise / noise.std(), -32)
    return [RadarFrame.from_bbox(NOON_S + 600 * step, US_BBOX, np.roll(dbz, step, 1)) for step in range(-17, 1)]


def measure_request(frames: list[RadarFrame], airspace: Airspace) -> None:
    def replace_latest_frames(run: int, count: int) -> list[RadarFrame]:
        return frames[:-count] + [replace(frame, time_s=frame.time_s + run + count / 100) for frame in frames[-count:]]

    def compute_from_cache(_: int) -> None:
        outlook = build_storm_outlook(frames, NOON_S + 60, cache)
        compute_sector_weather(outlook, airspace, NOON_S + 600 * np.arange(-18, 36), cache)
        compute_route_exposure(outlook, paths, start_s, duration_s)
        compute_airport_exposure(outlook, lat, lon, times_s)

    cache = MemoryCache()
    rng = np.random.default_rng(0)
    for count in (1, 18):
        duration_ms = measure_median_cpu_ms(
            lambda run, n=count: build_storm_outlook(replace_latest_frames(run, n), NOON_S + 60, cache)  # type: ignore[misc]
        )
        print(f"300 x 300: outlook from 18 frames, {count} of them new, {duration_ms:.1f} ms")
    duration_ms = measure_median_cpu_ms(
        lambda run: compute_weather_inputs(replace_latest_frames(run + 20, 1), airspace, cache)
    )
    print(f"  with one new, and 128 sectors {duration_ms:.1f} ms")
    lat, lon = (np.cumsum(rng.normal((mean, 0), (4, std), (7000, 2)), 1).ravel() for mean, std in ((37, 5), (-95, 12)))
    paths = Polylines(np.arange(0, 14001, 2), lat, lon, lat * np.nan, np.tile([0.0, 1], 7000))
    start_s = NOON_S + rng.uniform(-3, 6, 7000) * 3600
    duration_s = paths.length_nm * 8
    times_s = np.column_stack([start_s, start_s + duration_s]).ravel()
    duration_ms = measure_median_cpu_ms(compute_from_cache, 31)
    print(f"cached: 128 sectors, 7,000 routes of {paths.length_nm.mean():.0f} NM, both airports {duration_ms:.2f} ms")


@contextmanager
def run_redis() -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.5)
            yield f"redis://127.0.0.1:{port}", server
        finally:
            server.kill()


def measure_redis(frames: list[RadarFrame], airspace: Airspace) -> None:
    """Print the cache overhead, without computation, of a new worker's first request, which reads every key."""

    def measure_overhead(state: str, url: str, before: Callable[[], object] = lambda: None) -> None:
        added_ms = []
        for _ in range(7):
            time.sleep(0.3)
            before()
            timed = TimedCache(RedisCache(url))
            compute_weather_inputs(frames, airspace, MemoryCache(backend=timed))
            added_ms.append(timed.overhead_s * 1000)
        print(f"Redis {state}: median {statistics.median(added_ms):.0f} ms, worst {max(added_ms):.0f} ms")

    uncached_ms = measure_median_cpu_ms(lambda _: compute_weather_inputs(frames, airspace, MemoryCache()))
    print(f"computing everything: {uncached_ms:.0f} ms")
    with run_redis() as (url, server):
        client = redis.Redis.from_url(url)
        measure_overhead("flushed", url, client.flushall)
        measure_overhead("filled", url)
        keys = list(client.scan_iter())
        measure_overhead("with corrupt values", url, lambda: client.mset(dict.fromkeys(keys, b"junk" * 10_000)))
        client.client_pause(60_000)
        measure_overhead("unresponsive", url)
        server.kill()
        measure_overhead("down", url)


def measure_mrms_memory(path: Path) -> None:
    compute_weather_inputs(read_radar(path.read_bytes()), build_grid_airspace(*US_BBOX), MemoryCache())
    print(
        f"MRMS file to features: peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB, whole process"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="contains radar/opera, radar/bom and an MRMS file in radar")
    directory = parser.parse_args().data / "radar"
    cv2.setNumThreads(1)
    logging.disable(logging.WARNING)
    opera, bureau = sorted((directory / "opera").iterdir()), sorted((directory / "bom").iterdir())
    # First, because a process's peak memory never falls.
    measure_mrms_memory(next(directory.glob("*.grib2")))
    print_nowcast_skill("OPERA", opera)
    print_nowcast_skill("Bureau", bureau)
    print_motion_error(read_radar(bureau[0].read_bytes())[0])
    measure_opera(opera)
    frames = generate_frames()
    airspace = build_grid_airspace(*US_BBOX)
    measure_request(frames, airspace)
    measure_redis(frames, airspace)


if __name__ == "__main__":
    main()
