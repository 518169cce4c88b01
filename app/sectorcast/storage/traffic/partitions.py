"""An append-only log of tables, with one partition per kind and day so that no read grows with the days stored.

Each write appends a batch in Arrow IPC format. Besides its data, each row has a `digest`, which identifies repeats,
and a `sequence` number, which gives the order of receipt across all partitions.
"""

import io
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from sectorcast.storage.database import build_upsert
from sectorcast.storage.tables import batches, pages, receipt_clock
from sectorcast.storage.traffic.digest import compute_row_digests
from sectorcast.utils.errors import TooLargeError
from sectorcast.utils.memory_cache import CacheRegion

# Every 32 batches are compacted into one, and so on for every 32 of those, so that small writes do not slow reads.
COMPACTION_FACTOR = 32
_COMPACTION_SPANS = tuple(COMPACTION_FACTOR**level for level in (4, 3, 2, 1))
MAX_COMPACTED_BYTES = 4 * 2**20
# A chunk ends with the batch that takes it past either limit.
MAX_CHUNK_BYTES = 2**20
_MAX_CHUNK_BATCHES = 256
# The number of the batch in which a row was first written.
_BATCH_COLUMN = "batch"
MAX_DAYS_PER_WRITE = 400
LOG_COLUMNS = {"digest": pl.UInt64(), "sequence": pl.Int64()}
# A sequence number is the time of receipt in milliseconds, followed by the item's index in the write.
_SEQUENCE_INDEX_BITS = 20

_SELECT_LAST_RECEIPT = sa.select(receipt_clock.c.received_ms)
_SELECT_VERSIONS = sa.select(pages).where(
    pages.c.day.between(sa.bindparam("first_day"), sa.bindparam("last_day")) | (pages.c.day < 0)
)
# Batches from before revision 0006 have neither `received_ms` nor `min_known_s`.
_IS_NEW_BATCH = sa.and_(
    batches.c.day == sa.bindparam("day"),
    batches.c.kind == sa.bindparam("kind"),
    batches.c.number > sa.bindparam("last_batch"),
    batches.c.received_ms.is_(None) | (batches.c.received_ms >= sa.bindparam("min_received_ms")),
    batches.c.min_known_s.is_(None) | (batches.c.min_known_s < sa.bindparam("max_known_s")),
)
_SELECT_BATCH_SIZES = (
    sa.select(batches.c.number, sa.func.length(batches.c.content))
    .where(_IS_NEW_BATCH)
    .order_by(batches.c.number)
    .limit(_MAX_CHUNK_BATCHES)
)
_SELECT_BATCHES = (
    sa.select(batches.c.number, batches.c.content)
    .where(_IS_NEW_BATCH, batches.c.number <= sa.bindparam("max_batch"))
    .order_by(batches.c.number)
)


class PartitionVersion(NamedTuple):
    # Distinguishes the partition from a deleted one of the same kind and day.
    created_ms: int
    last_batch: int


# Keyed by kind and day (since 1970).
PartitionVersions = dict[tuple[str, int], PartitionVersion]


