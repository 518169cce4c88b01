"""Building the report from the daily sums, in the same way for every kind of forecast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from sectorcast.utils.units import to_datetime
from sectorcast_train.backtest.calibration import compute_coverage, compute_reliability
from sectorcast_train.backtest.comparison import compare_methods
from sectorcast_train.backtest.intervals import (
    CONFIDENCE,
    MIN_VERDICT_DAYS,
    Estimate,
    apply_scorer,
    bootstrap_scores,
    estimate_interval,
)
from sectorcast_train.backtest.locations import MIN_LOCATION_CASES, Shape, compute_spatial_autocorrelation
from sectorcast_train.backtest.models import Model, build_overlap_warnings
from sectorcast_train.backtest.results import Backtest, ForecastSpec, Interval, LocationScores, Method, Report, Scores
from sectorcast_train.backtest.sums import PeriodSums, SumsByMethod
from sectorcast_train.data.sources import Source


@dataclass(frozen=True)
class BacktestSetup:
    """What was scored, and on which data. A method that is in neither `models` nor `part_keys` is a baseline."""

    spec: ForecastSpec
    source: Source
    times_s: Sequence[float]
    models: Mapping[str, Model]
    part_keys: Sequence[str]
    options: Mapping[str, object]
    # Display names by method key. The default is the key.
    labels: Mapping[str, str] = field(default_factory=dict)


def summarize_backtest(
    setup: BacktestSetup,
    period: PeriodSums,
    shapes: Mapping[str, Shape],
    calibration: dict[str, float],
    importance: dict[str, float],
) -> Backtest:
    spec = setup.spec
    methods = _describe_methods(setup, period.methods)
    keys = list(methods)
    locations = _score_locations(spec, period, shapes)
    residuals = {key: np.array([location.bias[key] for location in locations]) for key in keys}
    first_issue, last_issue = (f"{to_datetime(setup.times_s[index]):%Y-%m-%dT%H:%MZ}" for index in (0, -1))
    report = Report(
        **msgspec.structs.asdict(compute_scores(spec, period.totals, keys)),
        forecast=spec.name,
        source=setup.source.name,
        simulated=setup.source.simulated,
        first_issue=first_issue,
        last_issue=last_issue,
        issue_times=len(setup.times_s),
        options={name: str(value) for name, value in setup.options.items()},
        confidence=CONFIDENCE,
        methods=methods,
        verdict=compare_methods(spec, period.totals, methods),
        warnings=_build_warnings(setup, period),
        parts={subset: compute_scores(spec, days, keys) for subset, days in sorted(period.by_subset.items())},
        by_horizon={horizon: compute_scores(spec, days, keys) for horizon, days in sorted(period.by_horizon.items())},
        by_place=locations,
        morans_i=compute_spatial_autocorrelation([shapes[location.id] for location in locations], residuals),
        calibration=calibration,
        coverage={key: compute_coverage(sums) for key, sums in period.pooled.get("coverage", {}).items()},
        reliability={
            event: {key: compute_reliability(sums) for key, sums in sums_by_model.items()}
            for event, sums_by_model in period.pooled["reliability"].items()
            if any(sums.any() for sums in sums_by_model.values())
        },
        importance={name: round(value, 4) for name, value in sorted(importance.items(), key=lambda item: -item[1])},
    )
    return Backtest(spec, report, shapes)


def compute_scores(spec: ForecastSpec, days: Sequence[SumsByMethod], methods: Sequence[str]) -> Scores:
    case_count = int(sum(day[methods[0]]["cases"] for day in days))
    result = Scores(case_count, len(days), {}, {})
    for method in methods:
        samples = bootstrap_scores(days, method, spec.scorer)
        estimates = {name: estimate_interval(scores, len(days)) for name, scores in samples.items()}
        result.scores[method] = {name: estimate.value for name, estimate in estimates.items()}
        result.intervals[method] = {
            name: _clip_interval(estimates[name], metric.bounds)
            for name, metric in spec.metrics.items()
            if name in estimates
        }
    return result


def _clip_interval(estimate: Estimate, bounds: Interval) -> Interval:
    return float(np.maximum(estimate.low, bounds[0])), float(np.minimum(estimate.high, bounds[1]))


def _describe_methods(setup: BacktestSetup, scored_keys: Sequence[str]) -> dict[str, Method]:
    """In the order models, baselines, parts."""
    methods = {
        key: Method(model.name, "model", model.bundle.networks[setup.spec.name].record.trained_on)
        for key, model in setup.models.items()
    }
    for key in sorted(scored_keys, key=lambda key: key in setup.part_keys):
        methods.setdefault(key, Method(setup.labels.get(key, key), "part" if key in setup.part_keys else "baseline"))
    return methods


def _score_locations(spec: ForecastSpec, period: PeriodSums, shapes: Mapping[str, Shape]) -> list[LocationScores]:
    locations = []
    for name, sums in sorted(period.pooled["locations"].items()):
        case_count = int(sums[period.methods[0]]["cases"])
        if case_count >= MIN_LOCATION_CASES and name in shapes:
            error = {key: float(apply_scorer(sums[key], spec.scorer)[spec.primary_metric]) for key in period.methods}
            bias = {key: float(sums[key]["residual"]) / case_count for key in period.methods}
            locations.append(LocationScores(name, shapes[name].lat, shapes[name].lon, case_count, error, bias))
    return locations


def _build_warnings(setup: BacktestSetup, period: PeriodSums) -> list[str]:
    period_s = setup.times_s[0], setup.times_s[-1]
    warnings: list[str] = []
    for model in setup.models.values():
        warnings += build_overlap_warnings(model.bundle, setup.spec.name, setup.source, period_s)
    days = period.totals
    if len(days) < MIN_VERDICT_DAYS:
        problem = "One day gives no intervals" if len(days) == 1 else f"{len(days)} days give only rough intervals"
        warnings.append(
            f"{problem}: errors within a day are correlated. A verdict needs {MIN_VERDICT_DAYS} days or more."
        )
    incomplete_keys = {key for day in days for key in day if not all(key in other for other in days)}
    return warnings + [
        f'The baseline "{key}" is omitted because it needs earlier days. Use a later --start to include it.'
        for key in sorted(incomplete_keys)
    ]
