from datetime import datetime

import pytest

from sectorcast.domain.flows import Flow, Flows
from sectorcast.domain.regulations import Location, StatedDelay
from sectorcast.readers.messages import read_message_file, read_messages
from sectorcast.state.update_log import select_current_regulations

parse_time = datetime.fromisoformat
AS_OF_S = parse_time("2027-01-01T01:00Z").timestamp()
PROGRAM = (
    "ARRIVALS ESTIMATED FOR: 31/2130Z - 01/0159Z\nCUMULATIVE PROGRAM PERIOD: 31/2130Z - 01/0159Z\n"
    "PROGRAM RATE: 20/24/24/30/36\nDEP SCOPE: 1200\nIMPACTING CONDITION: WEATHER / FOG"
)
REVISION = (
    "ARRIVALS ESTIMATED FOR: 01/0000Z - 01/0259Z\nCUMULATIVE PROGRAM PERIOD: 31/2130Z - 01/0259Z\nPROGRAM RATE: 12"
)
GROUND_STOP = "GROUND STOP PERIOD: 31/2310Z - 01/0015Z"


def format_advisory(body, signed="26/12/31 20:00", element="BOS", title=""):
    header = f"ATCSCC ADVZY 007 {element} 12/31/2026 CDM {title}"
    return (
        f"{header}\nMESSAGE:\nCTL ELEMENT: {element}\n{body}\nCOMMENTS: PROGRAM RATE: MAY RISE\nSIGNATURE:\n{signed}\n"
    )


def read_advisories(*advisories, earlier=()):
    return read_messages("\n".join(advisories), AS_OF_S, "us", earlier)


def list_rates(regulation):
    return [(f"{period.start:%H%M}-{period.end:%H%M}", period.rate_per_hour) for period in regulation.periods]


def test_hourly_rates_become_periods_across_the_new_year():
    (program,) = read_advisories(format_advisory(PROGRAM)).regulations
    assert (program.id, program.location, program.reason) == ("GDP-KBOS", Location(arrivals="KBOS"), "WEATHER / FOG")
    assert list_rates(program) == [("2130-2200", 20), ("2200-0000", 24), ("0000-0100", 30), ("0100-0200", 36)]
    assert (program.known_at, program.periods[-1].end) == (
        parse_time("2026-12-31T20:00Z"),
        parse_time("2027-01-01T02:00Z"),
    )
    assert program.exempt_beyond_nm == 1200
    assert program.only_departures == ("K*",)


def test_revision_inherits_the_hours_that_it_does_not_restate():
    first, second = format_advisory(PROGRAM), format_advisory(REVISION, "26/12/31 21:00")
    for result in (
        read_advisories(first, second),
        read_advisories(second, first),
        read_advisories(second, earlier=read_advisories(first).regulations),
    ):
        (program,) = select_current_regulations(result.regulations, AS_OF_S)
        assert list_rates(program) == [("2130-2200", 20), ("2200-0000", 24), ("0000-0300", 12)]
        assert result.notes == ()


def test_revision_without_a_previous_version_assumes_a_rate_and_adds_a_note():
    result = read_advisories(format_advisory(REVISION))
    assert list_rates(result.regulations[0]) == [("2130-0000", 12), ("0000-0300", 12)]
    assert "was not given" in result.notes[0]


def test_next_program_keeps_the_periods_of_the_active_program():
    later = format_advisory(PROGRAM.replace("31/2130Z - 01/0159Z", "01/1200Z - 01/1259Z"), "27/01/01 00:30")
    (program,) = select_current_regulations(read_advisories(format_advisory(PROGRAM), later).regulations, AS_OF_S)
    assert list_rates(program) == [("0000-0100", 30), ("0100-0200", 36), ("1200-1300", 20)]


def test_cancellation_applies_only_to_its_program_type():
    cancellation = format_advisory("GS CNX PERIOD: 31/2340Z - 01/0100Z", "26/12/31 23:40")
    regulations = read_advisories(
        format_advisory(PROGRAM), format_advisory(GROUND_STOP, "26/12/31 23:10"), cancellation
    ).regulations
    assert list_rates(select_current_regulations(regulations, parse_time("2026-12-31T23:30Z").timestamp())[1]) == [
        ("2310-0015", 0)
    ]
    assert [regulation.id for regulation in select_current_regulations(regulations, AS_OF_S)] == ["GDP-KBOS"]


