"""The cost of every command, from process start to exit."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import polars as pl
from benchmarks.measurement import measure_command, print_header, print_row
from benchmarks.workloads import Workload

SECTORCAST = str(Path(sys.executable).with_name("sectorcast"))
BASELINE_SCRIPT = str(Path(__file__).with_name("baseline.py"))
# Training draws a fixed number of samples, so the size sets the number of days that it draws from.
TRAINING_DAYS = {"small": 2, "usual": 6, "tenfold": 60}
TABLE_ROWS = {"small": 100, "usual": 500, "tenfold": 5000}
BASELINE_MLP_CODE = (
    "import polars as pl; from sklearn.neural_network import MLPRegressor; t = pl.read_csv('table.csv'); "
    "MLPRegressor(hidden_layer_sizes=(128, 32)).fit(t.drop('value').to_numpy(), t['value'].to_numpy())"
)


def measure_commands(workload: Workload) -> None:
    print_header(f"Commands, {workload.size}: {len(workload.flights):,} simulated flights")
    with TemporaryDirectory() as name:
        directory = Path(name)
        workload.flights.write_parquet(directory / "flights.parquet")
        workload.partly_routed_flights.write_parquet(directory / "partly_routed.parquet")
        (directory / "bench.geojson").write_bytes(msgspec.json.encode(workload.sectors))
        import_cost = measure_command([sys.executable, "-c", "import typer"], directory)
        print_row("--help", measure_command([SECTORCAST, "--help"], directory), "importing typer", import_cost)
        for arguments in ("count", "forecast flow", "forecast delay", "forecast routes"):
            file = "partly_routed.parquet" if "routes" in arguments else "flights.parquet"
            command = [
                SECTORCAST,
                *arguments.split(),
                file,
                "--airspace=bench.geojson",
                f"--as-of={workload.format_time()}",
            ]
            baseline_command = [
                sys.executable,
                BASELINE_SCRIPT,
                arguments.split()[-1],
                file,
                "bench.geojson",
                workload.format_time(),
            ]
            print_row(
                arguments,
                measure_command(command, directory),
                "baseline implementation",
                measure_command(baseline_command, directory),
            )


def measure_training(workload: Workload) -> None:
    days = TRAINING_DAYS[workload.size]
    print_header(f"Training commands, {workload.size}: {days} simulated days at a small effort, on the default workers")
    data = f"--simulated 9 --simulated-days {days}"
    with TemporaryDirectory() as name:
        directory = Path(name)
        for arguments in (
            f"train flow {data} --effort 0.04 --out flow",
            f"train delay {data} --effort 0.04 --out delay",
            f"train routes {data} --out routes",
            f"tune trees {data} --effort 0.04 --trials 8 --search random --out {{}}.toml",
            f"backtest flow {data} --times {4 * days}",
            f"backtest delay {data} --times {4 * days}",
            f"backtest routes {data}",
        ):
            parallel = measure_command([SECTORCAST, *arguments.format("parallel").split()], directory)
            serial = measure_command([SECTORCAST, *arguments.format("serial").split(), "--workers=1"], directory)
            print_row(" ".join(arguments.split()[:2]), parallel, "one process", serial)
        lat, lon, feature, noise = np.random.default_rng(0).random((4, TABLE_ROWS[workload.size]))
        value = feature + np.sin(6 * lat) * lon + noise / 5
        pl.DataFrame({"lat": lat, "lon": lon, "feature": feature, "value": value}).write_csv(directory / "table.csv")
        cost = measure_command([SECTORCAST, "distill", "table.csv", "--target=value"], directory)
        print_row(
            f"distill, {len(value):,} rows",
            cost,
            "one MLP",
            measure_command([sys.executable, "-c", BASELINE_MLP_CODE], directory),
        )
