"""Airport queues: taxi queues before take-off and airborne holding before landing."""

import numpy as np

from sectorcast.simulation.airport_weather import AirportWeather
from sectorcast.simulation.scenario import STEP_S, Scenario
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.units import HOUR_S, MINUTE_S

MAX_HOLDING_S = 40 * MINUTE_S
MAX_TAXI_QUEUE_S = 60 * MINUTE_S


class Runways:
    """The queue state of every airport. `adep` and `ades` arguments have one airport index per flight."""

    def __init__(
        self, scenario: Scenario, weather: AirportWeather, arrivals_per_hour: Floats, departures_per_hour: Floats
    ) -> None:
        self._scenario = scenario
        self._storm_fraction = weather.storm_fraction
        self._rng = scenario.create_event_rng("runways")
        self._arrivals_per_step = arrivals_per_hour[:, None] * weather.capacity_factor * STEP_S / HOUR_S
        self._departures_per_step = departures_per_hour[:, None] * weather.capacity_factor * STEP_S / HOUR_S
        self._inbound_counts = np.zeros(weather.storm_fraction.shape)
        self._queue_lengths = np.zeros(len(weather.storm_fraction))

    def sample_ramp_closures(self, adep: Ints, now_s: float) -> Bools:
        """Return whether lightning stops each flight's ground handling, which is likelier with more storm coverage."""
        storm_fraction = self._storm_fraction[:, self._scenario.find_step_indices(np.array(now_s))]
        return (self._rng.uniform(0.25, 0.9, len(storm_fraction)) < storm_fraction)[adep]

    def sample_taxi_times_s(self, adep: Ints, planned_taxi_s: Floats, has_slot: Bools, now_s: float) -> Floats:
        """Return the taxi times of the flights that push back in this step. Call once per step: it advances queues."""
        step = self._scenario.find_step_indices(np.array(now_s))
        capacity = self._departures_per_step[:, step]
        pushback_counts = np.bincount(adep, minlength=len(capacity))
        flights_ahead = self._queue_lengths[adep] + self._rng.random(len(adep)) * (pushback_counts[adep] - 1) / 3
        self._queue_lengths = (self._queue_lengths + pushback_counts - 1.15 * capacity).clip(0)
        storm_delay_s = self._storm_fraction[adep, step] * self._rng.exponential(900, len(adep))
        queue_s = flights_ahead / capacity[adep].clip(4) * STEP_S + storm_delay_s
        # Flights with a slot have priority.
        queue_s = np.minimum(queue_s, MAX_TAXI_QUEUE_S) * np.where(has_slot, 0.4, 1)
        return np.round(planned_taxi_s * self._rng.lognormal(-0.15, 0.17, len(adep)) + queue_s)

    def sample_holding_times_s(self, ades: Ints, arrival_s: Floats) -> Floats:
        """Add the flights that have just departed to the inbound demand, and return their holding times."""
        step = self._scenario.find_step_indices(arrival_s)
        np.add.at(self._inbound_counts, (ades, step), 1)
        other_inbound_count = self._inbound_counts[ades, step] + self._inbound_counts[ades, step - 1] - 1
        load = other_inbound_count / (2 * self._arrivals_per_step[ades, step])
        mean_holding_min = 1.2 + 7 * (load - 0.55).clip(0) + 16 * self._storm_fraction[ades, step]
        return np.minimum(mean_holding_min * self._rng.gamma(2.5, 0.4, len(ades)) * MINUTE_S, MAX_HOLDING_S)
