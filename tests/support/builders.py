"""Builders of small test inputs in the API's request format."""

import msgspec

from sectorcast.domain.airspace import parse_airspace
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.services.inputs.flight_decoding import decode_flights, validate_flights
from sectorcast.utils.units import parse_time_s, to_datetime


def format_time(clock, day="2026-08-19"):
    """`clock` is hh:mm or hh:mm:ss."""
    return f"{day}T{clock}:00Z" if len(clock) == 5 else f"{day}T{clock}Z"


def parse_clock_s(clock):
    return parse_time_s(format_time(clock), "time")


def format_iso_time(time_s):
    return to_datetime(time_s).isoformat()


def build_ring(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def build_sector(name, *rings, **properties):
    geometry = {"type": "Polygon", "coordinates": list(rings)} if rings else None
    return {"type": "Feature", "properties": {"id": name, **properties}, "geometry": geometry}


def build_feature_collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


def build_airspace(*features):
    return parse_airspace(build_feature_collection(*features))


def build_tracked_flight(name, *points, **fields):
    """Each point is (hh:mm, lat, lon, fl)."""
    track = [{"time": format_time(clock), "lat": lat, "lon": lon, "fl": fl} for clock, lat, lon, fl in points]
    return {"id": name, "track": track, **fields}


def build_flight_table(*flights):
    inline = validate_flights(decode_flights(msgspec.Raw(msgspec.json.encode(flights))))
    assert inline.rejected == []
    return inline.table


def list_sector_visits(airspace, *flights):
    """Return (flight id, sector id, entry, exit) per visit, with times as hh:mm:ss."""
    table = build_flight_table(*flights)
    trajectories = build_trajectories(table)
    visits = []
    for flight, sector, *offsets_s in zip(*compute_sector_profile(airspace, trajectories), strict=True):
        times = (f"{to_datetime(round(trajectories.anchor_s[flight] + offset_s)):%H:%M:%S}" for offset_s in offsets_s)
        visits.append((table["id"][int(flight)], airspace.ids[sector], *times))
    return visits


def build_regulation(name, location, start, end, **rate):
    return {
        "id": name,
        "location": location,
        "periods": [{"start": format_time(start), "end": format_time(end), **rate}],
    }
