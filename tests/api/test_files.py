import gzip
import io
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest

from support.builders import format_time

CSV = f"""id,adep,ades,eobt,atot
A,LFPG,EGLL,{format_time("08:00")},{format_time("08:15")}
B,LFPG,EGLL,{format_time("12:05")},{format_time("12:20")}
C,LFPG,EGLL,{format_time("12:30")},
D,LFPG,EGLL,soon,
E,LFPG,EGLL,{format_time("12:00", "2026-08-25")},
""".encode()


def build_parquet_with_one_id(rows):
    pl.select(id=pl.repeat("A", rows)).write_parquet(content := io.BytesIO())
    return content.getvalue()


def compress_zip(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("flights.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, compress_zip])
def test_a_file_is_read_as_of_its_busiest_hour_and_is_not_stored(client, compress):
    reply = client.post("/read/flights", content=compress(CSV)).json()
    assert (reply["rows_read"], reply["flights_read"], reply["as_of"]) == (5, 4, format_time("12:00"))
    assert [(f["id"], f.get("atot")) for f in reply["flights"]] == [
        ("A", format_time("08:15")),
        ("B", None),
        ("C", None),
    ]
    assert [(group["count"], group["first_rows"]) for group in reply["dropped"]] == [(1, [5])]
    assert client.get("/flights", params={"start": format_time("00:00")}).json()["flights"] == []


def test_options_supply_the_time_zone_and_date_order(client):
    content = "id,adep,ades,eobt\nA,LFPG,EGLL,01/08/2026 14:00\n"
    options = {"zone": "Europe/Paris", "day_first": True, "as_of": format_time("09:00", "2026-08-01")}
    reply = client.post("/read/flights", content=content, params=options).json()
    assert (reply["as_of"], reply["flights"][0]["eobt"]) == (options["as_of"], format_time("12:00", "2026-08-01"))


def test_a_file_about_the_present_is_read_as_of_now(client):
    now = datetime.now(UTC)
    reply = client.post("/read/flights", content=CSV + f"F,LFPG,EGLL,{now.isoformat()},\n".encode()).json()
    assert abs(datetime.fromisoformat(reply["as_of"]) - now).total_seconds() < 300


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b"name,colour\nx,y\n", 422, "no header with a known column name"),
        (b"id,adep,ades\nA,LFPG,EGLL\n", 422, "no flight has a time"),
        (b"id,eobt\nA,2026-08-19 12:00\n", 422, "has no time zone"),
        (b"PK\x03\x04 cut short", 422, "cannot be read"),
        (gzip.compress(b"x" * 2**21), 413, "after decompression"),
        (compress_zip(b"x" * 2**21), 413, "after decompression"),
        (build_parquet_with_one_id(300_000), 413, "300,000 rows"),
    ],
    ids=["columns", "no times", "no zone", "damaged", "large gzip", "large zip", "large Parquet"],
)
def test_an_unusable_file_is_refused_with_the_cause(make_client, content, status, cause):
    problem = make_client(max_body_mb=1).post("/read/flights", content=content).json()
    assert (problem["status"], cause in problem["detail"]) == (status, True), problem


def test_a_read_key_has_access_to_every_view(make_client):
    client = make_client(api_keys="read:reader-0123456789")
    paths = [
        path
        for path, item in client.get("/openapi.json").json()["paths"].items()
        if "Views" in item.get("post", {}).get("tags", ())
    ]
    assert len(paths) == 8
    for path in paths:
        assert client.post(path, content="[").status_code == 401
        assert client.post(path, content="[", headers={"X-API-Key": "reader-0123456789"}).status_code in (400, 422)
