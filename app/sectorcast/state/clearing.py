"""The part of the merge that removes values: `clear`, and the deletion of a flight. Only `state.merge` applies it."""

import numpy as np
import polars as pl

from sectorcast.utils.arrays import Bools

# An update that clears this field deletes its flight. Callers cannot send one.
DELETION_FIELD = "id"


def flag_clearing(updates: pl.DataFrame, *names: str) -> Bools:
    """Mark the updates that clear any of the fields `names`."""
    if not updates["clear"].count():
        return np.zeros(len(updates), bool)
    return updates["clear"].list.eval(pl.element().is_in(names)).list.any().fill_null(False).to_numpy()


def unset_cleared_fields(sorted_updates: pl.DataFrame) -> pl.DataFrame:
    """Unset each field in the rows before its flight's last row that clears it."""
    names = sorted_updates["clear"].explode(empty_as_null=False).drop_nulls().unique()
    return sorted_updates.with_columns(
        pl.when(~_is_before_last(pl.col("clear").list.contains(name))).then(name) for name in names
    )


def flag_deleted_updates(sorted_updates: pl.DataFrame) -> Bools:
    """Mark each flight's deletions, and its rows before the last of them."""
    is_deletion = pl.col("clear").list.contains(DELETION_FIELD)
    return sorted_updates.select(is_deletion.fill_null(False) | _is_before_last(is_deletion)).to_series().to_numpy()


def _is_before_last(is_marked: pl.Expr) -> pl.Expr:
    marked_count = is_marked.fill_null(False).cum_sum()
    return (marked_count < marked_count.max()).over("id")
