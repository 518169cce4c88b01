"""Confidence intervals from a bootstrap over whole days, because weather and disruptions correlate a day's errors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sectorcast.utils.arrays import Floats
from sectorcast_train.backtest.sums import Sums, SumsByMethod

CONFIDENCE = 0.95
RESAMPLE_COUNT = 1000
# With fewer days, the estimate of the variance between days is too unreliable for a verdict.
MIN_VERDICT_DAYS = 5
_MAX_BATCH_ELEMENTS = 1_000_000

# Maps sums, which may have leading axes, to scores by metric.
Scorer = Callable[[Sums], dict[str, Floats]]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def bootstrap_scores(days: Sequence[SumsByMethod], method: str, scorer: Scorer) -> dict[str, Floats]:
    """Return, for each metric, the score on `days` followed by its score on each resample.

    The resamples are the same for every method, so the scores of two methods are paired.
    """
    day_count = len(days)
    draws = np.random.default_rng(0).multinomial(day_count, np.full(day_count, 1 / day_count), RESAMPLE_COUNT)
    daily_sums = {name: np.array([day[method][name] for day in days], float) for name in days[0][method]}
    batch_count = RESAMPLE_COUNT * sum(values[0].size for values in daily_sums.values()) // _MAX_BATCH_ELEMENTS + 1
    # Unlike a matrix product, einsum adds in the same order on any number of threads.
    batches = [
        apply_scorer({name: np.einsum("rd,d...->r...", weights, values) for name, values in daily_sums.items()}, scorer)
        for weights in np.array_split(np.vstack([np.ones(day_count), draws]), batch_count)
    ]
    return {metric: np.concatenate([batch[metric] for batch in batches]) for metric in batches[0]}


def apply_scorer(sums: Sums, scorer: Scorer) -> dict[str, Floats]:
    """An undefined score, such as the AUC without a late flight, is NaN."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return {metric: np.where(np.isfinite(values), values, np.nan) for metric, values in scorer(sums).items()}


def estimate_interval(scores: Floats, day_count: int) -> Estimate:
    """`scores` is one metric of `bootstrap_scores`.

    The interval is Student's t times the bootstrap standard error. Percentile intervals are too narrow for a week.
    """
    value = float(scores[0])
    resampled = scores[1:][~np.isnan(scores[1:])]
    if day_count < 2 or len(resampled) < 2:
        return Estimate(value, np.nan, np.nan)
    t_quantile = stdtrit(day_count - 1, (1 + CONFIDENCE) / 2)
    half_width = float(t_quantile * resampled.std() * np.sqrt(day_count / (day_count - 1)))
    return Estimate(value, value - half_width, value + half_width)
