import random
import textwrap
from datetime import datetime
from itertools import permutations

import msgspec
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.flight_validation import find_invalid_rows
from sectorcast.domain.flights import FLIGHT_SCHEMA, create_empty_flight_table, normalize_flight_table
from sectorcast.domain.navdata import Navdata
from sectorcast.readers.message_matching import apply_messages
from sectorcast.readers.messages import read_message_file, read_messages

parse_time = datetime.fromisoformat
AS_OF_S = parse_time("2026-12-31T20:00Z").timestamp()
NAVDATA = Navdata({"TWO": ((48.0, -0.5),)})
SAM = (
    "-TITLE SAM -ARCID TST1 -IFPLID AA00000001 -ADEP EGLL -ADES LEMD -EOBD 261231 -EOBT 0800 -CTOT 0840 -TAXITIME 0010"
)


def format_fpl(hhmm="0800", dof="261231", adep="EGLL", ades="LEMD", route="N0450F350 DCT TWO"):
    field_18 = f"PBN/B2 DOF/{dof} REG/G-TEST RMK/NON-STD (TCAS)" if dof else "0"
    return f"(FPL-TST1-IS\n-A320/M-SDFG/S\n-{adep}{hhmm}\n-{route}\n-{ades}0205 LEBL\n-{field_18})"


def wrap_in_telegram(ddhhmm, text):
    return f"ZCZC ABC001\nFF LECMZQZX\nLEMDZTZX\n{ddhhmm} EGLLZPZX\n{text}\nNNNN"


def read_flight_messages(*texts):
    messages = read_messages("\n".join(texts), AS_OF_S, navdata=NAVDATA)
    assert not messages.rejected
    return messages.flights


def apply_texts(*texts, table=None):
    return apply_messages(create_empty_flight_table() if table is None else table, read_flight_messages(*texts))


def list_times(flights, name="eobt"):
    return flights.filter(~pl.col("cancelled").fill_null(False)).sort("id")[name].dt.strftime("%d %H%M").to_list()


def build_flight_row(eobt, **fields):
    leg = {"id": "row-1", "callsign": "TST1", "adep": "LHR", "ades": "MAD", "eobt": parse_time(eobt)}
    return normalize_flight_table(pl.DataFrame([leg | fields]))


def test_fpl_creates_a_flight():
    flights = apply_texts(wrap_in_telegram("310500", format_fpl()))
    assert flights.schema == FLIGHT_SCHEMA
    assert {name: value for name, value in flights.row(0, named=True).items() if value is not None} == {
        "id": "TST1-EGLL-LEMD-20261231T0800",
        "callsign": "TST1",
        "registration": "G-TEST",
        "aircraft_type": "A320",
        "adep": "EGLL",
        "ades": "LEMD",
        "eobt": parse_time("2026-12-31T08:00Z"),
        "eet_min": 125,
        "route": [{"lat": 48, "lon": -0.5, "name": "TWO", "fl": 350, "elapsed_min": None}],
        "cancelled": False,
        "known_at": parse_time("2026-12-31T05:00Z"),
    }


@pytest.mark.parametrize(
    "delay",
    [
        "(DLA-TST1-EGLL0020-LEMD-DOF/261231)",
        "(DLA-TST1-EGLL0020-LEMD-DOF/270101)",
        "(DLA-TST1-EGLL0020-LEMD-0)",
        "(CHG-TST1-EGLL2350-LEMD-DOF/261231-13/EGLL0020-18/DOF/270101)",
        "(CHG-TST1-EGLL2350-LEMD-0-13/EGLL0020)",
        "-TITLE IDLA -ARCID TST1 -ADEP EGLL -ADES LEMD -EOBD 270101 -EOBT 0020",
    ],
)
def test_delay_past_midnight_moves_the_flight_to_the_next_day(delay):
    for texts in (
        [delay, format_fpl("2350"), delay],
        [wrap_in_telegram("312330", delay), wrap_in_telegram("311800", format_fpl("2350"))],
    ):
        assert list_times(apply_texts(*texts)) == ["01 0020"]
    assert list_times(apply_texts(delay, table=build_flight_row("2026-12-31T23:50Z"))) == ["01 0020"]


