"""The formats of the flight-update and flight-message partitions, and their conversion to `Updates`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.flights import complete_flight_table, create_empty_flight_table
from sectorcast.state.merge import order_untimed_messages
from sectorcast.state.updates import Receipts, Updates
from sectorcast.storage.traffic.partitions import (
    LOG_COLUMNS,
    BatchFilter,
    PartitionVersions,
    PartitionWriter,
    check_day_count,
    iter_new_rows,
)
from sectorcast.utils.units import DAY_S

FLIGHTS = "flights"
MESSAGES = "messages"
# `content` is a `FlightMessage` in MessagePack.
_MESSAGE_SCHEMA = pl.Schema({"known_s": pl.Float64(), "content": pl.Binary()})
_decode_message = msgspec.msgpack.Decoder(FlightMessage).decode

# A partition's kind, day and `created_ms`.
PartitionKey = tuple[str, int, int]
# The last batch read from each partition.
ReadCursors = dict[PartitionKey, int]


def append_messages(writer: PartitionWriter, messages: Sequence[FlightMessage], known_s: float | None) -> None:
    """Append each message to the partition of its flight's departure day.

    `known_s`, if given, is when the messages became known. Their own times still give the order in which they apply.
    """
    if not messages:
        return
    messages = order_untimed_messages(messages)
    days = np.array([max(int(message.departs_near_s // DAY_S), 0) for message in messages])
    check_day_count(len(np.unique(days)), "messages")

    def encode_row(message: FlightMessage) -> tuple[float, bytes]:
        row_known_s = known_s or message.known_s or writer.received_ms / 1000
        if message.known_s and message.known_s > row_known_s:
            message = msgspec.structs.replace(message, known_s=row_known_s)
        return row_known_s, msgspec.msgpack.encode(message)

    rows = writer.add_log_columns(pl.DataFrame(list(map(encode_row, messages)), _MESSAGE_SCHEMA, orient="row"))
    for day in np.unique(days).tolist():
        writer.append(MESSAGES, day, rows.filter(days == day))


def get_source_partitions(day: int, versions: PartitionVersions) -> PartitionVersions:
    """Return the partitions that determine the flights of `day`. A message can refer to a flight of an adjacent day."""
    adjacent_days = day - 1, day, day + 1
    if any((MESSAGES, other_day) in versions for other_day in adjacent_days):
        keys = [(kind, other_day) for kind in (FLIGHTS, MESSAGES) for other_day in adjacent_days]
    else:
        keys = [(FLIGHTS, day)]
    return {key: versions[key] for key in keys if key in versions}


def iter_new_updates(
    engine: sa.Engine, sources: PartitionVersions, cursors: ReadCursors, get_max_known_s: Callable[[], float]
) -> Iterator[Updates]:
    """Yield what was appended to the partitions `sources` since `cursors`, in chunks, and advance `cursors`.

    Flight updates known from `get_max_known_s()` on may be skipped. Messages come last and in one chunk, because adding
    flights to a state that has messages correlates those again.
    """
    message_tables = []
    for (kind, day), version in sources.items():
        key = kind, day, version.created_ms
        if version.last_batch > cursors.setdefault(key, 0):
            chunks = iter_new_rows(engine, kind, day, cursors[key], lambda: BatchFilter(max_known_s=get_max_known_s()))
            for rows, cursors[key] in chunks:
                if kind == FLIGHTS:
                    yield build_updates([rows])
                else:
                    message_tables.append(rows)
            cursors[key] = max(cursors[key], version.last_batch)
    if message_tables:
        yield build_updates([], message_tables)


def read_updates(engine: sa.Engine, sources: PartitionVersions) -> Updates:
    tables: dict[str, list[pl.DataFrame]] = {FLIGHTS: [], MESSAGES: []}
    for kind, day in sources:
        tables[kind] += [rows for rows, _ in iter_new_rows(engine, kind, day, 0)]
    return build_updates(tables[FLIGHTS], tables[MESSAGES])


def read_flight_rows(engine: sa.Engine, day: int, ids: pl.Series, min_sequence: int = 0) -> list[pl.DataFrame]:
    """Return the updates of the flights `ids` in one partition. Those before `min_sequence` may be missing."""
    chunks = iter_new_rows(engine, FLIGHTS, day, 0, lambda: BatchFilter(min_sequence))
    return [_add_null_columns(rows.filter(rows["id"].is_in(ids.implode()))) for rows, _ in chunks]


def read_flight_updates(engine: sa.Engine, days: Iterable[int], ids: pl.Series, min_sequence: int = 0) -> Updates:
    """Like `read_flight_rows`, for the partitions of `days`."""
    return build_updates([rows for day in days for rows in read_flight_rows(engine, day, ids, min_sequence)])


def get_flight_days(sources: PartitionVersions) -> list[int]:
    return [day for kind, day in sources if kind == FLIGHTS]


def build_updates(flight_tables: Sequence[pl.DataFrame], message_tables: Sequence[pl.DataFrame] = ()) -> Updates:
    """Convert rows of partitions, with their log columns, to `Updates`."""
    flights = create_empty_flight_table()
    messages = []
    receipts = Receipts(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    if flight_tables:
        rows = pl.concat(map(_add_null_columns, flight_tables))
        flights = rows.drop(*LOG_COLUMNS)
        receipts = receipts._replace(
            flight_sequence=rows["sequence"].to_numpy(), flight_digest=rows["digest"].to_numpy()
        )
    if message_tables:
        rows = pl.concat(message_tables)
        messages = list(map(_decode_message, rows["content"].to_list()))
        receipts = receipts._replace(
            message_sequence=rows["sequence"].to_numpy(), message_known_s=rows["known_s"].to_numpy()
        )
    return Updates(flights, messages, receipts)


def _add_null_columns(rows: pl.DataFrame) -> pl.DataFrame:
    stored = rows.to_dict()
    return complete_flight_table(stored, len(rows)).hstack([stored[name] for name in LOG_COLUMNS])
