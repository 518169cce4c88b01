"""Replace the polars hashes in stored batches with a digest of fixed definition, and add sequence numbers.

Revision 0003 did not record the order of receipt: it broke ties by content. Existing rows get negative sequence numbers
in that same order. So a replay gives the same winner as before, and every row written later counts as received later.
"""

import io
from collections.abc import Mapping

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa
from alembic import op

from sectorcast.storage.traffic.digest import compute_row_digests

revision = "0004"
down_revision = "0003"

# At revision 0003, messages with equal times applied in this order, and after JSON updates with that time.
_MESSAGE_KINDS = ("FPL", "CHG", "DLA", "SAM", "SRM", "SLC", "FLS", "DES", "CNL", "DEP", "ARR")
_FIRST_ROW_SEQUENCE = -(2**62)
_FIRST_MESSAGE_SEQUENCE = -(2**60)
_batches = sa.table(
    "batches",
    sa.column("day", sa.Integer),
    sa.column("kind", sa.String),
    sa.column("number", sa.BigInteger),
    sa.column("content", sa.LargeBinary),
)


def upgrade() -> None:
    connection = op.get_bind()
    for day, kind in connection.execute(sa.select(_batches.c.day, _batches.c.kind).distinct()).all():
        is_in_partition = (_batches.c.day == day) & (_batches.c.kind == kind)
        numbers = connection.scalars(sa.select(_batches.c.number).where(is_in_partition)).all()
        batch_filters = [is_in_partition & (_batches.c.number == number) for number in numbers]
        content_ranks = {}
        if kind in ("messages", "advisories"):
            contents = {content for where in batch_filters for content in _read_batch(connection, where)["content"]}
            content_ranks = {content: rank for rank, content in enumerate(sorted(contents))}
        # One batch at a time, so that memory does not grow with the database.
        for where in batch_filters:
            rows = _convert_batch(kind, _read_batch(connection, where), content_ranks)
            content = io.BytesIO()
            rows.write_ipc(content, compression="zstd" if len(rows) > 8 else "uncompressed")
            connection.execute(sa.update(_batches).where(where).values(content=content.getvalue()))


def _read_batch(connection: sa.Connection, where: sa.ColumnElement[bool]) -> pl.DataFrame:
    return pl.read_ipc(io.BytesIO(connection.execute(sa.select(_batches.c.content).where(where)).scalar_one()))


def _convert_batch(kind: str, rows: pl.DataFrame, content_ranks: Mapping[bytes, int]) -> pl.DataFrame:
    if kind == "messages":
        sequence = np.array([_get_message_sequence(content, content_ranks[content]) for content in rows["content"]])
        # The other columns were derived from `content`, and are no longer stored.
        rows = rows.select("known_s", "content")
    elif kind == "advisories":
        sequence = _FIRST_ROW_SEQUENCE + np.array([content_ranks[content] for content in rows["content"]])
    else:
        # The key depends only on the row, so the copies of a flight's updates in several partitions stay consistent.
        tie_key = rows["digest"] ^ rows["id"].hash() if kind == "flights" else rows["digest"]
        sequence = _FIRST_ROW_SEQUENCE + (tie_key.to_numpy() >> np.uint64(3)).astype(np.int64)
    rows = rows.drop("digest", strict=False)
    return rows.hstack([pl.Series("digest", compute_row_digests(rows)), pl.Series("sequence", sequence, pl.Int64)])


def _get_message_sequence(content: bytes, content_rank: int) -> int:
    """Order by kind, then departure time (32 bits), then content (23 bits)."""
    message = msgspec.msgpack.decode(content)
    departure_s = int(np.clip(message["departs_near_s"], 0, 2**32 - 1))
    return _FIRST_MESSAGE_SEQUENCE + (_MESSAGE_KINDS.index(message["kind"]) << 55) + (departure_s << 23) + content_rank