@pytest.mark.parametrize(
    ("eobt", "amendments", "expected"),
    [
        ("2026-12-31T07:00Z", "13/EGLL0900-18/DOF/261231", "31 0900"),
        ("2026-12-31T07:00Z", "18/DOF/261231", "31 0700"),
        ("2026-12-31T07:00Z", "18/DOF/270101", "01 0700"),
        ("2027-01-02T07:00Z", "13/EGLL0900-18/DOF/270102", "02 0900"),
        ("2027-01-01T07:00Z", "18/DOF/270104", "04 0700"),
        ("2026-12-31T07:00Z", "13/EGLL0700", "31 0700"),
    ],
)
def test_chg_without_a_sending_time_uses_its_amended_date(eobt, amendments, expected):
    assert list_times(apply_texts(f"(CHG-TST1-EGLL0700-LEMD-0-{amendments})", table=build_flight_row(eobt))) == [
        expected
    ]


def test_amended_date_selects_the_flight_of_a_daily_service():
    change = "(CHG-TST1-EGLL0700-LEMD-0-13/EGLL0900-18/DOF/261231)"
    assert list_times(apply_texts(format_fpl("0700"), format_fpl("0700", "270101"), change)) == ["31 0900", "01 0700"]


def test_contradictory_actual_times_leave_a_valid_flight():
    fields = "-ARCID TST1 -IFPLID AA00000001 -ADEP EGLL -ADES LEMD -EOBD 261231 -EOBT 0800"
    flights = apply_texts(f"-TITLE IDEP {fields} -ATD 1100", f"-TITLE IARR {fields} -ATA 1000")
    assert (list_times(flights, "atot"), list_times(flights, "aldt")) == ([None], ["31 1000"])
    assert "ADD" in read_messages(f"-TITLE IDEP {fields} -ATD 0815 -ADD 270131", AS_OF_S).rejected[0].reason


def test_date_of_flight_distinguishes_flights_on_consecutive_days():
    flights = apply_texts(format_fpl("2350", "261230"), format_fpl("2350"), "(DLA-TST1-EGLL0020-LEMD-DOF/261231)")
    assert list_times(flights) == ["30 2350", "01 0020"]


def test_reused_callsign_is_matched_in_any_message_order():
    texts = [
        format_fpl(),
        format_fpl("1100", adep="LEMD", ades="LPPT"),
        format_fpl(),
        "(CNL-TST1-LEMD1100-LPPT-DOF/261231)",
    ]
    for messages in permutations(read_flight_messages(*texts)):
        flights = apply_messages(create_empty_flight_table(), messages)
        assert flights.filter(~pl.col("cancelled"))["id"].to_list() == ["TST1-EGLL-LEMD-20261231T0800"]


def test_plans_that_differ_only_in_eobt_are_separate_flights():
    texts = format_fpl(), format_fpl("1030"), "(DLA-TST1-EGLL0930-LEMD-DOF/261231)"
    assert list_times(apply_texts(*texts)) == ["31 0930", "31 1030"]
    assert list_times(apply_texts(*texts, table=build_flight_row("2026-12-31T10:30Z"))) == ["31 0930", "31 1030"]


@pytest.mark.parametrize("refiled", ["310600", "310610"])
def test_refiled_plan_reinstates_a_cancelled_flight(refiled):
    texts = wrap_in_telegram("310500", format_fpl()), wrap_in_telegram("310600", "(CNL-TST1-EGLL0800-LEMD-0)")
    assert list_times(apply_texts(*texts, wrap_in_telegram("310605", SAM))) == []
    assert list_times(apply_texts(*texts, wrap_in_telegram(refiled, format_fpl(route="N0450F310 DCT")))) == ["31 0800"]


def test_chg_amends_callsign_and_destination():
    change = "(CHG-TST1-EGLL0800-LEMD-DOF/261231-7/TST2-9/B738/M-16/LEBL0150)"
    flights = apply_texts(format_fpl(), change, change, "(DLA-TST2-EGLL0830-LEBL-DOF/261231)")
    state = flights.select("callsign", "aircraft_type", "ades", "eet_min", "route").rows()
    assert (state, list_times(flights)) == ([("TST2", "B738", "LEBL", 110, None)], ["31 0830"])


