"""Uploaded flight files and sector files."""

from datetime import datetime

import msgspec

from sectorcast.schemas.common import (
    RawFlights,
    TimeText,
)


class ReadOptions(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    format: str | None = None
    zone: str | None = None
    day_first: bool | None = None
    # Each is FIELD=HEADING.
    column: list[str] = []
    sheet: str | None = None


class FileOptions(ReadOptions, kw_only=True):
    as_of: TimeText | None = None


class StoredFileOptions(ReadOptions, kw_only=True):
    # For the rows that have none. Defaults to the time of receipt.
    known_at: TimeText | None = None


class SectorOptions(msgspec.Struct, kw_only=True):
    id_property: str | None = None
    layer: str | None = None


class Dropped(msgspec.Struct):
    reason: str
    count: int
    first_rows: tuple[int, ...]


class FileFlights(msgspec.Struct):
    format: str
    rows_read: int
    flights_read: int
    dropped: list[Dropped]
    notes: list[str]
    first_due: datetime
    last_due: datetime
    as_of: datetime
    # The flights relevant to a forecast at `as_of`, as known then.
    flights: RawFlights
    # The headings of the files that are tables.
    columns: list[str]
