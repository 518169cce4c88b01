"""The baseline implementation for the speed benchmarks: FastAPI, pydantic, numpy and shapely, and no ML model.

It samples each flight once a minute, spreads take-offs with one fixed kernel, queues first come first served, and
predicts routes by their past shares. It therefore does less than Sectorcast, and is less accurate.

python -m benchmarks.baseline serve PORT | count FLIGHTS SECTORS | flow, delay or routes FLIGHTS SECTORS AS_OF
"""

import json
import sqlite3
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import airportsdata
import numpy as np
import shapely
from fastapi import FastAPI
from pydantic import BaseModel

Json = dict[str, Any]
AIRPORTS = airportsdata.load()
TAKEOFF_KERNEL = np.array([0.15, 0.5, 0.2, 0.1, 0.05])


class Point(BaseModel):
    lat: float
    lon: float
    fl: float | None = None


class Flight(BaseModel):
    id: str
    adep: str
    ades: str
    eobt: datetime
    taxi_min: float | None = None
    eet_min: float | None = None
    ctot: datetime | None = None
    atot: datetime | None = None
    route: list[Point] | None = None

    @property
    def takeoff_s(self) -> float:
        return (self.atot or self.ctot or self.eobt + timedelta(minutes=self.taxi_min or 12)).timestamp()


class Request(BaseModel):
    as_of: datetime | None = None
    start: datetime | None = None
    end: datetime | None = None
    horizon_min: int = 60
    flights: list[Flight] = []
    regulations: list[Json] = []
    predict: list[str] | None = None


app = FastAPI()
sectors: dict[str, tuple[shapely.Geometry, float, float]] = {}
database = sqlite3.connect(Path(tempfile.mkdtemp()) / "baseline.db", check_same_thread=False)
database.execute("CREATE TABLE flights (id TEXT PRIMARY KEY, content TEXT)")


@app.put("/airspaces/{name}")
def put_airspace(name: str, body: Json) -> Json:
    sectors.clear()
    for feature in body["features"]:
        shape = shapely.geometry.shape(feature["geometry"])
        shapely.prepare(shape)
        properties = feature["properties"]
        sectors[properties["id"]] = shape, properties.get("floor_fl", 0), properties.get("ceiling_fl", 999)
    return {"sectors": len(sectors)}


@app.post("/flights")
def post_flights(request: Request) -> Json:
    with database:
        rows = [(flight.id, flight.model_dump_json()) for flight in request.flights]
        database.executemany("INSERT OR REPLACE INTO flights VALUES (?, ?)", rows)
    return {"stored": len(rows)}


