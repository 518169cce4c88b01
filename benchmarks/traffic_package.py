"""Counting with the `traffic` package, beside `sectorcast count` on the same files.

It needs a separate environment, from `pip install traffic==2.13 "pandas<3"`:
OTHER/bin/python benchmarks/traffic_package.py .venv/bin/sectorcast TRACKS.so6.gz SECTORS.geojson
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import pandas as pd
import shapely
from traffic.core import Airspace, Flight
from traffic.core.airspace import ExtrudedPolygon

# Only a sample of the tracks is counted, because all of them would take about 15 minutes.
TRACK_STRIDE = 50


def read_tracks(path: str) -> list[Flight]:
    rows = pd.read_csv(path, sep=" ", header=None, dtype={4: str, 10: str})
    points = pd.DataFrame(
        {
            "flight_id": rows[16].astype(str),
            "timestamp": pd.to_datetime(rows[10] + rows[4], format="%y%m%d%H%M%S", utc=True),
            "latitude": rows[12] / 60,
            "longitude": rows[13] / 60,
            "altitude": rows[6] * 100.0,
        }
    )
    return [Flight(track) for _, track in points.groupby("flight_id") if len(track) > 1]


def read_sectors(path: str) -> list[Airspace]:
    layers = defaultdict(list)
    for feature in json.loads(Path(path).read_text())["features"]:
        properties = feature["properties"]
        shape = shapely.geometry.shape(feature["geometry"])
        layers[properties["id"]].append(ExtrudedPolygon(shape, properties["floor_fl"], properties["ceiling_fl"]))
    return [Airspace(name, elements) for name, elements in layers.items()]


def main(sectorcast: str, tracks: str, sectors: str) -> None:
    flights = read_tracks(tracks)
    airspaces = read_sectors(sectors)
    start_s = time.perf_counter()
    visits = sum(
        len(list(flight.clip_iterate(airspace)))
        for flight in flights[::TRACK_STRIDE]
        for airspace in airspaces
        if flight.intersects(airspace)
    )
    rate = len(flights[::TRACK_STRIDE]) / (time.perf_counter() - start_s)
    print(f"traffic, on every {TRACK_STRIDE}th track ({visits} visits), without reading: {rate:,.0f} flights a second")
    start_s = time.perf_counter()
    subprocess.run([sectorcast, "count", tracks, "--airspace", sectors], capture_output=True, check=True)
    rate = len(flights) / (time.perf_counter() - start_s)
    print(f"sectorcast count, on all tracks, including start-up: {rate:,.0f} flights a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
