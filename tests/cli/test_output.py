import json

import polars as pl
import pytest
from typer.testing import CliRunner

from sectorcast.cli.main import app
from support.builders import build_feature_collection, build_ring, build_sector, format_time

UNSAFE_ID = "A\x1b[2J\n\x9b\u202eB"
ESCAPED_ID = r"A\u001b[2J\u000a\u009b\u202eB"


@pytest.fixture
def count_flights(tmp_path):
    sectors = tmp_path / "sectors.geojson"
    sectors.write_text(json.dumps(build_feature_collection(build_sector(UNSAFE_ID, build_ring(0, 46, 6, 49)))))
    flights = tmp_path / "flights.parquet"
    flight = {"id": UNSAFE_ID, "adep": "EHAM", "ades": "LEBL", "eobt": format_time("12:10")}
    pl.DataFrame([flight, flight | {"id": f"{UNSAFE_ID}2", "ades": "ZZZZ"}]).write_parquet(flights)
    arguments = ["count", str(flights), "--airspace", str(sectors), "--flights"]
    return lambda *options: CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False, color=True)


def test_control_characters_are_escaped_in_csv_and_warnings(count_flights):
    result = count_flights()
    assert ESCAPED_ID in result.stdout
    assert "2J" in result.stderr
    assert result.output.replace("\n", "").isprintable()


def test_json_is_printable_and_keeps_its_values(count_flights):
    output = count_flights("--json").stdout
    assert output.rstrip("\n").isprintable()
    assert json.loads(output)["sectors"][0]["id"] == UNSAFE_ID
