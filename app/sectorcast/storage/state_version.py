"""A version number of everything stored that a reply depends on. It is the receipt clock, so it never repeats."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sectorcast.storage.tables import receipt_clock
from sectorcast.storage.traffic.partitions import begin_write_transaction

_SELECT_VERSION = sa.select(receipt_clock.c.received_ms)


def get_state_version(engine: sa.Engine) -> int:
    """Return the time of the last write, in milliseconds since 1970."""
    with engine.connect() as connection:
        return int(connection.execute(_SELECT_VERSION).scalar_one())


@contextmanager
def begin_versioned_write(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A transaction that changes the state version when it commits."""
    with begin_write_transaction(engine) as writer:
        yield writer.connection
