import weakref

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectorcast.domain.flight_validation import find_invalid_rows
from sectorcast.domain.flights import FLIGHT_SCHEMA, normalize_flight_table
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.engine.trajectory.vertical_profile import interpolate_profile
from sectorcast.readers.field15 import expand_route, expand_routes
from sectorcast.readers.field15.parser import Cruise, parse_field15
from sectorcast.readers.flight_files import read_flights
from sectorcast.readers.navdata import read_navdata
from sectorcast.utils.errors import InputError

NAVDATA_CSV = """name,lat,lon,airway,sequence
AAAAA,54.0,-15.0,,
BBBBB,50.0,-55.0,,
DUP,43.7,-1.0,,
DUP,42.0,-4.1,,
NEAR,51.3,-0.3,UN1,10
THREE,46.0,-1.0,UN1,30
TWO,48.0,-0.5,UN1,20
FOUR,44.0,-2.0,UN1,40
FAR,-30.0,140.0,,
"""
NAVDATA = read_navdata(NAVDATA_CSV.encode())[0]


def expand_to_names(text, adep="EGLL", ades="LEMD"):
    route = expand_route(text, adep, ades, NAVDATA)
    return " ".join(point.name for point in route.points if point.name), route.warnings


def test_speeds_levels_coordinates_and_unknown_airway():
    text = "M079F350 DCT AAAAA/N0462F370 DCT 5530N03000W ZZ99 BBBBB"
    filed = parse_field15(text, "EGLL", "KJFK", NAVDATA)
    assert (filed.cruise, filed.points[0].cruise) == (Cruise(mach=0.79, fl=350), Cruise(speed_kt=462, fl=370))
    assert filed.cruise.compute_true_airspeed_kt() == pytest.approx(455.4, abs=0.1)
    route = expand_route(text, "EGLL", "KJFK", NAVDATA)
    levels = [(point.name, point.fl) for point in route.points]
    assert levels == [("AAAAA", 350), (None, 370), ("5530N03000W", 370), ("BBBBB", 370)]
    assert route.points[1].lon == pytest.approx(-15.18, abs=0.01)
    assert route.points[2][:2] == (55.5, -30)
    assert route.warnings == ("airway ZZ99 is unknown, and is flown direct",)
    assert route.eet_min == pytest.approx(410, abs=10)


@pytest.mark.parametrize(
    ("token", "speed_kt", "fl"), [("K0926S1130", 500, 371), ("N0100A045", 100, 45), ("N0100VFR", 100, None)]
)
def test_speed_and_level_units(token, speed_kt, fl):
    assert parse_field15(token, None, None, EMPTY_NAVDATA).cruise == (pytest.approx(speed_kt), None, fl, None)


def test_duplicate_fix_name_resolves_to_shortest_route():
    points = expand_route("4230N00330W DUP 41N004W", None, None, NAVDATA).points
    assert [point[:2] for point in points] == [(42.5, -3.5), (42.0, -4.1), (41, -4)]
    assert expand_to_names("TWO FAR") == ("TWO", ("point FAR is far off the way, and is left out",))


def test_airway_expands_in_both_directions_and_procedures_are_skipped():
    assert expand_to_names("N0450F350 NEAR2E NEAR UN1 FOUR IFR FOUR1A") == ("NEAR TWO THREE FOUR", ())
    assert expand_to_names("lemd..four.un1.near..egll", "LEMD", "EGLL") == ("FOUR THREE TWO NEAR", ())
    assert expand_to_names("TWO UN1 DUP") == ("TWO DUP", ("airway UN1 does not join TWO to DUP, and is flown direct",))


def test_bearing_and_distance_point():
    assert expand_route("TWO180060", None, None, NAVDATA).points[0][:2] == pytest.approx((47, -0.5), abs=0.001)


def compute_flown_levels_fl(text, along_nm):
    routes = expand_routes(pl.Series([text]), pl.Series(["EGLL"]), pl.Series(["LEMD"]), NAVDATA)
    flights = normalize_flight_table(pl.DataFrame({"id": "a", "adep": "EGLL", "ades": "LEMD", "route": routes.route}))
    paths = interpolate_profile(*build_trajectories(flights).remaining)
    return np.interp(along_nm, np.append(0, paths.leg_nm[1:].cumsum()), paths.fl)


