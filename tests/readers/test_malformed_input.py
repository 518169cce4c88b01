"""Reading a mutated input gives a valid result or an InputError."""

import contextlib

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sectorcast.domain.airspace import parse_airspace
from sectorcast.domain.flight_validation import find_invalid_rows
from sectorcast.readers.common.datetimes import TimeOptions, parse_time_column
from sectorcast.readers.flight_files import read_flights
from sectorcast.readers.messages import read_messages
from sectorcast.readers.radar import read_radar
from sectorcast.readers.sector_files.nest_volumes import read_charging_zones
from sectorcast.readers.unit_rates import read_unit_rates
from sectorcast.utils.errors import InputError
from support.charging_samples import ARE_TEXT, UR_TEXT
from support.flight_file_samples import (
    ALLFT_SLOT_FIELDS,
    RND_FILED_POINTS,
    RND_FLIGHTS,
    build_allft_line,
    build_so6_line,
)
from support.radar_samples import build_mrms

AS_OF_S = 1.735e9
INSERTIONS = ["", "0", "9", "9" * 20, "-", "1e308", "nan", " ", "\n", ":", ";", ",", '"', "\u0663", "\0", "\xff"]
EDITS = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 3), st.sampled_from(INSERTIONS)), min_size=1, max_size=3
)
seeded_settings = settings(derandomize=True, deadline=None, database=None, max_examples=12)


def apply_edits(text, edits):
    for index, removed_length, inserted in edits:
        index %= len(text)
        text = text[:index] + inserted + text[index + removed_length :]
    return text


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("so6", build_so6_line(("100000", 100, 2940), ("101000", 200, 3000))),
        ("allft", f"5\n{build_allft_line(ALLFT_SLOT_FIELDS)}"),
        ("rnd", RND_FLIGHTS),
        ("rnd-filed", RND_FILED_POINTS),
    ],
    ids=["so6", "allft", "rnd", "rnd-filed"],
)
@seeded_settings
@given(edits=EDITS)
def test_mutated_flight_file_is_valid_or_raises(tmp_path_factory, format, text, edits):
    path = tmp_path_factory.getbasetemp() / "mutated.txt"
    path.write_bytes(apply_edits(text, edits).encode())
    with contextlib.suppress(InputError):
        assert not find_invalid_rows(read_flights(path, format).updates)


@seeded_settings
@given(EDITS)
def test_mutated_charging_files_are_valid_or_raise(edits):
    with contextlib.suppress(InputError):
        assert parse_airspace(read_charging_zones(apply_edits(ARE_TEXT, edits).encode())).sectors
    with contextlib.suppress(InputError):
        rates = read_unit_rates(apply_edits(UR_TEXT, edits).encode())
        assert (rates["start"] < rates["end"]).all()


@settings(seeded_settings, max_examples=100)
@given(EDITS)
def test_mutated_grib_is_valid_or_raises(edits):
    with contextlib.suppress(InputError):
        (frame,) = read_radar(apply_edits(build_mrms().decode("latin-1"), edits).encode("latin-1", "replace"))
        assert frame.dbz.shape == frame.grid.shape


@seeded_settings
@given(EDITS)
@example([(21, 1, "\u0663")])
def test_malformed_time_does_not_affect_next_row(edits):
    frame = pl.DataFrame({"time": [apply_edits("19 Aug 2026 13:08:00,5", edits), "19.08.2026 13:08"]}).with_row_index(
        "row"
    )
    assert (
        parse_time_column(frame, "time", TimeOptions("Europe/Paris", True))[1].isoformat()
        == "2026-08-19T11:08:00+00:00"
    )


def test_inputs_with_quadratic_cost_are_limited():
    taf = "TAF EGLL 231700Z 2318/2424 24010KT 9999 " + "BECMG 2319/2320 25010KT " * 101
    assert "more than 100 change groups" in read_messages(taf, AS_OF_S).rejected[0].reason
    with pytest.raises(InputError, match="subtracted from the zone XA"):
        read_charging_zones(ARE_TEXT.encode(), b"XA + BIG 000 400\n" + b"XA - SMALL 200 660\n" * 51)
    revisions = "".join(
        f"CTL ELEMENT: SFO\nARRIVALS ESTIMATED FOR: 23/{10 + minute // 60}{minute % 60:02}Z - 23/2300Z\n"
        f"CUMULATIVE PROGRAM PERIOD: 23/1000Z - 23/2300Z\nPROGRAM RATE: {minute}\n"
        for minute in range(120)
    )
    periods = read_messages(revisions, AS_OF_S).regulations[-1].periods
    assert (len(periods), periods[-1].rate_per_hour) == (100, 119)