def find_sector_entries(flights: list[Flight]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return, for each sector, the flight index and the time of each entry."""
    samples: list[tuple[np.ndarray, ...]] = []
    for index, flight in enumerate(flights):
        endpoints = [(AIRPORTS[code]["lat"], AIRPORTS[code]["lon"]) for code in (flight.adep, flight.ades)]
        lat, lon = np.array([endpoints[0], *((p.lat, p.lon) for p in flight.route or ()), endpoints[1]]).T
        along_nm = np.append(0, 60 * np.hypot(np.diff(lat), np.diff(lon) * np.cos(np.radians(lat[1:]))).cumsum())
        sample_count = int(flight.eet_min or along_nm[-1] / 7.5 + 16) + 1
        flown_nm = np.linspace(0, along_nm[-1], sample_count)
        level = np.minimum(3 * np.minimum(flown_nm, along_nm[-1] - flown_nm), 350)
        position = np.interp(flown_nm, along_nm, lat), np.interp(flown_nm, along_nm, lon)
        samples.append(
            (np.full(sample_count, index), flight.takeoff_s + 60 * np.arange(sample_count), *position, level)
        )
    flight_index, time_s, lat, lon, level = map(np.concatenate, zip(*samples, strict=True))
    entries_by_sector = {}
    for name, (shape, floor_fl, ceiling_fl) in sectors.items():
        west, south, east, north = shapely.bounds(shape)
        candidates = np.flatnonzero((lon >= west) & (lon <= east) & (lat >= south) & (lat <= north))
        candidates = candidates[(level[candidates] >= floor_fl) & (level[candidates] < ceiling_fl)]
        inside = candidates[shapely.contains_xy(shape, lon[candidates], lat[candidates])]
        entries = inside[(np.diff(inside, prepend=-9) > 1) | (np.diff(flight_index[inside], prepend=-1) > 0)]
        entries_by_sector[name] = flight_index[entries], time_s[entries]
    return entries_by_sector


@app.post("/counts")
def count_entries(request: Request) -> Json:
    assert request.start and request.end
    edges_s = np.arange(request.start.timestamp(), request.end.timestamp() + 1, 600)
    entries = find_sector_entries(request.flights)
    return {"sectors": [{"id": s, "entries": np.histogram(t, edges_s)[0].tolist()} for s, (_, t) in entries.items()]}


@app.post("/forecast/flow")
def forecast_flow(request: Request) -> Json:
    assert request.as_of
    edges_s = request.as_of.timestamp() + 600 * np.arange(-3, request.horizon_min // 10 + 2)
    is_airborne = np.array([flight.atot is not None for flight in request.flights])
    results = []
    for name, (flight_index, time_s) in find_sector_entries(request.flights).items():
        certain, planned = (
            np.histogram(time_s[mask], edges_s)[0] for mask in (is_airborne[flight_index], ~is_airborne[flight_index])
        )
        mean = certain[3:-1] + np.convolve(planned, TAKEOFF_KERNEL)[4 : len(planned)]
        band = {key: np.maximum(mean + z * np.sqrt(mean), 0).round().tolist() for key, z in (("p10", -1), ("p90", 1))}
        results.append({"id": name, "entries": {"mean": mean.tolist(), **band}})
    return {"sectors": results}


@app.post("/predict/atfm-delay")
def forecast_delay(request: Request) -> Json:
    flights = request.flights
    delay_s = np.zeros(len(flights))
    takeoff_s = np.array([flight.takeoff_s for flight in flights])
    landing_s = takeoff_s + 60 * np.array([flight.eet_min or 60 for flight in flights])
    adep, ades = (np.array([getattr(flight, end) for flight in flights]) for end in ("adep", "ades"))
    entries = find_sector_entries(flights) if any("sector" in r["location"] for r in request.regulations) else {}
    for regulation in request.regulations:
        location = regulation["location"]
        if "sector" in location:
            flight_index, entry_s = entries[location["sector"]]
        else:
            flight_index = np.flatnonzero((ades == location.get("arrivals")) | (adep == location.get("departures")))
            entry_s = (landing_s if "arrivals" in location else takeoff_s)[flight_index]
        for period in regulation["periods"]:
            next_slot_s, end_s = (datetime.fromisoformat(period[key]).timestamp() for key in ("start", "end"))
            is_regulated = (entry_s >= next_slot_s) & (entry_s < end_s)
            for time_s, index in sorted(zip(entry_s[is_regulated], flight_index[is_regulated], strict=True)):
                next_slot_s = max(next_slot_s, time_s)
                delay_s[index] = max(delay_s[index], next_slot_s - time_s)
                next_slot_s += 3600 / (period.get("rate_per_hour") or 1)
    requested_ids = set(request.predict or (flight.id for flight in flights if flight.atot is None))
    return {
        "flights": [
            {"id": f.id, "mean_min": s / 60} for f, s in zip(flights, delay_s, strict=True) if f.id in requested_ids
        ]
    }


@app.post("/route-choice")
def forecast_routes(request: Request) -> Json:
    flown: dict[tuple[str, str], Counter[tuple[tuple[float, float], ...]]] = defaultdict(Counter)
    for flight in request.flights:
        if flight.route:
            flown[flight.adep, flight.ades][tuple((round(p.lat, 1), round(p.lon, 1)) for p in flight.route)] += 1

    def build_options(route_counts: Counter[tuple[tuple[float, float], ...]]) -> list[Json]:
        return [
            {"probability": count / route_counts.total(), "route": [{"lat": lat, "lon": lon} for lat, lon in points]}
            for points, count in route_counts.most_common(5)
        ]

    by_pair = {pair: build_options(route_counts) for pair, route_counts in flown.items()}
    return {
        "flights": [{"id": f.id, "routes": by_pair.get((f.adep, f.ades), [])} for f in request.flights if not f.route]
    }


def main(command: str, *arguments: str) -> None:
    if command == "serve":
        import uvicorn

        uvicorn.run(app, port=int(arguments[0]), log_level="warning")
        return
    import polars as pl

    flights = pl.read_parquet(arguments[0])
    put_airspace("", json.loads(Path(arguments[1]).read_text()))
    span = {"start": flights["eobt"].min(), "end": flights["eobt"].max(), "as_of": [*arguments, None][2]}
    handler = {"count": count_entries, "flow": forecast_flow, "delay": forecast_delay, "routes": forecast_routes}[
        command
    ]
    print(json.dumps(handler(Request.model_validate({"flights": flights.to_dicts(), **span}))))


if __name__ == "__main__":
    main(*sys.argv[1:])
