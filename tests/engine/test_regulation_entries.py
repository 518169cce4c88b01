import polars as pl
import pytest

from sectorcast.domain.flights import FLIGHT_SCHEMA, normalize_flight_table
from sectorcast.domain.regulations import Location, Period, Regulation
from sectorcast.engine.atfm.regulation_entries import find_regulation_entries
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.utils.units import to_datetime
from support.builders import build_airspace, build_ring, build_sector

AIRSPACE = build_airspace(build_sector("S", build_ring(0, -1, 4, 1), floor_fl=245))
SECTOR = Location(airspace="box", sector="S")


def to_time(minute):
    return to_datetime(1_787_133_600 + minute * 60)


def build_equator_flight(flight_id, fl, **fields):
    route = [
        {"lat": 0.0, "lon": float(lon), "name": fix, "fl": fl, "elapsed_min": 5.0 * (lon + 1)}
        for lon, fix in [(-1, None), (2, "MIDDL"), (5, None)]
    ]
    return {"id": flight_id, "eobt": to_time(0), "route": route, **fields}


def find_entries(flights, *locations, **regulation_fields):
    table = normalize_flight_table(pl.DataFrame(flights, schema=FLIGHT_SCHEMA))
    periods = (Period(to_time(0), to_time(60), 10),)
    regulations = [Regulation(str(location), location, periods, **regulation_fields) for location in locations]
    return find_regulation_entries(table, build_trajectories(table), regulations, {"box": AIRSPACE})


@pytest.mark.parametrize(("location", "offset_s"), [(SECTOR, 300), (Location(fix="middl"), 900)])
def test_level_band_includes_floor_and_excludes_ceiling(location, offset_s):
    flights = [build_equator_flight(str(fl), fl) for fl in (300.0, 330.0, 350.0)]
    assert list(find_entries(flights, location).offset_s) == pytest.approx([offset_s] * 3)
    entries = find_entries(flights, location, floor_fl=330, ceiling_fl=350)
    assert list(entries.flight) == [1]
    assert entries.ground_speed_kt[0] == pytest.approx(720, abs=1)


@pytest.mark.parametrize(("last_lon", "expected_offset_s"), [(1, 1500), (3, 1800)])
def test_fix_crossing_time_uses_the_track(last_lon, expected_offset_s):
    track = [{"time": to_time(10 * (lon + 1)), "lat": 0.0, "lon": float(lon), "fl": 300.0} for lon in (-1, last_lon)]
    entries = find_entries([build_equator_flight("A", 300.0, track=track)], Location(fix="MIDDL"))
    assert entries.offset_s[0] == pytest.approx(expected_offset_s)


HEATHROW_ARRIVALS = [
    {"id": "NEAR", "adep": "EHAM", "ades": "EGLL", "eobt": to_time(0), "eet_min": 45},
    {"id": "FAR", "adep": "KJFK", "ades": "EGLL", "eobt": to_time(0), "eet_min": 400},
    {"id": "STATE", "adep": "LFPG", "ades": "EGLL", "eobt": to_time(0), "eet_min": 50, "atfm_exempt": True},
    {"id": "CANCELLED", "adep": "EHAM", "ades": "EGLL", "eobt": to_time(0), "cancelled": True},
]


def test_airport_locations_accept_icao_and_iata_codes():
    entries = find_entries(HEATHROW_ARRIVALS, Location(arrivals="LHR"), Location(departures="EHAM"))
    rows = sorted(zip(entries.regulation, entries.flight, entries.offset_s / 60, strict=True))
    assert rows == [(0, 0, 45), (0, 1, 400), (0, 2, 50), (1, 0, 0)]


@pytest.mark.parametrize(
    "exemption",
    [
        {"exempt_flights": ("FAR",)},
        {"exempt_departures": ("JFK",)},
        {"exempt_beyond_nm": 1000},
        {"only_departures": ("AMS", "LFPG")},
    ],
)
def test_each_exemption_rule_selects_its_flights(exemption):
    entries = find_entries(HEATHROW_ARRIVALS, Location(arrivals="EGLL"), **exemption)
    assert list(entries.is_exempt) == [False, True, True]


def test_flights_without_an_id_do_not_match_exempt_flights():
    flights = [flight | {"id": None} for flight in HEATHROW_ARRIVALS]
    entries = find_entries(flights, Location(arrivals="EGLL"), exempt_flights=("FAR",))
    assert list(entries.is_exempt) == [False, False, True]


def test_unresolved_locations_are_reported_by_name():
    locations = [Location(arrivals="Q9Q9"), Location(fix="NOFIX"), Location("box", "T"), Location("other", "S"), SECTOR]
    entries = find_entries(HEATHROW_ARRIVALS, *locations, ceiling_fl=200)
    assert len(entries.flight) == 0
    expected_words = ["Q9Q9", "NOFIX", "'T'", "other", "band"]
    for message, word in zip(entries.location_errors.values(), expected_words, strict=True):
        assert word in message
