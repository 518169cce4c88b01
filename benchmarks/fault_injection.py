"""Fault injection and fuzzing, against temporary servers on loopback. Linux only.

python -m benchmarks.fault_injection kill | soak | schema
"""

import itertools
import json
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import httpx
import typer
from tests.support.bundles import add_flow_bias, zip_files
from tests.support.servers import PostgreSQL, Redis, Sectorcast, find_postgresql_bin_directory

from sectorcast.formatters.common import encode_flights_json
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.world import simulate
from sectorcast.utils.units import DAY_S, HOUR_S, to_datetime

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
PLAN = {"adep": "EHAM", "ades": "LEBL", "eobt": "2026-08-19T12:00:00Z"}
PLAN_TEXT = "(FPL-{}-IS-A320/M-S/C-EHAM1200-N0450F370 DCT-LEBL0150-DOF/260819)"
BATCH_SIZE = 10


@contextmanager
def run_deployment(database: str, workers: int = 1) -> Iterator[tuple[Sectorcast, PostgreSQL, Redis]]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        postgresql = PostgreSQL(find_postgresql_bin_directory() or sys.exit("PostgreSQL is not installed"), True)
        stack.callback(postgresql.remove)
        cache = Redis(directory)
        stack.callback(cache.stop)
        url = postgresql.create_database() if database == "postgresql" else ""
        service = Sectorcast(directory, workers, database_url=url, redis_url=cache.url)
        stack.callback(service.stop)
        try:
            yield service, postgresql, cache
        finally:
            errors = [line for line in service.log_file.read_text().splitlines() if '"level": "ERROR"' in line]
            print(*(error[-700:] for error in errors[:5]), f"{len(errors)} errors in the service's log", sep="\n")


@app.command("kill")
def run_kill_test(rounds: Annotated[int, typer.Option(min=1, max=100)] = 20) -> None:
    """Kill the service while two feeds write to it, then check that every acknowledged write was stored."""
    for database in ("sqlite", "postgresql"):
        acknowledged: list[str] = []
        batch_indices = itertools.count()
        rng = random.Random(0)
        with run_deployment(database) as (service, _, _), ThreadPoolExecutor(2) as pool:
            for _ in range(rounds):
                before = len(acknowledged)
                feeds = [
                    pool.submit(_post_batches, service, text, batch_indices, acknowledged) for text in (False, True)
                ]
                while len(acknowledged) < before + 4 * BATCH_SIZE and not any(feed.done() for feed in feeds):
                    time.sleep(0.01)
                time.sleep(rng.uniform(0, 0.4))
                service.process.kill()
                service.process.wait()
                for feed in feeds:
                    feed.result()
                service.start(until="live")
            with service.create_client() as http:
                stored = http.get("/flights", params={"start": "2026-08-19T00:00:00Z"}).json()["flights"]
        callsigns = {flight["callsign"] for flight in stored}
        lost = len(set(acknowledged) - callsigns)
        partial_count = sum(count != BATCH_SIZE for count in Counter(callsign[:-1] for callsign in callsigns).values())
        print(
            f"{database}: {rounds} kills, {len(acknowledged)} acknowledged, {lost} lost, "
            f"{partial_count} batches partly stored"
        )
        if lost or partial_count:
            raise typer.Exit(1)


def _post_batches(service: Sectorcast, as_text: bool, batch_indices: Iterator[int], acknowledged: list[str]) -> None:
    with service.create_client() as http, suppress(httpx.TransportError):
        for batch_index in itertools.islice(batch_indices, 2000):
            callsigns = [f"K{batch_index:05}{index}" for index in range(BATCH_SIZE)]
            if as_text:
                reply = http.post("/messages", content="\n".join(map(PLAN_TEXT.format, callsigns)))
            else:
                reply = http.post("/flights", json={"flights": [PLAN | {"id": c, "callsign": c} for c in callsigns]})
            assert reply.json()["stored"] == BATCH_SIZE, reply.text
            acknowledged += callsigns


