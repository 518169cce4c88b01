from datetime import datetime

import pytest

from sectorcast.domain.flows import Flow, Flows
from sectorcast.domain.regulations import Location
from sectorcast.readers.messages import read_message_file, read_messages


def format_interval(tag, start, end):
    return f"<{tag}><wef>2026-08-02 {start}</wef><unt>2026-08-02 {end}</unt></{tag}>"


def format_item(kind="AIRSPACE", name="LFBBX4", location="", extra_xml=""):
    reference = f"<referenceLocation-Any><type>{kind}</type><id>{name}</id></referenceLocation-Any>"
    return (
        f"<item><regulationId>R1</regulationId>{format_interval('applicability', '07:00', '11:00')}"
        f"<location>{reference}{location}</location>{extra_xml}</item>"
    )


def read_items(*items, airspace="eu", prolog=""):
    body = f"<sendTime>2026-08-02 06:00:09</sendTime><data><regulations>{''.join(items)}</regulations></data>"
    return read_messages(f'{prolog}<fw:Reply xmlns:fw="flow">{body}</fw:Reply>', 1.8e9, airspace)


CONSTRAINTS_XML = (
    f"<initialConstraints>{format_interval('constraintPeriod', '07:00', '09:00')}<normalRate>30</normalRate>"
    "<pendingRate>2</pendingRate></initialConstraints>"
    f"<initialConstraints>{format_interval('constraintPeriod', '09:00', '11:00')}"
    "<normalRate>40</normalRate></initialConstraints>"
    f"<supplementaryConstraints>{format_interval('constraintPeriod', '10:00', '11:00')}"
    "<supplementaryRate>4</supplementaryRate></supplementaryConstraints>"
)


def test_rates_levels_and_send_time_are_read():
    levels = "<flightLevels><min><unit>F</unit><level>345</level></min><max><unit>F</unit></max></flightLevels>"
    (regulation,) = read_items(format_item(location=levels, extra_xml=CONSTRAINTS_XML)).regulations
    assert [(period.start.hour, period.end.hour, period.rate_per_hour) for period in regulation.periods] == [
        (7, 9, 32),
        (9, 10, 40),
        (10, 11, 44),
    ]
    assert (regulation.location, regulation.floor_fl, regulation.ceiling_fl) == (Location("eu", "LFBBX4"), 345, None)
    assert regulation.known_at == datetime.fromisoformat("2026-08-02T06:00:09Z")


@pytest.mark.parametrize(
    ("kind", "name", "location_xml", "expected", "has_note"),
    [
        ("AERODROME", "LFPG", "<description>LFPG DEPARTURES</description>", Location(departures="LFPG"), False),
        ("AERODROME", "LFPG", "<id>LFPGARR1</id>", Location(arrivals="LFPG"), False),
        ("AERODROME", "LFPG", "<description>ARR + DEP</description>", Location(arrivals="LFPG"), True),
        ("AERODROME_SET", "LFPG/PB", "<id>LFPGARR</id>", Location(arrivals="LFPG"), True),
        ("PUBLISHED_POINT", "AAAAA", "", Location(fix="AAAAA"), False),
    ],
)
def test_reference_locations_are_converted(kind, name, location_xml, expected, has_note):
    result = read_items(format_item(kind, name, location_xml, CONSTRAINTS_XML))
    assert (result.regulations[0].location, bool(result.notes)) == (expected, has_note)


def test_cancelled_unconstrained_and_scenario_regulations_have_no_effect():
    scenario = format_item(location="<setIds><item>LFBBSCEN</item></setIds>", extra_xml=CONSTRAINTS_XML)
    result = read_items(format_item(extra_xml="<regulationState>CANCELLED</regulationState>"), format_item(), scenario)
    states = [(regulation.cancelled, regulation.periods[0].rate_per_hour) for regulation in result.regulations]
    assert states == [(True, None), (False, None), (False, 32)]
    assert result.regulations[2].unknown_flows
    assert result.notes[-1].endswith("no slots: 1")


