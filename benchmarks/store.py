"""Ingest and forecast speed on stored traffic: python -m benchmarks.store BTS_MONTH SECTORS.geojson"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import polars as pl
from tests.support.servers import run_service

from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.domain.flights import ACTUAL_TIME_FIELDS
from sectorcast.formatters.common import encode_flights_json
from sectorcast.readers.flight_files import read_flights
from sectorcast.services.flow import FlowQuery
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import UpdateLog, get_reference_times_s
from sectorcast.utils.arrays import to_float_array
from sectorcast.utils.units import BIN_DURATION_S, DAY_S, HOUR_S, TIME, to_datetime

BATCH_SIZE = 5_000
WARM_UP_RUNS = 2


class TimedReply(NamedTuple):
    body: Any
    wall_ms: float
    server_cpu_ms: float


@dataclass
class Server:
    client: httpx.Client
    pid: int

    def post(self, path: str, body: bytes) -> TimedReply:
        start_cpu_ms = self._read_cpu_ms()
        start_s = time.perf_counter()
        reply = self.client.post(path, content=body)
        wall_ms = (time.perf_counter() - start_s) * 1000
        cpu_ms = self._read_cpu_ms() - start_cpu_ms
        assert reply.status_code == 200, reply.text
        return TimedReply(reply.json(), wall_ms, cpu_ms)

    def store_updates(self, updates: pl.DataFrame, batch_size: int = BATCH_SIZE) -> str:
        """Post `updates`, and return the throughput as text."""
        bodies = (b'{"flights":%b}' % encode_flights_json(batch) for batch in updates.iter_slices(batch_size))
        replies = [self.post("/flights", body) for body in bodies]
        assert sum(reply.body["stored"] for reply in replies) == len(updates)
        wall_s = sum(reply.wall_ms for reply in replies) / 1000
        cpu_s = sum(reply.server_cpu_ms for reply in replies) / 1000
        return f"{len(updates) / wall_s:,.0f}/s ({len(updates) / cpu_s:,.0f}/s of CPU)"

    def _read_cpu_ms(self) -> float:
        # The Linux clock id for the CPU time of another process.
        return time.clock_gettime(~self.pid << 3 | 2) * 1000


@contextmanager
def start_server(sectors: bytes, database_url: str = "") -> Iterator[Server]:
    with run_service(database_url=database_url, log_level="warning") as service, service.create_client() as client:
        client.put("/airspaces/us", content=sectors).raise_for_status()
        yield Server(client, service.process.pid)


def convert_to_feed(records: pl.DataFrame) -> pl.DataFrame:
    """Make each plan known two days before its EOBT, and each actual time a separate update known when it occurs."""
    filed_at = (pl.col("eobt") - pl.duration(days=2)).cast(TIME)
    plans = records.with_columns(
        pl.col("known_at").fill_null(filed_at), *(pl.lit(None, TIME).alias(name) for name in ACTUAL_TIME_FIELDS)
    )
    events = [records.select("id", name, known_at=name).drop_nulls() for name in ACTUAL_TIME_FIELDS]
    return pl.concat([plans, *events], how="diagonal")


def build_request(as_of_s: float, flights: pl.DataFrame | None = None, history: dict[str, Any] | None = None) -> bytes:
    """Build a flow request on the stored traffic, or with `flights` inline."""
    fields: dict[str, Any] = {
        "airspace": "us",
        "as_of": to_datetime(as_of_s).isoformat(),
        "use_stored": flights is None,
    }
    if history is not None:
        fields["history"] = history
    body = json.dumps(fields, separators=(",", ":")).encode()
    if flights is None:
        return body
    return body[:-1] + b',"flights":%b}' % encode_flights_json(flights.drop("known_at"))


def count_history(update_log: UpdateLog, as_of_s: float, airspace: Airspace) -> dict[str, Any]:
    entries = InMemoryTrafficSource(as_of_s, update_log, ReferenceData()).get_history(airspace)
    return {
        sector_id: [None if np.isnan(count) else int(count) for count in counts]
        for sector_id, counts in zip(airspace.ids, entries, strict=True)
    }


def compute_max_difference(first_reply: Any, second_reply: Any) -> float:
    keys = [(kind, key) for kind in ("entries", "occupancy", "peak") for key in ("mean", "p10", "p90", "planned")]
    first, second = (
        [[sector[kind][key] for kind, key in keys] for sector in reply["sectors"]]
        for reply in (first_reply, second_reply)
    )
    return float(np.abs(np.subtract(first, second)).max())


def measure_replay(server: Server, updates: pl.DataFrame, airspace: Airspace, as_of_s: float) -> None:
    """Store `updates` twice in random order, and compare forecasts on them with inline forecasts."""
    repeated = pl.concat([updates, updates])
    throughput = server.store_updates(repeated[random.Random(0).sample(range(len(repeated)), len(repeated))])
    print(f"Ingest, {len(repeated):,} shuffled updates in batches of {BATCH_SIZE:,}: {throughput}")
    update_log = UpdateLog(updates)
    for time_s in (as_of_s - 5 * HOUR_S, as_of_s, as_of_s + 4 * HOUR_S):
        inline = build_request(time_s, update_log.flights_at(time_s), count_history(update_log, time_s, airspace))
        replies = (server.post("/forecast/flow", body).body for body in (inline, build_request(time_s)))
        difference = compute_max_difference(*replies)
        print(f"  at {to_datetime(time_s):%H:%M}, largest difference from inline: {difference:.2f}")


def measure_polls(
    servers: list[tuple[Server, pl.DataFrame]], next_updates: pl.DataFrame, airspace: Airspace, run_count: int
) -> None:
    """Each run stores one of `next_updates` and requests a stored and an inline forecast from each server.

    `servers` pairs each server with the updates that it already holds.
    """
    # The records have a resolution of one minute, and all runs fall within the same minute.
    as_of_s = to_float_array(next_updates["known_at"])[0] + 1
    histories = [count_history(UpdateLog(stored), as_of_s, airspace) for _, stored in servers]
    time_filter = FlowQuery("us").get_time_filter(as_of_s)
    flights = UpdateLog(servers[0][1]).get_snapshot(as_of_s, time_filter).flights
    flights = flights.filter(time_filter.compute_mask(get_reference_times_s(flights), to_float_array(flights["aldt"])))
    timings_ms: dict[tuple[int, str], list[tuple[float, float]]] = {}
    for run in range(WARM_UP_RUNS + run_count):
        for index, (server, _) in enumerate(servers):
            bodies = {
                "stored": build_request(as_of_s + run / 100),
                "inline": build_request(as_of_s, flights, histories[index]),
                "inline, no history": build_request(as_of_s, flights, {}),
            }
            server.store_updates(next_updates[run])
            for name, body in bodies.items():
                reply = server.post("/forecast/flow", body)
                assert sum(reply.body["inputs"]["flights"].values()) == len(flights), reply.body["inputs"]
                timings_ms.setdefault((index, name), []).append((reply.wall_ms, reply.server_cpu_ms))
    print(f"Flow forecast of {len(flights):,} flights, just after an update; medians of {run_count}:")
    for (index, name), runs in timings_ms.items():
        wall_ms, cpu_ms = map(statistics.median, zip(*runs[WARM_UP_RUNS:], strict=True))
        day_count = (as_of_s - np.nanmin(to_float_array(servers[index][1]["eobt"]))) / DAY_S
        bin_count = len(histories[index][airspace.ids[0]])
        label = f"{day_count:2.0f} days, {bin_count:4} bins of history, {name:18}"
        print(f"  {label}: {wall_ms:5.1f} ms ({cpu_ms:5.1f} ms of CPU)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("month", type=Path)
    parser.add_argument("sectors", type=Path)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--database-url", default="", help="An empty database, for the replay and the ingest figures.")
    arguments = parser.parse_args()
    sectors = arguments.sectors.read_bytes()
    airspace = parse_airspace(json.loads(sectors))
    updates = convert_to_feed(read_flights(arguments.month).updates)
    known_s = to_float_array(updates["known_at"])
    eobt_s = to_float_array(updates.select(pl.col("eobt").min().over("id")).to_series())
    # The US traffic day starts at 09:00 UTC. At 13:20 on the month's last full day, about 7,000 flights are active.
    day_start_s = (float(np.nanmax(eobt_s)) - 27 * HOUR_S) // DAY_S * DAY_S + 9 * HOUR_S
    as_of_s = day_start_s + 4 * HOUR_S + 2 * BIN_DURATION_S

    with start_server(sectors, arguments.database_url) as server:
        is_in_day = (eobt_s >= day_start_s) & (eobt_s < day_start_s + DAY_S)
        measure_replay(server, updates.filter(is_in_day), airspace, day_start_s + 11 * HOUR_S)
        throughput = server.store_updates(updates.filter(eobt_s < day_start_s).sort("known_at").tail(300), batch_size=1)
        print(f"Ingest, one update per request: {throughput}")
    if not arguments.runs:
        return
    # Exclude later plans, so that only the active flights are stored.
    known_s[eobt_s > as_of_s + 4 * HOUR_S - BIN_DURATION_S] = np.inf
    next_updates = updates.filter(known_s == as_of_s).sample(fraction=1, shuffle=True, seed=0)
    one_day, all_days = (
        updates.filter((known_s < as_of_s) & (eobt_s >= as_of_s - days * DAY_S)) for days in (1, arguments.days)
    )
    with start_server(sectors) as small_server, start_server(sectors) as large_server:
        small_server.store_updates(one_day)
        throughput = large_server.store_updates(all_days.sort("known_at"))
        print(f"Ingest, {len(all_days):,} updates in order of time: {throughput}")
        first_cpu_ms = large_server.post("/forecast/flow", build_request(as_of_s)).server_cpu_ms
        print(f"First forecast, which counts the history: {first_cpu_ms:,.0f} ms of CPU")
        measure_polls([(small_server, one_day), (large_server, all_days)], next_updates, airspace, arguments.runs)


if __name__ == "__main__":
    main()
