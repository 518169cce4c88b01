"""The inputs of the timing network, which predicts each flight's distributions of take-off time and flight time."""

from functools import cache
from typing import NamedTuple

import numpy as np

from sectorcast.engine.trajectory.geodesy import compute_distance_nm, compute_longitude_difference_deg
from sectorcast.forecast.common.aggregation import Columns, to_feature_matrix
from sectorcast.forecast.common.airport_performance import build_arrival_columns, build_departure_columns
from sectorcast.forecast.common.context import ForecastContext, create_empty_context
from sectorcast.forecast.common.flight_status import FlightStatus
from sectorcast.forecast.common.rotations import Rotations, propagate_rotations
from sectorcast.forecast.common.storm_exposure import build_storm_columns
from sectorcast.forecast.ground_hold.slots import compute_firm_queue_s, compute_firm_slot_s
from sectorcast.forecast.timing.usual_takeoff import build_usual_takeoff_columns
from sectorcast.utils.arrays import Floats, Ints, get_null_mask
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S

# The lower bound for a flight that may have departed already: its distribution is not truncated.
UNBOUNDED_EARLIEST_MIN = -1e4
# A tracked flight's flight time factor applies to this much of its remaining route, where its next sectors are.
TRACKED_HORIZON_S = 30 * MINUTE_S


class TimingInputs(NamedTuple):
    """One row per flight that has not landed. `rows` are their rows in the context."""

    rows: Ints
    features: Floats
    # The origin of the take-off distribution, and the smallest offset from it that is still possible.
    expected_takeoff_s: Floats
    earliest_min: Floats


def build_timing_inputs(context: ForecastContext) -> TimingInputs:
    status = context.status
    rotations, columns = _build_columns(context)
    rows = np.flatnonzero(~status.landed & (status.trajectories.remaining_s > 0))
    expected_min = rotations.expected_takeoff[rows]
    return TimingInputs(
        rows,
        to_feature_matrix(columns, len(status), rows),
        status.as_of_s + expected_min * MINUTE_S,
        np.where(status.waiting[rows], -expected_min, UNBOUNDED_EARLIEST_MIN).astype(np.float32),
    )


@cache
def get_timing_feature_names() -> tuple[str, ...]:
    return tuple(_build_columns(create_empty_context())[1])


def compute_solar_angle(time_s: Floats, lon: Floats) -> Floats:
    """Return the local solar time of day in radians, zero at midnight."""
    days = time_s / DAY_S
    return (2 * np.pi * (days - np.floor(days) + lon / 360)).astype(np.float32)


def propagate_slots(context: ForecastContext) -> Rotations:
    """Propagate slots and queues along the rotations. A queue that is only an estimate delays only the later legs."""
    status = context.status
    slot_min = status.to_relative_min(compute_firm_slot_s(context))
    return propagate_rotations(status, slot_min, status.to_relative_min(context.queue_slot_s))


def _build_columns(context: ForecastContext) -> tuple[Rotations, Columns]:
    status = context.status
    ctot_min = status.to_relative_min(status.trajectories.ctot_s)
    firm_queue_min = compute_firm_queue_s(context)[: len(status)] / MINUTE_S
    rotations = propagate_slots(context)
    return rotations, {
        **_build_status_columns(status, rotations),
        "has_slot": ~np.isnan(ctot_min),
        "slot_delay": ctot_min - status.filed_takeoff,
        "queue_delay": firm_queue_min,
        **_build_plan_columns(context, rotations),
        **_build_rotation_columns(status, rotations),
        **build_departure_columns(status, rotations),
        **build_arrival_columns(status, rotations),
        **_build_track_columns(status),
        **build_storm_columns(context, rotations.expected_takeoff, rotations.landing),
        **build_usual_takeoff_columns(context),
    }


def _build_status_columns(status: FlightStatus, rotations: Rotations) -> Columns:
    on_ground = ~status.departed
    return {
        "airborne": status.airborne,
        "off_block": status.off_block,
        "waiting": status.waiting,
        "at_gate": status.at_gate,
        "filed_lead": status.filed_takeoff.clip(-720, 480),
        "off_block_lead": np.where(status.off_block, 0, status.eobt).clip(-120, 60),
        "expected_lead": rotations.expected_takeoff.clip(-720, 480),
        "expected_delay": rotations.expected_takeoff - status.filed_takeoff,
        "expected_over_own": rotations.expected_takeoff - rotations.independent_takeoff,
        "taxiing_for": -status.aobt * on_ground,
        "taxi_overrun": (-status.aobt - status.taxi) * on_ground,
        "gate_delay": status.aobt - status.eobt,
        "share_flown": np.minimum(-status.takeoff / status.flying, 2) * status.airborne,
        "landing_lead": status.landing.clip(-60, 60) * status.airborne,
        "landings_trusted": status.landing_coverage.is_reliable,
        "airport_off_block_share": status.off_block_coverage.airport_share,
        "airport_takeoff_share": status.takeoff_coverage.airport_share,
        "feed_off_block_share": status.off_block_coverage.feed_share,
        "feed_takeoff_share": status.takeoff_coverage.feed_share,
        "feed_landing_share": status.landing_coverage.feed_share,
    }


