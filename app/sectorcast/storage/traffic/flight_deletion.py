"""Finds the partition of a flight that only messages created, so that its deletion can be stored there."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

import sqlalchemy as sa

from sectorcast.state.update_index import GENERATED_ID_PATTERN
from sectorcast.storage.tables import pages
from sectorcast.storage.traffic.flight_partitions import MESSAGES
from sectorcast.storage.traffic.partitions import iter_new_rows

# A flight named by its plan id is looked for in this many of the latest days that have messages.
MAX_SEARCHED_DAYS = 31


def iter_message_days(engine: sa.Engine, flight_id: str) -> Iterator[int]:
    """Yield the days (since 1970) whose messages may have created the flight."""
    if re.fullmatch(GENERATED_ID_PATTERN, flight_id):
        with suppress(ValueError):
            yield (date.fromisoformat(flight_id[-13:-5]) - date(1970, 1, 1)).days
        return
    query = sa.select(pages.c.day).where(pages.c.kind == MESSAGES).order_by(pages.c.day.desc())
    with engine.connect() as connection:
        days = connection.scalars(query.limit(MAX_SEARCHED_DAYS)).all()
    for day in days:
        chunks = iter_new_rows(engine, MESSAGES, day, 0)
        if any(rows["content"].bin.contains(flight_id.encode()).any() for rows, _ in chunks):
            yield day
