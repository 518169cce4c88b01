"""The route choice backtest: day-ahead forecasts. Each day is one worker task."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sectorcast.forecast.route_choice.features import ROUTE_FEATURES
from sectorcast.forecast.route_choice.predict import NETWORK
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError
from sectorcast_train.backtest.locations import build_pair_shapes
from sectorcast_train.backtest.models import Model, load_models
from sectorcast_train.backtest.results import Backtest, ForecastSpec, Metric
from sectorcast_train.backtest.route_baselines import BASELINE_LABELS
from sectorcast_train.backtest.routes_day import (
    FLOWN_EVENT,
    RouteDay,
    find_route_indices,
    score_route_day,
)
from sectorcast_train.backtest.summary import BacktestSetup, summarize_backtest
from sectorcast_train.backtest.sums import DaySums, PeriodSums, Sums, collect_days
from sectorcast_train.samples.routes import RouteSource
from sectorcast_train.workers import Workers

# The method key of the model under test.
MODEL = "model"


def _compute_route_scores(sums: Sums) -> dict[str, Floats]:
    cases = sums["cases"]
    scores = {"flights": cases, "log_loss": sums["log_loss"] / cases, "accuracy": sums["correct"] / cases}
    if "sector_brier" in sums:
        scores["sector_brier"] = sums["sector_brier"] / cases
    if "flown" in sums:
        scores["share_error"] = np.abs(sums["expected"] - sums["flown"]).sum(axis=-1) / 2 / cases
        expected = _centre_shares(sums["expected"] / sums["pair_total"])
        flown = _centre_shares(sums["flown"] / sums["pair_total"])
        scores["pearson"] = (expected * flown).sum(-1) / np.sqrt((expected**2).sum(-1) * (flown**2).sum(-1))
    return scores


def _centre_shares(shares: Floats) -> Floats:
    """A resample can lack a city pair. Its shares are then NaN, and become zero."""
    return np.nan_to_num(shares - np.nanmean(shares, axis=-1, keepdims=True))


ROUTES = ForecastSpec(
    name=NETWORK,
    title="Route choice",
    scores_key="scores",
    scorer=_compute_route_scores,
    metrics={
        "log_loss": Metric("Log loss"),
        "accuracy": Metric("Accuracy", 1, (0, 1)),
        "sector_brier": Metric("Sector Brier"),
        "share_error": Metric("Share error", 0, (0, 1)),
        "pearson": Metric("Pearson", 1, (-1, 1)),
    },
    primary_metric="log_loss",
    unit="nats",
    cases_label="flights",
    location_kind="city pair",
    horizon_label="Maximum hours from the issue time, midnight UTC, to departure",
    scores_description="Flights on city pairs with at least two known routes. Share error is the share of flights that "
    "would have to change route to make forecast and flown shares agree; Pearson is the correlation of those shares. "
    "With an airspace, sector Brier is the squared error of crossing each sector, summed over all or one layer.",
    bias_description="the probability of the most likely route minus the share of flights that flew it",
    importance_description="Each feature's share of the utility differences among a flight's routes: its pooled logit "
    "coefficient times its mean absolute deviation among those routes.",
)


def load_route_models(names_or_directories: Sequence[str]) -> list[Model]:
    reserved_names = MODEL, *BASELINE_LABELS, *BASELINE_LABELS.values()
    return load_models(names_or_directories, {NETWORK: ROUTE_FEATURES}, reserved_names)


def run_routes_backtest(
    source: RouteSource, days_s: Sequence[float], models: Sequence[Model], frozen: bool, workers: Workers
) -> Backtest:
    """`days_s` are UTC midnights. With `frozen`, no method observes flights from the first of those days on."""
    models_by_key = {MODEL: models[0]} | {model.name: model for model in models[1:]}
    shared_source = workers.broadcast(source)
    shared_models = workers.broadcast(models_by_key)
    tasks = ((shared_source, shared_models, day_s, days_s[0] if frozen else np.inf) for day_s in days_s)
    period = _collect_route_days(workers.map(_score_day, tasks, "Backtest", len(days_s)))

    spec = replace(ROUTES, horizon_label="Maximum days since the last observed flight") if frozen else ROUTES
    if not source.traffic.airspaces:
        spec = replace(spec, metrics={name: metric for name, metric in spec.metrics.items() if name != "sector_brier"})
    options = {"evidence": "from before the period" if frozen else "up to the day before"}
    paths = source.catalogue.unique_paths.select("pair", "adep", "ades").sort("pair", "adep", "ades")
    first_paths = paths.unique("pair", keep="first", maintain_order=True)
    airports_by_pair = {pair: (adep, ades) for pair, adep, ades in first_paths.iter_rows()}
    cases, expected, flown = period.pooled["reliability"][FLOWN_EVENT][MODEL].T
    importance = period.pooled["importance"]
    return summarize_backtest(
        BacktestSetup(spec, source.traffic, days_s, models_by_key, (), options, BASELINE_LABELS),
        period,
        build_pair_shapes({pair: airports_by_pair[pair] for pair in period.pooled["locations"]}),
        {"expected_calibration_error": float(np.abs(expected - flown).sum() / cases.sum())},
        {name: value / (sum(importance.values()) or 1) for name, value in importance.items()},
    )


def _score_day(
    source: RouteSource, models: Mapping[str, Model], day_s: float, observations_end_s: float
) -> RouteDay | None:
    return score_route_day(source, {key: model.bundle for key, model in models.items()}, day_s, observations_end_s)


def _collect_route_days(results: Iterable[RouteDay | None]) -> PeriodSums:
    """Each day has its own set of routes, so the daily flight counts are aligned to their union here."""
    daily_counts = []

    def iterate_days() -> Iterator[DaySums]:
        for result in filter(None, results):
            daily_counts.append((result.routes, result.flown, result.expected))
            yield result.sums

    period = collect_days(iterate_days())
    if not daily_counts:
        raise InputError("no flight in it has two routes or more that are known from earlier flights", "period")
    all_routes = pl.concat(routes for routes, _, _ in daily_counts).unique(maintain_order=True)
    pair_index = np.unique(all_routes["pair"].to_numpy(), return_inverse=True)[1]
    for day_index, (routes, flown, expected) in enumerate(daily_counts):
        route_index = find_route_indices(all_routes, routes)
        flown_by_route = np.bincount(route_index, flown, len(all_routes))
        pair_total = np.bincount(pair_index, flown_by_route)[pair_index]
        # Each subset is a layer, and covers all flights of every day.
        for days in (period.totals, *period.by_subset.values()):
            for method, sums in days[day_index].items():
                sums["flown"] = flown_by_route
                sums["pair_total"] = pair_total
                sums["expected"] = np.bincount(route_index, expected[method], len(all_routes))
    return period