@pytest.mark.parametrize(
    "text",
    [
        format_advisory(PROGRAM, title="PROPOSED GROUND DELAY PROGRAM"),
        format_advisory(PROGRAM.replace("PROGRAM RATE", "ANTICIPATED PROGRAM RATE")),
        format_advisory("ANTICIPATED GDP CNX PERIOD: 31/2340Z - 01/0100Z"),
    ],
)
def test_proposal_creates_no_regulation(text):
    result = read_advisories(text)
    assert (result.regulations, result.counts) == ((), {"proposal": 1})
    assert "not in force" in result.notes[0]


def test_airspace_flow_program_requires_an_airspace_name():
    body = "ALTITUDES INCLUDED: FL180 TO FL600\nENTRY ESTIMATED FOR: 31/2200Z - 31/2259Z\nPROGRAM RATE: 80"
    text = format_advisory(body, element="FCAA05")
    (program,) = read_advisories(text).regulations
    assert (program.location, program.floor_fl, program.ceiling_fl) == (Location("us", "FCAA05"), 180, 601)
    assert "name the airspace" in read_messages(text, AS_OF_S, None).rejected[0].reason


def test_centres_are_expanded_to_their_main_airports():
    result = read_advisories(format_advisory(f"{GROUND_STOP}\nDEP FACILITIES INCLUDED: (1stTier) ZBW\n ZNY CYUL ZZQ"))
    (stop,) = result.regulations
    assert not {"KDCA", "CYYZ", "K*"} & set(stop.only_departures)
    assert {"KLGA", "KACK", "CYUL"} <= set(stop.only_departures)
    assert stop.by_takeoff
    assert "ZZQ" in result.notes[0]
    assert "boundaries are not known" in result.notes[1]


@pytest.mark.parametrize(
    ("included", "airlines"),
    [("CARRIER JBU ONLY", ("JBU",)), ("CONTIGUOUS US DEP CARRIERS DAL AND EDV ONLY", ("DAL", "EDV"))],
)
def test_ground_stop_for_some_airlines_has_their_flow(included, airlines):
    (stop,) = read_advisories(format_advisory(f"{GROUND_STOP}\nFLT INCL: {included}")).regulations
    assert (stop.flows, list_rates(stop)) == (Flows((Flow(airlines=airlines),)), [("2310-0015", 0)])


def test_unreadable_flight_selection_is_kept_without_effect():
    result = read_advisories(format_advisory(f"{GROUND_STOP}\nFLT INCL: TURBOPROPS ONLY"))
    assert result.regulations[0].unknown_flows == "TURBOPROPS ONLY"
    assert "GS-KBOS: it holds only 'TURBOPROPS ONLY'" in result.notes[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{PROGRAM}\nMAXIMUM DELAY: 140\nAVERAGE DELAY: 47", StatedDelay(47, 140)),
        (f"{PROGRAM}\nMAXIMUM DELAY: 4\nAVERAGE DELAY: 47", StatedDelay(47)),
        (
            f"{GROUND_STOP}\nPREVIOUS TOTAL, MAXIMUM, AVERAGE DELAYS: 90 / 20 / 9\n"
            "NEW TOTAL, MAXIMUM, AVERAGE DELAYS: 410 / 72 / 41",
            StatedDelay(41, 72),
        ),
        (PROGRAM, None),
    ],
)
def test_stated_delay_is_read(body, expected):
    assert read_advisories(format_advisory(body)).regulations[0].stated_delay == expected


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (
            format_advisory(PROGRAM.replace("20/24", "20/X")),
            "PROGRAM RATE: expected hourly rates such as 30/32/36; received '20/X/",
        ),
        (format_advisory(GROUND_STOP.replace("01/0015", "31/2200")), "GROUND STOP PERIOD: '31/2310Z - 31/2200Z'"),
        (format_advisory(GROUND_STOP, element="Q0Q"), "not a known airport"),
        (format_advisory("", title="REROUTE"), "not a ground delay program"),
    ],
)
def test_rejection_names_its_cause(text, expected_error):
    result = read_advisories(text, format_advisory(GROUND_STOP))
    assert expected_error in result.rejected[0].reason
    assert result.counts == {"ground_stop": 1}


def test_every_real_advisory_is_read_or_rejected(real_data):
    result = read_message_file(real_data / "messages" / "faa-advisories-2025.csv.gz", AS_OF_S, "us")
    assert (sum(result.counts.values()), result.counts["proposal"], len(result.regulations)) == (1179, 203, 976)
    assert ["compression" in rejected.reason for rejected in result.rejected] == [True]
