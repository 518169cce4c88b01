"""Parsing of CSV files, Parquet files and workbooks into tables, with tolerant matching of column names."""

import csv
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from sectorcast.readers.common.compression import MAX_CONTENT_MB, to_text
from sectorcast.readers.common.file_kinds import FileKind, identify_file_kind
from sectorcast.readers.common.headers import ColumnMatcher, CsvHeader, find_header, format_header, normalize_name
from sectorcast.readers.common.workbooks import read_sheets_as_csv
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.errors import ChoiceError, InputError, TooLargeError

# The column with each row's 1-based number, as an editor or a spreadsheet displays it.
ROW_NUMBER = "row"
_OVERFLOW_COLUMN = "surplus"
_PADDING_CHARACTERS = " \t\n\0\u00a0\u200b\u202f\u3000\ufeff"
_NULL_MARKERS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "NaT", "-", "\\N"]
_MIN_BYTES_PER_VALUE = 4
_MAX_REPORTED_ALIASES = 5
# A sheet with fewer known columns is taken for a cover or for notes.
_MIN_SHEET_COLUMNS = 3

# Output column name -> the names that a file may use for it, in order of preference.
type ColumnAliases = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Table:
    """The rows of a file, or one batch of them.

    `frame` has `ROW_NUMBER` and those of the requested columns that the file contains. CSV values are trimmed
    strings, null where blank. `header` lists every column name as written in the file.
    """

    frame: pl.DataFrame
    header: Sequence[str]

    def has_columns(self, *names: str) -> bool:
        return set(names) <= set(self.frame.columns)

    def get_other_columns(self, names: Collection[str]) -> list[str]:
        """Return the non-empty header names that match none of `names`."""
        keys = {"", *map(normalize_name, names)}
        return [name for name in self.header if normalize_name(name) not in keys]

    def select_columns(self, aliases: ColumnAliases, required: Collection[str] = ()) -> Table:
        """Return one column per key of `aliases`, taken from the first alias present.

        A column with no alias present is all null, or raises `InputError` if it is in `required`.
        """
        columns = {}
        for name, candidates in aliases.items():
            present = [alias for alias in candidates if self.has_columns(alias)]
            if not present and name in required:
                problem = f"no column named {' or '.join(candidates[:_MAX_REPORTED_ALIASES])}"
                raise ChoiceError(f"{problem}; the header is {format_header(self.header)}", "column", self.header)
            columns[name] = pl.col(present[0]) if present else pl.lit(None, pl.String)
        return replace(self, frame=self.frame.select(ROW_NUMBER, **columns))


def list_aliases(*mappings: ColumnAliases) -> list[str]:
    return [alias for mapping in mappings for aliases in mapping.values() for alias in aliases]


def read_table(content: bytes, names: Collection[str]) -> Table:
    """Read the columns in `names`, ignoring case, spaces and underscores in the file's header."""
    return next(read_table_batches([content], names))


def read_table_batches(
    blocks: Iterable[bytes],
    names: Collection[str],
    limit_mb: int = MAX_CONTENT_MB,
    headings: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Iterator[Table]:
    """Like `read_table`, but yield a CSV file block by block. Each block must end at a line boundary.

    A Parquet file or a workbook is a single batch, and `limit_mb` bounds its estimated size in memory. `headings`
    maps some of `names` to the headings that the file uses for them. `sheet` selects a workbook's sheet.
    """
    matcher = ColumnMatcher(names, headings or {})
    blocks = iter(blocks)
    first_block = next(blocks, b"")
    try:
        match identify_file_kind(first_block):
            case FileKind.PARQUET:
                yield _read_parquet(b"".join([first_block, *blocks]), matcher, limit_mb)
            case FileKind.ZIP | FileKind.LEGACY_OFFICE:
                sheets = read_sheets_as_csv(b"".join([first_block, *blocks]), sheet, limit_mb)
                yield from _read_csv(iter([_choose_sheet(sheets, matcher)]), matcher)
            case None:
                yield from _read_csv(_decode_complete_rows(chain([first_block], blocks)), matcher)
            case kind:
                raise InputError(f"the file is {kind}; expected a table as CSV, Parquet or an Excel workbook")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"not a valid CSV or Parquet table (truncated, or an unclosed quote?): {cause}") from error


def _choose_sheet(texts_by_name: Mapping[str, str], matcher: ColumnMatcher) -> str:
    """Return the CSV text of the only sheet with known columns, or else of the longest sheet."""
    names = [
        name
        for name, text in texts_by_name.items()
        if matcher.count_matches(find_header(text, matcher).names) >= _MIN_SHEET_COLUMNS
    ]
    if len(names) > 1:
        raise ChoiceError(
            f"the sheets {format_header(names)} each hold a table; select one with --sheet", "sheet", names
        )
    return texts_by_name[names[0]] if names else max(texts_by_name.values(), key=len, default="")


