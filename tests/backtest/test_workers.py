import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sectorcast.utils.memory_cache import get_cache_limit_bytes, set_cache_limit
from sectorcast.utils.units import DAY_S, HOUR_S
from sectorcast_train.backtest.delay_backtest import load_delay_models, run_delay_backtest
from sectorcast_train.backtest.delay_day import DelayOptions
from sectorcast_train.backtest.flow import load_flow_models, run_flow_backtest
from sectorcast_train.backtest.flow_day import FlowOptions
from sectorcast_train.cli.shared import ClusterOptions
from sectorcast_train.reports.page import render_json
from sectorcast_train.workers import IN_PROCESS


@pytest.fixture(scope="module")
def two_workers():
    """Opened as a command opens them, with a cache limit of 300 MB."""
    previous_limit_bytes = get_cache_limit_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECTORCAST_CACHE_MB", "300")
        context = ClusterOptions(workers=2).open_workers()
    with context as workers:
        yield workers
    set_cache_limit(previous_limit_bytes)


def test_two_workers_give_the_same_reports_as_one(archive, two_workers):
    times_s = [archive.span_s[0] + day * DAY_S + 12 * HOUR_S for day in range(2)]
    flow_models = load_flow_models(["default"])
    delay_models = load_delay_models(["default"])

    def run_backtests(workers):
        yield run_flow_backtest(archive, times_s, flow_models, FlowOptions(missing_share=0.2), workers)
        yield run_delay_backtest(archive, times_s, delay_models, DelayOptions((0, 30)), workers)

    assert list(map(render_json, run_backtests(two_workers))) == list(map(render_json, run_backtests(IN_PROCESS)))


def test_cache_limit_setting_applies_to_the_command_and_its_workers(two_workers):
    assert get_cache_limit_bytes() == 300 * 2**20
    assert set(two_workers.map(get_cache_limit_bytes, [()] * 4, None, 4)) == {300 * 2**20}


def test_broadcast_value_reaches_second_worker_after_first_made_it_unpicklable(two_workers):
    def populate_cache(cache, pause_s):
        cache.setdefault("cannot be pickled", threading.Lock())
        time.sleep(pause_s)
        return os.getpid()

    shared = two_workers.broadcast({})
    [first_pid] = two_workers.map(populate_cache, [(shared, 0)], None, 1)
    future = ThreadPoolExecutor(1).submit(lambda: set(two_workers.map(populate_cache, [(shared, 0.5)] * 8, None, 8)))
    assert future.result(timeout=60) - {first_pid}
