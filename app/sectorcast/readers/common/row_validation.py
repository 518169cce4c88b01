"""Row-level validation that drops invalid rows and records the reason for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from sectorcast.domain.flight_validation import drop_rows, find_invalid_rows, find_reused_ids
from sectorcast.domain.flights import normalize_flight_table
from sectorcast.readers.common.datetimes import TimeOptions, parse_time_column
from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.readers.common.values import is_unparsed, parse_boolean_column, parse_number_columns

_MAX_REPORTED_ROWS = 5

# Reason for dropping a row -> a condition that is true for the invalid rows. Null counts as valid.
type RowChecks = Mapping[str, pl.Expr | pl.Series]

COORDINATE_CHECKS = {"the position is not on Earth": (pl.col("lat").abs() > 90) | (pl.col("lon").abs() > 180)}


@dataclass(frozen=True)
class Dropped:
    reason: str
    count: int
    first_rows: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.count:,} dropped: {self.reason} (row {', '.join(map(str, self.first_rows))})"


@dataclass
class RowValidationReport:
    """Accumulates the dropped rows and notes of one file. Every frame passed in needs the column `ROW_NUMBER`."""

    rows_read: int = 0
    notes: list[str] = field(default_factory=list)
    _dropped_by_reason: dict[str, Dropped] = field(default_factory=dict)

    @property
    def dropped(self) -> list[Dropped]:
        return list(self._dropped_by_reason.values())

    def drop_invalid_rows(self, frame: pl.DataFrame, checks: RowChecks) -> pl.DataFrame:
        """Apply `checks` in order, each to the rows that passed the earlier ones."""
        for reason, condition in checks.items():
            is_invalid = frame.with_columns(is_invalid=condition)["is_invalid"].fill_null(False)
            if is_invalid.any():
                self._record_dropped_rows(reason, frame[ROW_NUMBER].filter(is_invalid))
                frame = frame.filter(~is_invalid)
        return frame

    def apply_parsed_columns(
        self, frame: pl.DataFrame, parsed_columns: Iterable[pl.Series], expected_type: str
    ) -> pl.DataFrame:
        """Replace the columns of the same names, and drop the rows in which a value failed to parse.

        `expected_type` completes the reason "<column>: not ...", for example "a number".
        """
        columns = list(parsed_columns)
        is_dropped = pl.repeat(False, len(frame), eager=True)
        for column in columns:
            has_failed = is_unparsed(frame[column.name], column) & ~is_dropped
            if has_failed.any():
                example = str(frame[column.name].filter(has_failed)[0])[:40]
                row_numbers = frame[ROW_NUMBER].filter(has_failed)
                self._record_dropped_rows(f"{column.name}: not {expected_type}", row_numbers, f", such as {example!r}")
                is_dropped |= has_failed
        return frame.with_columns(columns).filter(~is_dropped)

    def parse_numbers(self, frame: pl.DataFrame, *names: str) -> pl.DataFrame:
        return self.apply_parsed_columns(frame, parse_number_columns(frame.select(ROW_NUMBER, *names)), "a number")

    def parse_booleans(self, frame: pl.DataFrame, *names: str) -> pl.DataFrame:
        return self.apply_parsed_columns(frame, [parse_boolean_column(frame[name]) for name in names], "true or false")

    def parse_datetimes(self, frame: pl.DataFrame, options: TimeOptions, *names: str) -> pl.DataFrame:
        columns = [parse_time_column(frame, name, options) for name in names]
        return self.apply_parsed_columns(frame, columns, options.describe_valid_time())

    def validate_flights(self, flights: pl.DataFrame) -> pl.DataFrame:
        """Normalize to the flight schema and drop the flights with invalid values.

        `ROW_NUMBER` may be a list column, for flights that were aggregated from several rows.
        """
        normalized = normalize_flight_table(flights)
        reasons_by_index = find_reused_ids(normalized) | find_invalid_rows(normalized)
        for reason in dict.fromkeys(reasons_by_index.values()):
            indices = [index for index, row_reason in reasons_by_index.items() if row_reason == reason]
            row_numbers = flights[ROW_NUMBER].gather(indices)
            if row_numbers.dtype.is_nested():
                row_numbers = row_numbers.explode(empty_as_null=False)
            self._record_dropped_rows(reason, row_numbers)
        return drop_rows(normalized, reasons_by_index)

    def _record_dropped_rows(self, reason: str, row_numbers: pl.Series, example_suffix: str = "") -> None:
        """Merge with earlier batches that had the same `reason`. The first `example_suffix` is kept."""
        previous = self._dropped_by_reason.get(reason, Dropped(reason + example_suffix, 0, ()))
        first_rows = sorted({*previous.first_rows, *row_numbers.unique().bottom_k(_MAX_REPORTED_ROWS)})
        self._dropped_by_reason[reason] = Dropped(
            previous.reason, previous.count + len(row_numbers), tuple(first_rows[:_MAX_REPORTED_ROWS])
        )
