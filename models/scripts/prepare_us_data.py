"""Write the training files of the bundled delay models that are derived from public US data.

    python models/scripts/prepare_us_data.py DATA_DIRECTORY OUTPUT_DIRECTORY

Flights and advisories from 16 January 2025 on, and everything from July 2026, are for scoring and are left out.
"""

import argparse
import gzip
import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import polars as pl

from sectorcast.domain.regulations import Location, Period, Regulation

JANUARY_END = datetime(2025, 1, 16, tzinfo=UTC)
JUNE_END = datetime(2026, 7, 1, tzinfo=UTC)
# On the last day before `JANUARY_END`, an earlier local departure time is before that time in every US time zone.
LAST_LOCAL_DEPARTURE_HHMM = 1300
PROGRAM_TITLES = ("CDM GROUND DELAY PROGRAM", "CDM GROUND DELAY PROGRAM CNX", "CDM GROUND STOP", "CDM GS CNX")


def write_flights(data_directory: Path, output_directory: Path) -> None:
    date = pl.col("FlightDate").str.to_date()
    days_to_end = (pl.lit(JANUARY_END.date()) - date).dt.total_days()
    is_before_end = (days_to_end > 1) | ((days_to_end == 1) & (pl.col("CRSDepTime") < LAST_LOCAL_DEPARTURE_HHMM))
    january = pl.read_parquet(data_directory / "us/bts-2025-01.parquet")
    january.filter(is_before_end).write_parquet(output_directory / "bts-2025-01-01-to-15.parquet")
    for name in ("bts-2026-05.parquet", "bts-2026-06.parquet"):
        # These downloads have no flight numbers. The airports and the scheduled time tell the flights apart.
        flights = pl.read_parquet(data_directory / "us" / name).with_columns(OP_CARRIER_FL_NUM=1)
        flights.write_parquet(output_directory / name)


def write_advisories(data_directory: Path, output_directory: Path) -> None:
    advisories = pl.read_parquet(data_directory / "us/faa-advisories-2025q1.parquet")
    programs = advisories.filter(pl.col("title").is_in(PROGRAM_TITLES), pl.col("send_time_utc") < JANUARY_END)
    texts = programs.sort("send_time_utc")["text"]
    (output_directory / "faa-advisories-2025-01-01-to-15.txt").write_text("\n\n".join(texts))


def write_hub_programs(data_directory: Path, output_directory: Path) -> None:
    """The table has no rates or scopes, so every period is without a rate, also that of a ground stop."""
    rows = pl.read_csv(data_directory / "messages/faa-hub-programs-2026.csv").with_columns(
        pl.col("send", "start", "end").str.to_datetime("%Y-%m-%dT%H:%MZ", time_zone="UTC")
    )
    is_usable = pl.col("cnx") | (pl.col("end") > pl.col("start"))
    regulations = []
    for row in rows.filter(is_usable, ~pl.col("proposed"), pl.col("send") < JUNE_END).iter_rows(named=True):
        is_ground_stop = "GROUND STOP" in row["title"]
        airport = f"K{row['element']}"
        regulation = Regulation(
            id=f"{'GS' if is_ground_stop else 'GDP'}-{airport}",
            location=Location(arrivals=airport),
            periods=() if row["cnx"] else (Period(row["start"], row["end"]),),
            reason=row["impacting"],
            cancelled=row["cnx"],
            by_takeoff=is_ground_stop,
            known_at=row["send"],
        )
        regulations.append(regulation)
    (output_directory / "faa-hub-programs-2026-05-to-06.json").write_bytes(msgspec.json.encode(regulations))


def write_metars(data_directory: Path, output_directory: Path) -> None:
    text = gzip.decompress((data_directory / "messages/metar-new-york-2026.txt.gz").read_bytes()).decode()
    reports = [report for report in re.split(r"\n\n+", text) if report < f"{JUNE_END:%Y/%m/%d}"]
    (output_directory / "metar-new-york-2026-05-to-06.txt").write_text("\n\n".join(reports))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for write in (write_flights, write_advisories, write_hub_programs, write_metars):
        write(arguments.data_directory, arguments.output_directory)


if __name__ == "__main__":
    main()
