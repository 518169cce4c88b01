import numpy as np
import polars as pl
import pytest

from sectorcast.services.inputs.sources import InMemoryTrafficSource, ReferenceOnlySource
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import FlightTimeFilter, UpdateLog
from support.builders import (
    build_airspace,
    build_flight_table,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
    parse_clock_s,
)

NOON_S = parse_clock_s("12:00")
AIRSPACE = build_airspace(build_sector("NORTH", build_ring(0, 49, 8, 54)))
PLAN = {"adep": "EHAM", "ades": "LEBL", "known_at": format_time("00:00")}
UPDATES = [
    *(
        PLAN | {"id": f"F{index}", "eobt": format_iso_time(eobt_s), "atot": format_iso_time(eobt_s + 600)}
        for index, eobt_s in enumerate(np.arange(parse_clock_s("04:00"), parse_clock_s("14:00"), 600).tolist())
    ),
    PLAN | {"id": "NEXT_WEEK", "eobt": format_time("12:00", "2026-08-26")},
    {"id": "F50", "cruise_fl": 310, "known_at": format_time("11:00")},
    {"id": "F50", "cruise_fl": 390, "known_at": format_time("12:30")},
]


def test_stored_and_in_memory_sources_agree(client, post):
    post("/flights", flights=UPDATES)
    stored = client.app.state.service.open_source(format_time("12:00"))
    in_memory = InMemoryTrafficSource(NOON_S, UpdateLog(build_flight_table(*UPDATES)), ReferenceData())
    time_filter = FlightTimeFilter.from_period(NOON_S, NOON_S + 3600)
    flights = in_memory.get_snapshot(time_filter).flights.drop("known_at").sort("id")
    assert flights.filter(id="F50")["cruise_fl"].item() == 310
    assert stored.get_snapshot(time_filter).flights.drop("known_at").sort("id").equals(flights)
    assert np.nansum(in_memory.get_history(AIRSPACE)) > 20
    np.testing.assert_array_equal(stored.get_history(AIRSPACE), in_memory.get_history(AIRSPACE))
    for source in (stored, in_memory):
        assert source.get_flights_by_id(pl.Series(["NEXT_WEEK", "UNKNOWN"]))["id"].to_list() == ["NEXT_WEEK"]
        assert ReferenceOnlySource(source).get_snapshot(time_filter).flights.is_empty()


@pytest.mark.parametrize(("filed_at", "expected_eobt"), [("190900", "13:30"), ("190500", "13:00")])
def test_an_inline_message_overrides_only_older_stored_fields(post, filed_at, expected_eobt):
    plan = PLAN | {"id": "A", "callsign": "TST1", "eobt": format_time("13:00"), "known_at": format_time("06:00")}
    post("/flights", flights=[plan, {"id": "A", "registration": "PHAAA", "known_at": format_time("10:00")}])
    message = f"FF EHAAZQZX\n{filed_at} EHAMZPZX\n(DLA-TST1-EHAM1330-LEBL-DOF/260819)"
    period = {"start": format_time("13:00"), "end": format_time("15:00")}
    [flight] = post("/positions", as_of=format_time("12:00"), messages=[message], **period)["flights"]
    assert flight["eobt"] == format_time(expected_eobt)
