"""The world's airports, from the airportsdata package."""

from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
import polars as pl

from sectorcast.utils.arrays import Floats, IdIndex, Ints

UNKNOWN_AIRPORT = -1


@dataclass(frozen=True)
class Airports:
    """Columns by airport index. Each ends with an empty row, so that `UNKNOWN_AIRPORT` reads as NaN or null."""

    icao: pl.Series
    time_zone: pl.Series
    lat: Floats
    lon: Floats
    elevation_fl: Floats
    find_code_rows: IdIndex
    airport_index_by_code_row: Ints

    def find_indices(self, codes: pl.Series) -> Ints:
        """Return the airport index of each ICAO or IATA code, or `UNKNOWN_AIRPORT`."""
        rows = self.find_code_rows(codes)
        if (rows < 0).sum() > codes.null_count():
            rows = self.find_code_rows(codes.str.strip_chars().str.to_uppercase())
        return self.airport_index_by_code_row[rows]

    def find_index(self, code: str) -> int:
        return _find_airport_index(code)

    def to_icao(self, codes: pl.Series) -> pl.Series:
        """Convert ICAO or IATA codes to current ICAO codes. Unknown codes are returned unchanged."""
        return self.icao.gather(self.find_indices(codes)).fill_null(codes).alias(codes.name)


@cache
def get_airports() -> Airports:
    table = pl.read_csv(
        files("airportsdata").joinpath("airports.csv").read_bytes(),
        columns=["icao", "iata", "elevation", "lat", "lon", "tz"],
        schema_overrides={"icao": pl.String, "iata": pl.String, "elevation": pl.Float64},
    )
    # airportsdata drops a code when an airport is assigned a new one, but historical flight data still uses it.
    former = pl.read_csv(files(__package__).joinpath("former_airport_codes.csv").read_bytes())
    current = (table.select(code=name).with_row_index() for name in ("icao", "iata"))
    codes = pl.concat([*current, table.with_row_index().join(former, "icao").select("index", "code")])
    codes = codes.filter(pl.col("code") != "").unique("code", keep="first", maintain_order=True)
    table = pl.concat([table, table.clear(1)], rechunk=True)
    return Airports(
        icao=table["icao"],
        time_zone=table["tz"],
        lat=table["lat"].to_numpy(),
        lon=table["lon"].to_numpy(),
        elevation_fl=np.maximum(table["elevation"].to_numpy() / 100, 0),
        find_code_rows=IdIndex(codes["code"]),
        airport_index_by_code_row=np.append(codes["index"].to_numpy().astype(np.int64), UNKNOWN_AIRPORT),
    )


@lru_cache(maxsize=4096)
def _find_airport_index(code: str) -> int:
    return int(get_airports().find_indices(pl.Series([code], dtype=pl.String))[0])
