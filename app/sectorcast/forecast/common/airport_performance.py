"""Per-flight features of the current performance of airports and airlines. Times are minutes."""

import numpy as np

from sectorcast.forecast.common.aggregation import (
    Columns,
    EventTimeline,
    count_by_group,
    select_samples,
    weight_by_recency,
)
from sectorcast.forecast.common.flight_status import FlightStatus
from sectorcast.forecast.common.rotations import Rotations
from sectorcast.forecast.common.winds import estimate_overrun_min
from sectorcast.utils.arrays import coalesce_nan


def build_departure_columns(status: FlightStatus, rotations: Rotations) -> Columns:
    adep, ades, airline = status.adep, status.ades, status.airline
    station = status.station[0]
    gate_delay = weight_by_recency(status.aobt - status.eobt, status.aobt, 60, (-15, 90))
    # The part of the take-off delay that a late inbound aircraft does not explain.
    primary_delay_min = status.atot - np.fmax(status.filed_takeoff, rotations.inbound_takeoff)
    primary_delay = weight_by_recency(primary_delay_min, status.atot, 60, (-20, 90))
    departure_delay_min = coalesce_nan(status.aobt - status.eobt, status.atot - status.filed_takeoff)
    typical_delay = weight_by_recency(departure_delay_min, np.fmin(status.aobt, status.atot), 240, (-8, 12))
    taxi_overrun_min = status.atot - status.aobt - status.taxi
    taxi_now = weight_by_recency(taxi_overrun_min, status.atot, 15, (-15, 60))
    taxi_today = weight_by_recency(taxi_overrun_min, status.atot, 120, (-15, 40))
    is_taxiing = status.off_block & ~status.departed & status.takeoff_coverage.is_reliable & (status.aobt > -180)
    ongoing_taxi = select_samples(-status.aobt - status.taxi, is_taxiing, (-5, 90))
    was_due = (status.filed_takeoff < -10) & (status.filed_takeoff > -180)
    is_overdue = status.waiting & was_due
    overdue = select_samples(is_overdue.astype(float), was_due, (0, 1))

    is_excluded = rotations.is_skipped | (is_overdue & ~status.off_block)
    takeoffs = EventTimeline(adep, np.where(is_excluded, np.nan, rotations.expected_takeoff))
    (count_just_before, _), (count_before, _), (count_nearby, _) = takeoffs.sum_in_windows(
        adep, rotations.expected_takeoff, (-8, 2), (-25, 0), (-90, 90)
    )
    pushbacks = EventTimeline(adep[is_taxiing], status.aobt[is_taxiing])
    [(queue_length, _)] = pushbacks.sum_in_windows(adep, coalesce_nan(status.aobt, 0), (-180, 0))
    recent_takeoff_count = count_by_group(adep, status.atot >= -15, adep)
    # Without registrations, the airline's preceding arrivals still indicate a late inbound aircraft.
    planned_landing = status.filed_takeoff + status.flying
    lateness = np.nan_to_num(rotations.landing - planned_landing).clip(-10, 120)
    arrivals = EventTimeline(status.station[1], planned_landing, lateness)
    [(feeder_count, feeder_lateness)] = arrivals.sum_in_windows(station, status.eobt, (-80, -20))
    airport_taxi, airport_taxi_weight = taxi_now.compute_mean_and_weight(adep)
    return {
        "airport_gate_delay": gate_delay.compute_mean(adep),
        "airport_own_delay": primary_delay.compute_mean(adep),
        "airport_taxi_overrun": airport_taxi,
        "airport_taxi_evidence": airport_taxi_weight,
        "airport_taxi_overrun_today": taxi_today.compute_mean(adep),
        "airport_long_taxi": ongoing_taxi.compute_mean(adep),
        "airport_stuck_share": overdue.compute_mean(adep, prior_weight=3),
        "airport_taxiing": count_by_group(adep, is_taxiing, adep),
        "airport_takeoffs_last_15": recent_takeoff_count,
        "queue_ahead": queue_length,
        "queue_wait": queue_length * 15 / np.maximum(recent_takeoff_count + count_nearby / 24, 1),
        "departures_just_before": count_just_before,
        "departures_before": count_before,
        "departures_nearby": count_nearby,
        "station_size": count_by_group(station, np.ones(len(status), bool), station),
        "station_gate_delay": gate_delay.compute_mean(station),
        "station_usual_delay": typical_delay.compute_mean(station, prior_weight=2),
        "station_taxi_overrun": taxi_today.compute_mean(station, prior_weight=2),
        "station_stuck_share": overdue.compute_mean(station, prior_weight=3),
        "feeders": feeder_count,
        "feeder_lateness": feeder_lateness / np.maximum(feeder_count, 1),
        "airline_usual_delay": typical_delay.compute_mean(airline, prior_weight=5),
        "airline_own_delay": primary_delay.compute_mean(airline, prior_weight=5),
        "airline_taxi_overrun": taxi_today.compute_mean(airline, prior_weight=5),
        "airline_stuck_share": overdue.compute_mean(airline, prior_weight=5),
        # An arrival regulation is first visible in the departures towards that airport.
        "destination_own_delay": primary_delay.compute_mean(ades, prior_weight=2),
        "destination_taxi_overrun": taxi_today.compute_mean(ades, prior_weight=2),
        "destination_long_taxi": ongoing_taxi.compute_mean(ades),
        "destination_stuck_share": overdue.compute_mean(ades, prior_weight=3),
        "pair_own_delay": primary_delay.compute_mean(status.city_pair[0]),
        "pair_taxi_overrun": taxi_today.compute_mean(status.city_pair[0]),
        "network_own_delay": primary_delay.compute_overall_mean(),
    }


