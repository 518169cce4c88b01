"""The declared capacities of airports."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.regulations import Name

CAPACITY_SCHEMA = pl.Schema(
    {"airport": pl.String(), "arrivals_per_hour": pl.Float64(), "departures_per_hour": pl.Float64()}
)
Rate = Annotated[float, msgspec.Meta(gt=0, le=1000)]


class AirportCapacity(msgspec.Struct, forbid_unknown_fields=True):
    airport: Name
    arrivals_per_hour: Rate | None = None
    departures_per_hour: Rate | None = None

    def __post_init__(self) -> None:
        if get_airports().find_index(self.airport) == UNKNOWN_AIRPORT:
            raise ValueError(f"{self.airport!r} is not a known ICAO or IATA airport")


def build_capacity_table(capacities: Sequence[AirportCapacity]) -> pl.DataFrame:
    """If an airport has several entries, the last one is used."""
    table = pl.DataFrame(list(map(msgspec.structs.astuple, capacities)), CAPACITY_SCHEMA, orient="row")
    return table.with_columns(get_airports().to_icao(table["airport"])).unique(
        "airport", keep="last", maintain_order=True
    )
