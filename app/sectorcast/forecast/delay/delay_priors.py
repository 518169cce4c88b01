"""Delay priors by airport, airline and time of day, estimated from the training data."""

from collections.abc import Mapping

import msgspec
import numpy as np
import polars as pl

from sectorcast.forecast.common.aggregation import Columns
from sectorcast.utils.arrays import Floats, IdIndex
from sectorcast.utils.units import DAY_S, HOUR_S

# The prior by the first letter of the destination's ICAO code. It is a mean delay and not an excess, so that the model
# can tell the regions and years of its training data apart, and both from a region that has no real data.
REGION_PRIOR = "region"
# By prior name, the columns that form its key.
PRIOR_KEYS = {
    "destination": ("ades",),
    "origin": ("adep",),
    "airline": ("airline",),
    "destination_hour": ("ades", "arrival_hour"),
    "origin_hour": ("adep", "departure_hour"),
    "destination_airline": ("ades", "airline"),
    "origin_airline": ("adep", "airline"),
    "pair": ("adep", "ades"),
    REGION_PRIOR: ("region",),
}
HOURS_PER_STEP = 3

# By prior name, then by key: minutes above the mean delay of all flights.
PriorTable = Mapping[str, Mapping[str, float]]


class PriorPeriod(msgspec.Struct, frozen=True):
    """The priors estimated from the traffic between two Unix times."""

    start_s: float
    end_s: float
    table: dict[str, dict[str, float]]


class DelayPriors:
    def __init__(self, table: PriorTable) -> None:
        # The trailing zero is the value of row -1, an absent key.
        self._lookups = {
            name: (IdIndex(pl.Series(list(by_key), dtype=pl.String)), np.array([*by_key.values(), 0.0]))
            for name, by_key in table.items()
        }

    def build_columns(self, flights: pl.DataFrame, takeoff_s: Floats, landing_s: Floats) -> Columns:
        """A key that was not in the training data gives zero."""
        columns: Columns = {f"usual_{name}_delay": 0.0 for name in PRIOR_KEYS}
        if self._lookups:
            keys = build_prior_keys(flights, takeoff_s, landing_s)
            for name, (find_rows, values) in self._lookups.items():
                columns[f"usual_{name}_delay"] = values[find_rows(keys[name])]
        return columns


EMPTY_DELAY_PRIORS = DelayPriors({})


def build_prior_keys(flights: pl.DataFrame, takeoff_s: Floats, landing_s: Floats) -> pl.DataFrame:
    """Return one string column per name in `PRIOR_KEYS`."""
    hours = {
        name: (time_s % DAY_S // (HOURS_PER_STEP * HOUR_S) * HOURS_PER_STEP).astype(np.int64)
        for name, time_s in (("departure_hour", takeoff_s), ("arrival_hour", landing_s))
    }
    table = flights.select("adep", "ades", "airline").with_columns(**hours, region=pl.col("ades").str.head(1))
    return table.select(pl.concat_str(columns, separator=" ").alias(name) for name, columns in PRIOR_KEYS.items())
