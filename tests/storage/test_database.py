import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sectorcast.settings import Settings
from sectorcast.storage.database import get_latest_revision, open_database
from sectorcast.storage.tables import metadata
from sectorcast.utils.errors import SectorcastError
from support.servers import find_free_port

MIGRATE_AFTER_INPUT_SCRIPT = """
from sectorcast.settings import Settings
from sectorcast.storage.database import open_database
open_database(Settings(database_url=input("waiting\\n")))
"""


def test_concurrent_workers_migrate_once_to_the_declared_schema(database_url):
    command = [sys.executable, "-c", MIGRATE_AFTER_INPUT_SCRIPT]
    workers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [worker.stdout.readline() for worker in workers] == ["waiting\n"] * 3
    for worker in workers:
        print(database_url, file=worker.stdin, flush=True)
    for worker in workers:
        worker.communicate()
    assert [worker.returncode for worker in workers] == [0, 0, 0]
    engine = open_database(Settings(database_url=database_url))
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert MigrationContext.configure(connection).get_current_revision() == get_latest_revision()
    engine.dispose()


def test_a_database_of_a_newer_release_is_rejected(database_url):
    engine = open_database(Settings(database_url=database_url))
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    engine.dispose()
    with pytest.raises(SectorcastError, match="newer release"):
        open_database(Settings(database_url=database_url))


@pytest.mark.parametrize("url", ["postgresql://me:secret@127.0.0.1:{}/db", "mysql://me:secret@127.0.0.1/db", "secret"])
def test_the_error_for_an_unusable_database_omits_the_password(url):
    with pytest.raises(SectorcastError, match=r"cannot be used|DATABASE_URL") as raised:
        open_database(Settings(database_url=url.format(find_free_port())))
    assert "secret" not in str(raised.value)


def test_an_outage_gives_503_and_the_service_recovers_without_a_restart(make_client, postgresql):
    client = make_client(database_url=postgresql.create_database())
    client.app.state.service.ready.set()

    def send_requests():
        return [client.post("/route-choice", json={}), client.get("/models"), client.get("/health/ready")]

    assert [reply.status_code for reply in send_requests()] == [200] * 3
    postgresql.stop()
    try:
        assert [(reply.status_code, reply.headers["Retry-After"]) for reply in send_requests()] == [(503, "2")] * 3
        assert client.get("/health/live").status_code == 200
        assert "sectorcast_database_up 0.0" in client.get("/metrics").text
    finally:
        postgresql.start()
    assert [reply.status_code for reply in send_requests()] == [200] * 3
