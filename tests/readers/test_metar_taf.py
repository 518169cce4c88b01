import csv
from datetime import datetime

import polars as pl
import pytest

from sectorcast.domain.airport_weather import NO_CEILING_FT, WEATHER_SCHEMA, WeatherReport
from sectorcast.readers.messages.metar_taf import read_weather

parse_time = datetime.fromisoformat
AS_OF_S = parse_time("2026-02-01T00:10Z").timestamp()


def read_weather_text(text, as_of_s=AS_OF_S):
    table, rejected = read_weather([WeatherReport(text)], as_of_s)
    assert rejected == []
    assert table.schema == WEATHER_SCHEMA
    return table


def list_periods(table, *names):
    return table.select(pl.col("start", "end").dt.strftime("%d%H%M"), *names).rows()


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("27010MPS //// BKN010", {"wind_kt": 19.4, "visibility_m": None, "ceiling_ft": 1000, "phenomenon": None}),
        ("VRB03G15KT CAVOK M02/M05", {"wind_from_deg": None, "gust_kt": 15, "ceiling_ft": NO_CEILING_FT}),
        ("00000KT 1 1/2SM -FZDZ BR VV002 M01/", {"visibility_m": 2414, "phenomenon": "freezing", "temperature_c": -1}),
        ("AUTO /////KT M1/4SM // BKN/// 05///", {"wind_kt": None, "visibility_m": 402.3, "ceiling_ft": None}),
        ("09005KT 4000 0800NE R27/0600 BCFG FEW001", {"visibility_m": 4000, "phenomenon": "mist"}),
        ("09005KT 9999 VCSH RETS SCT020 TEMPO 0500 TSRA OVC002", {"visibility_m": 10_000, "phenomenon": "none"}),
        ("09005KT 10SM SCT020 BKN0X0 RMK TS OVC001", {"ceiling_ft": None, "phenomenon": "none"}),
    ],
)
def test_metar_groups_are_decoded(groups, expected):
    table = read_weather_text(f"METAR EGLL 312350Z {groups}=")
    assert table.select("start", "end", "forecast").rows() == [(parse_time("2026-01-31T23:50Z"), None, False)]
    assert table.select(list(expected)).row(0, named=True) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("text", ["EGLL 311650Z NIL=", "TAF EGLL 311700Z NIL", "METAR EGLL NIL"])
def test_nil_report_produces_no_rows(text):
    assert read_weather_text(text).is_empty()


def test_taf_periods_extend_to_the_end_of_the_month():
    table = read_weather_text(
        "TAF EGLL 311100Z 3112/3124 27010KT 9999 -RA BKN020\n BECMG 3114/3116 4000\n"
        " PROB40 TEMPO 3117/3119 0800 FG\n FM312030 18005KT CAVOK TX08/3114Z"
    )
    assert list_periods(table, "probability", "wind_kt", "visibility_m", "phenomenon") == [
        ("311200", "311600", None, 10, 10_000, "rain"),
        ("311600", "312030", None, 10, 4000, "rain"),
        ("312030", "010000", None, 5, 10_000, "none"),
        ("311400", "311600", 0.5, None, 4000, None),
        ("311700", "311900", 0.4, None, 800, "fog"),
    ]
    assert table["end"].max() == parse_time("2026-02-01T00:00Z")


def test_taf_bulletin_in_the_pre_2008_format():
    table = read_weather_text(
        "123\nFTFR31 LFPW 311700\nTAF\nLFPG 311812 20008KT 9999 TEMPO 2202\n3000 BR=\nLFPO NIL=\n"
        "LFBO 311803 30015KT CAVOK FM0100 30025KT CAVOK="
    )
    assert list_periods(table, "airport", "wind_kt") == [
        ("311800", "011200", "LFPG", 8),
        ("312200", "010200", "LFPG", None),
        ("311800", "010100", "LFBO", 15),
        ("010100", "010300", "LFBO", 25),
    ]
    assert set(table["known_at"]) == {parse_time("2026-01-31T17:00Z")}


def test_decoded_reports_become_rows():
    start = parse_time("2026-01-31T23:00Z")
    reports = [
        WeatherReport(airport="lhr", time=start, wind_kt=12),
        WeatherReport(airport="EGLL", time=start, valid_until=parse_time("2026-02-01T06:00Z"), phenomenon="snow"),
    ]
    assert list_periods(read_weather(reports, AS_OF_S)[0], "airport", "forecast", "wind_kt", "phenomenon") == [
        ("312300", None, "EGLL", False, 12, None),
        ("312300", "010600", "EGLL", True, None, "snow"),
    ]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("fine weather", "not a METAR or TAF"),
        ("EGLL 31235Z 27010KT 0400 FG", "ddhhmmZ"),
        ("EGLL 322350Z 27010KT", "322350"),
        ("EGLL 312350Z 47010KT", "'47010KT' is not a valid wind"),
        ("QQQQ 312350Z 27010KT", "not a known"),
        ("TAF EGLL 311100Z 27010KT", "no validity"),
        ("TAF EGLL 311100Z 3112/3124 27010KT TEMPO RA", "TEMPO is not followed"),
    ],
)
def test_invalid_report_is_rejected_and_others_are_kept(text, expected_error):
    valid_report = "LFPG 312330Z 20008KT 9999"
    table, (rejected,) = read_weather([WeatherReport(valid_report), WeatherReport(f"{valid_report}\n{text}")], AS_OF_S)
    assert table["phenomenon"].to_list() == ["none"] * 2
    assert (rejected.index, rejected.input) == (1, "weather")
    assert expected_error in rejected.reason


def test_real_metars_agree_with_their_published_values(real_data):
    with (real_data / "messages" / "metar-rksi-2023.csv").open() as file:
        rows = list(csv.DictReader(file))
    table = read_weather_text("\n".join(f"{row['time'][:16]}\n{row['metar_o']}" for row in rows))
    assert table["start"].to_list() == [parse_time(row["time"] + "Z") for row in rows]
    for column, published_column, tolerance in [
        ("wind_kt", "wind_spd_o", 0),
        ("gust_kt", "wind_gust_o", 0),
        ("temperature_c", "temp_o", 0),
        ("visibility_m", "visibility_o", 17),
    ]:
        expected = [None if row[published_column] == "M" else float(row[published_column]) for row in rows]
        assert table[column].to_list() == pytest.approx(expected, abs=tolerance)


def test_taf_with_two_periods_under_one_indicator_slashed_weather_and_closing_remark():
    table = read_weather_text(
        "TAF EHAM 010000Z 0100/0124 20005KT 9999 SCT035 PROB40 0103/0105 3000 -TSRA/SHRA "
        "0118/0120 25020KT LAST NO AMDS AFT 0121 NEXT 0205"
    )
    assert list_periods(table, "visibility_m", "phenomenon") == [
        ("010000", "020000", 10_000, "none"),
        ("010300", "010500", 3000, "thunderstorm"),
        ("011800", "012000", None, None),
    ]
