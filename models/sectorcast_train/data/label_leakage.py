"""Prevents a flight's final outcome from appearing in snapshots of earlier times."""

import polars as pl

_OUTCOME_FIELDS = ("ctot", "atfm_delay_min", "cancelled")


def remove_label_leakage(updates: pl.DataFrame) -> pl.DataFrame:
    """Move each CTOT, ATFM delay or cancellation without `known_at` to an update known at the flight's departure.

    Otherwise a table of completed flights would give a model the delay that it has to predict as an input.
    """
    is_undated = pl.col("known_at").is_null()
    has_outcome = pl.any_horizontal(pl.col(_OUTCOME_FIELDS).is_not_null())
    if not updates.select((is_undated & has_outcome).any()).item():
        return updates
    departure = pl.coalesce(pl.col(name).max().over("id") for name in ("atot", "aobt", "ctot", "eobt"))
    outcomes = (
        updates.select("id", *_OUTCOME_FIELDS, known_at=departure, is_undated=is_undated)
        .filter("is_undated", has_outcome)
        .drop("is_undated")
    )
    remainder = updates.with_columns(pl.when(~is_undated).then(name).alias(name) for name in _OUTCOME_FIELDS)
    return pl.concat([remainder, outcomes], how="diagonal")
