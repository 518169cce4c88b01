import pytest

from sectorcast.readers.flight_files import read_flights

START_S = 1787137680


def build_state(offset_s, callsign="DLH4  ", altitude=10668, on_ground="False", lat=None, icao24="3c6444"):
    return f"{START_S + offset_s},{icao24},{lat or 48 + offset_s / 1000},2.5,{callsign},{on_ground},{altitude}"


@pytest.fixture
def read_states(tmp_path):
    def read_states(*rows, header="time,icao24,lat,lon,callsign,onground,baroaltitude"):
        (tmp_path / "states.csv").write_text("\n".join([header, *rows]))
        return read_flights(tmp_path / "states.csv")

    return read_states


def get_point_counts(file):
    return file.updates["track"].list.len().to_list()


def test_opensky_altitudes_are_metres(read_states):
    file = read_states(build_state(10), build_state(0))
    flight = file.updates.row(0, named=True)
    assert (file.format, flight["id"], flight["airline"]) == ("adsb", "DLH4-3C6444-20260819-110800", "DLH")
    assert [(point["lat"], point["fl"]) for point in flight["track"]] == [(48, 350), (48.01, 350)]
    assert flight["ades"] is None


def test_traffic_altitudes_are_feet_and_times_are_utc(read_states):
    file = read_states(
        "1787137680000,3c6444,48,2.5,35000,311",
        "2026-08-19 11:08:10,3c6444,48.01,2.5,35025,311",
        header="timestamp,icao24,latitude,longitude,altitude,track",
    )
    points = [(point["time"].timestamp() - START_S, point["fl"]) for point in file.updates["track"][0]]
    assert points == [(0, 350), (10, 350.25)]


@pytest.mark.parametrize(
    ("later_states", "expected"),
    [
        ([build_state(20, callsign=""), build_state(30)], [4]),
        ([build_state(15, on_ground="True"), build_state(20), build_state(30)], [4]),
        ([build_state(600), build_state(610)], [4]),
        ([build_state(300, on_ground="True"), build_state(600), build_state(610)], [2, 2]),
        ([build_state(20, callsign="DLH5"), build_state(30, callsign="DLH5")], [2, 2]),
        ([build_state(0, icao24="3c6445"), build_state(10, icao24="3c6445")], [2, 2]),
        ([build_state(2000), build_state(2010)], [4]),
    ],
)
def test_states_are_split_into_flights(read_states, later_states, expected):
    assert get_point_counts(read_states(build_state(0), build_state(10), *later_states)) == expected


def test_outliers_and_stale_points_are_dropped_including_first_point(read_states):
    file = read_states(
        build_state(0, altitude=300),
        build_state(10),
        build_state(20, lat=54),
        build_state(30),
        build_state(40),
        build_state(50, lat=48.04),
    )
    assert get_point_counts(file) == [3]
    assert [group.first_rows for group in file.dropped] == [(7,), (2, 4)]


def test_long_run_of_outliers_does_not_truncate_track(read_states):
    file = read_states(
        *(build_state(offset_s, altitude=300 if 100 <= offset_s < 180 else 10668) for offset_s in range(300))
    )
    assert get_point_counts(file) == [220]


def test_real_state_vectors(real_data):
    file = read_flights(real_data / "europe" / "adsb-paris-2021-10-07.csv.gz")
    assert file.rows_read == 72_535 == sum(get_point_counts(file)) + sum(group.count for group in file.dropped)
    assert 54 <= len(file.updates) <= 65
