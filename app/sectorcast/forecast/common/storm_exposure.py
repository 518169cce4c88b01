"""Features of each flight's expected exposure to storms."""

import numpy as np

from sectorcast.engine.weather.outlook import StormOutlook, compute_airport_exposure, compute_route_exposure
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import MINUTE_S

STORM_FEATURES = ("storm_nm", "storm_at_departure", "storm_at_departure_now", "storm_at_arrival")
# Smaller values count as zero, so that a flight far from storms gets the same forecast with and without radar.
_MIN_EXPOSURE = np.array([2.0, 0.02, 0.02, 0.02])[:, None]


def build_storm_columns(context: ForecastContext, takeoff_min: Floats, landing_min: Floats) -> dict[str, Floats]:
    """`takeoff_min` and `landing_min` are each flight's expected times, in minutes from now."""
    if context.storms is None:
        exposure: Floats = np.zeros((len(STORM_FEATURES), len(context.flights)))
    else:
        exposure = _compute_exposure(context, context.storms, takeoff_min, landing_min)
    return dict(zip(STORM_FEATURES, exposure * (exposure >= _MIN_EXPOSURE), strict=True))


def _compute_exposure(
    context: ForecastContext, storms: StormOutlook, takeoff_min: Floats, landing_min: Floats
) -> Floats:
    trajectories, status = context.trajectories, context.status
    exposure = np.zeros((len(STORM_FEATURES), len(status)))
    en_route_nm, at_departure, at_departure_now, at_arrival = exposure
    takeoff_s = context.as_of_s + takeoff_min * MINUTE_S
    landing_s = context.as_of_s + landing_min * MINUTE_S
    start_s = np.where(status.departed, trajectories.anchor_s, takeoff_s)
    start_s[~(landing_min > 0)] = np.nan
    paths = trajectories.remaining.paths
    en_route_nm[:] = compute_route_exposure(storms, paths, start_s, trajectories.remaining_s).storm_nm

    adep_lat, adep_lon, ades_lat, ades_lon = context.airport_coordinates
    not_departed = np.flatnonzero(~status.departed)
    not_landed = np.flatnonzero(landing_min > 0)
    at_departure[not_departed] = compute_airport_exposure(
        storms, adep_lat[not_departed], adep_lon[not_departed], takeoff_s[not_departed]
    ).storm_fraction
    at_arrival[not_landed] = compute_airport_exposure(
        storms, ades_lat[not_landed], ades_lon[not_landed], landing_s[not_landed]
    ).storm_fraction

    # The current exposure is the same for all of an airport's flights, so it is computed per airport.
    locations = np.full((2, status.airport_count), np.nan)
    locations[:, status.adep] = adep_lat, adep_lon
    by_airport = compute_airport_exposure(storms, locations[0], locations[1], context.as_of_s).storm_fraction
    at_departure_now[not_departed] = by_airport[status.adep[not_departed]]
    return exposure