def test_only_sector_regulations_are_rejected_without_an_airspace():
    result = read_items(format_item("PUBLISHED_POINT"), format_item(), airspace=None)
    assert result.counts == {"nm_regulation": 1}
    assert [(rejected.index, rejected.id, rejected.reason[:9]) for rejected in result.rejected] == [
        (1, "R1", "airspace:")
    ]


def test_xml_with_entity_declarations_is_rejected():
    result = read_items(format_item(name="&a;"), prolog='<!DOCTYPE r [<!ENTITY a "LFBBX4">]>')
    assert result.regulations == ()
    assert "DOCTYPE" in result.rejected[0].reason


def test_real_regulation_list_is_read_completely(real_data):
    result = read_message_file(real_data / "messages" / "nm-regulation-list.xml", 1.8e9, "eu")
    cancelled_count = sum(regulation.cancelled for regulation in result.regulations)
    assert (len(result.regulations), cancelled_count, result.rejected) == (113, 12, ())


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("NORTH SECTOR FROM FL245 TO FL355", None),
        ("LOWW ARRIVALS", Flows((Flow(ades=("LOWW",)),))),
        ("DEPS FROM EDDH/EDHL + ARR EDDW", Flows((Flow(ades=("EDDW",)), Flow(adep=("EDDH", "EDHL"))))),
        ("TMA (NON-EPKK TRAFFIC)", Flows(exclude=(Flow(adep=("EPKK",)), Flow(ades=("EPKK",))))),
    ],
)
def test_flows_are_read_from_the_description(description, expected):
    (regulation,) = read_items(format_item(location=f"<description>{description}</description>")).regulations
    assert (regulation.flows, regulation.unknown_flows) == (expected, None)


@pytest.mark.parametrize(
    "description",
    ["LOWW ARRIVALS VIA NERDU", "DEP EDDH DEST LEPA", "WEST ARRIVALS", "SOUTHBOUND", "FROM EG.. TO LE..", "ONLY GA"],
)
def test_ambiguous_description_leaves_the_flows_unknown(description):
    result = read_items(format_item(location=f"<id>TV1</id><description>{description}</description>"))
    assert (result.regulations[0].unknown_flows, result.regulations[0].traffic_volume) == (description, "TV1")
    assert result.notes[0].startswith("R1: its flows cannot be read")


@pytest.mark.parametrize("set_id", ["SCENRR", "SCENFL2", "LOVVSCEN"])
def test_scenario_is_recognised_by_its_set_id(set_id):
    location = f"<description>LOWW ARRIVALS</description><setIds><item>{set_id}</item></setIds>"
    assert read_items(format_item(location=location)).regulations[0].unknown_flows


def test_selection_window_and_stated_delay_are_read():
    extra_xml = (
        "<measureCherryPicked>true</measureCherryPicked><noDelayWindow>0007</noDelayWindow>"
        "<delay>1030</delay><impactedFlightCount>42</impactedFlightCount>"
    )
    (regulation,) = read_items(format_item(extra_xml=extra_xml)).regulations
    assert (regulation.only_flights, regulation.no_delay_window_min, regulation.stated_delay.mean_min) == ((), 7, 15)
    assert {"E*", "L*"} <= set(regulation.only_departures)


@pytest.mark.parametrize(("condition", "expected_rate"), [("", 0), ("<runwayVisualRange>300</runwayVisualRange>", 32)])
def test_unconditional_shift_closes_its_period(condition, expected_rate):
    constraint = f"</pendingRate><exceptionalConstraint>{condition}<shift>true</shift></exceptionalConstraint>"
    result = read_items(format_item(extra_xml=CONSTRAINTS_XML.replace("</pendingRate>", constraint)))
    assert [period.rate_per_hour for period in result.regulations[0].periods] == [expected_rate, 40, 44]
    assert result.regulations[0].periods[0].release_per_hour == (None if condition else 32)
    assert bool(result.notes) == bool(condition)


@pytest.mark.parametrize(("unit", "level"), [("SM", 10_700), ("MM", 10_700), ("S", 1070), ("F", 351)])
def test_level_units_are_converted(unit, level):
    levels = f"<flightLevels><min><unit>{unit}</unit><level>{level}</level></min></flightLevels>"
    assert round(read_items(format_item(location=levels)).regulations[0].floor_fl) == 351
