"""En-route charging zones and their unit rates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.utils.arrays import Floats, Ints, to_float_array
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import TIME, to_datetime

RATE_SCHEMA = pl.Schema({"zone": pl.String(), "start": TIME, "end": TIME, "eur": pl.Float64()})
MAX_RATE_EUR = 100_000


@dataclass(frozen=True, eq=False)
class Charging:
    """Each sector of `zones` is a charging zone. A row of `rates` applies from `start` (inclusive) to `end`.

    Where rates overlap, the one that starts last applies. In a gap, the one that ended last stays in effect. A zone's
    first rate also applies before its start. A zone without any rate is free.
    """

    zones: Airspace
    rates: pl.DataFrame

    def __post_init__(self) -> None:
        if missing := [name for name in RATE_SCHEMA if name not in self.rates.columns]:
            raise InputError(f"no column named {missing[0]}", "rates")
        has_valid_period = pl.col("end") > pl.col("start")
        is_valid = pl.col("zone").is_not_null() & has_valid_period & pl.col("eur").is_between(0, MAX_RATE_EUR)
        invalid = self.rates.filter(~is_valid.fill_null(False))
        if len(invalid):
            rate = invalid.row(0, named=True)
            raise InputError(
                f"zone {rate['zone']!r}: a rate needs a start before its end and a price from 0 to {MAX_RATE_EUR} "
                f"euros, got {rate['eur']} from {rate['start']} to {rate['end']}",
                "rates",
            )

    @property
    def unpriced_zones(self) -> list[str]:
        return sorted(set(self.zones.ids) - set(self.rates["zone"]))

    def override_rates(self, rates_eur: Mapping[str, float], from_s: float) -> Charging:
        """Return a copy in which `rates_eur`, keyed by zone id, replaces those zones' rates from `from_s` on."""
        start = pl.lit(to_datetime(from_s), TIME)
        new_rates = pl.DataFrame({"zone": list(rates_eur), "eur": pl.Series(rates_eur.values(), dtype=pl.Float64)})
        new_rates = new_rates.select("zone", start=start, end=start.dt.offset_by("10y"), eur="eur")
        # A zone's first rate also applies before its start, so add a row with the previous rate just before `from_s`.
        zone_indices = np.array([self.zones.ids.index(zone) for zone in rates_eur])
        previous_eur = self.get_rates_eur(zone_indices, np.full(len(zone_indices), from_s))
        previous_rates = new_rates.with_columns(start=start.dt.offset_by("-1s"), end=start, eur=previous_eur)
        unchanged = self.rates.filter(~pl.col("zone").is_in(list(rates_eur)) | (pl.col("start") < start))
        return Charging(self.zones, pl.concat([unchanged.select(RATE_SCHEMA.names()), previous_rates, new_rates]))

    def get_rates_eur(self, zone_indices: Ints, time_s: Floats) -> Floats:
        """Return the unit rate for each pair of zone index and time."""
        return self.table_eur[self.find_period_indices(time_s), zone_indices]

    def find_period_indices(self, time_s: Floats) -> Ints:
        """Return the row of `table_eur` that applies at each time."""
        return np.searchsorted(self._period_edges_s, time_s, "right")

    @cached_property
    def table_eur(self) -> Floats:
        """Unit rates of shape [periods, zones]. A period is an interval in which no rate changes."""
        period_start_s = np.append(-np.inf, self._period_edges_s)
        table = np.zeros((len(period_start_s), len(self.zones.ids)))
        rates_by_zone = self.rates.sort("start", maintain_order=True).partition_by("zone", as_dict=True)
        for zone_index, zone in enumerate(self.zones.ids):
            if (rates := rates_by_zone.get((zone,))) is None:
                continue
            table[:, zone_index] = rates["eur"][0]
            rows = list(zip(to_float_array(rates["start"]), to_float_array(rates["end"]), rates["eur"], strict=True))
            for _, end_s, eur in sorted(rows, key=lambda row: row[1]):
                table[period_start_s >= end_s, zone_index] = eur
            for start_s, end_s, eur in rows:
                table[(period_start_s >= start_s) & (period_start_s < end_s), zone_index] = eur
        return table

    @cached_property
    def _period_edges_s(self) -> Floats:
        return np.union1d(to_float_array(self.rates["start"]), to_float_array(self.rates["end"]))