@pytest.mark.parametrize(
    ("text", "levels_fl"),
    [
        ("N0450F300 NEAR UN1 TWO/N0450F360 UN1 FOUR", [37, 300, 360, 360]),
        ("N0450F100 NEAR/N0450F280 UN1 FOUR", [37, 280, 280, 280]),
        ("N0450F240 DCT", [37, 240, 240, 240]),
        ("N0450F240 DCT XXXXX/N0450F300", [37, 240, 240, 300]),
        ("N0450F300 NEAR C/TWO/M080F300F340 FOUR/M080F340", [37, 300, 305, 340]),
    ],
)
def test_trajectory_follows_filed_levels(text, levels_fl):
    assert compute_flown_levels_fl(text, [12, 200, 240, 500]) == pytest.approx(levels_fl, abs=1.5)


def test_stay_adds_time_to_its_leg():
    two, three = expand_route("N0400F300 TWO STAY1/0130 THREE", "EGLL", "LEMD", NAVDATA).points
    assert three.elapsed_min - two.elapsed_min == pytest.approx(90 + 18.3, abs=0.2)


def test_expand_routes_with_duplicates_and_nulls():
    texts = pl.Series(["TWO", None, "TWO", "XXXXX"])
    routes = expand_routes(texts, pl.Series(["LHR", "EGLL", None, "EGLL"]), pl.Series(["LEMD"] * 4), NAVDATA)
    assert routes.route.dtype == FLIGHT_SCHEMA["route"]
    assert routes.route.list.first().struct.field("lat").to_list() == [48, None, 48, None]
    assert routes.warnings == ["route: point XXXXX is unknown, and is left out"]


def test_route_text_in_flight_file(tmp_path):
    (tmp_path / "a.csv").write_text("id,adep,ades,route\na,LHR,JFK,M080F350 55N030W\nb,LHR,JFK,\n")
    point = {"lat": 55, "lon": -30, "name": "55N030W", "fl": 350, "elapsed_min": None}
    assert read_flights(tmp_path / "a.csv").updates["route"].to_list() == [[point], None]


TOKENS = "N0450F350 M000F999 K0001S9999 DCT UN1 ZZ9 NEAR TWO/N0450F100 FOUR/M080F410 DUP X/Y C/THREE/M080F300F390 \
STAY1/9959 STAY2/0010 90S180W 99N000E DUP360999 NEAR2E EGLL NOWAY/N0100A010"


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.lists(st.sampled_from(TOKENS.split()) | st.text(max_size=4), max_size=10),
    *[st.sampled_from(["EGLL", "EGKK", "LEMD", "SLLP", "ZZZZ", None])] * 2,
)
def test_any_text_gives_valid_route(tokens, adep, ades):
    routes = expand_routes(pl.Series([" ".join(tokens)]), pl.Series([adep]), pl.Series([ades]), NAVDATA)
    assert not find_invalid_rows(
        normalize_flight_table(pl.DataFrame({"id": "a", "route": routes.route, "eet_min": routes.eet_min}))
    )


def test_navdata_round_trips_and_rejects_corrupted_bytes():
    stored = Navdata.from_bytes(NAVDATA.to_bytes())
    assert (stored.fixes, stored.airways, stored.fix_count) == (NAVDATA.fixes, NAVDATA.airways, 9)
    for corrupted in (b"", NAVDATA.to_bytes()[:-3]):
        with pytest.raises(InputError, match="import the CSV file again"):
            Navdata.from_bytes(corrupted)


def test_cached_route_is_specific_to_its_navdata_and_does_not_retain_it():
    navdata = read_navdata(b"name,lat,lon\nTWO,47,0\n")[0]
    route = expand_route("TWO", "EGLL", "LEMD", navdata)
    assert expand_route("TWO", "EGLL", "LEMD", navdata) is route
    assert (route.points[0].lat, expand_route("TWO", "EGLL", "LEMD", NAVDATA).points[0].lat) == (47, 48)
    reference = weakref.ref(navdata)
    del navdata
    assert reference() is None


def test_consecutive_airways_join_at_their_common_fix():
    navdata = read_navdata(f"{NAVDATA_CSV}THREE,46.0,-1.0,UN2,1\nEAST,45.0,2.0,UN2,2\n".encode())[0]
    route = expand_route("NEAR UN1 UN2 EAST", "EGLL", "LFML", navdata)
    assert ([point.name for point in route.points], route.warnings) == (["NEAR", "TWO", "THREE", "EAST"], ())


def test_coordinates_of_a_round_trip_are_kept():
    assert expand_to_names("DCT 55N025W DCT 57N025W DCT", "EINN", "EINN") == ("55N025W 57N025W", ())


@pytest.mark.parametrize(("text", "expected_names"), [("BBBBB", ""), ("NEAR FAR TWO THREE", "NEAR TWO THREE")])
def test_namesake_on_a_long_route_is_left_out(text, expected_names):
    names, (warning,) = expand_to_names(text, "EGLL", "VIDP" if text == "BBBBB" else "YSSY")
    assert (names, "far off the way" in warning) == (expected_names, True)