def build_arrival_columns(status: FlightStatus, rotations: Rotations) -> Columns:
    """An overrun is actual minus planned flight time. A `*_surprise` column is a mean residual of the wind fit."""
    ades = status.ades
    pair, reverse_pair = status.city_pair
    overrun_min = status.aldt - status.atot - status.flying
    overrun = weight_by_recency(overrun_min, status.aldt, 120, (-30, 30))
    fitted_min = estimate_overrun_min(status, overrun)
    residual_min = overrun_min - fitted_min
    residual = weight_by_recency(residual_min, status.aldt, 150, (-20, 20))
    latest_residual = weight_by_recency(residual_min, status.aldt, 20, (-20, 40))
    is_due = status.airborne & status.landing_coverage.is_reliable & (status.landing > -90) & (status.landing < 5)
    holding = select_samples(-status.landing - fitted_min, is_due, (-5, 40))
    landings = EventTimeline(ades, np.where(status.waiting & (status.filed_takeoff < -90), np.nan, rotations.landing))
    (count_just_before, _), (count_before, _), (count_nearby, _) = landings.sum_in_windows(
        ades, rotations.landing, (-8, 4), (-30, 0), (-90, 90)
    )
    pair_residual, pair_weight = residual.compute_mean_and_weight(pair)
    # A larger schedule buffer than others on the pair indicates a slower aircraft type or a busier hour.
    buffer_min = status.sibt - status.eobt - status.taxi - status.flying
    buffers = select_samples(buffer_min, np.ones(len(status), bool), (-60, 90))
    return {
        "schedule_buffer": buffer_min,
        "buffer_over_pair": buffer_min - buffers.compute_mean(pair, prior_weight=1e-6),
        "fitted_overrun": fitted_min,
        "fitted_stretch": fitted_min / status.flying,
        "pair_surprise": pair_residual,
        "pair_evidence": pair_weight,
        "reverse_pair_surprise": residual.compute_mean(pair, reverse_pair),
        "airline_surprise": residual.compute_mean(status.airline, prior_weight=10),
        "station_surprise": residual.compute_mean(status.station[1], prior_weight=3),
        "aircraft_surprise": np.append(residual_min, np.nan)[rotations.previous].clip(-20, 20),
        "destination_overrun": overrun.compute_mean(ades, prior_weight=2),
        "destination_surprise": latest_residual.compute_mean(ades),
        "destination_holding": holding.compute_mean(ades),
        "arrivals_just_before": count_just_before,
        "arrivals_before": count_before,
        "arrivals_nearby": count_nearby,
    }
