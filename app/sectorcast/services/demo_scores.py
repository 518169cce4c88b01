"""Scores for the demo, which archives no forecasts: its last hours are replayed instead."""

from sectorcast.forecast.flow.verification import (
    REPORTING_LAG_S,
    IssuedForecast,
    compute_outcome,
    score_forecasts,
    to_issued_forecast,
)
from sectorcast.inference.bundle import Bundle
from sectorcast.services.flow import FlowQuery, get_flow_forecast
from sectorcast.services.inputs.demo_source import DemoTrafficSource, get_demo_day
from sectorcast.services.scores import ScoresResult
from sectorcast.utils.cache import Cache
from sectorcast.utils.units import DAY_S, HOUR_S, floor_to_bin_s

REPLAY_AGES_H = (3, 4, 5, 6)
HORIZON_MIN = 120


def get_demo_scores(airspace_name: str, as_of_s: float, bundle: Bundle, cache: Cache) -> ScoresResult:
    day = as_of_s // DAY_S
    world, reference = get_demo_day(day)
    airspace = reference.get_airspace(airspace_name)

    def replay_forecast(age_h: int) -> IssuedForecast:
        source = DemoTrafficSource(floor_to_bin_s(as_of_s) - age_h * HOUR_S, day)
        result = get_flow_forecast(FlowQuery(airspace_name, HORIZON_MIN), source, bundle, cache)
        return to_issued_forecast(result.forecast, result.tracked_hotspots)

    flights = world.recording.flights_at(as_of_s, latest_s=as_of_s)
    outcome = compute_outcome(
        flights, airspace, floor_to_bin_s(as_of_s - REPORTING_LAG_S), reference.plans[airspace_name]
    )
    scores = score_forecasts(map(replay_forecast, REPLAY_AGES_H), outcome)
    warning = f"the demo keeps no forecasts: {len(REPLAY_AGES_H)} were replayed and scored on its simulated traffic"
    return ScoresResult(0, scores, [warning])
