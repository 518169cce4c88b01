"""Flow forecasts from stored simulated traffic of continental size, through a server on loopback.

python -m benchmarks.continent
"""

import argparse
import json
import re
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
from tests.support.servers import run_service

from sectorcast.domain.airspace import MAX_SECTORS, parse_airspace
from sectorcast.domain.flights import ACTUAL_TIME_FIELDS, ROUTE_POINT, nest_points, normalize_flight_table
from sectorcast.engine.sectors.adjacency import get_sector_graph
from sectorcast.engine.trajectory.geodesy import compute_distance_nm, interpolate_great_circle
from sectorcast.formatters.common import encode_flights_json
from sectorcast.simulation.regions import get_region_airports
from sectorcast.simulation.scenario import MONDAY_1_JUNE_2026_S
from sectorcast.simulation.sector_maps import GeoJson, points_between, random_sector_map
from sectorcast.utils.arrays import to_float_array
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import HOUR_S, MINUTE_S, to_datetime, to_times

AS_OF_S = MONDAY_1_JUNE_2026_S + 10 * HOUR_S
# The range of EOBTs in hours from the first forecast, chosen so that every forecast uses every flight.
EOBT_RANGE_H = (-3, 6)
ROUTE_POINT_COUNT = 30
LEGS_PER_AIRCRAFT = 3
HORIZON_MIN = 360
POLL_INTERVAL_S = 150
BATCH_SIZE = 2_500
# The share of the flights that have not departed that files a new route between two polls.
REFILED_SHARE = 0.005


