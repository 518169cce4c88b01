"""Scoring the archived flow forecasts against the observed traffic."""

from dataclasses import dataclass

from sectorcast.forecast.flow.verification import REPORTING_LAG_S, Scores, compute_outcome, score_forecasts
from sectorcast.services.inputs.decoding import format_time
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.storage.forecast_archive import ForecastArchive
from sectorcast.storage.traffic.repository import TrafficRepository
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, DAY_S, HOUR_S, floor_to_bin_s

MAX_DAYS = 7
MAX_FORECASTS = 2_000


@dataclass(frozen=True)
class ScoresQuery:
    airspace: str
    as_of_s: float
    model: str | None = None
    # The range of issue times to score. The end defaults to `as_of_s`.
    start_s: float | None = None
    end_s: float | None = None


@dataclass(frozen=True)
class ScoresResult:
    kept_count: int
    scores: Scores
    warnings: list[str]


def get_scores(
    query: ScoresQuery, reference: ReferenceData, archive: ForecastArchive, traffic: TrafficRepository
) -> ScoresResult:
    airspace = reference.get_airspace(query.airspace)
    start_s = query.start_s or 0.0
    end_s = query.as_of_s if query.end_s is None else query.end_s
    if query.start_s is not None and end_s <= start_s:
        message = f"{format_time(start_s)} must be earlier than end ({format_time(end_s)}), which defaults to now"
        raise InputError(message, "start")
    newest_first = archive.list_forecasts(query.airspace, query.model, end_s, MAX_FORECASTS + 1)
    in_period = [entry for entry in newest_first if entry.as_of_s >= start_s]
    kept = [entry for entry in in_period[:MAX_FORECASTS] if entry.as_of_s > in_period[0].as_of_s - MAX_DAYS * DAY_S]
    usable = [entry for entry in kept if entry.airspace_version == airspace.version]

    # The newest forecasts extend furthest, so they determine the end of the outcome.
    newest = archive.iter_forecasts(query.airspace, usable[:100])
    ends_s = (forecast.start_s + forecast.alerted.shape[1] * BIN_DURATION_S + HOUR_S for forecast in newest)
    outcome_end_s = floor_to_bin_s(min(max(ends_s, default=0), query.as_of_s - REPORTING_LAG_S))
    outcome_start_s = min(usable[-1].as_of_s, outcome_end_s) if usable else outcome_end_s
    view = traffic.open_view(query.as_of_s, FlightTimeFilter.from_period(outcome_start_s, outcome_end_s))
    outcome = compute_outcome(view.get_snapshot().flights, airspace, outcome_end_s, reference.plans.get(query.airspace))
    scores = score_forecasts(archive.iter_forecasts(query.airspace, usable), outcome)

    warnings = []
    if len(kept) < len(in_period):
        warnings.append(
            f"only the last {MAX_DAYS} days and {MAX_FORECASTS} forecasts are scored; `end` gives earlier ones"
        )
    if outdated_count := len(kept) - len(usable):
        warnings.append(f"{outdated_count} forecasts were for another version of the airspace")
    if unscored_count := len(usable) - scores.forecasts:
        warnings.append(f"{unscored_count} forecasts have no outcome yet, or the feed was silent")
    return ScoresResult(len(kept), scores, warnings)
