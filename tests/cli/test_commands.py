import io
import json
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from sectorcast.cli.main import app
from sectorcast.utils.errors import InputError
from support.builders import (
    build_feature_collection,
    build_regulation,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
    parse_clock_s,
)

SECTORS = build_feature_collection(
    build_sector("=NORTH", build_ring(0, 49, 8, 54), capacity_per_hour=4),
    build_sector("SOUTH", build_ring(0, 40, 8, 49)),
)
FLIGHTS = [
    {
        "id": f"F{n}",
        "adep": "AMS",
        "ades": "BCN",
        "eobt": format_iso_time(parse_clock_s("10:00") + 600 * n),
        "taxi_min": 5,
        "eet_min": 110,
    }
    for n in range(24)
]


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.geojson").write_text(json.dumps(SECTORS))
    pl.DataFrame([*FLIGHTS, FLIGHTS[0] | {"id": "BAD", "eet_min": -1}]).write_csv("flights.csv")
    return lambda command_line: CliRunner().invoke(app, command_line.split(), catch_exceptions=False)


def parse_csv_output(result):
    assert result.exit_code == 0, result.output
    return pl.read_csv(io.StringIO(result.stdout))


def test_count_prints_csv_and_reports_the_rows_dropped(run_cli):
    result = run_cli("count flights.csv --airspace line.geojson --step-min 60 --flights")
    counts = parse_csv_output(result)
    assert counts.row(0) == ("'=NORTH", format_time("10:00"), 6, 6, 4, "F0 F1 F2 F3 F4 F5", "F0 F1 F2 F3 F4 F5")
    assert counts["entries"].sum() == 48
    assert "1 dropped: eet_min" in result.stderr


def test_the_flow_forecast_of_files_is_that_of_the_service(run_cli, client, post):
    client.put("/airspaces/line", json=SECTORS)
    served = post("/forecast/flow", airspace="line", as_of=format_time("12:00"), flights=FLIGHTS)
    command = f"forecast flow flights.csv --airspace line.geojson --as-of {format_time('12:00')}"
    assert json.loads(run_cli(f"{command} --json").stdout)["sectors"] == served["sectors"]
    result = run_cli(command)
    assert parse_csv_output(result)["entries_mean"].to_list() == [
        mean for s in served["sectors"] for mean in s["entries"]["mean"]
    ]
    assert parse_csv_output(result)["p_overload"].null_count() == 6
    assert "Hotspot: =NORTH 12:00" in result.stderr


def test_the_delay_forecast_takes_regulations_from_a_file(run_cli, tmp_path):
    rate = build_regulation("R", {"airspace": "line", "sector": "=NORTH"}, "12:05", "13:00", rate_per_hour=3)
    (tmp_path / "rates.json").write_text(json.dumps([rate]))
    command = f"forecast delay flights.csv --airspace line.geojson --messages rates.json --as-of {format_time('11:00')}"
    delays = parse_csv_output(run_cli(f"{command} --drivers")).filter(pl.col("regulation") == "R")
    assert delays["queue_min"].to_list() == [0, 10, 20, 30, 40, 50]
    assert delays["drivers"][-1].startswith("regulation +")
    assert parse_csv_output(run_cli(f"{command} --edges"))["flights"].sum() == 20


@pytest.mark.parametrize(
    ("forecast", "header"),
    [("delay", "id,mean_min,"), ("delay --edges", "adep,ades,hour,"), ("routes", "flight,p_other,route,probability,")],
)
def test_an_empty_forecast_keeps_its_header_and_prints_as_of(run_cli, forecast, header):
    result = run_cli(f"forecast {forecast} flights.csv --as-of 2030-01-01T00:00Z")
    assert parse_csv_output(result).is_empty() and result.stdout.startswith(header)
    assert "Nothing to show as of 2030-01-01 00:00 UTC" in result.stderr


def test_the_route_forecast_learns_from_earlier_rows(run_cli):
    route = json.dumps([{"lat": 47, "lon": 7}])
    past = [f | {"id": "P" + f["id"], "eobt": f["eobt"].replace("08-19", "08-12"), "route": route} for f in FLIGHTS]
    pl.DataFrame([*past, FLIGHTS[0]]).write_csv("flights.csv")
    command = f"forecast routes flights.csv --as-of {format_time('06:00')}"
    [row] = parse_csv_output(run_cli(command)).to_dicts()
    Path("own.json").write_text(json.dumps([{"id": row["route"], "adep": "AMS", "ades": "BCN", "closed": True}]))
    assert parse_csv_output(run_cli(f"{command} --candidates own.json"))["probability"].to_list() == [0]
    assert row["flight"] == "F0" and row["probability"] > 0.9
    assert json.loads(run_cli(f"{command} --geojson").stdout)["features"][0]["geometry"]["coordinates"][1] == [7, 47]


def test_the_airports_of_a_city_share_their_routes(run_cli):
    flown = {"adep": "LFPG", "route": json.dumps([{"lat": 45, "lon": 6}])}
    past = [f | flown | {"id": "P" + f["id"], "eobt": f["eobt"].replace("08-19", "08-12")} for f in FLIGHTS]
    pl.DataFrame([*past, FLIGHTS[0] | {"adep": "LFPO"}]).write_csv("flights.csv")
    command = f"forecast routes flights.csv --as-of {format_time('06:00')}"
    assert "no earlier flight on their city pair" in run_cli(command).stderr
    result = run_cli(f"{command} --city Paris=LFPG,LFPO")
    assert "no earlier flight" not in result.stderr and parse_csv_output(result)["probability"][0] > 0.9
    with pytest.raises(InputError, match="--city: 'Paris' is not a city and its airports"):
        run_cli(f"{command} --city Paris")


def test_a_time_without_a_zone_names_the_option(run_cli):
    with pytest.raises(InputError, match=r"--as-of: .* is not a time with a zone"):
        run_cli("forecast flow flights.csv --airspace line.geojson --as-of 2026-08-19T12:00:00")
