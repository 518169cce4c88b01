import polars as pl
import pytest

from sectorcast.readers.common.tables import read_table
from sectorcast.readers.common.text_lines import read_line_batches
from sectorcast.readers.flight_files import read_flights, registry
from sectorcast.readers.flight_files.interfaces import LineReader, TableReader, collect_batches


@pytest.mark.parametrize(
    ("header", "expected_format"),
    [
        ("Origin,Dest,DepDelay", "bts"),
        ("Origin,Dest,STD", "plain"),
        ("id,Origin,Dest,CRSDepTime", "bts"),
        ("id,Origin,Dest", "plain"),
        ("ECTRL ID,icao24", "rnd"),
        ("id,ECTRL ID", "plain"),
        ("icao24,callsign", "adsb"),
        ("id,icao24", "plain"),
        ("callsign", "plain"),
    ],
)
def test_table_format_is_detected_from_header(header, expected_format):
    table = read_table(f"{header}\n".encode(), registry.list_column_names())
    assert registry.find_table_reader(None, table).formats[0] == expected_format


def test_format_names_are_unique():
    formats = registry.list_formats()
    assert len(formats) == len(set(formats))


def read_strip_table(batches, context):
    frame = collect_batches(batches, context.report).frame
    return context.report.validate_flights(frame.rename({"strip_number": "id"}))


def read_strip_lines(blocks, context):
    lines = pl.concat(read_line_batches(blocks))
    context.report.rows_read = len(lines)
    return context.report.validate_flights(lines.with_columns(id=pl.col("line").str.strip_prefix("STRIP ")))


STRIP_TABLE_READER = TableReader(
    formats=("strips",),
    column_names=["strip_number"],
    matches=lambda table: table.has_columns("strip_number"),
    read=read_strip_table,
)
STRIP_LINE_READER = LineReader(
    formats=("strips",), matches=lambda block: block.startswith(b"STRIP "), read=read_strip_lines
)


@pytest.mark.parametrize("format", [None, "strips"])
@pytest.mark.parametrize(
    ("reader", "text"), [(STRIP_TABLE_READER, "Strip Number\nA1\nB2\n"), (STRIP_LINE_READER, "STRIP A1\nSTRIP B2\n")]
)
def test_one_registry_entry_adds_a_format(tmp_path, monkeypatch, reader, text, format):
    monkeypatch.setattr(registry, "READERS", (reader, *registry.READERS))
    path = tmp_path / "strips.txt"
    path.write_text(text)
    file = read_flights(path, format)
    assert (file.format, file.rows_read, file.updates["id"].to_list()) == ("strips", 2, ["A1", "B2"])
