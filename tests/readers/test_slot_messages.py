from datetime import datetime

import polars as pl
import pytest

from sectorcast.domain.flights import FLIGHT_SCHEMA, create_empty_flight_table, normalize_flight_table
from sectorcast.domain.navdata import EMPTY_NAVDATA
from sectorcast.readers.message_matching import apply_messages
from sectorcast.readers.messages.adexp import read_adexp_message
from sectorcast.utils.errors import InputError

parse_time = datetime.fromisoformat
AS_OF_S = parse_time("2026-12-31T22:00Z").timestamp()


def read_slot_message(title, **fields):
    fields = {"ARCID": "TST1", "ADEP": "EGLL", "ADES": "LFPG", "EOBD": "261231", "EOBT": "2340"} | fields
    field_text = " ".join(f"-{name} {value}" for name, value in ({"TAXITIME": "0015"} | fields).items() if value)
    return read_adexp_message(f"-TITLE {title} {field_text}", AS_OF_S, lambda _: None, EMPTY_NAVDATA)[0]


def build_flights(**eobts):
    leg = {"callsign": "TST1", "adep": "LHR", "ades": "CDG", "registration": "GTEST"}
    return normalize_flight_table(
        pl.DataFrame([{"id": name, "eobt": parse_time(eobt), **leg} for name, eobt in eobts.items()])
    )


def test_ctot_after_midnight_is_on_the_next_day():
    message = read_slot_message("SAM", CTOT="0020", REGUL="LFPGA31 -REGUL LFFX31", REGCAUSE="WA 84", FILTIM="312140")
    assert apply_messages(create_empty_flight_table(), [message]).select("ctot", "atfm_delay_min").row(0) == (
        parse_time("2027-01-01T00:20Z"),
        25,
    )
    assert (message.regulations, message.cause) == (("LFPGA31", "LFFX31"), "WA 84")
    assert message.known_s == parse_time("2026-12-31T21:40Z").timestamp()


def test_ctot_just_before_the_eobt_gives_zero_delay():
    message = read_slot_message("SRM", EOBD="270101", EOBT="0005", NEWCTOT="2358")
    assert apply_messages(create_empty_flight_table(), [message]).select("ctot", "atfm_delay_min").row(0) == (
        parse_time("2026-12-31T23:58Z"),
        0,
    )


@pytest.mark.parametrize(
    ("title", "fields", "expected_error"),
    [
        ("SAM", {}, "CTOT: missing"),
        ("SAM", {"CTOT": "2460"}, "CTOT: '2460'"),
        ("SLC", {"EOBD": "260231"}, "2026-02-31"),
        ("SLC", {"ARCID": None}, "ARCID: missing"),
        ("SAM", {"CTOT": "0020", "CTOD": "270131"}, r"CTOD: 2027-01-31T00:20Z .*EOBT \(2026-12-31T23:40Z\)"),
        ("SIP", {}, "TITLE"),
    ],
)
def test_invalid_field_is_named_in_the_error(title, fields, expected_error):
    with pytest.raises(InputError, match=expected_error):
        read_slot_message(title, **fields)


def test_reused_callsign_matches_the_nearest_flight_across_midnight():
    table = build_flights(noon="2026-12-31T12:00Z", night="2026-12-31T23:50Z", next="2027-01-01T23:50Z")
    result = apply_messages(table, [read_slot_message("SAM", EOBD="270101", EOBT="0020", CTOT="0100")])
    assert result.schema == FLIGHT_SCHEMA
    assert result.select("id", "atfm_delay_min").rows() == [("noon", None), ("night", 25), ("next", None)]
    assert result.select("eobt", "registration").row(1) == (parse_time("2027-01-01T00:20Z"), "GTEST")


def test_plan_ids_match_first_and_are_never_merged():
    table = build_flights(AA00000001="2026-12-31T18:00Z", AA00000002="2026-12-31T23:40Z")
    messages = [
        read_slot_message("SAM", IFPLID="AA00000001", CTOT="0020"),
        read_slot_message("SAM", IFPLID="AA00000003", CTOT="0030"),
    ]
    delays = apply_messages(table, messages).select("id", "atfm_delay_min").rows()
    assert delays == [("AA00000001", 25), ("AA00000002", None), ("AA00000003", 35)]


@pytest.mark.parametrize(
    ("titles", "has_slot", "delay_min", "cancelled"),
    [
        ("SAM SRM", True, 10, False),
        ("SAM SLC", False, 0, False),
        ("SAM FLS", False, None, True),
        ("FLS SLC", False, 0, True),
        ("FLS DES", False, 0, False),
        ("FLS SAM", True, 25, False),
    ],
)
def test_latest_message_takes_precedence_in_any_arrival_order(titles, has_slot, delay_min, cancelled):
    ctot_fields = {"SAM": {"CTOT": "0020"}, "SRM": {"NEWCTOT": "0005"}}
    messages = [
        read_slot_message(title, FILTIM=f"31210{minute}", **ctot_fields.get(title, {}))
        for minute, title in enumerate(titles.split())
    ]
    for ordered in (messages, messages[::-1]):
        result = apply_messages(create_empty_flight_table(), ordered)
        state = result.select("id", pl.col("ctot").is_not_null(), "atfm_delay_min", "cancelled").rows()
        assert state == [("TST1-EGLL-LFPG-20261231T2340", has_slot, delay_min, cancelled)]


def test_slc_for_a_cancelled_plan_cancels_the_flight():
    assert apply_messages(
        create_empty_flight_table(), [read_slot_message("SLC", REASON="VOID", COMMENT="FLIGHT CANCELLED")]
    )["cancelled"][0]


def test_message_not_yet_known_at_as_of_is_ignored():
    assert apply_messages(create_empty_flight_table(), [read_slot_message("FLS", FILTIM="312200")], AS_OF_S).is_empty()


def test_older_message_does_not_reinstate_a_cancelled_flight():
    table = build_flights(a="2026-12-31T23:40Z").with_columns(cancelled=True, known_at=parse_time("2026-12-31T21:30Z"))
    assert apply_messages(normalize_flight_table(table), [read_slot_message("SAM", CTOT="0020", FILTIM="312100")])[
        "cancelled"
    ][0]
