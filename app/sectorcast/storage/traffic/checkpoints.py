"""Checkpoints of a day's `LiveState`, so that a restart reads only the updates since. They are only a cache."""

import io
from collections.abc import Set
from compression import zstd
from contextlib import suppress

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.state.live_state import LiveState
from sectorcast.state.track_points import POINT_DTYPE
from sectorcast.state.track_snapshot import TRACK_DTYPE, TrackSnapshot
from sectorcast.state.updates import Receipts, Updates
from sectorcast.storage.database import TRANSIENT_DATABASE_ERRORS, build_upsert
from sectorcast.storage.tables import flight_checkpoints
from sectorcast.storage.traffic.flight_partitions import PartitionKey, ReadCursors

# A checkpoint in another format is ignored. Increment it when the layout of the state or the merge policy changes.
_FORMAT = 2


class _Checkpoint(msgspec.Struct):
    cursors: list[tuple[PartitionKey, int]]
    # An Arrow IPC file.
    field_rows: bytes
    messages: list[FlightMessage]
    # The fields of `Receipts`.
    row_sequence: list[int]
    message_sequence: list[int]
    message_known_s: list[float]
    track_ids: list[str]
    tracks: bytes
    points: bytes
    last_track_change_s: float


def save_checkpoint(engine: sa.Engine, day: int, cursors: ReadCursors, state: LiveState) -> None:
    """Replace the checkpoint of `day`. A database that cannot be written, such as on a full disk, is not an error."""
    log = state.fields.get_log()
    field_rows = io.BytesIO()
    log.flights.rechunk().write_ipc(field_rows)
    snapshot = state.tracks.snapshot.compact()
    checkpoint = _Checkpoint(
        list(cursors.items()),
        field_rows.getvalue(),
        list(log.messages),
        log.get_receipts().flight_sequence.tolist(),
        log.get_receipts().message_sequence.tolist(),
        log.get_receipts().message_known_s.tolist(),
        snapshot.ids.to_list(),
        snapshot.tracks.tobytes(),
        snapshot.pool.tobytes(),
        float(state.tracks.last_change_s),
    )
    content = zstd.compress(msgspec.msgpack.encode(checkpoint), level=1)
    values = {"format": _FORMAT, "min_as_of_s": max(float(state.min_as_of_s), 0), "content": content}
    with suppress(*TRANSIENT_DATABASE_ERRORS), engine.begin() as connection:
        insert = build_upsert(connection, flight_checkpoints).values(day=day, **values)
        # A replay does not replace the checkpoint of a later time.
        is_newer = (flight_checkpoints.c.min_as_of_s <= values["min_as_of_s"]) | (
            flight_checkpoints.c.format != _FORMAT
        )
        connection.execute(insert.on_conflict_do_update(index_elements=["day"], set_=values, where=is_newer))


def load_checkpoint(
    engine: sa.Engine, day: int, as_of_s: float, source_keys: Set[PartitionKey], state: LiveState
) -> ReadCursors:
    """Fill the new `state` from the checkpoint of `day`, if it can serve `as_of_s`, and return its cursors."""
    columns = flight_checkpoints.c
    query = sa.select(columns.min_as_of_s, columns.content).where(
        columns.day == day, columns.format == _FORMAT, columns.min_as_of_s < as_of_s
    )
    with engine.connect() as connection:
        row = connection.execute(query).first()
    if row is None:
        return {}
    checkpoint = msgspec.msgpack.decode(zstd.decompress(row.content), type=_Checkpoint)
    cursors = dict(checkpoint.cursors)
    if cursors.keys() - source_keys:
        return {}
    receipts = Receipts(
        np.array(checkpoint.row_sequence, np.int64),
        np.array(checkpoint.message_sequence, np.int64),
        np.array(checkpoint.message_known_s, float),
    )
    state.restore(Updates(pl.read_ipc(io.BytesIO(checkpoint.field_rows)), checkpoint.messages, receipts), as_of_s)
    snapshot = TrackSnapshot(
        np.frombuffer(checkpoint.tracks, TRACK_DTYPE),
        pl.Series("id", checkpoint.track_ids, pl.String),
        np.frombuffer(checkpoint.points, POINT_DTYPE),
    )
    state.tracks.restore(snapshot, row.min_as_of_s, checkpoint.last_track_change_s)
    return cursors
