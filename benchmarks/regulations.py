"""Delay forecasts under many regulations, on one or more running services, such as this version and the last release.

python -m benchmarks.regulations http://127.0.0.1:8000 http://127.0.0.1:8001

All inputs are synthetic and sent inline, so nothing is stored.
"""

import argparse
import statistics
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
import msgspec
import numpy as np

AS_OF = datetime(2026, 8, 19, 6, tzinfo=UTC)
AIRPORTS = [
    "EGLL",
    "LFPG",
    "EHAM",
    "EDDF",
    "LEMD",
    "LEBL",
    "EDDM",
    "LIRF",
    "LSZH",
    "LOWW",
    "EKCH",
    "EIDW",
    "LPPT",
    "EPWA",
]
GRID_SIZE = 10

type Json = dict[str, Any]


def build_flights(count: int, destinations: list[str], rng: np.random.Generator) -> list[Json]:
    flights = []
    for index in range(count):
        ades = str(rng.choice(destinations))
        adep = str(rng.choice([airport for airport in AIRPORTS if airport != ades]))
        eobt = AS_OF + timedelta(minutes=int(rng.integers(0, 14 * 60)))
        flights.append({"id": f"F{index}", "adep": adep, "ades": ades, "eobt": eobt, "aircraft_type": "A320"})
    return flights


def build_regulation(index: int, location: Json, rng: np.random.Generator) -> Json:
    start = AS_OF + timedelta(minutes=int(rng.integers(60, 10 * 60)))
    period = {"start": start, "end": start + timedelta(hours=3), "rate_per_hour": int(rng.integers(25, 60))}
    return {"id": f"R{index}", "location": location, "periods": [period]}


def build_sector_grid() -> Json:
    features = []
    for index in range(GRID_SIZE**2):
        west = -8 + 3 * (index % GRID_SIZE)
        south = 38 + 2 * (index // GRID_SIZE)
        ring = [[west, south], [west + 3, south], [west + 3, south + 2], [west, south + 2], [west, south]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": {"id": f"S{index}"}, "geometry": geometry})
    return {"type": "FeatureCollection", "features": features}


def build_network_request(rng: np.random.Generator) -> Json:
    locations: list[Json] = [{"arrivals": airport} for airport in AIRPORTS]
    sector_indices = rng.choice(GRID_SIZE**2, 100 - len(locations), replace=False)
    locations += [{"airspace": "grid", "sector": f"S{index}"} for index in sector_indices]
    return {
        "flights": build_flights(7000, AIRPORTS, rng),
        "regulations": [build_regulation(index, location, rng) for index, location in enumerate(locations)],
        "airspace": "grid",
        "sectors": build_sector_grid(),
        "predict": [f"F{index}" for index in range(600)],
    }


def build_airport_request(regulation_count: int, rng: np.random.Generator) -> Json:
    regulations = [build_regulation(index, {"arrivals": "EGLL"}, rng) for index in range(regulation_count)]
    return {"flights": build_flights(100, ["EGLL"], rng), "regulations": regulations}


def measure_median_ms(clients: list[httpx.Client], request: Json, repeat_count: int) -> list[float]:
    """Alternate between the services, so that a change of machine load affects all alike. The first round warms up."""
    content = msgspec.json.encode(request | {"as_of": AS_OF, "use_stored": False})
    durations_s: list[list[float]] = [[] for _ in clients]
    for _ in range(repeat_count + 1):
        for client, client_durations_s in zip(clients, durations_s, strict=True):
            start_s = time.perf_counter()
            client.post("/predict/atfm-delay", content=content).raise_for_status()
            client_durations_s.append(time.perf_counter() - start_s)
    return [1000 * statistics.median(values[1:]) for values in durations_s]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("urls", nargs="+")
    parser.add_argument("--max-regulations", type=int, default=5000, help="skip larger cases on one airport")
    arguments = parser.parse_args()
    headers = {"Content-Type": "application/json"}
    clients = [httpx.Client(base_url=url, headers=headers, timeout=600) for url in arguments.urls]
    rng = np.random.default_rng(0)
    cases = [("600 legs, 7,000 flights, 100 regulations", build_network_request(rng), 15)]
    for count in (500, 5000):
        if count <= arguments.max_regulations:
            cases.append((f"100 flights, {count:,} regulations on one airport", build_airport_request(count, rng), 1))
    print(f"{'median ms':48}" + "".join(f"{url:>26}" for url in arguments.urls))
    for name, request, repeat_count in cases:
        timings_ms = measure_median_ms(clients, request, repeat_count)
        print(f"{name:48}" + "".join(f"{value:26,.0f}" for value in timings_ms), flush=True)


if __name__ == "__main__":
    main()
