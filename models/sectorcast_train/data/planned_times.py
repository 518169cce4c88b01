"""Imputation of planned taxi and flight times for records that contain only actual times."""

import polars as pl

from sectorcast.utils.units import DAY_S

IMPUTATION_DAYS = 7


def impute_planned_times(updates: pl.DataFrame, first_week: pl.DataFrame) -> pl.DataFrame:
    """Fill `taxi_min` and `eet_min` with median actual durations, unless `first_week` contains either field.

    `first_week` holds the archive's first `IMPUTATION_DAYS` of updates. A flight within that week gets the medians of
    the preceding days only, so that no later information leaks into its plan.
    """
    if first_week["taxi_min"].is_not_null().any() or first_week["eet_min"].is_not_null().any():
        return updates
    elapsed = pl.col("eobt") - pl.lit(first_week["eobt"].min(), first_week.schema["eobt"])
    day = (elapsed.dt.total_seconds() // DAY_S).clip(upper_bound=IMPUTATION_DAYS)
    imputed = updates.with_columns(day=day)
    for name, start, end, keys in (
        ("taxi_min", "aobt", "atot", ["adep"]),
        ("eet_min", "atot", "aldt", ["adep", "ades"]),
    ):
        durations = first_week.select(*keys, day=day, minutes=(pl.col(end) - pl.col(start)).dt.total_seconds() / 60)
        medians = pl.concat(
            durations.filter(pl.col("day") < day_index, pl.col("minutes") > 0)
            .group_by(keys)
            .agg(median_min=pl.col("minutes").median())
            .with_columns(day=pl.lit(day_index, pl.Int64))
            for day_index in range(1, IMPUTATION_DAYS + 1)
        )
        imputed = imputed.join(medians, on=[*keys, "day"], how="left", maintain_order="left")
        imputed = imputed.with_columns(pl.col(name).fill_null(pl.col("median_min"))).drop("median_min")
    return imputed.select(updates.columns)
