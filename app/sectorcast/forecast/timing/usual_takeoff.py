"""Timing features from the analogs: how long after its filed time a flight usually takes off."""

import numpy as np
import polars as pl

from sectorcast.engine.analogs.index import compute_pair_codes, hash_codes
from sectorcast.forecast.common.aggregation import Columns
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.units import MINUTE_S

_NAMES = [f"usual_{group}_{value}" for group in ("callsign", "pair") for value in ("delay", "spread", "count")]
# A longer delay is a disruption, which says little about other days.
MAX_DELAY_MIN = 60


def build_usual_takeoff_columns(context: ForecastContext) -> Columns:
    """The delays are in minutes, and every column is zero for a flight without earlier flights."""
    if not context.analogs or context.status.departed.all():
        return dict.fromkeys(_NAMES, np.zeros(len(context.flights)))
    earlier = context.analogs.flights
    identity = context.analogs.identity
    delay_min = ((earlier.start_s - earlier.filed_takeoff_s) / MINUTE_S).clip(-MAX_DELAY_MIN, MAX_DELAY_MIN)
    is_known = context.analogs.is_usable & ~np.isnan(delay_min) & (identity.pair > 0)
    earlier_pair = identity.pair[is_known].astype(np.int64)
    pair = np.where(
        context.status.departed, 0, compute_pair_codes(context.trajectories.adep, context.trajectories.ades)
    )
    callsign = hash_codes(context.flights["callsign"])
    callsign_key = np.where(callsign > 0, pair.astype(np.int64) << 32 | callsign, 0)
    by_callsign = _summarize_delays(callsign_key, earlier_pair << 32 | identity.callsign[is_known], delay_min[is_known])
    by_pair = _summarize_delays(pair.astype(np.int64), earlier_pair, delay_min[is_known])
    return dict(zip(_NAMES, (*by_callsign, *by_pair), strict=True))


def _summarize_delays(keys: Ints, earlier_keys: Ints, delay_min: Floats) -> Floats:
    """Return [3, len(keys)]: the median, standard deviation and number of the delays with each key."""
    delay = pl.col("delay")
    summary = (
        pl.DataFrame({"key": earlier_keys, "delay": delay_min})
        .filter(pl.col("key").is_in(pl.Series(keys).implode()))
        .group_by("key")
        .agg(delay.median(), spread=delay.std(), count=pl.len().clip(upper_bound=20))
    )
    joined = pl.DataFrame({"key": keys}).join(summary, on="key", how="left", maintain_order="left")
    return joined.drop("key").cast(pl.Float64).fill_null(0).to_numpy().T
