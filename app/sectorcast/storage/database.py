"""Opens the database and migrates it to the latest revision."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from sectorcast.settings import Settings
from sectorcast.utils.errors import InputError, SectorcastError

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

# Raised when the database is down, restarting, full or overloaded, as opposed to given an invalid statement.
TRANSIENT_DATABASE_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
_URL_SETTING = "SECTORCAST_DATABASE_URL"
_MIGRATION_LOCK_ID = 0x5EC70CA57
_SQLITE_BUSY_TIMEOUT_S = 30
# Detect within seconds a server that fails without closing its connections. The system default takes hours.
_POSTGRESQL_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
# The same for the server, so that a host that is cut off during a write does not keep the other hosts' writes waiting.
_POSTGRESQL_SERVER_TIMEOUTS = (
    "SET tcp_user_timeout = 10000; SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2"
)


class _UnknownRevisionError(Exception):
    pass


def open_database(settings: Settings) -> sa.Engine:
    engine = _create_engine(settings)
    try:
        if not _is_up_to_date(engine):
            _run_migrations(engine)
    except (sa.exc.DBAPIError, _UnknownRevisionError) as error:
        engine.dispose()
        raise SectorcastError(
            f"the database {engine.url.database!r} cannot be used: {get_driver_message(error)}"
        ) from None
    return engine


def build_upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """Return an insert in the connection's dialect, which supports `on_conflict_do_*`."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


@contextmanager
def begin_locked_transaction(engine: sa.Engine, lock_id: int) -> Iterator[sa.Connection]:
    """A transaction that waits for any other with the same `lock_id`, on any host."""
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_id)))
        yield connection


def get_driver_message(error: Exception) -> str:
    """Return the first line of the driver's error message, without the SQL statement."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _create_engine(settings: Settings) -> sa.Engine:
    url = _get_url(settings)
    # Each concurrent request holds one connection, and may open a second while it does.
    pool_options = {
        "pool_size": 2 * settings.max_running_requests,
        "max_overflow": 2 * settings.max_running_requests + 4,
    }
    if url.get_backend_name() == "sqlite":
        engine = sa.create_engine(
            url, hide_parameters=True, connect_args={"timeout": _SQLITE_BUSY_TIMEOUT_S}, **pool_options
        )
        sa.event.listen(engine, "connect", _configure_sqlite)
        return engine
    url = url.set(drivername="postgresql+psycopg", query=_POSTGRESQL_TIMEOUTS | dict(url.query))
    engine = sa.create_engine(url, hide_parameters=True, pool_pre_ping=True, pool_timeout=5, **pool_options)
    sa.event.listen(engine, "connect", _configure_postgresql)
    return engine


def _get_url(settings: Settings) -> sa.URL:
    if not settings.database_url:
        try:
            settings.data_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot create the directory {settings.data_dir}: {error.strerror}", "SECTORCAST_DATA_DIR"
            ) from None
        return sa.URL.create("sqlite", database=str(settings.data_dir / "sectorcast.db"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except sa.exc.ArgumentError, ValueError:
        url = sa.URL.create("unreadable")
    is_file = url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:")
    if not is_file and url.get_backend_name() not in ("postgresql", "postgres"):
        # The value is not shown, because it may contain a password.
        raise InputError(
            "expected a URL of the form postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE", _URL_SETTING
        )
    return url


def get_latest_revision() -> str:
    """Return the highest revision among the migration files, which are named `v<revision>_<subject>.py`."""
    names = (file.name for file in files("sectorcast_migrations").joinpath("versions").iterdir())
    return max(name[1:].partition("_")[0] for name in names if name.startswith("v"))


def _is_up_to_date(engine: sa.Engine) -> bool:
    """Query the revision directly: importing Alembic would make every start about 10% slower."""
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table("alembic_version"):
            return False
        return bool(connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == get_latest_revision())


def _run_migrations(engine: sa.Engine) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", "sectorcast_migrations:")
    # When workers start together, one migrates. The others wait for the lock and then have nothing to do.
    with begin_locked_transaction(engine, _MIGRATION_LOCK_ID) as connection:
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError:
            raise _UnknownRevisionError("a newer release has migrated it to an unknown revision") from None


def _configure_postgresql(connection: Any, _record: Any) -> None:
    connection.execute(_POSTGRESQL_SERVER_TIMEOUTS)
    connection.commit()


def _configure_sqlite(connection: Any, _record: Any) -> None:
    deadline_s = time.monotonic() + _SQLITE_BUSY_TIMEOUT_S
    while True:
        try:
            # WAL: readers and the writer do not block each other. FULL: a commit is on disk before it returns.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            return
        # Switching a new file to WAL ignores the busy timeout, and fails while another worker does the same.
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline_s:
                raise
            time.sleep(0.02)
