import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from fastapi.testclient import TestClient

from sectorcast.api.app import create_app
from sectorcast.storage.tables import metadata
from support.builders import build_feature_collection, build_ring, build_sector, build_tracked_flight, format_time

AIRSPACE = build_feature_collection(build_sector("A", build_ring(0, -1, 4, 1), capacity_per_hour=20))


def test_put_get_list_and_delete(client):
    summary = client.put("/airspaces/one", json=AIRSPACE).json()
    assert (summary["name"], summary["sectors"], summary["sectors_with_limits"]) == ("one", 1, 1)
    assert client.get("/airspaces/one").json() == AIRSPACE
    assert client.get("/airspaces").json() == {"airspaces": [summary]}
    assert client.delete("/airspaces/one").status_code == 204
    assert client.get("/airspaces/one").status_code == client.delete("/airspaces/one").status_code == 404


def test_invalid_geometry_names_the_sector_and_keeps_the_stored_airspace(client):
    client.put("/airspaces/one", json=AIRSPACE)
    reply = client.put(
        "/airspaces/one", json=build_feature_collection(build_sector("BOW", [[0, 0], [1, 1], [1, 0], [0, 1], [0, 0]]))
    )
    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
    assert "'BOW'" in reply.json()["detail"]
    assert client.get("/airspaces/one").json() == AIRSPACE


def test_another_worker_sees_a_replaced_airspace_at_once(client):
    other_worker = TestClient(create_app(client.app.state.service.settings), base_url="http://127.0.0.1")
    request = {
        "airspace": "one",
        "start": format_time("10:00"),
        "end": format_time("11:00"),
        "step_min": 60,
        "as_of": format_time("12:00"),
    }
    request["flights"] = [build_tracked_flight("F", ("10:00", 0, -1, 300), ("10:30", 0, 5, 300))]
    for geojson, entries in (
        (AIRSPACE, [1]),
        (build_feature_collection(build_sector("A", build_ring(0, 5, 4, 6))), [0]),
    ):
        client.put("/airspaces/one", json=geojson)
        assert other_worker.post("/counts", json=request).json()["sectors"][0]["entries"] == entries


def test_the_migrations_build_the_tables_that_the_code_uses(client):
    with client.app.state.service.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert "documents" in sa.inspect(connection).get_table_names()


def test_the_demo_is_separate_from_stored_data(client):
    assert client.get("/airspaces").json() == {"airspaces": []}
    assert client.post("/forecast/flow", json={"airspace": "demo"}).status_code == 404
    assert client.get("/airspaces", params={"demo": True}).json()["airspaces"][0]["name"] == "demo"
