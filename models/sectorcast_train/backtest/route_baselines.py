"""The baselines of the route choice backtest: the paper's null model, "same as last time" and recent analogs."""

import numpy as np
import polars as pl

from sectorcast.engine.routes.catalogue import Catalogue
from sectorcast.engine.routes.variants import get_route_variants
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.units import DAY_S

BASELINE_LABELS = {"null": "null model", "same_as_last_time": "same as last time", "analog": "recent analogs"}
OTHER_ROUTE_ID = "other"
TIME_CLASS_HOURS = 6
# The weight of the city pair's shares in "same as last time". Without it, the log loss would be infinite.
LAST_TIME_SMOOTHING = 0.2
ANALOG_HALF_LIFE_DAYS = 4.0


def build_time_class() -> pl.Expr:
    return (pl.col("departure").dt.hour() // TIME_CLASS_HOURS).alias("time_class")


def add_baseline_probabilities(outcomes: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """Add one column for each key of `BASELINE_LABELS`. `outcomes` has one row per flight and `route_id`."""
    paths = catalogue.unique_paths.select("way", "pair", pl.col("route_id").fill_null(OTHER_ROUTE_ID))
    history = catalogue.choices.join(paths, on="way", maintain_order="left")
    history = history.with_columns(build_time_class(), recency=_compute_recency_weights(history["departure"]))
    for keys, totals in (
        ([], {"pair_count": pl.len(), "recent_count": pl.col("recency").sum()}),
        (["airline", "time_class"], {"segment_count": pl.len()}),
    ):
        group = ["pair", "route_id", *keys]
        counts = history.group_by(group).agg(**totals)
        outcomes = outcomes.join(counts, on=group, how="left", nulls_equal=True, maintain_order="left")
    for name, keys in (("last_by_callsign", ["callsign"]), ("last_by_airline", ["airline"]), ("last_by_pair", [])):
        last_routes = history.group_by("pair", *keys).agg(pl.col("route_id").last().alias(name))
        outcomes = outcomes.join(last_routes, on=["pair", *keys], how="left", maintain_order="left")
    pair_count = pl.col("pair_count").fill_null(0) + 0.1
    pair_share = pair_count / pair_count.sum().over("id")
    is_last_route = pl.coalesce("last_by_callsign", "last_by_airline", "last_by_pair") == pl.col("route_id")

    def shrink_counts(name: str) -> pl.Expr:
        """The pair's shares are a prior with the weight of one flight, so that a flight always has a forecast."""
        count = pl.col(name).fill_null(0)
        return (count + pair_share) / (count.sum().over("id") + 1)

    return outcomes.with_columns(
        null=shrink_counts("segment_count"),
        same_as_last_time=(1 - LAST_TIME_SMOOTHING) * is_last_route + LAST_TIME_SMOOTHING * pair_share,
        analog=shrink_counts("recent_count"),
    )


def compute_analog_variant_weights(catalogue: Catalogue, route_ids: pl.Series) -> Floats:
    """Return the summed recency weights of the tracks that each route stands for; NaN on a pair without tracks."""
    variants = get_route_variants(catalogue)
    recency = _compute_recency_weights(variants.analogs["departure"])
    weights = np.bincount(variants.analog_route, recency, len(variants.routes)).astype(float)
    return to_float_array(route_ids.replace_strict(variants.routes["id"], np.where(weights > 0, weights, np.nan)))


def _compute_recency_weights(departure: pl.Series) -> Floats:
    day = to_float_array(departure) / DAY_S
    return np.exp2((day - day.max(initial=0)) / ANALOG_HALF_LIFE_DAYS)
