"""Synthetic flights between Paris and Vienna, on routes north or south of the great circle."""

from datetime import UTC, datetime, timedelta

import polars as pl

from sectorcast.domain.airspace import parse_airspace
from sectorcast.domain.charging import RATE_SCHEMA, Charging
from sectorcast.domain.flights import FLIGHT_SCHEMA, normalize_flight_table

START = datetime(2026, 3, 1, tzinfo=UTC)
NORTH, MIDDLE, SOUTH = 50.2, 48.8, 47.4


def get_day(day_index):
    return START + timedelta(days=float(day_index))


def build_route_via(lat):
    return [{"lat": lat, "lon": 7.0, "name": f"W{lat}"}, {"lat": lat, "lon": 12.0, "name": f"E{lat}"}]


def build_flight_table(rows):
    defaults = {"adep": "LFPG", "ades": "LOWW"}
    return normalize_flight_table(
        pl.DataFrame([defaults | {"id": f"F{index}"} | row for index, row in enumerate(rows)], FLIGHT_SCHEMA)
    )


def build_flown_flights(lats, days=20, **fields):
    """Build one flight per route latitude in `lats`, evenly spaced over `days`."""
    return build_flight_table(
        [
            {"route": build_route_via(lat), "eobt": get_day(days * index / len(lats)), **fields}
            for index, lat in enumerate(lats)
        ]
    )


def build_two_zone_airspace():
    def build_feature(name, south, north):
        ring = [[5, south], [14, south], [14, north], [5, north]]
        return {"properties": {"id": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    return parse_airspace({"features": [build_feature("N", 49.4, 53), build_feature("S", 44, 49.4)]})


def build_charging(north_eur, from_day):
    """Both zones have a unit rate of 60 EUR until `from_day`, when the northern rate becomes `north_eur`."""
    rates = [
        ("N", get_day(0), get_day(from_day), 60),
        ("N", get_day(from_day), get_day(999), north_eur),
        ("S", get_day(0), get_day(999), 60),
    ]
    return Charging(build_two_zone_airspace(), pl.DataFrame(rates, RATE_SCHEMA, orient="row"))