def _read_parquet(content: bytes, matcher: ColumnMatcher, limit_mb: int) -> Table:
    header = list(pl.read_parquet_schema(content))
    column_indices = matcher.find_column_indices(header)
    row_count = pl.scan_parquet(content).select(pl.len()).collect().item()
    # A few kilobytes of Parquet can encode any number of rows, so check the size before decoding.
    if _MIN_BYTES_PER_VALUE * row_count * len(column_indices) > limit_mb * 2**20:
        raise TooLargeError(f"its {row_count:,} rows are larger than {limit_mb} MB after decompression; split the file")
    columns = {name: pl.nth(index) for name, index in column_indices.items()}
    frame = pl.scan_parquet(content).select(**columns).collect()
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Null).cast(pl.String))
    # So far repeated strings share one buffer, but every later step copies them.
    text_bytes = sum(column.str.len_bytes().cast(pl.Int64).sum() for column in frame.select(pl.col(pl.String)))
    if text_bytes > limit_mb * 2**20:
        raise TooLargeError(f"its text takes {text_bytes:,} bytes, more than {limit_mb} MB; split the file")
    return Table(_normalize_strings(frame).with_row_index(ROW_NUMBER, 1), header)


def _decode_complete_rows(blocks: Iterable[bytes]) -> Iterator[str]:
    """Decode blocks, joining consecutive ones where a quoted value spans the boundary."""
    pending: list[str] = []
    is_inside_quotes = False
    for block in blocks:
        pending.append(to_text(block).replace("\r\n", "\n").replace("\r", "\n"))
        is_inside_quotes ^= pending[-1].count('"') % 2 == 1
        if not is_inside_quotes:
            yield "".join(pending)
            pending = []
    if pending:
        yield "".join(pending)


def _read_csv(chunks: Iterator[str], matcher: ColumnMatcher) -> Iterator[Table]:
    first_chunk = next(chunks)
    header = find_header(first_chunk, matcher)
    column_indices = matcher.find_column_indices(header.names)
    columns = {name: pl.nth(index) for name, index in column_indices.items()}
    row_offset = header.row_number
    # One column more than the file's header, to detect rows with too many fields.
    synthetic_header = header.separator.join(f"c{index}" for index in range(len(header.names) + 1))
    for body in chain([first_chunk[header.body_start :]], chunks):
        raise_if_cancelled()
        content = f"{synthetic_header}\n{body}".encode()
        frame = (
            pl.scan_csv(content, separator=header.separator, infer_schema=False, truncate_ragged_lines=True)
            .select(pl.nth(len(header.names)).alias(_OVERFLOW_COLUMN), **columns)
            .collect()
        )
        frame = _normalize_strings(frame, body.isascii()).with_row_index(ROW_NUMBER, row_offset + 1)
        yield Table(_select_data_rows(frame, header, column_indices), header.names)
        row_offset += len(frame)


def _select_data_rows(frame: pl.DataFrame, header: CsvHeader, column_indices: Mapping[str, int]) -> pl.DataFrame:
    overlong_rows = frame[ROW_NUMBER].filter(frame[_OVERFLOW_COLUMN].is_not_null())
    if len(overlong_rows):
        raise InputError(
            f"row {overlong_rows[0]} has more fields than the header ({len(header.names)}); "
            f"quote any value that contains {header.separator!r}"
        )
    has_value = pl.any_horizontal(pl.col(list(column_indices)).is_not_null())
    # Concatenated files repeat their header.
    is_header = pl.all_horizontal(
        pl.col(name).eq_missing(header.names[index]) for name, index in column_indices.items()
    )
    return frame.drop(_OVERFLOW_COLUMN).filter(has_value & ~is_header)


def _normalize_strings(frame: pl.DataFrame, is_ascii: bool = False) -> pl.DataFrame:
    """Apply Unicode normalization, strip padding and replace `_NULL_MARKERS` with null in every string column."""
    if not is_ascii:
        # NFKC folds full-width characters and composes accents. Ids are opaque, so they are left unchanged.
        frame = frame.with_columns(pl.col(pl.String).exclude("id").str.normalize("NFKC"))
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars(_PADDING_CHARACTERS))
    return frame.with_columns(pl.when(~pl.col(pl.String).is_in(_NULL_MARKERS)).then(pl.col(pl.String)))
