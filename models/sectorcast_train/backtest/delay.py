"""The scores of a delay forecast."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from sectorcast.forecast.delay.bounds import DelaySummary
from sectorcast.forecast.delay.distribution import LATE_MIN, DelayDistribution
from sectorcast.utils.arrays import Floats, Ints
from sectorcast_train.backtest.intervals import apply_scorer
from sectorcast_train.backtest.sums import Sums, sum_terms

LONG_DELAY_MIN = 60


@dataclass(frozen=True)
class DelayScores:
    """The MAE is of the median where a method has one. AUC and Brier skill are for a delay of 15 minutes or more."""

    mae: float
    rmse: float
    r2: float
    auc: float
    brier_skill: float
    rmse_up_to_60: float
    rmse_over_60: float


class DelayPrediction(NamedTuple):
    """One element per flight. `risk`, from 0 to 1, ranks the flights by their probability of being late."""

    mean_min: Floats
    median_min: Floats
    p_late: Floats
    risk: Floats


def to_delay_prediction(
    forecast: DelayDistribution | DelaySummary | Floats, p_late: Floats | None = None
) -> DelayPrediction:
    """`forecast` is a distribution, or point forecasts in minutes with an optional probability `p_late`."""
    if isinstance(forecast, DelayDistribution | DelaySummary):
        return DelayPrediction(forecast.mean_min, forecast.compute_quantile_min(0.5), forecast.p_late, forecast.p_late)
    delay_min = np.maximum(forecast, 0).astype(float)
    if p_late is None:
        is_late = delay_min >= LATE_MIN
        return DelayPrediction(delay_min, delay_min, is_late.astype(float), delay_min / (delay_min + LATE_MIN))
    return DelayPrediction(delay_min, delay_min, p_late, p_late)


def score_delays(actual_min: Floats, forecast: DelayDistribution | Floats, p_late: Floats | None = None) -> DelayScores:
    prediction = to_delay_prediction(forecast, p_late)
    distinct_risks, rank = np.unique(prediction.risk, return_inverse=True)
    sums = sum_terms(compute_delay_terms(actual_min, prediction))
    sums |= count_by_risk_rank(actual_min, rank, len(distinct_risks))
    scores = apply_scorer(sums, compute_delay_scores)
    return DelayScores(*(float(scores[field.name]) for field in fields(DelayScores)))


def compute_delay_terms(actual_min: Floats, prediction: DelayPrediction) -> Sums:
    """Return the per-flight terms whose sums `compute_delay_scores` takes."""
    actual_min = actual_min.astype(float)
    error_min = prediction.mean_min - actual_min
    is_late = actual_min >= LATE_MIN
    is_long = actual_min > LONG_DELAY_MIN
    return {
        "cases": np.ones(len(error_min)),
        "residual": error_min,
        "absolute": np.abs(prediction.median_min - actual_min),
        "squared": error_min**2,
        "actual": actual_min,
        "actual_squared": actual_min**2,
        "late": is_late,
        "brier": (prediction.p_late - is_late) ** 2,
        "long": is_long,
        "squared_if_long": np.where(is_long, error_min**2, 0),
        "squared_if_short": np.where(is_long, 0, error_min**2),
    }


def count_by_risk_rank(actual_min: Floats, rank: Ints, rank_count: int) -> Sums:
    """Count the late and the punctual flights at each rank of risk, for the AUC."""
    is_late = actual_min >= LATE_MIN
    return {
        "late_by_rank": np.bincount(rank, is_late, rank_count),
        "punctual_by_rank": np.bincount(rank, ~is_late, rank_count),
    }


def compute_delay_scores(sums: Sums) -> dict[str, Floats]:
    """The AUC is included only if `sums` has the counts of `count_by_risk_rank`."""
    cases = sums["cases"]
    late = sums["late"]
    scores = {
        "mae": sums["absolute"] / cases,
        "rmse": np.sqrt(sums["squared"] / cases),
        "bias": sums["residual"] / cases,
        "r2": 1 - sums["squared"] / (sums["actual_squared"] - sums["actual"] ** 2 / cases),
        "brier_skill": 1 - sums["brier"] / (late - late**2 / cases),
        "rmse_up_to_60": np.sqrt(sums["squared_if_short"] / (cases - sums["long"])),
        "rmse_over_60": np.sqrt(sums["squared_if_long"] / sums["long"]),
    }
    if (punctual := sums.get("punctual_by_rank")) is not None:
        # A tie counts as half.
        punctual_below = punctual.cumsum(axis=-1) - punctual / 2
        scores["auc"] = (sums["late_by_rank"] * punctual_below).sum(axis=-1) / (late * (cases - late))
    return scores