class MixedLoad:
    """Each public method is one iteration of a client. Unexpected responses are recorded in `failures`."""

    def __init__(self, http: httpx.Client) -> None:
        self._http = http
        self.statuses: Counter[int] = Counter()
        self.failures: list[str] = []
        world = simulate(Scenario(seed=5, flights_per_day=1500, sectors=20, region="north", days=1.6))
        start_s = world.recording.span_s[0] // DAY_S * DAY_S
        self._as_of_s = start_s + 33 * HOUR_S
        known = {"known_at": to_datetime(start_s - DAY_S).isoformat()}
        self._updates = [known | update for update in json.loads(encode_flights_json(world.recording.updates))]
        self.send_request("PUT", "/airspaces/sim", json=world.airspace_geojson)
        self.send_request("POST", "/flights", json={"flights": self._updates})
        self._common_fields = {"as_of": to_datetime(self._as_of_s).isoformat(), "airspace": "sim"}
        self._fields_by_path: dict[str, dict[str, Any]] = {
            "/forecast/flow": {"horizon_min": 120},
            "/predict/atfm-delay": {"predict": "all"},
            "/route-choice": {"predict": "all"},
            "/counts": {"start": to_datetime(self._as_of_s - HOUR_S).isoformat(), "end": self._common_fields["as_of"]},
        }
        biased_version = self.send_request("POST", "/models/default/versions", content=zip_files(add_flow_bias(10)))[
            "installed"
        ]
        self._expected_responses = {}
        self._versions = []
        for version in ("bundled", biased_version):
            self._versions.append(
                self.send_request("POST", "/models/default/activate", json={"version": version})["version"]
            )
            self._expected_responses[self._versions[-1]] = {
                path: self._request_forecast(path) for path in self._fields_by_path
            }

    def send_request(self, method: str, path: str, **arguments: Any) -> Any:
        """Return None for an error response. Each request opens a new connection, so it may reach either worker."""
        reply = self._http.request(method, path, headers={"Connection": "close"}, **arguments)
        self.statuses[reply.status_code] += 1
        if not reply.is_success and not (reply.status_code == 503 and "Retry-After" in reply.headers):
            self.failures.append(f"{path}: {reply.status_code}")
        return reply.json() if reply.is_success else None

    def poll_forecast(self, iteration: int) -> None:
        path = list(self._fields_by_path)[iteration % len(self._fields_by_path)]
        if response := self._request_forecast(path):
            version = response["model"]["version"] if response["model"] else self._versions[0]
            self._expect(response == self._expected_responses[version][path], f"{path} returned a different response")

    def post_updates(self, iteration: int) -> None:
        """Post duplicate updates, which must change nothing, and a new one, which the next read must return."""
        new_update = PLAN | {"id": f"NEWS{iteration % 50}", "callsign": f"N{iteration}"}
        if self.send_request(
            "POST", "/flights", json={"flights": [new_update, *random.sample(self._updates, BATCH_SIZE)]}
        ):
            read = self.send_request("GET", "/flights", params={"id": new_update["id"]})
            self._expect(
                not read or read["flights"][0]["callsign"] == new_update["callsign"], "an update was not read back"
            )

    def delete_flight(self, iteration: int) -> None:
        """A deleted flight must be gone at the next read."""
        flight_id = f"MISTAKE{iteration}"
        self.send_request("POST", "/flights", json={"flights": [PLAN | {"id": flight_id}]})
        if self._http.delete(f"/flights/{flight_id}").status_code == httpx.codes.NO_CONTENT:
            read = self.send_request("GET", "/flights", params={"id": flight_id})
            self._expect(not read or not read["flights"], "a deleted flight was read back")

    def post_radar(self, iteration: int) -> None:
        """The second response uses cached values, from the worker's memory or from Redis."""
        dbz = [[random.randrange(60) for _ in range(20)] for _ in range(20)]
        radar = [{"time": to_datetime(self._as_of_s - 60).isoformat(), "bbox": [0, 46, 12, 54], "dbz": dbz}]
        first, second = (self._request_forecast("/forecast/flow", radar=radar) for _ in range(2))
        self._expect(not (first and second) or first["model"] != second["model"] or first == second, "cache differs")

    def swap_model(self, iteration: int) -> None:
        version = self._versions[iteration % 2]
        if self.send_request("POST", "/models/default/activate", json={"version": version}):
            response = self._request_forecast("/forecast/flow")
            self._expect(
                not response or response["model"]["version"] == version, "the response came from a deactivated model"
            )

    def _request_forecast(self, path: str, **fields: Any) -> Any:
        response = self.send_request("POST", path, json=self._common_fields | self._fields_by_path[path] | fields)
        # Hotspots have hysteresis across polls, so they legitimately depend on the other model's forecasts.
        return response and response | {"hotspots": None}

    def _expect(self, condition: bool, failure_message: str) -> None:
        if not condition:
            self.failures.append(failure_message)


