import numpy as np
import pytest

from sectorcast.engine.weather.outlook import build_storm_outlook, compute_airport_exposure
from sectorcast.readers.radar.storm_reports import read_storm_reports, render_report_frames
from sectorcast.utils.errors import InputError
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import parse_time_s

REPORTS = b"time,lat,lon,event\n1995-06-01T12:00:00Z,35,-90,Hail\n1995-06-01T11:45:00Z,30,-95,Tornado\n"
NOON_S = parse_time_s("1995-06-01T12:00:00Z", "time")


@pytest.mark.parametrize(
    ("offset_min", "expected_fractions"), [(-30, [0, 0]), (0, [1, 0]), (10, [1, 1]), (40, [0, 1]), (60, [0, 0])]
)
def test_only_recent_past_reports_are_rendered(offset_min, expected_fractions):
    as_of_s = NOON_S + 60 * offset_min
    frames = render_report_frames(read_storm_reports(REPORTS), as_of_s)
    assert len(frames) == 18
    assert all(frame.time_s < as_of_s for frame in frames)
    outlook = build_storm_outlook(frames, as_of_s, MemoryCache())
    exposure = compute_airport_exposure(outlook, np.array([30, 35]), np.array([-95, -90]), as_of_s - 1)
    assert exposure.storm_fraction == pytest.approx(expected_fractions, abs=0.1)


def test_invalid_row_raises_with_row_number():
    with pytest.raises(InputError, match="row 4"):
        read_storm_reports(REPORTS + b"1995-06-01T12:00:00Z,135,-90,Hail\n")


def test_real_noaa_reports(real_data):
    assert len(read_storm_reports((real_data / "us" / "storm-reports-1995.csv").read_bytes()).time_s) == 8574
