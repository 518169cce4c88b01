"""Estimation of the mean excess delay by airport, airline and hour, from sums that are computed block by block."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sectorcast.forecast.delay.delay_priors import PRIOR_KEYS, REGION_PRIOR, build_prior_keys
from sectorcast.forecast.delay.features import get_issued_delay_min
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.units import DAY_S, HOUR_S
from sectorcast_train.data.sources import Source

# Shrinkage strength: the mean of a key with this many flights is shrunk halfway to the overall mean.
PRIOR_FLIGHTS = 150
MIN_EXCESS_DELAY_MIN = 0.15
MAX_DELAY_MIN = 150
# Training rows use out-of-fold priors. Priors that included a row's own label would make the models overfit them.
FOLD_COUNT = 6
HELD_OUT_FOLD = -1


def assign_folds(times_s: Floats, day_start_hour: int) -> Ints:
    """Assign consecutive days to folds in rotation. Each day starts at `day_start_hour` UTC."""
    return ((times_s - day_start_hour * HOUR_S) // DAY_S).astype(int) % FOLD_COUNT


def aggregate_delays(source: Source, days_s: Sequence[float], day_start_hour: int, held_out_s: float) -> pl.DataFrame:
    """Sum delay `minutes` and count `flights` by prior `name`, `key` and `fold`.

    Covers the flights filed to take off on the consecutive days that start at `days_s`. Flights that land at or
    after `held_out_s` are in `HELD_OUT_FOLD`.
    """
    trajectories = source.trajectories
    takeoff_s = np.nan_to_num(trajectories.filed_takeoff_s)
    delay_min = get_issued_delay_min(source.departed_flights, trajectories)
    training_fold = assign_folds(trajectories.takeoff_s, day_start_hour)
    fold = np.where(trajectories.landing_s < held_out_s, training_fold, HELD_OUT_FOLD)
    return (
        build_prior_keys(source.departed_flights, takeoff_s, takeoff_s + trajectories.planned_flight_time_s)
        .with_columns(all=pl.lit(""), minutes=delay_min.clip(0, MAX_DELAY_MIN), fold=fold)
        .filter((takeoff_s >= days_s[0]) & (takeoff_s < days_s[-1] + DAY_S) & ~np.isnan(delay_min))
        .unpivot(index=["minutes", "fold"], variable_name="name", value_name="key")
        .drop_nulls("key")
        .group_by("name", "key", "fold", maintain_order=True)
        .agg(pl.col("minutes").sum(), flights=pl.len())
    )


def estimate_delay_priors(aggregates: pl.DataFrame, excluded_folds: Sequence[int] = ()) -> dict[str, dict[str, float]]:
    """Return each key's shrunk excess over the overall mean delay, in minutes, from `aggregate_delays` tables.

    The values of `REGION_PRIOR` include the overall mean.
    """
    groups = aggregates.filter(~pl.col("fold").is_in(excluded_folds)).group_by("name", "key")
    sums = groups.agg(pl.col("minutes", "flights").sum())
    mean_min = (pl.col("minutes") / pl.col("flights")).filter(name="all").first()
    excess_min = (pl.col("minutes") - mean_min * pl.col("flights")) / (pl.col("flights") + PRIOR_FLIGHTS)
    value_min = pl.when(name=REGION_PRIOR).then(excess_min + mean_min).otherwise(excess_min).round(2)
    priors = sums.select("name", "key", value=value_min).filter(pl.col("value").abs() >= MIN_EXCESS_DELAY_MIN)
    priors = priors.sort("key")
    return {name: dict(priors.filter(name=name).drop("name").iter_rows()) for name in PRIOR_KEYS}
