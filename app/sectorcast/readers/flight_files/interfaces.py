"""The two kinds of flight-file reader. Each format's module defines one of them as `READER`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from sectorcast.readers.common.datetimes import TimeOptions
from sectorcast.readers.common.row_validation import RowValidationReport
from sectorcast.readers.common.tables import Table


@dataclass(frozen=True)
class ReadContext:
    """The options of one read. The reader records its row count, dropped rows and notes in `report`."""

    format: str
    time_options: TimeOptions
    report: RowValidationReport
    # The caller's column mapping: the heading in the file by field name.
    headings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LineReader:
    """A reader of a text format without a header row."""

    # The accepted values of the `format` option. Detection reports the first.
    formats: tuple[str, ...]
    # Detects the format from the first block of the decompressed file.
    matches: Callable[[bytes], bool]
    # Converts blocks that end at a line boundary to a flight table.
    read: Callable[[Iterable[bytes], ReadContext], pl.DataFrame]


@dataclass(frozen=True, kw_only=True)
class TableReader:
    """A reader of a format with a header row, as CSV, Parquet or a workbook."""

    # The accepted values of the `format` option. Detection reports the first.
    formats: tuple[str, ...]
    # Every column name that the functions below use. Columns that no reader lists are not loaded.
    column_names: Sequence[str]
    # Detects the format from the first batch.
    matches: Callable[[Table], bool]
    # Converts the batches to a flight table.
    read: Callable[[Iterable[Table], ReadContext], pl.DataFrame]
    # Chooses among `formats`, from the first batch, the requested or detected format, and the file name.
    resolve_format: Callable[[Table, str, str], str] | None = None


def collect_batches(batches: Iterable[Table], report: RowValidationReport) -> Table:
    """Concatenate the batches and count their rows in `report`, for a reader that needs the whole table."""
    tables = list(batches)
    frame = pl.concat([table.frame for table in tables], rechunk=True)
    report.rows_read += len(frame)
    return Table(frame, tables[0].header)
