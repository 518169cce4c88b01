"""The events of each topic, numbered consecutively, with a lease that lets one worker at a time append to them."""

import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from sectorcast.storage.database import build_upsert
from sectorcast.storage.tables import event_topics, events

# A stream can resume from any of a topic's last events up to this count.
MAX_RESUMABLE_EVENTS = 10_000
# After this time a worker counts as failed, and another may take its lease.
LEASE_S = 60

_topics = event_topics.c
_events = events.c
_SELECT_TOPIC = sa.select(event_topics).where(_topics.topic == sa.bindparam("name"))


class Topic(NamedTuple):
    """A row of `event_topics`."""

    topic: str
    log_id: str
    last_number: int
    state_version: int
    locked_until_s: float


class StoredEvent(NamedTuple):
    number: int
    kind: str
    content: bytes


class NewEvent(NamedTuple):
    kind: str
    content: bytes
    is_current: bool
    # The number of the item's previous event, which this one supersedes.
    previous_number: int | None


class EventLog:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def get_or_create_topic(self, name: str) -> Topic:
        with self._engine.connect() as connection:
            row = connection.execute(_SELECT_TOPIC, {"name": name}).first()
        if row is None:
            topic = Topic(name, secrets.token_hex(8), last_number=0, state_version=-1, locked_until_s=0)
            with self._engine.begin() as connection:
                connection.execute(build_upsert(connection, event_topics).on_conflict_do_nothing(), topic._asdict())
                row = connection.execute(_SELECT_TOPIC, {"name": name}).one()
        return Topic(*row)

    def acquire_lease(self, topic: Topic) -> Topic | None:
        """Return the leased topic, or None if another worker has leased it since it was read."""
        leased = topic._replace(locked_until_s=time.time() + LEASE_S)
        with self._engine.begin() as connection:
            return leased if _replace_topic(connection, topic, leased) else None

    def append_and_release(
        self, leased: Topic, new_events: Sequence[NewEvent], state_version: int, locked_until_s: float
    ) -> Topic:
        """Return the updated topic. Nothing is written if another worker has taken over the lease."""
        last_number = leased.last_number + len(new_events)
        released = Topic(leased.topic, leased.log_id, last_number, state_version, locked_until_s)
        with self._engine.begin() as connection:
            if not _replace_topic(connection, leased, released):
                return leased
            if new_events:
                _append_events(connection, leased, new_events)
        return released

    def get_current_events(self, topic: Topic) -> tuple[list[StoredEvent], int]:
        """Return the last event of each current item, and the number of the topic's last event at that moment."""
        last_number = sa.select(_topics.last_number).where(_topics.log_id == topic.log_id).scalar_subquery()
        # One statement, so that both are read from one snapshot of the database.
        query = sa.select(_events.number, _events.kind, _events.content, last_number)
        query = query.where(_events.log_id == topic.log_id, _events.is_current).order_by(_events.number)
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        return [StoredEvent(*row[:3]) for row in rows], rows[0][3] if rows else topic.last_number

    def get_events_after(self, topic: Topic, number: int) -> list[StoredEvent]:
        query = sa.select(_events.number, _events.kind, _events.content)
        query = query.where(_events.log_id == topic.log_id, _events.number > number).order_by(_events.number)
        with self._engine.connect() as connection:
            return [StoredEvent(*row) for row in connection.execute(query)]

    def delete_topics_unused_since(self, cutoff_s: float) -> None:
        deletion = sa.delete(event_topics).where(_topics.locked_until_s < cutoff_s).returning(_topics.log_id)
        with self._engine.begin() as connection:
            for log_id in connection.scalars(deletion).all():
                connection.execute(sa.delete(events).where(_events.log_id == log_id))


def _replace_topic(connection: sa.Connection, expected: Topic, new: Topic) -> bool:
    is_unchanged = (_topics.log_id == expected.log_id) & (_topics.locked_until_s == expected.locked_until_s)
    return bool(connection.execute(sa.update(event_topics).where(is_unchanged).values(new._asdict())).rowcount)


def _append_events(connection: sa.Connection, topic: Topic, new_events: Sequence[NewEvent]) -> None:
    is_in_log = _events.log_id == topic.log_id
    superseded = [{"previous": event.previous_number} for event in new_events if event.previous_number is not None]
    if superseded:
        update = sa.update(events).where(is_in_log, _events.number == sa.bindparam("previous"))
        connection.execute(update.values(is_current=False), superseded)
    rows = [
        {"log_id": topic.log_id, "number": number, "kind": kind, "content": content, "is_current": is_current}
        for number, (kind, content, is_current, _) in enumerate(new_events, topic.last_number + 1)
    ]
    connection.execute(sa.insert(events), rows)
    is_expired = _events.number <= topic.last_number - MAX_RESUMABLE_EVENTS
    connection.execute(sa.delete(events).where(is_in_log, is_expired, ~_events.is_current))
