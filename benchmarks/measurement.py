"""Measuring the duration and peak memory of a function or a command, and printing the results."""

import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

MEMORY_POLL_INTERVAL_S = 0.02
# A function is repeated until either limit is reached.
TIME_BUDGET_S = 1.5
MAX_REPEATS = 9


class Cost(NamedTuple):
    duration_ms: float
    peak_mb: float | None = None


def measure_peak_mb(process: psutil.Process, function: Callable[[], object]) -> float:
    """Return the peak resident memory of `process` plus its children while `function` runs."""
    peak_bytes = 0
    is_done = threading.Event()

    def poll_memory() -> None:
        nonlocal peak_bytes
        while True:
            with suppress(psutil.Error):
                processes = process, *process.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            if is_done.wait(MEMORY_POLL_INTERVAL_S):
                return

    poller = threading.Thread(target=poll_memory)
    poller.start()
    try:
        function()
    finally:
        is_done.set()
        poller.join()
    return peak_bytes / 2**20


def measure_median_ms(function: Callable[[], object]) -> float:
    """Return the median wall-clock duration."""
    durations_s: list[float] = []
    while len(durations_s) < MAX_REPEATS and sum(durations_s) < TIME_BUDGET_S:
        start_s = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_s)
    return 1000 * statistics.median(durations_s)


def measure_median_cpu_ms(function: Callable[[int], object], run_count: int = 9) -> float:
    """Return the median CPU time, on which other load has less effect. `function` gets the run index; 0 warms up."""
    function(0)
    durations_s = []
    for run_index in range(1, run_count + 1):
        start_s = time.process_time()
        function(run_index)
        durations_s.append(time.process_time() - start_s)
    return 1000 * statistics.median(durations_s)


def measure_command(command: Sequence[str], working_directory: Path) -> Cost:
    log_path = working_directory / "stderr.log"
    start_s = time.perf_counter()
    with log_path.open("w") as log:
        process = psutil.Popen(command, cwd=working_directory, stdout=subprocess.DEVNULL, stderr=log)
        peak_mb = measure_peak_mb(process, process.wait)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}: {log_path.read_text()[-2000:]}")
    return Cost(1000 * (time.perf_counter() - start_s), peak_mb)


def print_header(title: str) -> None:
    print(f"\n{title}\n{'':34}{'ms':>9}{'MB':>7}   {'baseline':26}{'ms':>9}{'MB':>7}{'ratio':>8}")


def print_row(name: str, cost: Cost, baseline_name: str, baseline_cost: Cost) -> None:
    ratio = cost.duration_ms / baseline_cost.duration_ms
    print(f"{name:34}{_format_cost(cost)}   {baseline_name:26}{_format_cost(baseline_cost)}{ratio:8.2f}", flush=True)


def _format_cost(cost: Cost) -> str:
    memory = f"{cost.peak_mb:,.0f}" if cost.peak_mb else ""
    return f"{cost.duration_ms:9,.1f}{memory:>7}"
