"""Every version of every regulation."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import batched
from typing import Any

import msgspec
import sqlalchemy as sa

from sectorcast.domain.regulations import Regulation
from sectorcast.domain.snapshot import REGULATION_HISTORY_S
from sectorcast.storage.database import build_upsert
from sectorcast.storage.tables import regulation_versions
from sectorcast.storage.traffic.partitions import PartitionVersion, PartitionVersions, PartitionWriter
from sectorcast.utils.memory_cache import memoize
from sectorcast.utils.units import DAY_S, to_datetime

# A partition without a day or batches. Its version tells readers that the table has changed.
_PARTITION_KEY = "regulations", -1
# The `digest` column orders versions with equal `known_s`. It holds this prefix, the order of receipt and a hash of
# the content. Rows written at revision 0003 start with a lower byte, so they count as received earlier.
_DIGEST_PREFIX = b"\x02"
_CONTENT_HASH_BYTES = 15
_ROWS_PER_QUERY = 5_000

_version = regulation_versions.c
_other = regulation_versions.alias().c
_IS_OTHER_LATER = (_other.known_s > _version.known_s) | (
    (_other.known_s == _version.known_s) & (_other.digest > _version.digest)
)


class RegulationRepository:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._get_last_versions = memoize(max_entries=8)(self._read_last_versions)

    def add_regulations(
        self, writer: PartitionWriter, regulations: Sequence[Regulation], is_correction: bool = False
    ) -> None:
        """Store versions in the order received. A repeat of a stored version is ignored, unless `is_correction`.

        A correction replaces the stored versions with the same `known_at`, including those added earlier by `writer`.
        """
        received_at = to_datetime(writer.received_ms / 1000)
        # Of several undated versions of one regulation in a request, only the last counts.
        undated = {regulation.id: regulation for regulation in regulations if regulation.known_at is None}
        dated = [regulation for regulation in regulations if regulation.known_at]
        receipt = _DIGEST_PREFIX + writer.received_ms.to_bytes(8) + bytes([is_correction])
        rows = []
        for index, regulation in enumerate([*dated, *undated.values()]):
            known_at = regulation.known_at or received_at
            content = msgspec.json.encode(_convert_to_utc(regulation, known_at))
            rows.append(
                {
                    "id": regulation.id.encode(),
                    "known_s": known_at.timestamp(),
                    "digest": receipt + index.to_bytes(4) + hashlib.sha256(content).digest()[:_CONTENT_HASH_BYTES],
                    "end_s": regulation.end_s,
                    "content": content,
                }
            )
        if not is_correction:
            rows = _drop_repeats(writer.connection, rows)
        if rows:
            writer.connection.execute(
                build_upsert(writer.connection, regulation_versions).on_conflict_do_nothing(), rows
            )
            writer.increment_version(*_PARTITION_KEY)

    def get_regulations(self, as_of_s: float, versions: PartitionVersions) -> list[Regulation]:
        """Return the current regulations at `as_of_s`, including those that ended less than a week earlier."""
        if _PARTITION_KEY not in versions:
            return []
        with self._engine.connect() as connection:
            max_known_s = connection.scalar(sa.select(sa.func.max(_version.known_s)).where(_version.known_s < as_of_s))
        if max_known_s is None:
            return []
        # Rounded down to the day, so that consecutive requests share a cache entry.
        min_end_s = as_of_s // DAY_S * DAY_S - REGULATION_HISTORY_S
        last_versions = self._get_last_versions(versions[_PARTITION_KEY], max_known_s, min_end_s)
        return [regulation for end_s, regulation in last_versions if end_s > as_of_s - REGULATION_HISTORY_S]

    def delete(self, writer: PartitionWriter, regulation_id: str) -> bool:
        """Cancel the regulation from now on, including its versions that are dated ahead. Return whether it existed."""
        now_s = writer.received_ms / 1000
        query = sa.select(_version.known_s, _version.content).where(_version.id == regulation_id.encode())
        versions = writer.connection.execute(query.order_by(_version.known_s, _version.digest)).all()
        if not versions or (last := decode_regulation(versions[-1].content)).cancelled:
            return False
        times_s = sorted({max(known_s, now_s) for known_s, _ in versions} | {now_s})
        cancellations = [msgspec.structs.replace(last, cancelled=True, known_at=to_datetime(t)) for t in times_s]
        self.add_regulations(writer, cancellations)
        return True

    def delete_before(self, writer: PartitionWriter, cutoff_s: float) -> None:
        # An expired version is kept while it supersedes an earlier one that has not ended.
        supersedes_running_version = sa.exists().where(
            _other.id == _version.id, _other.known_s <= _version.known_s, _other.end_s >= cutoff_s
        )
        deletion = sa.delete(regulation_versions).where(
            _version.end_s < cutoff_s, _version.known_s < cutoff_s, ~supersedes_running_version
        )
        if writer.connection.execute(deletion).rowcount:
            writer.increment_version(*_PARTITION_KEY)

    def _read_last_versions(
        self, _cache_version: PartitionVersion, max_known_s: float, min_end_s: float
    ) -> list[tuple[float, Regulation]]:
        """Return `end_s` and the last version of each regulation that is not cancelled, sorted by id."""
        is_superseded = sa.exists().where(_other.id == _version.id, _IS_OTHER_LATER, _other.known_s <= max_known_s)
        # Adding zero stops SQLite from choosing the index on `known_s`, which would scan every version.
        query = sa.select(_version.end_s, _version.content).where(
            _version.end_s > min_end_s, _version.known_s + 0 <= max_known_s, ~is_superseded
        )
        with self._engine.connect() as connection:
            rows = [(end_s, decode_regulation(content)) for end_s, content in connection.execute(query)]
        return sorted((row for row in rows if not row[1].cancelled), key=lambda row: row[1].id)


@memoize(max_entries=20_000)
def decode_regulation(content: bytes) -> Regulation:
    return msgspec.json.decode(content, type=Regulation)


def _drop_repeats(connection: sa.Connection, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop the rows whose content, which includes id and `known_at`, is stored or occurs earlier in `rows`."""
    seen_hashes: set[bytes] = set()
    for chunk in batched(rows, _ROWS_PER_QUERY, strict=False):
        known_s = [row["known_s"] for row in chunk]
        query = sa.select(_version.digest).where(
            _version.id.in_({row["id"] for row in chunk}), _version.known_s.between(min(known_s), max(known_s))
        )
        seen_hashes.update(digest[-_CONTENT_HASH_BYTES:] for digest in connection.scalars(query))
    new_rows = []
    for row in rows:
        content_hash = row["digest"][-_CONTENT_HASH_BYTES:]
        if content_hash not in seen_hashes:
            seen_hashes.add(content_hash)
            new_rows.append(row)
    return new_rows


def _convert_to_utc(regulation: Regulation, known_at: datetime) -> Regulation:
    periods = tuple(
        msgspec.structs.replace(period, start=period.start.astimezone(UTC), end=period.end.astimezone(UTC))
        for period in regulation.periods
    )
    return msgspec.structs.replace(regulation, periods=periods, known_at=known_at.astimezone(UTC))
