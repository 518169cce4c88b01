import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectorcast.readers.common.values import parse_number_columns
from sectorcast.utils.errors import InputError


def parse_numbers(**columns):
    return [column.to_list() for column in parse_number_columns(pl.DataFrame(columns).with_row_index("row", 2))]


def test_decimal_separator_is_inferred_from_unambiguous_values():
    assert parse_numbers(a=["12,5", "1.234", "1.234,5", "x"]) == [[12.5, 1234, 1234.5, None]]
    assert parse_numbers(a=["1,234", "1 234.5", "\u22123", "inf"]) == [[1234, 1234.5, -3, None]]
    assert parse_numbers(lat=["48,125"], lon=["2,5"]) == [[48.125], [2.5]]
    assert parse_numbers(a=["(9)", "0.5-", "(x)"]) == [[-9, -0.5, None]]
    with pytest.raises(InputError, match="row 3, a: the comma in '1,234'"):
        parse_numbers(a=["7", "1,234"])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(-(10**8), 10**8), min_size=1, max_size=4), st.sampled_from([",.", ".,", " ,"]))
def test_round_trip_with_any_separators(cents, separators):
    formatted = [f"{value / 100:,.2f}".translate(str.maketrans(",.", separators)) for value in cents]
    assert parse_numbers(a=formatted) == [[value / 100 for value in cents]]
