import gzip
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

FIXTURE_DIRECTORY = Path(__file__).parent
FIXTURE_REVISION = "0003"


def copy_to_postgresql(sqlite_url, postgresql_url):
    """Create the schema at `FIXTURE_REVISION` and copy every row, without today's table definitions."""
    source_engine = sa.create_engine(sqlite_url, poolclass=sa.NullPool)
    target_url = sa.make_url(postgresql_url).set(drivername="postgresql+psycopg")
    target_engine = sa.create_engine(target_url, poolclass=sa.NullPool)
    with source_engine.connect() as source, target_engine.begin() as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", "sectorcast_migrations:")
        command.upgrade(config, FIXTURE_REVISION)
        metadata = sa.MetaData()
        metadata.reflect(target)
        for table in metadata.sorted_tables:
            rows = source.execute(sa.select(table)).mappings().all()
            assert rows, f"the fixture has no row in table {table.name}"
            target.execute(sa.delete(table))
            target.execute(sa.insert(table), rows)
        # Inserting explicit ids does not advance the sequence.
        target.execute(sa.text("SELECT setval('model_activations_id_seq', max(id)) FROM model_activations"))


@pytest.fixture
def released_database_url(database_url, tmp_path):
    """The URL of a copy of the release's database, on SQLite and on PostgreSQL. It has not been migrated yet."""
    sqlite_path = tmp_path / "released.db"
    sqlite_path.write_bytes(gzip.decompress((FIXTURE_DIRECTORY / "database-0003.db.gz").read_bytes()))
    sqlite_url = f"sqlite:///{sqlite_path}"
    if database_url.startswith("sqlite"):
        return sqlite_url
    copy_to_postgresql(sqlite_url, database_url)
    return database_url


@pytest.fixture
def client(make_client, released_database_url):
    """Overrides the shared fixture, so that `post` also uses the release's database."""
    return make_client(database_url=released_database_url)


@pytest.fixture
def bundle_path():
    return FIXTURE_DIRECTORY / "bundle-format-1.zip"
