"""Generates airlines whose aircraft fly round trips, with the same timetable on most days."""

import string
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.aircraft import get_aircraft_performance
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.simulation.regions import RegionAirports
from sectorcast.simulation.scenario import Scenario
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S


class AirlineKind(NamedTuple):
    name: str
    fleet_fraction: float
    aircraft_types: tuple[str, ...]
    turnaround_min: float
    typical_distance_nm: float
    first_departure_h: float


AIRLINE_KINDS = (
    AirlineKind("network", 0.45, ("A319", "A320", "A321", "B738", "E190", "BCS3"), 38, 600, 6.0),
    AirlineKind("low_cost", 0.33, ("B738", "B38M", "A20N", "A21N"), 25, 1100, 5.8),
    AirlineKind("regional", 0.18, ("AT76", "DH8D", "CRJ9", "E170"), 24, 170, 6.2),
    AirlineKind("cargo", 0.04, ("B734", "B752", "A306"), 60, 600, 20.5),
)
AIRLINES_PER_KIND = 6
AIRLINE_COUNT = len(AIRLINE_KINDS) * AIRLINES_PER_KIND
MAX_ROUND_TRIPS_PER_DAY = 4
MIN_DISTANCE_NM = 130
OPERATING_DAY_S = 16.5 * HOUR_S
TAXI_IN_S = 5 * MINUTE_S
# Monday first.
FLOWN_FRACTION_BY_WEEKDAY = np.array([0.99, 0.95, 0.96, 0.98, 1.0, 0.82, 0.92])
_SCHEDULE_RESOLUTION_S = 5 * MINUTE_S
_AIRCRAFT_TYPE_NAMES = pl.Series([name for kind in AIRLINE_KINDS for name in kind.aircraft_types])


class Legs(NamedTuple):
    """One row per scheduled flight, sorted by `sobt_s`."""

    # Identifies the same timetable entry, and so the callsign, on every day.
    service: Ints
    # Shared by an outbound leg and its return.
    trip: Ints
    aircraft: Ints
    airline: Ints
    airline_kind: Ints
    aircraft_type: Ints
    adep: Ints
    ades: Ints
    sobt_s: Floats
    sibt_s: Floats
    taxi_s: Floats
    turnaround_s: Floats

    def take(self, rows: Ints) -> Legs:
        return Legs._make(column[rows] for column in self)

    @property
    def type_names(self) -> pl.Series:
        return _AIRCRAFT_TYPE_NAMES.gather(self.aircraft_type)


def generate_typical_day(scenario: Scenario, airports: RegionAirports) -> Legs:
    """Return one leg per service, with times in seconds from midnight UTC."""
    rng = scenario.create_layout_rng("timetable")
    # More aircraft are generated than needed, and the surplus is dropped at the end.
    fleet_size = scenario.flights_per_day // 2
    aircraft = np.arange(fleet_size)
    airline_kind = rng.choice(len(AIRLINE_KINDS), fleet_size, p=[kind.fleet_fraction for kind in AIRLINE_KINDS])
    airline = airline_kind * AIRLINES_PER_KIND + rng.integers(AIRLINES_PER_KIND, size=fleet_size)
    type_counts = np.array([len(kind.aircraft_types) for kind in AIRLINE_KINDS])
    aircraft_type = (np.cumsum(type_counts) - type_counts)[airline_kind] + rng.integers(type_counts[airline_kind])
    cruise_kt = get_aircraft_performance(_AIRCRAFT_TYPE_NAMES).cruise_kt[aircraft_type]
    parameters = [(kind.turnaround_min, kind.typical_distance_nm, kind.first_departure_h) for kind in AIRLINE_KINDS]
    turnaround_min, typical_distance_nm, first_departure_h = np.array(parameters)[airline_kind].T

    base, starts_at_base = _assign_bases(airports, airline, airline_kind, rng)
    distance_nm = compute_distance_nm(airports.lat[:, None], airports.lon[:, None], airports.lat, airports.lon)
    # Skewed preferences make each airline serve a few airports frequently.
    preference = rng.lognormal(0, 1.2, (AIRLINE_COUNT, len(airports.size)))
    attraction = preference[airline] * airports.size**0.8 * np.exp(-distance_nm[base] / typical_distance_nm[:, None])
    destination_weights = np.where(distance_nm[base] > MIN_DISTANCE_NM, attraction, 0.0)
    # Aircraft that start the day at an outstation produce the morning arrival peak at the hubs.
    origin = np.where(starts_at_base, base, _sample_columns(destination_weights, rng))

    taxi_s = np.round(6 + 1.1 * airports.size) * MINUTE_S
    ready_s = (first_departure_h + rng.gamma(1.3, 0.9, fleet_size)) * HOUR_S - airports.utc_offset_s[origin]
    day_end_s = ready_s + np.where(first_departure_h > 12, 0.55, rng.uniform(0.8, 1, fleet_size)) * OPERATING_DAY_S
    batches = []
    for trip in range(MAX_ROUND_TRIPS_PER_DAY):
        destination = np.where(starts_at_base, _sample_columns(destination_weights, rng), base)
        flight_time_s = distance_nm[origin, destination] * 1.05 / cruise_kt * HOUR_S + 16 * MINUTE_S
        is_scheduled = (ready_s + 2 * flight_time_s + HOUR_S < day_end_s) | (trip == 0)
        for adep, ades in ((origin, destination), (destination, origin)):
            sobt_s = np.ceil(ready_s / _SCHEDULE_RESOLUTION_S) * _SCHEDULE_RESOLUTION_S
            block_time_s = taxi_s[adep] + flight_time_s + TAXI_IN_S + rng.uniform(0, 10 * MINUTE_S, fleet_size)
            sibt_s = sobt_s + np.round(block_time_s / _SCHEDULE_RESOLUTION_S) * _SCHEDULE_RESOLUTION_S
            batch = Legs(
                service=aircraft,  # A placeholder until the legs are sorted.
                trip=aircraft * MAX_ROUND_TRIPS_PER_DAY + trip,
                aircraft=aircraft,
                airline=airline,
                airline_kind=airline_kind,
                aircraft_type=aircraft_type,
                adep=adep,
                ades=ades,
                sobt_s=sobt_s,
                sibt_s=sibt_s,
                taxi_s=taxi_s[adep],
                turnaround_s=turnaround_min * MINUTE_S,
            )
            batches.append(batch.take(np.flatnonzero(is_scheduled)))
            ready_s = sibt_s + (turnaround_min + rng.gamma(1.5, 9, fleet_size)) * MINUTE_S
    legs = Legs(*map(np.concatenate, zip(*batches, strict=True)))
    required_leg_count = scenario.flights_per_day / FLOWN_FRACTION_BY_WEEKDAY.mean()
    last_aircraft = np.searchsorted(np.cumsum(np.bincount(legs.aircraft)), required_leg_count)
    rows = np.flatnonzero(legs.aircraft <= last_aircraft)
    return legs.take(rows[np.argsort(legs.sobt_s[rows], kind="stable")])._replace(service=np.arange(len(rows)))