def _build_plan_columns(context: ForecastContext, rotations: Rotations) -> Columns:
    status = context.status
    adep_lat, adep_lon, ades_lat, ades_lon = context.airport_coordinates
    departure_angle = compute_solar_angle(status.as_of_s + rotations.independent_takeoff * MINUTE_S, adep_lon)
    arrival_angle = compute_solar_angle(status.as_of_s + rotations.landing * MINUTE_S, ades_lon)
    direction = np.arctan2(ades_lat - adep_lat, compute_longitude_difference_deg(adep_lon, ades_lon))
    return {
        "taxi": status.taxi,
        "taxi_given": ~get_null_mask(status.flights["taxi_min"]),
        "flying": status.flying,
        "flying_given": ~get_null_mask(status.flights["eet_min"]),
        "sibt_given": ~np.isnan(status.sibt),
        "planned_kt": (status.trajectories.planned_nm / status.flying * 60).clip(0, 700),
        "eastward": np.cos(direction.astype(np.float32)),
        "leaving_sin": np.sin(departure_angle),
        "leaving_cos": np.cos(departure_angle),
        "leaving_sin2": np.sin(2 * departure_angle),
        "leaving_cos2": np.cos(2 * departure_angle),
        "arriving_sin": np.sin(arrival_angle),
        "arriving_cos": np.cos(arrival_angle),
    }


def _build_rotation_columns(status: FlightStatus, rotations: Rotations) -> Columns:
    def take_previous_leg(values: Floats) -> Floats:
        return np.append(values, np.nan)[rotations.previous]

    inbound_landing = take_previous_leg(rotations.landing)
    overdue_min = np.where(status.departed, 0, -rotations.independent_takeoff).clip(0, 240)
    return {
        "registered": status.aircraft >= 0,
        "has_previous": rotations.previous >= 0,
        "inbound_known": ~np.isnan(rotations.inbound_takeoff),
        "overtaken": rotations.is_skipped,
        "previous_stage": take_previous_leg(1.0 * status.off_block + status.departed + status.landed),
        "previous_landed": take_previous_leg(1.0 * status.landed),
        "previous_landing_lead": inbound_landing.clip(-180, 360),
        "previous_delay": take_previous_leg(rotations.expected_takeoff - status.filed_takeoff),
        "previous_overdue": take_previous_leg(overdue_min),
        "planned_turn": (status.eobt - take_previous_leg(status.filed_takeoff + status.flying)).clip(-60, 180),
        "scheduled_turn": (status.eobt - take_previous_leg(status.sibt)).clip(-60, 180),
        "turn_left": (status.eobt - inbound_landing).clip(-120, 120),
        "expected_turn": (rotations.expected_takeoff - status.taxi - inbound_landing).clip(-60, 120),
        "expected_over_inbound": (rotations.expected_takeoff - rotations.inbound_takeoff).clip(-60, 90),
    }


def _build_track_columns(status: FlightStatus) -> Columns:
    trajectories = status.trajectories
    zeros: Floats = np.zeros(len(status))
    current_fl = speed_ratio = climb_fl_per_min = remaining_nm = zeros
    if trajectories.is_tracked.any():
        flown = trajectories.flown.paths
        remaining_nm = trajectories.remaining.paths.length_nm
        current_fl = flown.get_last(flown.fl)
        # Rates are measured over at least two minutes, so that position noise between close points has no effect.
        earlier = flown.filter_points(flown.time_coordinate <= -2 * MINUTE_S)
        elapsed_h = -earlier.get_last(earlier.time_coordinate) / HOUR_S
        endpoints = [path.get_last(values) for path in (earlier, flown) for values in (path.lat, path.lon)]
        planned_kt = np.maximum(remaining_nm / np.maximum(trajectories.remaining_s, 1) * HOUR_S, 50)
        speed_ratio = (compute_distance_nm(*endpoints) / elapsed_h / planned_kt).clip(0, 2)
        climb_fl_per_min = ((current_fl - earlier.get_last(earlier.fl)) / elapsed_h / 60).clip(-40, 40)
    return {
        "tracked": trajectories.is_tracked,
        "track_age": -status.to_relative_min(trajectories.anchor_s).clip(-120) * trajectories.is_tracked,
        "track_fl": current_fl,
        "track_speed_ratio": speed_ratio,
        "track_climb_fl_per_min": climb_fl_per_min,
        "track_rest_nm": remaining_nm * trajectories.is_tracked,
    }