@dataclass(frozen=True)
class PartitionWriter:
    """The only open write transaction. `received_ms` is later than that of every earlier write, on any host."""

    connection: sa.Connection
    received_ms: int

    def add_log_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `digest` and `sequence` to `rows`: all items of one kind in this write, in the order received."""
        sequence = (self.received_ms << _SEQUENCE_INDEX_BITS) + np.arange(len(rows))
        return rows.hstack([pl.Series("digest", compute_row_digests(rows)), pl.Series("sequence", sequence)])

    def append(self, kind: str, day: int, rows: pl.DataFrame) -> None:
        """Append a batch. `rows` has the log columns, and an original row precedes its repeats."""
        number = self.increment_version(kind, day)
        rows = rows.with_columns(pl.lit(number, pl.Int64).alias(_BATCH_COLUMN))
        span = next((span for span in _COMPACTION_SPANS if number % span == 0), None)
        if span:
            is_in_span = (batches.c.day == day) & (batches.c.kind == kind) & (batches.c.number > number - span)
            size_query = sa.select(sa.func.sum(sa.func.length(batches.c.content))).where(is_in_span)
            if (self.connection.scalar(size_query) or 0) <= MAX_COMPACTED_BYTES:
                deletion = sa.delete(batches).where(is_in_span).returning(batches.c.number, batches.c.content)
                earlier = [_decode_batch(*batch) for batch in sorted(self.connection.execute(deletion))]
                rows = concatenate_distinct([*earlier, rows])
        min_known_at = rows["known_at"].min() if "known_at" in rows.columns else None
        values = {
            "kind": kind,
            "day": day,
            "number": number,
            "received_ms": self.received_ms,
            "min_known_s": min_known_at.timestamp() if isinstance(min_known_at, datetime) else None,
            "content": _encode_batch(rows),
        }
        self.connection.execute(batches.insert(), values)

    def increment_version(self, kind: str, day: int) -> int:
        """Give a partition a new version, creating it if needed, and return the number of its next batch."""
        statement = build_upsert(self.connection, pages)
        statement = statement.values(kind=kind, day=day, created_ms=self.received_ms, last_batch=1)
        statement = statement.on_conflict_do_update(
            index_elements=["day", "kind"], set_={"last_batch": pages.c.last_batch + 1}
        )
        return int(self.connection.execute(statement.returning(pages.c.last_batch)).scalar_one())


@contextmanager
def begin_write_transaction(engine: sa.Engine) -> Iterator[PartitionWriter]:
    """Wait for other writers by advancing the receipt clock. Commit on exit, or roll back on an exception."""
    now_ms = int(time.time() * 1000)
    last_ms = receipt_clock.c.received_ms
    update = sa.update(receipt_clock).values(received_ms=sa.case((last_ms < now_ms, now_ms), else_=last_ms + 1))
    with engine.begin() as connection:
        yield PartitionWriter(connection, connection.execute(update.returning(last_ms)).scalar_one())


def get_current_time_s(engine: sa.Engine) -> float:
    """Return a time later than every acknowledged write, even if this host's clock is behind the writer's."""
    with engine.connect() as connection:
        return float(max(int(time.time() * 1000), connection.execute(_SELECT_LAST_RECEIPT).scalar_one() + 1) / 1000)


def get_partition_versions(engine: sa.Engine, first_day: int, last_day: int) -> PartitionVersions:
    """Return the versions for these days (inclusive), and for partitions without a day, whose `day` is negative."""
    with engine.connect() as connection:
        rows = connection.execute(_SELECT_VERSIONS, {"first_day": first_day, "last_day": last_day})
        return {(kind, day): PartitionVersion(*version) for day, kind, *version in rows}


def check_day_count(day_count: int, field: str) -> None:
    if day_count > MAX_DAYS_PER_WRITE:
        raise TooLargeError(
            f"the items cover {day_count:,} different days, and the limit per request is {MAX_DAYS_PER_WRITE}; "
            "split the request",
            field,
        )


def concatenate_distinct(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `tables`, keeping the first row of each digest."""
    rows = pl.concat(tables, how="diagonal", rechunk=True)
    return rows.filter(rows["digest"].is_first_distinct())


class BatchFilter(NamedTuple):
    """Lets a reader skip whole batches. The rows that it gets are not filtered."""

    # Skips the batches that were all received before this sequence number.
    min_sequence: int = 0
    # Skips the batches in which no `known_at` is before this time.
    max_known_s: float = math.inf