def _sample_columns(weights: Floats, rng: np.random.Generator) -> Ints:
    """Sample one column index per row, with a probability proportional to its weight."""
    return np.argmax(weights / rng.exponential(size=weights.shape), axis=1)


def _assign_bases(
    airports: RegionAirports, airline: Ints, airline_kind: Ints, rng: np.random.Generator
) -> tuple[Ints, Bools]:
    """Return each aircraft's base, and whether it starts the day there. Network airlines have one base, others five."""
    airport_count = len(airports.size)
    hubs = np.argsort(-(airports.size**2) / rng.exponential(size=airport_count))[:AIRLINES_PER_KIND]
    bases = rng.choice(airport_count, (AIRLINE_COUNT, 5), p=airports.size / airports.size.sum())
    is_network = airline_kind == 0
    base = np.where(is_network, hubs[airline % AIRLINES_PER_KIND], bases[airline, rng.integers(5, size=len(airline))])
    return base, ~is_network | (rng.random(len(airline)) < 0.6)


def repeat_daily(scenario: Scenario, typical_day: Legs) -> Legs:
    """Return the legs with `sobt_s` in the scenario's period. The omitted round trips are the same every week."""
    trip_count = typical_day.trip.max() + 1
    is_operated = scenario.create_layout_rng("weekdays").random((7, trip_count)) < FLOWN_FRACTION_BY_WEEKDAY[:, None]
    midnights_s = np.append(scenario.midnights_s[0] - DAY_S, scenario.midnights_s)
    # 1 January 1970 was a Thursday.
    weekday = (midnights_s // DAY_S + 3).astype(np.int64) % 7
    sobt_s = midnights_s[:, None] + typical_day.sobt_s
    is_in_period = (scenario.start_s <= sobt_s) & (sobt_s < scenario.end_s)
    day, service = np.nonzero(is_operated[weekday][:, typical_day.trip] & is_in_period)
    legs = typical_day.take(service)
    legs = legs._replace(
        trip=legs.trip + day * trip_count, sobt_s=sobt_s[day, service], sibt_s=legs.sibt_s + midnights_s[day]
    )
    return legs.take(np.argsort(legs.sobt_s, kind="stable"))


def build_identity_table(legs: Legs, airports: RegionAirports) -> pl.DataFrame:
    """Return the identity and airport columns of a flight table.

    Airline codes and registrations start with Q, which is not assigned to any airline or state.
    """
    letters = string.ascii_uppercase[:AIRLINES_PER_KIND]
    airline_codes = pl.Series([f"Q{kind.name[0].upper()}{letter}" for kind in AIRLINE_KINDS for letter in letters])
    airline = airline_codes.gather(legs.airline)
    callsign = airline + pl.Series(legs.service + 100).cast(pl.String)
    date = pl.Series((legs.sobt_s // DAY_S).astype(np.int32)).cast(pl.Date).dt.strftime("%y%m%d")
    return pl.DataFrame(
        {
            "id": callsign + "-" + date,
            "callsign": callsign,
            "airline": airline,
            "registration": "Q-" + pl.Series(legs.aircraft).cast(pl.String).str.zfill(4),
            "aircraft_type": legs.type_names,
            "adep": airports.icao.gather(legs.adep),
            "ades": airports.icao.gather(legs.ades),
        }
    )
