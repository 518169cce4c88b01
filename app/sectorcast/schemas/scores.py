"""`GET /forecasts/scores`."""

from datetime import datetime

import msgspec


class LeadScore(msgspec.Struct):
    """Errors over all sectors, in the bins that start `lead_min` after the bin containing `as_of`."""

    lead_min: int
    slots: int
    mae: float
    rmse: float
    bias: float
    planned_mae: float
    planned_rmse: float
    # The fraction of outcomes between p10 and p90.
    coverage: float


class AlertScore(msgspec.Struct):
    """Alert outcomes over the bins of sectors that have a limit."""

    slots: int
    hits: int
    missed: int
    false_alerts: int
    brier: float | None


class ScoresReply(msgspec.Struct):
    as_of: datetime
    airspace: str
    # The number of forecasts kept in the period, and of those with at least one known outcome.
    kept: int
    scored: int
    entries: list[LeadScore]
    occupancy: list[LeadScore]
    peak: list[LeadScore]
    alerts: AlertScore
    warnings: list[str]
