"""Samples each leg's cancellation and delays in advance, with the times at which its airline learns of them."""

from typing import NamedTuple

import numpy as np

from sectorcast.simulation.airport_weather import AirportWeather
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.timetable import Legs
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S

BASE_CANCELLATION_PROBABILITY = 0.01
# Multiplied by the fraction of airport capacity lost to weather, and added to the base probability.
WEATHER_CANCELLATION_PROBABILITY = 0.15
BASE_DISRUPTION_PROBABILITY = 0.17


class Disruptions(NamedTuple):
    """One row per leg."""

    # When the flight plan is filed.
    filed_s: Floats
    # When the cancellation is announced, or infinity if the leg is flown.
    cancelled_s: Floats
    # The row of the same aircraft's previous flown leg, or -1.
    previous_leg: Ints
    primary_delay_s: Floats
    # When the airline learns of the primary delay, and its estimate of that delay.
    delay_known_s: Floats
    estimated_delay_s: Floats
    turnaround_s: Floats
    # Whether the airline files the delays that it expects.
    files_delays: Bools
    # The actual off-block time minus the one that would meet the CTOT exactly.
    pushback_offset_s: Floats


def sample_disruptions(scenario: Scenario, legs: Legs, weather: AirportWeather) -> Disruptions:
    rng = scenario.create_event_rng("disruptions")
    leg_count = len(legs.sobt_s)
    capacity_factor = weather.capacity_factor
    capacity_loss = 1 - np.minimum(
        capacity_factor[legs.adep, scenario.find_step_indices(legs.sobt_s)],
        capacity_factor[legs.ades, scenario.find_step_indices(legs.sibt_s)],
    )
    # Both legs of a round trip are cancelled together, so that the aircraft stays at the origin of its next leg.
    _, outbound, trip = np.unique(legs.trip, return_index=True, return_inverse=True)
    cancel_probability = BASE_CANCELLATION_PROBABILITY + WEATHER_CANCELLATION_PROBABILITY * capacity_loss[outbound]
    is_cancelled = rng.random(len(outbound)) < cancel_probability
    announced_s = legs.sobt_s[outbound] - np.round(rng.uniform(0.3, 8, len(outbound)) * HOUR_S)
    cancelled_s = np.where(is_cancelled, announced_s, np.inf)[trip]

    flown = np.flatnonzero(np.isinf(cancelled_s))
    flown = flown[np.argsort(legs.aircraft[flown], kind="stable")]
    previous_leg = np.full(leg_count, -1)
    previous_leg[flown[1:]] = np.where(np.diff(legs.aircraft[flown]) == 0, flown[:-1], -1)

    # A daily random factor per airport and per airline correlates the delays of their flights.
    day = (legs.sobt_s // DAY_S - legs.sobt_s[0] // DAY_S).astype(np.int64)
    airport_factor, airline_factor = (
        rng.lognormal(-0.1, 0.4, (group.max() + 1, day.max() + 1))[group, day] for group in (legs.adep, legs.airline)
    )
    disruption_probability = BASE_DISRUPTION_PROBABILITY * (airport_factor * airline_factor) + 0.4 * capacity_loss
    is_disrupted = rng.random(leg_count) < disruption_probability
    disruption_s = np.where(is_disrupted, rng.lognormal(np.log(16), 0.95, leg_count).clip(0, 300) * MINUTE_S, 0.0)
    return Disruptions(
        filed_s=legs.sobt_s - np.round((3 + rng.gamma(2, 1.5, leg_count)) * HOUR_S),
        cancelled_s=cancelled_s,
        previous_leg=previous_leg,
        primary_delay_s=disruption_s + (rng.gamma(3, 2.2, leg_count) - 7) * MINUTE_S,
        delay_known_s=legs.sobt_s - rng.exponential(40 * MINUTE_S, leg_count),
        estimated_delay_s=disruption_s * rng.uniform(0.5, 1.1, leg_count),
        turnaround_s=legs.turnaround_s * rng.lognormal(0, 0.15, leg_count),
        files_delays=rng.random(leg_count) < 0.8,
        pushback_offset_s=rng.normal(-1, 2, leg_count) * MINUTE_S,
    )
