"""The age of a snapshot's inputs, and the default `as_of` for a file of flights."""

import numpy as np
import polars as pl

from sectorcast.domain.flights import ACTUAL_TIME_FIELDS
from sectorcast.domain.radar import select_known_frames
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.weather import outlook
from sectorcast.state.update_index import get_track_span_s
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.units import HOUR_S, MINUTE_S

# By input. Flight plans and regulations have no regular update interval, so they never count as stale.
STALE_AFTER_S = {"movements": 30 * MINUTE_S, "weather": 2 * HOUR_S, "radar": outlook.STALE_AFTER_S}
_CURRENT_TRAFFIC_WINDOW_S = 3 * HOUR_S


def get_input_times_s(snapshot: TrafficSnapshot) -> dict[str, Floats]:
    """Return, for each kind of input, when each of its items was last updated; NaN for an item without a time."""
    flights = snapshot.flights
    actual_times_s = [to_float_array(flights[name]) for name in ACTUAL_TIME_FIELDS]
    last_observed_s = np.fmax.reduce([get_track_span_s(flights)[1], *actual_times_s])
    weather = snapshot.weather
    weather_known_s = np.fmax(to_float_array(weather["known_at"]), to_float_array(weather["start"]))
    observations = weather.filter(weather_known_s < snapshot.as_of_s, ~pl.col("forecast"))
    regulation_times = [regulation.known_at for regulation in snapshot.active_regulations]
    return {
        "flights": to_float_array(flights["known_at"]),
        "movements": last_observed_s[~np.isnan(last_observed_s)],
        "regulations": np.array([time.timestamp() if time else np.nan for time in regulation_times]),
        "weather": to_float_array(observations.group_by("airport").agg(pl.col("start").max())["start"]),
        "radar": np.array([frame.known_s for frame in select_known_frames(snapshot.radar, snapshot.as_of_s)]),
    }


def choose_default_as_of_s(reference_s: Floats, now_s: float) -> float:
    """Return `now_s` if a flight's reference time is within three hours of it, else the start of the busiest hour."""
    if (abs(reference_s - now_s) < _CURRENT_TRAFFIC_WINDOW_S).any():
        return now_s
    hours, flight_counts = np.unique(reference_s // HOUR_S, return_counts=True)
    return float(hours[flight_counts.argmax()] * HOUR_S)
