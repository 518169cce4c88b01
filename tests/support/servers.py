"""Temporary servers on free loopback ports. The benchmarks use them too."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import httpx
import psycopg
import redis

if TYPE_CHECKING:
    from playwright.sync_api import Browser


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_postgresql_bin_directory() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    initdb_path = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(initdb_path).resolve().parent if initdb_path else None


@contextlib.contextmanager
def launch_headless_chromium(program: str) -> Iterator[Browser]:
    """Background networking is disabled, so it connects only to the hosts of the pages."""
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=flags) as browser:
        yield browser


class PostgreSQL:
    def __init__(self, bin_directory: Path, durable: bool = False, address: str = "127.0.0.1") -> None:
        self._address = address
        self._bin_directory = bin_directory
        self._durable = durable
        self.port = find_free_port()
        self._directory = Path(tempfile.mkdtemp(prefix="sectorcast-postgresql-"))
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._directory, self._user)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync")
        (self._directory / "data" / "pg_hba.conf").write_text("host all all samenet trust\n")
        self.start()

    def start(self) -> None:
        options = f"-h {self._address} -p {self.port} -k '' -c fsync={self._durable}"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", f"--options={options}")

    def stop(self, mode: str = "fast") -> None:
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def remove(self) -> None:
        if (self._directory / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._directory)

    def create_database(self) -> str:
        """Return the URL of a new, empty database."""
        name = f"db_{uuid.uuid4().hex}"
        server_url = f"postgresql://postgres@{self._address}:{self.port}"
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server_url}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._bin_directory / program), "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self._directory, user=self._user, check=True, stdout=subprocess.DEVNULL)


class Redis:
    def __init__(self, directory: Path, address: str = "127.0.0.1") -> None:
        self._directory = directory
        self._address = address
        self.port = find_free_port()
        self.url = f"redis://{address}:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self) -> None:
        command = ["redis-server", "--bind", self._address, "--port", str(self.port), "--save", ""]
        command += ["--protected-mode", "no"]
        self.process = subprocess.Popen(command, cwd=self._directory, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((self._address, self.port)) == 0:
                    return
            time.sleep(0.01)
        raise RuntimeError("redis-server did not start")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Sectorcast:
    """`sectorcast serve`, with its log in `log_file`."""

    def __init__(self, directory: Path, workers: int = 1, **settings: str) -> None:
        self._workers = workers
        self.log_file = directory / "service.log"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SECTORCAST_")}
        overrides = {f"SECTORCAST_{name.upper()}": value for name, value in settings.items()}
        self._environment = inherited | {"SECTORCAST_DATA_DIR": str(directory)} | overrides
        self.start()

    def start(self, until: str = "ready") -> None:
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        program = Path(sys.executable).with_name("sectorcast")
        command = [str(program), "serve", f"--port={self.port}", f"--workers={self._workers}"]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(command, env=self._environment, stderr=log)
        deadline_s = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline_s:
            with contextlib.suppress(httpx.TransportError), self.create_client() as http:
                if http.get(f"/health/{until}").is_success:
                    return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"the service did not become ready:\n{self.log_file.read_text()[-3000:]}")

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def create_client(self) -> httpx.Client:
        # Plain HTTP needs no certificates, and loading them is slow.
        return httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=120)


@contextlib.contextmanager
def run_service(**settings: str) -> Iterator[Sectorcast]:
    """Run a service with a temporary data directory."""
    with tempfile.TemporaryDirectory() as directory:
        service = Sectorcast(Path(directory), 1, **settings)
        try:
            yield service
        finally:
            service.stop()
