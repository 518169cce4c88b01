"""Features of the recent delays at each flight's airports, and on its city pair and airline.

`delay_min` is the issued ATFM delay, `lateness_min` is expected minus planned take-off time, and `landing_min` is the
expected landing in minutes from now. Each has one element per flight.
"""

import numpy as np

from sectorcast.forecast.common.aggregation import Columns, WeightedSamples, select_samples, weight_by_recency
from sectorcast.forecast.common.flight_status import FlightStatus
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan

STEP_COUNT = 8
STEP_MIN = 30
# The sequence ends this long after now, so that its last steps include issued slots and upcoming flights.
LOOK_AHEAD_MIN = 60
SEQUENCE_FEATURES = (
    "edge_flights",
    "edge_delay",
    "edge_lateness",
    "arrivals",
    "arrival_delay",
    "arrival_delayed_share",
    "arrival_lateness",
    "arrival_overrun",
    "departures",
    "departure_delay",
    "departure_lateness",
    "departure_taxi_overrun",
)


def weight_known_delays(status: FlightStatus, delay_min: Floats, time_constant_min: float) -> WeightedSamples:
    """A delay has full weight until its flight lands, and then decays."""
    return weight_by_recency(delay_min, np.minimum(status.landing, 0), time_constant_min, (0, 150))


def build_recent_delay_columns(
    status: FlightStatus, delay_min: Floats, lateness_min: Floats, landing_min: Floats
) -> Columns:
    adep, ades = status.adep, status.ades
    short_term = weight_known_delays(status, delay_min, 30)
    long_term = weight_known_delays(status, delay_min, 120)
    late = long_term._replace(value=1.0 * (long_term.value >= 15))
    destination_delay, destination_weight = long_term.compute_mean_and_weight(ades, prior_weight=2)
    airborne = select_samples(lateness_min, status.airborne, (-20, 120))
    is_overdue = status.waiting & (status.filed_takeoff < 0) & (status.filed_takeoff > -240)
    overdue = select_samples(lateness_min, is_overdue, (0, 180))
    overdue_min, overdue_count = overdue.compute_mean_and_weight(ades, prior_weight=2)
    just_departed = select_samples(lateness_min, status.departed & (status.takeoff > -90), (-20, 120))
    return {
        "destination_delay_lately": short_term.compute_mean(ades),
        "destination_delay": destination_delay,
        "destination_delay_evidence": destination_weight,
        "destination_delayed_share": late.compute_mean(ades, prior_weight=3),
        "delay_into_origin": long_term.compute_mean(ades, adep, prior_weight=2),
        "origin_delay": long_term.compute_mean(adep, prior_weight=2),
        "origin_delayed_share": late.compute_mean(adep, prior_weight=3),
        "pair_delay": long_term.compute_mean(status.city_pair[0]),
        "airline_delay": long_term.compute_mean(status.airline, prior_weight=10),
        "station_delay": long_term.compute_mean(status.station[1], prior_weight=2),
        "network_delay": long_term.compute_overall_mean(),
        "inbound_lateness": airborne.compute_mean(ades, prior_weight=2),
        "inbound_lateness_at_origin": airborne.compute_mean(ades, adep, prior_weight=2),
        "held_for_destination": overdue_count,
        "held_for_destination_min": overdue_min,
        "destination_departure_lateness": just_departed.compute_mean(adep, ades, prior_weight=2),
        "expected_lateness": landing_min - status.sibt,
    }


def build_edge_sequences(
    status: FlightStatus, rows: Ints, delay_min: Floats, lateness_min: Floats, landing_min: Floats
) -> Floats:
    """Return the time series of the city pair (the network edge) and the airports of each flight in `rows`.

    The shape is (`rows`, `STEP_COUNT`, `SEQUENCE_FEATURES`), oldest step first.
    """
    takeoff_min = coalesce_nan(status.atot, status.filed_takeoff + lateness_min, status.takeoff)
    observed_lateness_min = np.where(status.departed, lateness_min, np.nan)
    is_late = np.where(np.isnan(delay_min), np.nan, delay_min >= 15)
    flight_overrun_min = status.aldt - status.atot - status.flying
    taxi_overrun_min = status.atot - status.aobt - status.taxi
    channels = []
    for group, time_min, columns in (
        (status.city_pair[0], takeoff_min, (delay_min, observed_lateness_min)),
        (status.ades, landing_min, (delay_min, is_late, observed_lateness_min, flight_overrun_min)),
        (status.adep, takeoff_min, (delay_min, observed_lateness_min, taxi_overrun_min)),
    ):
        step = np.floor((time_min - LOOK_AHEAD_MIN) / STEP_MIN) + STEP_COUNT
        in_range = np.flatnonzero((step >= 0) & (step < STEP_COUNT))
        cell = group[in_range] * STEP_COUNT + step[in_range].astype(np.int64)
        cell_count = (group.max(initial=0) + 1) * STEP_COUNT
        requested_cells = group[rows, None] * STEP_COUNT + np.arange(STEP_COUNT)
        channels.append(np.bincount(cell, minlength=cell_count)[requested_cells].astype(float))
        for column in columns:
            values = column[in_range]
            is_known = ~np.isnan(values)
            total = np.bincount(cell[is_known], values[is_known].clip(-30, 180), cell_count)[requested_cells]
            count = np.bincount(cell[is_known], minlength=cell_count)[requested_cells]
            channels.append(total / (count + 1))
    return np.stack(channels, axis=2).astype(np.float32)
