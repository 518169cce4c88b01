"""Two service hosts on one PostgreSQL and one Redis, with a network partition that cuts one of them off."""

import os
import re
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from sectorcast.settings import Settings
from sectorcast.storage.database import open_database
from sectorcast.storage.tables import receipt_clock
from support.builders import build_feature_collection, build_ring, build_sector, format_iso_time, format_time
from support.network import Bridge, Host
from support.servers import PostgreSQL, Redis, Sectorcast, find_postgresql_bin_directory

pytestmark = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="network namespaces need root")

POLL = {"airspace": "upper", "as_of": format_time("12:00")}
# Shorter than the defaults, so that the host that is cut off notices sooner.
CLIENT_TIMEOUTS = "?tcp_user_timeout=2000&connect_timeout=2"


class ServiceHost:
    def __init__(self, host, client):
        self.host = host
        self._client = client

    def request(self, method, path, **options):
        return self.host.call(self._client.request, method, path, **options)

    def post_flight(self, flight_id):
        plan = {"adep": "EHAM", "ades": "LEBL", "eobt": format_time("12:10"), "known_at": format_time("06:00")}
        return self.request("POST", "/flights", json={"flights": [plan | {"id": flight_id}]})

    def poll_flow(self):
        return self.request("POST", "/forecast/flow", json=POLL)

    def fetch_events(self, last_id=""):
        return self.request("GET", "/events?duration_s=0", headers={"Last-Event-ID": last_id}).text

    def post_regulation(self, regulation_id):
        period = {"start": format_iso_time(time.time()), "end": format_iso_time(time.time() + 3600), "rate_per_hour": 1}
        regulation = {"id": regulation_id, "location": {"arrivals": "LEBL"}, "periods": [period]}
        self.request("POST", "/regulations", json={"regulations": [regulation]}).raise_for_status()


def wait_until(condition):
    deadline_s = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
    return result


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        store, *hosts = (stack.enter_context(closing(Host(f"10.213.0.{number}"))) for number in (1, 2, 3))
        bridge = Bridge(store)
        postgresql = store.call(PostgreSQL, find_postgresql_bin_directory(), address=store.address)
        stack.callback(postgresql.remove)
        redis = store.call(Redis, tmp_path, store.address)
        stack.callback(redis.stop)
        database_url = store.call(postgresql.create_database)
        service_hosts = []
        for host, url in zip(hosts, (database_url, database_url + CLIENT_TIMEOUTS), strict=True):
            bridge.connect(host)
            (directory := tmp_path / host.address).mkdir()
            service = host.call(Sectorcast, directory, database_url=url, redis_url=redis.url)
            stack.callback(service.stop)
            service_hosts.append(ServiceHost(host, stack.enter_context(service.create_client())))
        yield SimpleNamespace(bridge=bridge, services=service_hosts, database_url=database_url)


def test_a_partitioned_host_refuses_requests_blocks_nobody_and_catches_up(cluster):
    healthy, isolated = cluster.services
    sectors = build_feature_collection(build_sector("A", build_ring(0, 46, 6, 53)))
    healthy.request("PUT", "/airspaces/upper", json=sectors).raise_for_status()
    isolated.post_flight("before").raise_for_status()
    healthy.post_regulation("FIRST")
    last_event_id = re.search("id: (.+)", isolated.fetch_events())[1]
    before = healthy.poll_flow()
    assert before.json()["inputs"]["flights"]["stored"] == 1
    assert isolated.poll_flow().content == before.content
    assert 'sectorcast_polls_total{outcome="shared"} 1.0' in isolated.request("GET", "/metrics").text

    # The partition begins while a connection from the isolated host holds the lock that every write needs.
    engine = isolated.host.call(open_database, Settings(database_url=cluster.database_url))
    connection = isolated.host.call(engine.connect)
    connection.execute(receipt_clock.update().values(id=receipt_clock.c.id))
    cluster.bridge.disconnect(isolated.host)
    refused = [isolated.poll_flow(), isolated.post_flight("refused"), isolated.request("GET", "/health/ready")]
    assert [response.status_code for response in refused] == [503] * 3
    assert isolated.request("GET", "/health/live").status_code == 200
    healthy.post_flight("during").raise_for_status()
    healthy.post_regulation("MISSED")
    during = healthy.poll_flow()
    assert during.json()["inputs"]["flights"]["stored"] == 2

    cluster.bridge.connect(isolated.host)
    connection.invalidate()
    wait_until(lambda: isolated.request("GET", "/health/ready").is_success)
    assert isolated.poll_flow().content == during.content
    missed_events = wait_until(lambda: re.findall('"regulation":{"id":"(.+?)"', isolated.fetch_events(last_event_id)))
    assert missed_events == ["MISSED"]
    isolated.post_flight("after").raise_for_status()
    stored = healthy.request("GET", "/flights", params={"as_of": POLL["as_of"]}).json()["flights"]
    assert {flight["id"] for flight in stored} == {"before", "during", "after"}