@app.command("soak")
def run_soak_test(minutes: Annotated[float, typer.Option(min=0.5, max=60)] = 10) -> None:
    """Mixed load on two workers with model swaps, while Redis and then PostgreSQL crash and restart."""
    with run_deployment("postgresql", 2) as (service, postgresql, cache), service.create_client() as http:
        load = MixedLoad(http)
        done = threading.Event()

        def run_client(run_iteration: Callable[[int], None], interval_s: float) -> None:
            for iteration in itertools.takewhile(lambda _: not done.wait(interval_s), itertools.count()):
                run_iteration(iteration)

        with ThreadPoolExecutor(5) as pool, ExitStack() as stack:
            stack.callback(done.set)
            intervals_s = {
                load.poll_forecast: 0.4,
                load.post_updates: 0.5,
                load.post_radar: 4,
                load.delete_flight: 3,
                load.swap_model: 15,
            }
            clients = [pool.submit(run_client, *client) for client in intervals_s.items()]
            for step in range(1, 11):
                time.sleep(minutes * 6)
                print(
                    f"{step * minutes / 10:4.1f} min: {_read_resident_mb(service)} MB, {dict(load.statuses)}",
                    flush=True,
                )
                if step == 3:
                    cache.stop()
                    time.sleep(10)
                    cache.start()
                if step == 6:
                    postgresql.stop("immediate")
                    time.sleep(10)
                    postgresql.start()
                    time.sleep(1)
                    rejected_in_outage = load.statuses[503]
        for client in clients:
            client.result()
        rejected_later = load.statuses[503] - rejected_in_outage
        key_count = cache.client.dbsize()
    print(
        f"failures: {Counter(load.failures)}; 503s after the outage: {rejected_later}; "
        f"keys in the new Redis: {key_count}"
    )
    raise typer.Exit(bool(load.failures or rejected_later or not key_count))


def _read_resident_mb(service: Sectorcast) -> list[int]:
    """Return the resident memory of each worker."""
    pid = service.process.pid
    children = [Path("/proc", child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    workers = [child for child in children if "spawn_main" in (child / "cmdline").read_text()]
    return [int((worker / "status").read_text().partition("VmRSS:")[2].split()[0]) // 1024 for worker in workers]


@app.command("schema")
def run_schema_fuzzer(
    database: str = "postgresql",
    minutes: Annotated[int, typer.Option(min=1, max=60)] = 5,
    examples: Annotated[int, typer.Option(min=1, help="Per operation, in the fuzzing phase.")] = 20,
    phases: str = "examples,coverage,fuzzing,stateful",
) -> None:
    """Send requests generated from the OpenAPI document, and fail on a 5xx. Needs `pip install schemathesis`."""
    with run_deployment(database) as (service, _, _):
        options = [
            "--checks=not_a_server_error",
            f"--max-examples={examples}",
            f"--phases={phases}",
            f"--max-time={60 * minutes}",
            "--continue-on-failure",
        ]
        # A stream without `duration_s` never ends.
        configuration = '[[operations]]\ninclude-path = "/events"\nparameters = { duration_s = 0 }\n'
        service.log_file.with_name("schemathesis.toml").write_text(configuration)
        command = ["schemathesis", "run", f"{service.url}/openapi.json", "--request-timeout=120", *options]
        status = subprocess.run(command, cwd=service.log_file.parent, check=False).returncode
    raise typer.Exit(status)


if __name__ == "__main__":
    # Exit normally on SIGTERM, so that the servers are stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    app()
