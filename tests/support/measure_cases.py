"""Small planted overloads. Flights from Paris to Toulouse cross the sector HIGH, which lies above LOW."""

from support.builders import (
    build_feature_collection,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
    parse_clock_s,
)

NOON = format_time("12:00")
FOOTPRINT = build_ring(1.7, 46.1, 2.3, 46.6)
ROUTE = [{"lat": 47.5, "lon": 2.2, "name": "NORTH", "fl": 350}, {"lat": 45.2, "lon": 1.7, "name": "SOUTH", "fl": 350}]


def build_sectors(high_capacity=3, low_capacity=30, *others):
    return build_feature_collection(
        build_sector("HIGH", FOOTPRINT, floor_fl=305, ceiling_fl=600, capacity_per_hour=high_capacity),
        build_sector("LOW", FOOTPRINT, floor_fl=0, ceiling_fl=305, capacity_per_hour=low_capacity),
        *others,
    )


def build_bank(flight_count, spacing_min=4, first_eobt="13:00", **fields):
    """Flights F0, F1 and so on, which enter the footprint about 40 minutes after their EOBT."""
    plan = {"adep": "LFPG", "ades": "LFBO", "aircraft_type": "A320", "taxi_min": 10, "eet_min": 65, "route": ROUTE}
    first_eobt_s = parse_clock_s(first_eobt)
    return [
        plan | {"id": f"F{index}", "eobt": format_iso_time(first_eobt_s + index * spacing_min * 60)} | fields
        for index in range(flight_count)
    ]


def build_request(flights, sectors=None, **fields):
    defaults = {"airspace": "case", "as_of": NOON, "horizon_min": 180}
    return defaults | {"sectors": sectors or build_sectors(), "flights": flights} | fields
