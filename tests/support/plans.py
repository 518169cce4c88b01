"""A line of two sectors with their union, and steady traffic through it."""

import numpy as np

from support.builders import (
    build_feature_collection,
    build_ring,
    build_sector,
    format_iso_time,
    format_time,
    parse_clock_s,
)

# From Amsterdam to Barcelona, flights cross NORTH and then SOUTH.
SECTORS = build_feature_collection(
    build_sector("NORTH", build_ring(0, 48, 8, 51), capacity_per_hour=15),
    build_sector("SOUTH", build_ring(0, 45, 8, 48), capacity_per_hour=100),
    build_sector("BOTH", parts=["NORTH", "SOUTH"], capacity_per_hour=18),
    build_sector("FREE", build_ring(0, 43, 8, 45)),
)


def build_stream(first="08:00", last="20:00", interval_s=120, prefix="F", **fields):
    """Flights at a constant interval, each exactly on time."""
    return [
        {
            "id": f"{prefix}{index}",
            "adep": "EHAM",
            "ades": "LEBL",
            "eobt": format_iso_time(eobt_s),
            "taxi_min": 10,
            "eet_min": 110,
            "aobt": format_iso_time(eobt_s),
            "atot": format_iso_time(eobt_s + 600),
            "aldt": format_iso_time(eobt_s + 7200),
            **fields,
        }
        for index, eobt_s in enumerate(np.arange(parse_clock_s(first), parse_clock_s(last), interval_s).tolist())
    ]


def build_row(start, end, **fields):
    return {"start": format_time(start), "end": format_time(end), **fields}


def build_otmv_xml(*volumes, duration="0011"):
    """Each volume is (id, peak, sustained, crossings), for the whole of 19 August 2026."""
    items = "".join(
        f"<item><key>{name}</key><value><item><key>{duration}</key><value><nmSchedule><item><applicabilityPeriod>"
        "<wef>2026-08-19 00:00</wef><unt>2026-08-20 00:00</unt></applicabilityPeriod>"
        f"<otmv><peak><threshold>{peak}</threshold></peak><sustained><threshold>{sustained}</threshold>"
        f"<crossingOccurrences>{crossings}</crossingOccurrences><elapsed>0040</elapsed></sustained></otmv>"
        "</item></nmSchedule></value></item></value></item>"
        for name, peak, sustained, crossings in volumes
    )
    return f"<reply><status>OK</status><data><plans><tvsOTMVs>{items}</tvsOTMVs></plans></data></reply>".encode()