def simulate_flights(count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Return the flights in their final state. All routes differ, which is the worst case for sector intersection."""
    airports = get_region_airports("europe")
    adep = rng.choice(len(airports.size), count, p=airports.size / airports.size.sum())
    ades = (adep + rng.integers(1, len(airports.size), count)) % len(airports.size)
    endpoints = airports.lat[adep], airports.lon[adep], airports.lat[ades], airports.lon[ades]
    share = np.linspace(0, 1, ROUTE_POINT_COUNT + 2)[1:-1]
    lat, lon = interpolate_great_circle(*(coordinate[:, None] for coordinate in endpoints), share)  # type: ignore[call-arg]
    offset_deg = rng.normal(0, 0.4, (2, count, 1)) * np.sin(np.pi * share)
    points = pl.DataFrame(
        {"lat": (lat + offset_deg[0]).ravel().round(4), "lon": (lon + offset_deg[1]).ravel().round(4)}
    )
    points = points.with_columns(name=pl.format("F{}", pl.Series(rng.integers(10_000, size=len(points)))))
    eet_min = (compute_distance_nm(*endpoints) / 7.2 + 16).round()
    eobt_s = AS_OF_S + rng.integers(EOBT_RANGE_H[0] * 60, EOBT_RANGE_H[1] * 60, count) * MINUTE_S
    aobt_s = eobt_s + rng.exponential(600, count).round() - 300
    atot_s = aobt_s + rng.integers(480, 1200, count)
    aldt_s = atot_s + (eet_min * MINUTE_S * rng.normal(1, 0.04, count)).round()
    columns = {
        "id": [f"SIM{index}" for index in range(count)],
        "airline": [f"A{index}" for index in rng.integers(120, size=count)],
        "registration": [f"R{index // LEGS_PER_AIRCRAFT}" for index in range(count)],
        "aircraft_type": rng.choice(["A320", "B738", "A321", "E190", "AT76"], count, p=[0.4, 0.3, 0.15, 0.1, 0.05]),
        "adep": airports.icao.gather(adep),
        "ades": airports.icao.gather(ades),
        "eet_min": eet_min,
        "route": nest_points(points, np.full(count, ROUTE_POINT_COUNT), ROUTE_POINT),
    }
    times_s = {"eobt": eobt_s, "aobt": aobt_s, "atot": atot_s, "aldt": aldt_s}
    return normalize_flight_table(pl.DataFrame(columns | times_s).with_columns(to_times(pl.col(*times_s))))


def simulate_sectors(count: int) -> GeoJson:
    airports = get_region_airports("europe")
    adep, ades = np.random.default_rng(0).integers(len(airports.size), size=(2, 5_000))
    lat, lon = points_between(airports.lat[adep], airports.lon[adep], airports.lat[ades], airports.lon[ades])
    sectors = random_sector_map(lat, lon, count)
    for sector in sectors["features"]:
        sector["properties"]["capacity_per_hour"] = 100
    return sectors


def generate_updates(
    flights: pl.DataFrame, polls: int, rng: np.random.Generator
) -> Iterator[tuple[float, pl.DataFrame]]:
    """Yield the time of each poll, and the updates that arrive before it."""
    plans = flights.drop(*ACTUAL_TIME_FIELDS).with_columns(known_at=pl.col("eobt").dt.offset_by("-1d"))
    events = [flights.select("id", name, known_at=name) for name in ACTUAL_TIME_FIELDS]
    updates = pl.concat([plans, *events], how="diagonal")
    known_s = to_float_array(updates["known_at"])
    yield AS_OF_S, normalize_flight_table(updates.filter(known_s < AS_OF_S))
    for as_of_s in (AS_OF_S + POLL_INTERVAL_S * np.arange(1.0, polls + 1)).tolist():
        refiled = flights.filter(
            (to_float_array(flights["aobt"]) > as_of_s) & (rng.random(len(flights)) < REFILED_SHARE)
        )
        routes = refiled.select("id", pl.col("route").list.gather_every(2), known_at=to_times(pl.lit(as_of_s - 1)))
        new_updates = updates.filter((known_s >= as_of_s - POLL_INTERVAL_S) & (known_s < as_of_s))
        yield as_of_s, normalize_flight_table(pl.concat([new_updates, routes], how="diagonal"))


def time_forecast(client: httpx.Client, pid: int, as_of_s: float) -> tuple[dict[str, Any], float, float]:
    """Return the reply, the wall-clock seconds and the server's CPU seconds."""
    request = {"airspace": "continent", "as_of": to_datetime(as_of_s).isoformat(), "horizon_min": HORIZON_MIN}
    # The id of the process's CPU-time clock on Linux, as `clock_getcpuclockid` returns it.
    cpu_clock = ~pid << 3 | 2
    cpu_start_s = time.clock_gettime(cpu_clock)
    start_s = time.perf_counter()
    reply = client.post("/forecast/flow", json=request).raise_for_status()
    durations_s = time.perf_counter() - start_s, time.clock_gettime(cpu_clock) - cpu_start_s
    return json.loads(reply.content), *durations_s


def read_peak_memory_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def measure_forecasts(flight_count: int, sector_count: int, polls: int) -> None:
    rng = np.random.default_rng(0)
    flights = simulate_flights(flight_count, rng)
    durations_s = []
    with run_service(log_level="warning") as service, service.create_client() as client:
        client.put("/airspaces/continent", json=simulate_sectors(sector_count)).raise_for_status()
        for as_of_s, updates in generate_updates(flights, polls, rng):
            for batch in updates.iter_slices(BATCH_SIZE):
                client.post("/flights", content=b'{"flights":%b}' % encode_flights_json(batch)).raise_for_status()
            reply, *poll_durations_s = time_forecast(client, service.process.pid, as_of_s)
            assert reply["inputs"]["flights"]["stored"] == flight_count, reply["inputs"]
            durations_s.append(poll_durations_s)
        peak_mb = read_peak_memory_mb(service.process.pid)
    print(
        f"Simulated: {flight_count:,} flights with {ROUTE_POINT_COUNT}-point routes, {sector_count:,} layered sectors, "
        f"{HORIZON_MIN // 60} hours, {len(reply['hotspots']):,} hotspots"
    )
    later_s = list(zip(*durations_s[1:], strict=True))
    for name, (wall_s, cpu_s) in {
        "first forecast, which reads and intersects every route": durations_s[0],
        f"median of {polls} more, {POLL_INTERVAL_S} s and about {len(updates):,} updates apart": map(
            statistics.median, later_s
        ),
        "slowest of those": map(max, later_s),
    }.items():
        print(f"  {name:56}{wall_s:6.2f} s ({cpu_s:.2f} s of CPU)")
    print(f"  {'peak memory of the server, ingest included':56}{peak_mb:6.0f} MB")


def measure_graphs(sector_count: int) -> None:
    print("The sector graph, built once per airspace:")
    for count in (sector_count // 3, sector_count, min(3 * sector_count, MAX_SECTORS)):
        airspace = parse_airspace(simulate_sectors(count))
        start_s = time.process_time()
        graph = get_sector_graph(airspace, MemoryCache())
        duration_ms = (time.process_time() - start_s) * 1000
        size_kb = sum(part.nbytes for part in graph) / 1024
        print(f"  {count:6,} sectors{(graph.weights > 0).sum():8,} edges{duration_ms:7.0f} ms of CPU{size_kb:7.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", type=int, default=35_000)
    parser.add_argument("--sectors", type=int, default=1_500)
    parser.add_argument("--polls", type=int, default=9)
    arguments = parser.parse_args()
    measure_forecasts(arguments.flights, arguments.sectors, arguments.polls)
    measure_graphs(arguments.sectors)


if __name__ == "__main__":
    main()
