"""Generates the charging zones Z01 to Z14, from west to east, with monthly unit rates."""

import itertools

import numpy as np
import polars as pl

from sectorcast.domain.airspace import parse_airspace
from sectorcast.domain.charging import RATE_SCHEMA, Charging
from sectorcast.simulation.regions import RegionAirports
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.sector_maps import GeoJson, random_sector_map
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, to_datetime

ZONE_COUNT = 14


def generate_zones(scenario: Scenario, airports: RegionAirports) -> GeoJson:
    seed = int(scenario.create_layout_rng("zones").integers(2**32))
    zones = random_sector_map(airports.lat, airports.lon, ZONE_COUNT, layered=False, seed=seed, margin_deg=3.5)
    for number, feature in enumerate(zones["features"], 1):
        feature["properties"]["id"] = f"Z{number:02}"
    return zones


def generate_charging(scenario: Scenario, zones_geojson: GeoJson) -> Charging:
    """Generate unit rates that vary slightly each month, and apply `scenario.rate_changes`."""
    zones = parse_airspace(zones_geojson)
    if unknown_zones := {change.zone for change in scenario.rate_changes} - set(zones.ids):
        raise InputError(f"there is no zone {min(unknown_zones)!r}; the zones are Z01 to Z{ZONE_COUNT}", "rate_changes")
    base_rates_eur = scenario.create_layout_rng("unit rates").uniform(30, 110, ZONE_COUNT)
    first_month, last_month = (np.datetime64(int(time_s), "s").astype("M8[M]") for time_s in scenario.steps_s[[0, -1]])
    month_starts_s = np.arange(first_month, last_month + np.timedelta64(2, "M")).astype("M8[s]").astype(float).tolist()
    change_times_s = [scenario.start_s + change.day * DAY_S for change in scenario.rate_changes]
    rows = []
    for start_s, end_s in itertools.pairwise(sorted({*month_starts_s, *change_times_s})):
        start, end = to_datetime(start_s), to_datetime(end_s)
        monthly_factors = scenario.create_layout_rng(f"exchange rates {start:%Y-%m}").lognormal(0, 0.015, ZONE_COUNT)
        rates_eur = base_rates_eur * monthly_factors
        for change, change_time_s in zip(scenario.rate_changes, change_times_s, strict=True):
            if change_time_s <= start_s:
                rates_eur[zones.ids.index(change.zone)] *= change.factor
        rows += [(zone, start, end, rate) for zone, rate in zip(zones.ids, rates_eur.round(2), strict=True)]
    return Charging(zones, pl.DataFrame(rows, RATE_SCHEMA, orient="row"))
