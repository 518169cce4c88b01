"""The registry of flight-file readers. To add a format, write a module that defines `READER` and list it here."""

from sectorcast.readers.common.tables import Table
from sectorcast.readers.flight_files import adsb, allft, bts, native, nm_flights, rnd, so6, tfmdata
from sectorcast.readers.flight_files.interfaces import LineReader, TableReader

# Detection tries the line readers and then the table readers, each in this order.
READERS: tuple[LineReader | TableReader, ...] = (
    tfmdata.READER,
    nm_flights.READER,
    allft.READER,
    so6.READER,
    bts.READER,
    rnd.READER,
    adsb.READER,
    # Matches every table, so it must be last.
    native.READER,
)


def list_formats() -> list[str]:
    return [format for reader in READERS for format in reader.formats]


def list_column_names() -> list[str]:
    """Return the columns of all table formats, since a table is parsed before its format is known."""
    return [name for reader in READERS if isinstance(reader, TableReader) for name in reader.column_names]


def find_line_reader(format: str | None, first_block: bytes) -> LineReader | None:
    """Return the line reader of `format`, or the first that matches if `format` is None. None means a table."""
    readers = (reader for reader in READERS if isinstance(reader, LineReader))
    if format:
        return next((reader for reader in readers if format in reader.formats), None)
    return next((reader for reader in readers if reader.matches(first_block)), None)


def find_table_reader(format: str | None, first_batch: Table) -> TableReader:
    """Return the table reader of `format`, or the first that matches if `format` is None."""
    readers = (reader for reader in READERS if isinstance(reader, TableReader))
    if format:
        return next(reader for reader in readers if format in reader.formats)
    return next(reader for reader in readers if reader.matches(first_batch))
