"""Shared by the XML formats: streaming the elements of a file, and converting their records to a flight table."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, chain
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

import polars as pl

from sectorcast.domain.flights import FLIGHT_SCHEMA, create_empty_flight_table
from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.readers.flight_files.interfaces import ReadContext
from sectorcast.readers.flight_files.point_columns import parse_point_column
from sectorcast.utils.errors import InputError

# A flight update in the flight table's field names. None means not stated.
Record = dict[str, Any]
_DECLARATION = re.compile(rb"<\?xml\s[^>]*\?>")
_FEED_BYTES = 2**16
_RECORDS_PER_BATCH = 20_000
_ERROR = "error"


def is_xml_with(pattern: bytes, first_block: bytes) -> bool:
    """Whether the file is XML with a match of the regular expression `pattern` near its start."""
    start = first_block[:_FEED_BYTES].removeprefix(codecs.BOM_UTF8)
    return start.lstrip().startswith(b"<") and re.search(pattern, start) is not None


def iter_elements(blocks: Iterable[bytes], is_selected: Callable[[str], object]) -> Iterator[Element]:
    """Yield the elements whose tag `is_selected`, without namespaces, from one or more concatenated UTF-8 documents.

    The documents are parsed inside an added root element, where a DOCTYPE, and so any entity, is a syntax error.
    """
    parser: XMLPullParser[Element] = XMLPullParser()
    contents = (_DECLARATION.sub(b"", block.replace(codecs.BOM_UTF8, b"")) for block in blocks)
    try:
        for content in chain([b"<file>"], contents, [b"</file>"]):
            for start in range(0, len(content), _FEED_BYTES):
                parser.feed(content[start : start + _FEED_BYTES])
                yield from _take_elements(parser, is_selected)
        parser.close()
        yield from _take_elements(parser, is_selected)
    except ParseError as error:
        raise InputError(f"the XML cannot be read: {error}") from None


def build_updates(readers: Iterable[Callable[[], Record]], context: ReadContext) -> pl.DataFrame:
    """Call each of `readers` for one row. A row is dropped if that raises `InputError`, or if its values are invalid.

    A record's `route` may be ICAO field 15 text in every record, or a list of points in every record.
    """
    report = context.report
    tables = [create_empty_flight_table()]
    for records in batched(map(_call_reader, readers), _RECORDS_PER_BATCH, strict=False):
        has_route_text = any(isinstance(record.get("route"), str) for record in records)
        schema = {**FLIGHT_SCHEMA, _ERROR: pl.String()} | ({"route": pl.String()} if has_route_text else {})
        frame = pl.DataFrame(records, schema, orient="row").with_row_index(ROW_NUMBER, report.rows_read + 1)
        report.rows_read += len(frame)
        reasons = frame[_ERROR].drop_nulls().unique(maintain_order=True)
        frame = report.drop_invalid_rows(frame, {reason: pl.col(_ERROR) == reason for reason in reasons})
        if has_route_text:
            frame = parse_point_column(frame, "route", context.time_options, report)
        tables.append(report.validate_flights(frame))
    return pl.concat(tables, rechunk=True)


def _take_elements(parser: XMLPullParser[Element], is_selected: Callable[[str], object]) -> Iterator[Element]:
    for event in parser.read_events():
        element = event[-1]
        assert isinstance(element, Element)
        element.tag = element.tag.rpartition("}")[2]
        if is_selected(element.tag):
            yield element
            element.clear()


def _call_reader(read: Callable[[], Record]) -> Record:
    try:
        return read()
    except InputError as error:
        # Dropped rows are counted by reason, so a reason with a field leaves out the value.
        return {_ERROR: f"{error.field}: cannot be read" if error.field else str(error)}
