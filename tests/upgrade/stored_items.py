"""The invented data in the fixture database, as it was sent over HTTP. It must not change unless the database does."""

from datetime import UTC, datetime, timedelta

MIDNIGHT = datetime(2026, 8, 19, tzinfo=UTC)


def format_time(hours=0, minutes=0):
    return f"{MIDNIGHT + timedelta(hours=hours, minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"


def build_box(sector_id, west, south, east, north, **properties):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": {"id": sector_id, **properties}, "geometry": geometry}


def build_collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


BUNDLE_VERSION = "83df7149931e"
AS_OF = format_time(12)
KEPT_FORECAST_TIMES = [format_time(6), format_time(7)]
FLOW_REQUEST = {"airspace": "upper", "horizon_min": 120}

AIRSPACES = {
    "upper": build_collection(
        build_box("NORTH", 0, 49, 8, 54, capacity_per_hour=2, peak_occupancy=9),
        build_box("SOUTH", 0, 40, 8, 49, floor_fl=245, ceiling_fl=660),
        {"type": "Feature", "properties": {"id": "BOTH", "parts": ["NORTH", "SOUTH"]}, "geometry": None},
    ),
    "Zürich lower": build_collection(build_box("EAST", 7, 46, 10, 48, ceiling_fl=245)),
}
AIRPORT_CAPACITIES = [
    {"airport": "EHAM", "arrivals_per_hour": 60, "departures_per_hour": 64},
    {"airport": "LEBL", "arrivals_per_hour": 36, "departures_per_hour": 40},
]
NAVDATA_CSV = """name,lat,lon,airway,sequence
ALPHA,50.0,4.0,UZ1,1
BRAVO,47.0,3.0,UZ1,2
DELTA,44.0,2.5,UZ1,3
ECHOO,46.0,6.0,,
"""
CHARGING_ZONES = build_collection(build_box("XA", -2, 40, 4, 54), build_box("XB", 4, 40, 10, 54))
UNIT_RATES = [
    {"zone": "XA", "start": "2026-08-01T00:00:00Z", "end": "2026-09-01T00:00:00Z", "eur": 61.5},
    {"zone": "XB", "start": "2026-08-01T00:00:00Z", "end": "2026-09-01T00:00:00Z", "eur": 84.25},
]

AIRPORT_PAIR = {"adep": "EHAM", "ades": "LEBL"}
WEST_ROUTE = [{"lat": 47, "lon": 1}]
EAST_ROUTE = [{"lat": 47, "lon": 7}]
CITIES = {"EHAM": "Randstad", "EHRD": "Randstad"}
CATALOGUE_FLIGHTS = [
    AIRPORT_PAIR
    | {
        "id": f"PAST{index}",
        "callsign": f"TST{index % 4}",
        "eobt": format_time(-240 + 5 * index),
        "route": EAST_ROUTE if index % 3 == 0 else WEST_ROUTE,
    }
    for index in range(36)
]

# One flight every 15 minutes, from 18:00 on the previous day until 15:45.
EOBTS_MIN = range(-360, 960, 15)
FLIGHT_PLANS = [
    AIRPORT_PAIR
    | {
        "id": f"F{index}",
        "callsign": f"TST{index}",
        "airline": "TST",
        "registration": f"ZZ{index % 20:03}",
        "aircraft_type": "A320",
        "mtow_t": 73.5,
        "cruise_fl": 370,
        "eobt": format_time(minutes=eobt_min),
        "sibt": format_time(minutes=eobt_min + 130),
        "taxi_min": 10,
        "eet_min": 110,
        "known_at": format_time(-12),
    }
    for index, eobt_min in enumerate(EOBTS_MIN)
]


def build_movements(index, eobt_min):
    """Return the off-block, take-off, two track and landing updates of a flight, each known a minute later."""
    first_point = {"time": format_time(minutes=eobt_min + 40), "lat": 49.5, "lon": 4, "fl": 370}
    second_point = {"time": format_time(minutes=eobt_min + 70), "lat": 46, "lon": 3, "fl": 370}
    fields_by_offset_min = {
        2: {"aobt": format_time(minutes=eobt_min + 2)},
        12: {"atot": format_time(minutes=eobt_min + 12)},
        40: {"track": [first_point]},
        70: {"track": [second_point]},
        121: {"aldt": format_time(minutes=eobt_min + 121)},
    }
    return [
        {"id": f"F{index}", "known_at": format_time(minutes=eobt_min + offset_min + 1), **fields}
        for offset_min, fields in fields_by_offset_min.items()
        if eobt_min + offset_min + 1 < 12 * 60
    ]


FLIGHT_MOVEMENTS = [update for flight in enumerate(EOBTS_MIN) for update in build_movements(*flight)]
FLIGHT_REVISIONS = [
    {"id": "F80", "ctot": format_time(14, 35), "atfm_delay_min": 25, "known_at": format_time(11)},
    {"id": "F81", "cancelled": True, "known_at": format_time(11)},
    {"id": "F82", "atfm_exempt": True, "known_at": format_time(11)},
    {"id": "F83", "route": "N0450F370 ALPHA UZ1 DELTA", "known_at": format_time(11)},
]
# An update whose flight plan has not arrived: it has no EOBT by which to partition it.
UNDATED_UPDATE = {"id": "EARLY", "registration": "ZZ999", "known_at": format_time(11)}

