import pytest

from sectorcast.readers.common.tables import read_table, read_table_batches
from sectorcast.utils.errors import InputError

COLUMN_NAMES = ("id", "taxi_min")


@pytest.mark.parametrize(
    ("text", "row_numbers"),
    [
        ("id,taxi_min\nA,12\nB,\n", [2, 3]),
        ("\ufeffID; Taxi Min\r\n A ;12\r\nB;n/a\r\n", [2, 3]),
        ("id\ttaxi_min\rA\t12\rB", [2, 3]),
        ('Flights, by id\n\n"id"|taxi_min|\nA|12|\n||\n\nB\n', [4, 7]),
        ("id,taxi_min\nA,12\nid,taxi_min\nB,NULL\n", [2, 4]),
    ],
)
def test_csv_dialects_give_same_values_and_original_row_numbers(text, row_numbers):
    assert read_table(text.encode(), COLUMN_NAMES).frame.rows() == [
        (row_numbers[0], "A", "12"),
        (row_numbers[1], "B", None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n \n", "empty"),
        (b"a,b\n1,2\n", "no header with a known column name.*'a, b'"),
        (b"id,ID\nA,B\n", "two columns are named 'ID'"),
        (b"id,taxi_min\nA,12\nB,12,5\n", "row 3 has more fields than the header"),
        (b"%PDF-1.7\n", "the file is a PDF document"),
        (b"PAR1 and no more", "not a valid CSV or Parquet table"),
    ],
)
def test_invalid_table_raises(content, message):
    with pytest.raises(InputError, match=message):
        read_table(content, COLUMN_NAMES)


def test_full_width_characters_are_normalized_except_in_id():
    assert read_table("id,taxi_min\n\uff21,\uff11\uff12\n".encode(), COLUMN_NAMES).frame.rows() == [(2, "\uff21", "12")]


def test_quoted_value_spans_blocks():
    batches = read_table_batches([b'id,taxi_min\n"A\n', b'B",12\n', b"\nC,3\n"], COLUMN_NAMES)
    assert [batch.frame.rows() for batch in batches] == [[(2, "A\nB", "12")], [(4, "C", "3")]]
