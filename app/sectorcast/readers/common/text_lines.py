"""Splitting of headerless text files into numbered lines and their fields."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from sectorcast.readers.common.compression import to_text
from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.utils.errors import InputError


class FieldLine(NamedTuple):
    """The fields of one line, with its 1-based `number`. `str()` formats it for an error message."""

    number: int
    fields: list[str]

    def __str__(self) -> str:
        return f"line {self.number}, {' '.join(self.fields)[:60]!r}"


class Record(NamedTuple):
    header: FieldLine
    items: list[FieldLine]


def read_line_batches(blocks: Iterable[bytes]) -> Iterator[pl.DataFrame]:
    """Yield a frame of `ROW_NUMBER` and `line` per block, without empty lines and `#` comments."""
    line_offset = 0
    for block in blocks:
        lines = pl.DataFrame({"line": to_text(block).splitlines()}, schema={"line": pl.String})
        yield lines.with_row_index(ROW_NUMBER, line_offset + 1).filter(pl.col("line").str.contains(r'^[\s;"]*[^\s;"#]'))
        line_offset += len(lines)


def split_fields(lines: pl.DataFrame) -> pl.DataFrame:
    """Return `ROW_NUMBER` and `fields`. The `;` and quotes that a spreadsheet adds count as whitespace."""
    return lines.select(ROW_NUMBER, fields=pl.col("line").str.extract_all(r'[^\s;"]+'))


def read_field_lines(content: bytes) -> list[FieldLine]:
    return [FieldLine(*row) for row in split_fields(next(read_line_batches([content]))).iter_rows()]


def read_records(
    content: bytes, header_tag: str, header_field_count: int, item_tag: str, item_field_count: int
) -> list[Record]:
    """Group lines of `;`-separated fields, whose first is a tag, into headers and their items.

    The field counts are minimums. The first line may be a record count, which is skipped.
    """
    records: list[Record] = []
    for index, (number, text) in enumerate(next(read_line_batches([content])).iter_rows()):
        line = FieldLine(number, [field.strip() for field in text.split(";")])
        if line.fields[0] == header_tag and len(line.fields) >= header_field_count:
            records.append(Record(line, []))
        elif records and line.fields[0] == item_tag and len(line.fields) >= item_field_count:
            records[-1].items.append(line)
        elif index or not line.fields[0].isdecimal():
            raise InputError(
                f"{line}: expected {header_field_count} fields starting with `{header_tag};`, "
                f"or after them {item_field_count} fields starting with `{item_tag};`"
            )
    return records
