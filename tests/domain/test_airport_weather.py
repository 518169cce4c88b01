import msgspec
import numpy as np
import pytest

from sectorcast.domain.airport_weather import (
    NO_CEILING_FT,
    PHENOMENA,
    WeatherReport,
    create_empty_weather_table,
    look_up_weather,
)
from sectorcast.domain.airports import get_airports
from sectorcast.readers.messages.metar_taf import read_weather
from sectorcast.utils.units import parse_time_s

METAR = "EGLL 100950Z 27010KT 8000 BKN012 12/08"
TAF = "TAF EGLL 100800Z 1009/1018 24020G30KT 9999 SCT030 PROB30 TEMPO 1013/1015 18035KT 2000 TSRA BKN005"


def parse_march_time_s(time):
    return parse_time_s(f"2026-03-10T{time}Z", "time")


def look_up_reports(texts, times, as_of="10:00", codes=None):
    table, rejected = read_weather([WeatherReport(text) for text in texts], parse_march_time_s(as_of))
    assert not rejected
    airport_indices = np.array([get_airports().find_index(code) for code in codes or ["EGLL"] * len(times)])
    return look_up_weather(
        table, airport_indices, np.array([parse_march_time_s(time) for time in times]), parse_march_time_s(as_of)
    )


def test_recent_observation_takes_precedence_over_the_forecast():
    result = look_up_reports([METAR, TAF], ["09:30", "10:30", "12:00", "18:00"]).prevailing
    np.testing.assert_equal(result.wind_kt, [20, 10, 20, np.nan])
    np.testing.assert_equal(result.gust_kt, [30, 10, 30, np.nan])
    np.testing.assert_equal(result.ceiling_ft, [NO_CEILING_FT, 1200, NO_CEILING_FT, np.nan])
    np.testing.assert_equal(result.temperature_c, [np.nan, 12, 12, np.nan])


def test_temporary_changes_affect_only_the_worst_case():
    result = look_up_reports([TAF], ["12:59", "13:00", "15:00"])
    assert result.prevailing.visibility_m.tolist() == [10_000] * 3
    assert result.worst.visibility_m.tolist() == [10_000, 2000, 10_000]
    assert result.worst.wind_from_deg.tolist() == [240, 180, 240]
    assert result.worst.phenomenon.tolist() == [0, PHENOMENA.index("thunderstorm"), 0]
    assert result.change_probability.tolist() == [0, 0.3, 0]


def test_observation_is_valid_for_three_hours_without_a_forecast():
    np.testing.assert_equal(look_up_reports([METAR], ["12:49", "12:50"]).prevailing.wind_kt, [10, np.nan])


@pytest.mark.parametrize(("as_of", "winds_kt", "worst_m"), [("10:00", [20, 20], 2000), ("10:01", [20, 5], 10_000)])
def test_amendment_applies_once_known_and_only_to_its_period(as_of, winds_kt, worst_m):
    result = look_up_reports(["TAF AMD EGLL 101000Z 1012/1018 09005KT CAVOK", TAF], ["11:00", "14:00"], as_of)
    assert result.prevailing.wind_kt.tolist() == winds_kt
    assert result.worst.visibility_m[1] == worst_m


def test_cancelled_forecast_gives_unknown_conditions():
    result = look_up_reports([TAF, "TAF AMD EGLL 100930Z 1009/1018 CNL"], ["14:00"])
    assert np.isnan([*result.prevailing, *result.worst, result.change_probability]).all()


def test_observation_at_as_of_is_ignored():
    assert np.isnan(look_up_reports([METAR], ["10:00"], as_of="09:50").prevailing.wind_kt[0])


def test_each_airport_uses_its_own_reports():
    result = look_up_reports([METAR, "LFPG 100930Z 01003KT CAVOK"], ["10:00"] * 4, codes=["LFPG", "EDDF", "EGLL", "?"])
    np.testing.assert_equal(result.prevailing.wind_kt, [3, np.nan, 10, np.nan])


def test_empty_table_gives_unknown_conditions():
    assert (
        np.isnan(
            look_up_weather(create_empty_weather_table(), np.array([1, 2]), np.zeros(2), 0).worst.ceiling_ft
        ).tolist()
        == [True] * 2
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"airport": None}, "airport and time"),
        ({"text": METAR}, "not both"),
        ({"wind_kt": None}, "at least one"),
        ({"wind_kt": -1}, "wind_kt"),
        ({"time": "2026-03-10T10:00:00"}, "time"),
        ({"valid_until": "2026-03-10T09:00:00Z"}, "valid_until"),
        ({"probability": 0.3}, "probability"),
        ({"phenomenon": "frogs"}, "phenomenon"),
    ],
)
def test_invalid_report_is_rejected_with_the_field_name(fields, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert({"airport": "EGLL", "time": "2026-03-10T10:00:00Z", "wind_kt": 5} | fields, WeatherReport)
