"""A small world of flown tracks with a planted truth: flights from Paris to Toulouse bend east, at a low level."""

import numpy as np

from sectorcast.utils.units import DAY_S, MINUTE_S
from support.builders import build_feature_collection, build_ring, build_sector, format_iso_time, parse_clock_s

AS_OF_S = parse_clock_s("12:00")
SECTORS = build_feature_collection(
    build_sector("DIRECT", build_ring(0.5, 45.8, 3.2, 46.6)),
    build_sector("EAST_LOW", build_ring(3.6, 45.8, 6, 46.6), ceiling_fl=305, capacity_per_hour=0),
    build_sector("EAST_HIGH", build_ring(3.6, 45.8, 6, 46.6), floor_fl=305),
)
# Minutes since take-off, latitude, longitude and level. The path enters the east sectors after about 28 minutes.
DETOUR = np.array(
    [[0, 49.01, 2.55, 4], [14, 47.8, 3.6, 280], [31, 46.2, 4.8, 280], [48, 44.8, 3, 280], [66, 43.63, 1.37, 5]]
)


def build_track(takeoff_s, minutes=range(0, 67, 2), cruise_fl=280, time_factor=1.0):
    minutes = np.array(minutes, float)
    lat, lon, fl = (np.interp(minutes, DETOUR[:, 0], column) for column in DETOUR.T[1:])
    times = [format_iso_time(round(takeoff_s + minute * time_factor * MINUTE_S)) for minute in minutes]
    points = zip(times, lat.tolist(), lon.tolist(), (fl * cruise_fl / 280).tolist(), strict=True)
    return [dict(zip(("time", "lat", "lon", "fl"), point, strict=True)) for point in points]


def build_plan(name, takeoff_s, **fields):
    plan = {"id": name, "adep": "LFPG", "ades": "LFBO", "aircraft_type": "A320", "taxi_min": 10}
    return (
        plan
        | {"eobt": format_iso_time(takeoff_s - 10 * MINUTE_S), "known_at": format_iso_time(takeoff_s - DAY_S)}
        | fields
    )


def build_landed_flight(name, takeoff_s, cruise_fl=280, **fields):
    times = {"atot": format_iso_time(takeoff_s), "aldt": format_iso_time(takeoff_s + 66 * MINUTE_S)}
    return build_plan(name, takeoff_s, track=build_track(takeoff_s, cruise_fl=cruise_fl), **times, **fields)


def build_earlier_flights(day_count=6):
    """Each day, TST1 takes off at 06:00, TST2 at 09:00 and TST3 at 12:15."""
    return [
        build_landed_flight(f"{callsign}-{day}", parse_clock_s(clock) - day * DAY_S, callsign=callsign)
        for day in range(day_count + 1)
        for callsign, clock in (("TST1", "06:00"), ("TST2", "09:00"), ("TST3", "12:15"))
        if parse_clock_s(clock) - day * DAY_S < AS_OF_S
    ]
