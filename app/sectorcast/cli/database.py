"""Opening the service's database for one command."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sectorcast.settings import Settings
from sectorcast.storage.database import TRANSIENT_DATABASE_ERRORS, get_driver_message, open_database
from sectorcast.utils.errors import SectorcastError


@contextmanager
def open_service_database(settings: Settings) -> Iterator[sa.Engine]:
    """Converts an outage to a `SectorcastError`, so that the command prints one line instead of a traceback."""
    database = open_database(settings)
    try:
        yield database
    except TRANSIENT_DATABASE_ERRORS as error:
        raise SectorcastError(f"the database is unavailable: {get_driver_message(error)}") from None
    finally:
        database.dispose()