# Pairs of `known_at` and text: two ICAO flight plans, a delay, a departure and an ADEXP slot allocation.
FLIGHT_MESSAGES = [
    (format_time(8), "(FPL-MSG1-IS-B738/M-S/C-EHAM1300-N0450F350 ALPHA UZ1 DELTA-LEBL0150-DOF/260819 REG/ZZ100)"),
    (format_time(8), "(FPL-MSG2-IS-A321/M-S/C-LFPG1100-N0450F330 DCT ECHOO DCT-LIRF0140-DOF/260819)"),
    (format_time(9), "(DLA-MSG1-EHAM1320-LEBL-DOF/260819)"),
    (format_time(11, 15), "(DEP-MSG2-LFPG1114-LIRF-DOF/260819)"),
    (
        format_time(11, 20),
        "-TITLE SAM -ARCID MSG1 -IFPLID AA00000001 -ADEP EHAM -ADES LEBL -EOBD 260819 -EOBT 1320 -CTOT 1350"
        " -REGUL ARRIVALS -TAXITIME 0010 -REGCAUSE CA 83",
    ),
]


def build_regulation(regulation_id, location, known_hour, period, **fields):
    periods = [{"start": format_time(13), "end": format_time(17), **period}]
    return {
        "id": regulation_id,
        "location": location,
        "periods": periods,
        "known_at": format_time(known_hour),
        **fields,
    }


REGULATIONS = [
    build_regulation("ARRIVALS", {"arrivals": "LEBL"}, 8, {"rate_per_hour": 4}, reason="weather"),
    build_regulation("ARRIVALS", {"arrivals": "LEBL"}, 10, {"rate_per_hour": 3}, reason="weather"),
    build_regulation(
        "SECTOR",
        {"airspace": "upper", "sector": "SOUTH"},
        9,
        {"minutes_in_trail": 5},
        floor_fl=300,
        ceiling_fl=400,
        exempt_departures=["LFPG"],
    ),
    build_regulation("FIX", {"fix": "BRAVO"}, 9, {"miles_in_trail": 20}, only_departures=["EHAM"]),
    build_regulation("EXEMPTIONS", {"arrivals": "LEMD"}, 9, {"rate_per_hour": 30}, exempt_flights=["OTHER"]),
    build_regulation("DEPARTURES", {"departures": "LFPG"}, 8, {"rate_per_hour": 0}),
    build_regulation("DEPARTURES", {"departures": "LFPG"}, 10, {"rate_per_hour": 0}, cancelled=True),
]


def build_advisory(arrival_period, rates, signature_time):
    return (
        "ATCSCC ADVZY 001 BOS 08/19/2026 CDM GROUND DELAY PROGRAM\nMESSAGE:\nCTL ELEMENT: BOS\n"
        f"ARRIVALS ESTIMATED FOR: {arrival_period}\nCUMULATIVE PROGRAM PERIOD: 19/1400Z - 19/1759Z\n"
        f"PROGRAM RATE: {rates}\nDEP SCOPE: 1200\nIMPACTING CONDITION: WEATHER / FOG\n"
        f"SIGNATURE:\n26/08/19 {signature_time}\n"
    )


ADVISORIES = [
    build_advisory("19/1400Z - 19/1759Z", "20/24/28/32", "09:00"),
    build_advisory("19/1700Z - 19/1759Z", "12", "11:00"),
]

WEATHER = [
    {"text": "METAR LEBL 191130Z 20012G25KT 4000 TSRA BKN012CB 24/21 Q1011"},
    {"text": "TAF LEBL 191100Z 1912/2012 20010KT 9999 FEW030 TEMPO 1913/1916 2000 TSRA"},
    {"airport": "EHAM", "time": format_time(11, 25), "wind_kt": 18, "visibility_m": 600, "phenomenon": "fog"},
]

RADAR_BBOX = [0, 44, 8, 52]
RADAR_DBZ = [[None, 0, 0, 0], [0, 50, 20, 0], [0, 45, 0, 0], [0, 0, 0, 0]]
RADAR = [
    {"time": format_time(11, 40), "bbox": RADAR_BBOX, "dbz": RADAR_DBZ},
    {"time": format_time(11, 50), "bbox": RADAR_BBOX, "dbz": RADAR_DBZ, "echo_top_fl": [[380] * 4] * 4},
    {"time": format_time(12, 30), "issued_at": format_time(11, 50), "bbox": RADAR_BBOX, "dbz": RADAR_DBZ},
    {"time": format_time(5, 50), "sectors": {"NORTH": [45, 10], "SOUTH": 5}, "echo_top_fl": {"NORTH": 350}},
]
