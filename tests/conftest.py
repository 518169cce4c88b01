import os
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from sectorcast.api.app import create_app
from sectorcast.settings import Settings
from support.servers import PostgreSQL, find_postgresql_bin_directory


@pytest.fixture(scope="session", autouse=True)
def _clear_settings_environment():
    """A developer's own database or keys must never be used by a test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in Settings.model_fields:
            patch.delenv(f"SECTORCAST_{name.upper()}", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The directory of public sample data, which is not part of the project."""
    directory = Path(os.environ.get("SECTORCAST_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no sample data: set SECTORCAST_TEST_DATA")
    return directory


@pytest.fixture(scope="session")
def postgresql():
    if not (bin_directory := find_postgresql_bin_directory()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the PostgreSQL server is not installed")
    server = PostgreSQL(bin_directory)
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgresql").create_database()


@pytest.fixture
def make_client(tmp_path):
    """Creates a service with the given settings. Two services on one database act as two workers."""
    apps = []

    def create_client(**settings):
        apps.append(create_app(Settings(data_dir=tmp_path, **settings)))
        return TestClient(apps[-1], base_url="http://127.0.0.1")

    yield create_client
    for app in apps:
        app.state.service.database.dispose()


@pytest.fixture
def client(request, make_client):
    """A new service on an empty SQLite database, or on each kind of database if the test also uses `database_url`."""
    uses_database_url = "database_url" in request.fixturenames
    return make_client(database_url=request.getfixturevalue("database_url") if uses_database_url else None)


@pytest.fixture
def post(client):
    def post_json(path, **body):
        reply = client.post(path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    return post_json
