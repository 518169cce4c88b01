import subprocess
import sys
from typing import NamedTuple

import pytest
from distributed import Client

from support.servers import find_free_port


class Cluster(NamedTuple):
    address: str
    workers: list[subprocess.Popen]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two worker processes, started with the `dask` command."""
    port = find_free_port()
    working_directory = tmp_path_factory.mktemp("dask")
    address = f"tcp://127.0.0.1:{port}"

    def start_process(*arguments):
        options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *options]
        return subprocess.Popen(command, cwd=working_directory, stderr=subprocess.DEVNULL)

    scheduler = start_process("scheduler", f"--port={port}")
    workers = [start_process("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield Cluster(address, workers)
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()