def iter_new_rows(
    engine: sa.Engine, kind: str, day: int, last_batch: int, get_filter: Callable[[], BatchFilter] = BatchFilter
) -> Iterator[tuple[pl.DataFrame, int]]:
    """Yield the rows appended after batch `last_batch` in chunks of limited size, each with its last batch number.

    Chunks have the log columns, and lack the columns that are all null. `get_filter` is called before each chunk.
    """
    while True:
        batch_filter = get_filter()
        parameters = {
            "day": day,
            "kind": kind,
            "last_batch": last_batch,
            "min_received_ms": batch_filter.min_sequence >> _SEQUENCE_INDEX_BITS,
            "max_known_s": min(batch_filter.max_known_s, sys.float_info.max),
        }
        with engine.connect() as connection:
            sizes = connection.execute(_SELECT_BATCH_SIZES, parameters).all()
            if not sizes:
                return
            batch_count = int(np.searchsorted(np.cumsum([size for _, size in sizes]), MAX_CHUNK_BYTES)) + 1
            parameters["max_batch"] = sizes[:batch_count][-1].number
            new_batches = connection.execute(_SELECT_BATCHES, parameters).all()
        # A compaction between the two queries moves rows to a later batch, which the next iteration finds.
        if new_batches:
            tables = [_decode_batch(*batch) for batch in new_batches]
            if tables[0][_BATCH_COLUMN][0] <= last_batch:
                # A compacted batch contains rows that this reader has read from the original batches.
                tables[0] = tables[0].filter(tables[0][_BATCH_COLUMN] > last_batch)
            rows = concatenate_distinct(tables) if len(tables) > 1 else tables[0]
            last_batch = new_batches[-1].number
            yield rows.drop(_BATCH_COLUMN), last_batch
            if last_batch == sizes[-1].number and len(sizes) < _MAX_CHUNK_BATCHES:
                return


def read_new_rows(
    engine: sa.Engine, kind: str, day: int, schema: pl.Schema, last_batch: int = 0
) -> tuple[pl.DataFrame, int]:
    """Return the rows appended after batch `last_batch`, with `schema` and the log columns, and their last batch."""
    schema = pl.Schema({**schema, **LOG_COLUMNS})
    chunks = list(iter_new_rows(engine, kind, day, last_batch))
    if not chunks:
        return pl.DataFrame(schema=schema), last_batch
    rows = concatenate_distinct([rows for rows, _ in chunks])
    return rows.match_to_schema(schema, missing_columns="insert", extra_columns="ignore"), chunks[-1][1]


class PartitionCache:
    """Keeps recently read partitions of one kind in memory, and reads only the batches appended since."""

    def __init__(self, engine: sa.Engine, kind: str, schema: pl.Schema, max_partitions: int) -> None:
        self._engine = engine
        self._kind = kind
        self._schema = schema
        self._region: CacheRegion[tuple[pl.DataFrame, int]] = CacheRegion(max_partitions)

    def get_rows(self, day: int, version: PartitionVersion) -> pl.DataFrame:
        """Return at least the rows of `version`, with the log columns. An original row precedes its repeats."""
        key = day, version.created_ms
        rows, last_batch = self._region.get(key) or (None, 0)
        if rows is None or version.last_batch > last_batch:
            new_rows, last_batch = read_new_rows(self._engine, self._kind, day, self._schema, last_batch)
            if rows is None:
                rows = new_rows
            else:
                rows = pl.concat([rows, new_rows], rechunk=rows.n_chunks() > COMPACTION_FACTOR)
            self._region.put(key, (rows, last_batch))
        return rows


def _encode_batch(rows: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    stated = pl.DataFrame([column for column in rows if column.count()])
    stated.rechunk().write_ipc(content, compression="zstd" if len(rows) > 8 else "uncompressed")
    return content.getvalue()


def _decode_batch(number: int, content: bytes) -> pl.DataFrame:
    rows = pl.read_ipc(io.BytesIO(content))
    # A batch from before revision 0006 lacks the column, and no reader has read only a part of it.
    return rows if _BATCH_COLUMN in rows.columns else rows.with_columns(pl.lit(number, pl.Int64).alias(_BATCH_COLUMN))
