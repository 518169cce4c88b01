"""Compare the simulator's delays and regulations with real ones.

    python -m benchmarks.simulator_delays PREPARED_DIRECTORY EUROPE_DIRECTORY

The first directory is the output of models/scripts/prepare_us_data.py. The second has EUROCONTROL's daily arrival
ATFM delays, apt_dly_*.csv.bz2.
"""

import argparse
import bz2
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from sectorcast.forecast.ground_hold.slots import find_binding_regulations
from sectorcast.readers.flight_files import read_flights
from sectorcast.simulation.world import simulate
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S
from sectorcast_train.data.files import build_file_archive
from sectorcast_train.data.simulated import build_scenario, build_simulated_source
from sectorcast_train.data.sources import Source
from sectorcast_train.samples.delay import FinalDelays
from sectorcast_train.samples.ground_hold import MAX_DELAY_MIN, FinalTakeoffs

SEEDS = (0, 3, 5, 8)
DAYS = 4
MIN_ARRIVALS_PER_DAY = 50


def measure_queues(source: Source) -> pl.DataFrame:
    """Return the queue delay and the outcomes of the queued flights that are due off-block within three hours."""
    takeoffs, final_delays = FinalTakeoffs(source), FinalDelays(source)
    parts = []
    for as_of_s in np.arange(source.span_s[0] + 12 * HOUR_S, source.span_s[1] - 8 * HOUR_S, 3 * HOUR_S):
        context = source.build_context(source.get_snapshot(as_of_s, 10 * HOUR_S))
        status = context.status
        table = pl.DataFrame(
            {
                "queue": context.queue_delay_s / MINUTE_S,
                "takeoff": takeoffs.get_delays_min(context).clip(0, MAX_DELAY_MIN),
                "atfm": final_delays.get_delays_min(context.flights["id"]),
            }
        )
        is_due = ~status.off_block & (status.eobt >= 0) & (status.eobt < 180)
        parts.append(table.filter(is_due & (find_binding_regulations(context) >= 0), pl.col("queue") >= 15))
    return pl.concat(parts).drop_nans()


def measure_takeoff_delays_min(source: Source) -> np.ndarray:
    """Measure from the first EOBT, because the real records have no revised one."""
    scheduled = source.update_log.updates.drop_nulls("eobt").unique("id", keep="first").select("id", first="eobt")
    flights = source.departed_flights.join(scheduled, on="id")
    delay_min = (pl.col("atot") - pl.col("first")).dt.total_seconds() / MINUTE_S - pl.col("taxi_min")
    return flights.select(delay_min.clip(0, MAX_DELAY_MIN)).to_series().drop_nulls().to_numpy()


def measure_arrival_delays(source: Source) -> pl.DataFrame:
    """Return `arrivals` and ATFM `minutes` per airport and day. All delay under an arrival regulation counts."""
    trajectories = source.trajectories
    planned_s = trajectories.filed_takeoff_s + trajectories.planned_flight_time_s
    ades = source.departed_flights["ades"].to_numpy()
    is_regulated = np.zeros(len(ades), bool)
    for regulation in source.update_log.regulations:
        is_in_period = (planned_s >= regulation.start_s) & (planned_s < regulation.end_s)
        is_regulated |= (ades == regulation.location.arrivals) & is_in_period
    minutes = np.where(is_regulated, FinalDelays(source).delay_min, 0)
    table = pl.DataFrame({"ades": ades.astype(str), "day": planned_s // DAY_S, "minutes": minutes})
    return table.group_by("ades", "day").agg(pl.col("minutes").sum(), arrivals=pl.len()).select("arrivals", "minutes")


def read_arrival_delays(directory: Path) -> pl.DataFrame:
    files = sorted(directory.glob("apt_dly_*.csv.bz2"))
    tables = (
        pl.read_csv(bz2.decompress(file.read_bytes()), infer_schema=False, encoding="utf8-lossy") for file in files
    )
    columns = {"arrivals": pl.col("FLT_ARR_1").cast(float), "minutes": pl.col("DLY_APT_ARR_1").cast(float).fill_null(0)}
    return pl.concat(table.select(**columns) for table in tables)


def print_us_comparison(name: str, sources: list[Source]) -> None:
    delay_min = np.concatenate(list(map(measure_takeoff_delays_min, sources)))
    print(f"{name}: take-off delay {delay_min.mean():.1f} min, {(delay_min >= 15).mean():.0%} of 15 or more")
    queue, takeoff, atfm = pl.concat(map(measure_queues, sources)).to_numpy().T
    print(
        f"  {len(queue):,} flights queued 15 min or more: queue {queue.mean():.1f}, take-off delay "
        f"{takeoff.mean():.1f}, final ATFM delay {atfm.mean():.1f}; {(takeoff < queue / 2).mean():.0%} take off "
        "within half of the queue"
    )


def print_europe_comparison(name: str, days: pl.DataFrame) -> None:
    arrivals, minutes = days.filter(pl.col("arrivals") >= MIN_ARRIVALS_PER_DAY).to_numpy().T
    print(
        f"{name}: arrival ATFM delay {minutes.sum() / arrivals.sum():.2f} min per flight, on "
        f"{(minutes > 0).mean():.0%} of airport days; 99th percentile {np.quantile(minutes / arrivals, 0.99):.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prepared_directory", type=Path)
    parser.add_argument("europe_directory", type=Path)
    arguments = parser.parse_args()
    worlds = [build_simulated_source(simulate(build_scenario(seed, DAYS))) for seed in SEEDS]
    print_us_comparison("Simulated", worlds)
    print_europe_comparison("Simulated", pl.concat(map(measure_arrival_delays, worlds)))
    print_europe_comparison("Europe", read_arrival_delays(arguments.europe_directory))
    flights = read_flights(arguments.prepared_directory / "bts-2025-01-01-to-15.parquet").updates
    messages = [arguments.prepared_directory / "faa-advisories-2025-01-01-to-15.txt"]
    with tempfile.TemporaryDirectory() as directory:
        archive = build_file_archive(Path(directory), ["January"], [flights], None, messages)
        print_us_comparison("January 2025", [archive.load_source(*archive.span_s)])


if __name__ == "__main__":
    main()
