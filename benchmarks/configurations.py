"""Proposed opening schedules against fixed ones, on a real day over the Bordeaux sectors.

python -m benchmarks.configurations bordeaux-sectors.geojson tracks-2018-01-01.so6.gz

The sectors' real groupings and capacities are not published. Here layers merge in pairs, then into columns, and
columns merge in pairs up to the whole upper airspace; every sector has one capacity. The file has no flight plans, so
each flight's plan is its own track: the forecast is told the right paths and take-off times, but is unsure of them.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import polars as pl

from sectorcast import Forecaster, read_flights
from sectorcast.domain.airspace import parse_airspace
from sectorcast.domain.flights import ROUTE_POINT
from sectorcast.engine.sectors.limits import build_sector_limits
from sectorcast.schemas.plans import ScheduleRow, SectorPlan
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.arrays import to_float_array
from sectorcast.utils.units import BINS_PER_DAY, BINS_PER_HOUR, DAY_S, HOUR_S, to_datetime

COLUMN_GROUPS = ("PN", "RL", "XZ", "TH", "PNRL", "XZTH", "PNRLXZTH")
LAYER_GROUPS = ("1", "2", "3", "4", "12", "34", "1234")
FIXED_SCHEDULES = {
    "2 sectors": ["PNRL1234", "XZTH1234"],
    "4 sectors": [f"{group}1234" for group in COLUMN_GROUPS[:4]],
    "8 sectors": [f"{column}1234" for column in COLUMN_GROUPS[-1]],
    "16 sectors": [column + layers for column in COLUMN_GROUPS[-1] for layers in ("12", "34")],
    "32 sectors": [column + layer for column in COLUMN_GROUPS[-1] for layer in "1234"],
}
PERIOD_H = 3


def build_sectors(path: Path, capacity_per_hour: int) -> dict:
    groups = [(column, layers) for column in COLUMN_GROUPS[-1] for layers in LAYER_GROUPS]
    groups += [(columns, "1234") for columns in COLUMN_GROUPS]
    collapsed = [
        {
            "type": "Feature",
            "geometry": None,
            "properties": {
                "id": columns + layers,
                "parts": [f"LFBB{column}{layer}" for column in columns for layer in layers],
                "capacity_per_hour": capacity_per_hour,
            },
        }
        for columns, layers in groups
    ]
    return {"type": "FeatureCollection", "features": json.loads(path.read_text())["features"] + collapsed}


def convert_tracks_to_plans(flights: pl.DataFrame) -> pl.DataFrame:
    point = pl.element().struct
    elapsed_min = (point.field("time") - point.field("time").first()).dt.total_seconds() / 60
    fields = point.field("lat"), point.field("lon"), pl.lit(None).alias("name"), point.field("fl")
    route = pl.col("track").list.eval(pl.struct(*fields, elapsed_min=elapsed_min)).cast(pl.List(ROUTE_POINT))
    return flights.select("id", "atot", "aldt", route=route, eobt="atot", aobt="atot", taxi_min=0.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sectors", type=Path)
    parser.add_argument("tracks", type=Path)
    parser.add_argument("--capacity-per-hour", type=int, default=35)
    arguments = parser.parse_args()
    geojson = build_sectors(arguments.sectors, arguments.capacity_per_hour)
    airspace = parse_airspace(geojson)
    forecaster = Forecaster(geojson)
    tracks = UpdateLog(read_flights(arguments.tracks).updates).final_flights
    start_s = float(np.median(to_float_array(tracks["atot"]))) // DAY_S * DAY_S
    start = to_datetime(start_s)
    end = to_datetime(start_s + DAY_S + HOUR_S)
    counts = forecaster.count_flights(tracks, start=start, end=end, include_flights=True).sectors
    hours = forecaster.count_flights(tracks, start=start, end=end, window_min=60).sectors
    entries, hour_entries = (table["entries"].to_numpy().reshape(len(airspace.ids), -1) for table in (counts, hours))
    crossing_ids = counts["entering_flights"].explode(empty_as_null=False).implode()
    plans = convert_tracks_to_plans(tracks.filter(pl.col("id").is_in(crossing_ids)))
    print(f"{len(plans)} flights, capacity {arguments.capacity_per_hour} an hour")

    def report_plan(name: str, plan: SectorPlan) -> None:
        named = {"all": tuple(airspace.ids), **plan.configurations}
        limits = build_sector_limits(airspace, SectorPlan(named, plan.schedule), start_s, entries.shape[1])
        load = (hour_entries[:, : 1 - BINS_PER_HOUR] * limits.compute_hour_share(entries))[:, :BINS_PER_DAY]
        excess = np.maximum(load - arguments.capacity_per_hour, 0).sum() / BINS_PER_HOUR
        sector_hours = limits.is_open[:, :BINS_PER_DAY].sum() / BINS_PER_HOUR
        print(f"{name}: {excess:.1f} entries above capacity, {sector_hours:.1f} open sector hours")

    for name, sector_ids in FIXED_SCHEDULES.items():
        report_plan(name, SectorPlan({name: tuple(sector_ids)}, (ScheduleRow(start, end, name),)))
    plan = SectorPlan()
    cpu_s = time.process_time()
    issue_times_s = np.arange(start_s, start_s + DAY_S, PERIOD_H * HOUR_S)
    for period_start_s in issue_times_s.tolist():
        proposal = forecaster.propose_measures(
            plans,
            kinds=["configuration"],
            as_of=to_datetime(period_start_s - HOUR_S),
            start=to_datetime(period_start_s),
            horizon_min=PERIOD_H * 60,
            plan=plan,
        )
        plan = proposal.plan or plan
    report_plan("proposed", plan)
    print(f"{(time.process_time() - cpu_s) / len(issue_times_s):.2f} CPU seconds per proposal")


if __name__ == "__main__":
    main()