@pytest.mark.parametrize(
    ("departure", "arrival", "ades"),
    [
        ("(DEP-TST1/A1234-EGLL0005-LEMD-DOF/261230)", "(ARR-TST1-EGLL-LEMD0210)", "LEMD"),
        ("(DEP-TST1-EGLL0005-LEMD)", "(ARR-TST1-EGLL2350-LEMD-LEBL0210)", "LEBL"),
        (
            "-TITLE IDEP -ARCID TST1 -ADEP EGLL -ADES LEMD -EOBD 261230 -EOBT 2350 -ATD 0005",
            "-TITLE IARR -ARCID TST1 -ADEP EGLL -ADES LEMD -EOBD 261230 -EOBT 2350 -ATA 0210",
            "LEMD",
        ),
    ],
)
def test_dep_and_arr_set_the_actual_times(departure, arrival, ades):
    plan = format_fpl("2350", "261230")
    for texts in (
        [arrival, departure, plan],
        [wrap_in_telegram("310212", arrival), wrap_in_telegram("310006", departure), plan],
    ):
        flights = apply_texts(*texts)
        assert (list_times(flights, "atot"), list_times(flights, "aldt"), flights["ades"][0]) == (
            ["31 0005"],
            ["31 0210"],
            ades,
        )
        assert list_times(
            apply_messages(
                create_empty_flight_table(), read_flight_messages(*texts), parse_time("2026-12-31T01:00Z").timestamp()
            ),
            "aldt",
        ) == [None]


@pytest.mark.parametrize(("hhmm", "ctot", "delay_min"), [("0820", "31 0840", 10), ("0900", None, None)])
def test_dla_reduces_the_atfm_delay_or_drops_a_missed_slot(hhmm, ctot, delay_min):
    flights = apply_texts(format_fpl(), SAM, f"(DLA-TST1-EGLL{hhmm}-LEMD-DOF/261231)")
    assert (list_times(flights, "ctot"), flights["atfm_delay_min"][0]) == ([ctot], delay_min)


@pytest.mark.parametrize(("known", "eobt", "aircraft"), [("04:00", "31 0800", "A320"), ("06:00", "31 0815", "B738")])
def test_later_known_at_takes_precedence_between_a_row_and_a_message(known, eobt, aircraft):
    table = build_flight_row("2026-12-31T08:15Z", aircraft_type="B738", known_at=parse_time(f"2026-12-31T{known}Z"))
    flights = apply_texts(wrap_in_telegram("310500", format_fpl()), table=table)
    assert (list_times(flights), flights["route"].list.len()[0]) == ([eobt], 1)
    assert flights.select("id", "aircraft_type", "registration").row(0) == ("row-1", aircraft, "G-TEST")


def test_row_that_already_includes_a_long_delay_is_not_duplicated():
    table = build_flight_row("2026-12-31T13:00Z", known_at=parse_time("2026-12-31T09:00Z"))
    delay = wrap_in_telegram("310700", "(DLA-TST1-EGLL1300-LEMD-0)")
    assert list_times(apply_texts(wrap_in_telegram("310500", format_fpl()), delay, table=table)) == ["31 1300"]


MESSAGE_SEQUENCE = [
    format_fpl(),
    format_fpl("1030", ""),
    format_fpl(route="N0450F310 DCT"),
    SAM,
    "-TITLE IFPL -ARCID TST1 -IFPLID AA00000002 -ADEP EGLL -ADES LEMD -EOBT 1030 -ROUTE N0450F330 TWO -TTLEET 0200",
    "(DLA-TST1-EGLL0830-LEMD-DOF/261231)",
    "(DLA-TST1-EGLL0900-LEMD-0)",
    "(CHG-TST1-EGLL0800-LEMD-DOF/261231-7/TST2-15/N0400F290 TWO)",
    "(CNL-TST1-EGLL-LEMD)",
    "(DEP-TST1-EGLL0845-LEMD-DOF/261231)",
    "(ARR-TST1-EGLL-LEMD1040)",
]


