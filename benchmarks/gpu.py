"""The three forecasts over HTTP, with the networks on CUDA and on the CPU.

python -m benchmarks.gpu
"""

import itertools
from collections.abc import Iterator

import msgspec
import psutil
from benchmarks.endpoints import Call, Server
from benchmarks.measurement import Cost, measure_median_ms, measure_peak_mb, print_header, print_row
from benchmarks.workloads import SIZES, Workload, encode_flights, simulate_busy_world
from tests.support.servers import run_service

INPUT_SHAPE_COUNT = 10


def build_forecast_calls(workload: Workload, omitted_count: int) -> Iterator[Call]:
    common_fields = {"as_of": workload.format_time(), "airspace": "bench", "use_stored": False}
    routed = common_fields | {"flights": encode_flights(workload.flights[: -1 - omitted_count])}
    yield Call("POST /forecast/flow", routed)
    yield Call("POST /predict/atfm-delay", routed | {"regulations": workload.regulations, "predict": "all"})
    yield Call(
        "POST /route-choice",
        {
            "as_of": workload.format_time(),
            "flights": encode_flights(workload.partly_routed_flights[: -1 - omitted_count]),
        },
    )


def measure_calls(server: Server, calls: tuple[Call, ...]) -> Cost:
    """The number of flights differs between requests, as in production. CUDA has a setup cost for each new shape."""
    contents = itertools.cycle([msgspec.json.encode(call.body) for call in calls])
    memory_mb = measure_peak_mb(server.process, lambda: server.send(calls[0], next(contents)))
    return Cost(measure_median_ms(lambda: server.send(calls[0], next(contents))), memory_mb)


def main() -> None:
    world = simulate_busy_world()
    settings = {"log_level": "warning", "max_body_mb": "512"}
    with run_service(device="cuda", **settings) as cuda, run_service(device="cpu", **settings) as cpu:
        servers = [Server(service.create_client(), psutil.Process(service.process.pid)) for service in (cuda, cpu)]
        for workload in (Workload(world, size) for size in SIZES):
            print_header(f"CUDA, {workload.size}: {len(workload.flights):,} simulated flights")
            for server in servers:
                server.send(Call("PUT /airspaces/bench"), msgspec.json.encode(workload.sectors))
            for calls in zip(
                *(build_forecast_calls(workload, omitted_count) for omitted_count in range(INPUT_SHAPE_COUNT)),
                strict=True,
            ):
                print_row(calls[0].path, measure_calls(servers[0], calls), "the CPU", measure_calls(servers[1], calls))


if __name__ == "__main__":
    main()