@pytest.mark.parametrize("seed", range(20))
def test_result_is_independent_of_message_order_and_duplicates(seed):
    rng = random.Random(seed)
    messages = read_flight_messages(
        *(
            wrap_in_telegram(rng.choice(["310500", "310700", "311100"]), text)
            for text in rng.sample(MESSAGE_SEQUENCE, 8)
        )
    )
    table = build_flight_row("2026-12-31T08:10Z") if seed % 2 else create_empty_flight_table()
    expected = apply_messages(table, messages)
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(messages), type=list[FlightMessage])
    assert [message.key for message in stored] == [message.key for message in messages]
    assert len({message.key for message in stored}) == 8
    for _ in range(3):
        # Messages with equal times apply in the order received, so each such group keeps its internal order.
        groups = {time_s: [m for m in stored if m.known_s == time_s] for time_s in {m.known_s for m in stored}}
        shuffled = [groups[message.known_s].pop(0) for message in rng.sample(stored, len(stored))]
        shuffled += rng.choices(stored, k=4)
        assert apply_messages(table, shuffled).equals(expected)


@pytest.mark.parametrize(
    "reformat",
    [
        str.lower,
        lambda text: text.replace("\n", " "),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace(")\n", ")").replace("-", "\u2013"),
        lambda text: textwrap.fill(text, 24, break_on_hyphens=False, break_long_words=False),
    ],
)
def test_result_is_independent_of_case_dashes_and_line_wrapping(reformat):
    texts = [text for text in MESSAGE_SEQUENCE if text.startswith("(")]
    assert read_flight_messages(reformat("\n".join(texts))) == read_flight_messages(*texts)


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (format_fpl()[:-30], "no closing bracket"),
        (format_fpl("2460"), "field 13: 'EGLL2460'"),
        (format_fpl(dof="260231"), "DOF: 2026-02-31"),
        ("(DLA-TST1-EGLL-LEMD)", "field 13: the time is missing"),
        ("(FPL-TST1-IS)", "FPL needs the fields"),
        ("(CHG-TST1-EGLL0800-LEMD-0)", "field 22"),
    ],
)
def test_unreadable_message_is_rejected_and_others_are_kept(text, expected_error):
    result = read_messages(f"{text}\nEGLL 311950Z 27010KT CAVOK 12/08 Q1010\n{format_fpl()}", AS_OF_S)
    assert (result.counts, result.rejected[0].id) == ({"metar": 1, "fpl": 1}, "TST1")
    assert expected_error in result.rejected[0].reason
    assert result.notes == ("route: point TWO is unknown, and is left out",)


TEXT = "\n".join(wrap_in_telegram("311100", text) if index % 2 else text for index, text in enumerate(MESSAGE_SEQUENCE))
EDITS = st.tuples(
    st.integers(0, len(TEXT)),
    st.integers(0, 4),
    st.text("0123456789", max_size=4) | st.text("/-()\n AZ\u0663", max_size=3),
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(EDITS, min_size=1, max_size=12))
def test_corrupted_text_gives_valid_flights(edits):
    text = TEXT
    for index, removed_count, inserted in edits:
        text = text[:index] + inserted + text[index + removed_count :]
    flights = apply_messages(create_empty_flight_table(), read_messages(text, AS_OF_S, navdata=NAVDATA).flights)
    assert not find_invalid_rows(flights)
    assert flights["id"].is_unique().all()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("icao-fpl.txt", ("DLH4EL", "DAIZI", parse_time("2011-10-18T12:00Z"), 77, None)),
        ("adexp-ifpl.txt", ("EIN604", "EIDEK", parse_time("2007-06-14T08:40Z"), 56, parse_time("2007-06-13T23:41Z"))),
    ],
)
def test_real_flight_plans_are_read(name, expected, real_data):
    flights = apply_messages(
        create_empty_flight_table(), read_message_file(real_data / "messages" / name, AS_OF_S).flights
    )
    assert flights.select("callsign", "registration", "eobt", "eet_min", "known_at").rows() == [expected]
