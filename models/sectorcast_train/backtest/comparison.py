"""The verdict: paired comparisons of the first model with the other models and the best baseline."""

from collections.abc import Mapping, Sequence

import numpy as np

from sectorcast_train.backtest.intervals import MIN_VERDICT_DAYS, Estimate, bootstrap_scores, estimate_interval
from sectorcast_train.backtest.results import Comparison, ForecastSpec, Method, Outcome
from sectorcast_train.backtest.sums import SumsByMethod

_SENTENCE_TEMPLATES: dict[Outcome, str] = {
    "better": "{model} beats {other}",
    "worse": "{model} loses to {other}",
    "no clear difference": "No clear difference between {model} and {other}",
    "too few days": "Too few days to tell whether {model} beats {other}",
}


def compare_methods(
    spec: ForecastSpec, days: Sequence[SumsByMethod], methods: Mapping[str, Method]
) -> list[Comparison]:
    """The comparison with the best baseline comes last."""
    errors = {key: bootstrap_scores(days, key, spec.scorer)[spec.primary_metric] for key in methods}
    model, *other_models = (key for key, method in methods.items() if method.role == "model")
    baselines = (key for key, method in methods.items() if method.role == "baseline")
    best_baseline = min(baselines, key=lambda key: errors[key][0])
    metric_label = spec.metrics[spec.primary_metric].label
    if not metric_label.isupper():
        metric_label = metric_label.lower()
    comparisons = []
    for other in (*other_models, best_baseline):
        difference = estimate_interval(errors[model] - errors[other], len(days))
        outcome = _classify_difference(difference, len(days))
        other_label = f"the best baseline ({methods[other].label})" if other == best_baseline else methods[other].label
        sentence = _SENTENCE_TEMPLATES[outcome].format(model=methods[model].label, other=other_label)
        sentence += f": {metric_label} {errors[model][0]:.3f} against {errors[other][0]:.3f}."
        interval = difference.low, difference.high
        comparisons.append(Comparison(other, spec.primary_metric, difference.value, interval, outcome, sentence))
    return comparisons


def _classify_difference(difference: Estimate, day_count: int) -> Outcome:
    if day_count < MIN_VERDICT_DAYS or np.isnan(difference.low):
        return "too few days"
    if difference.high < 0:
        return "better"
    return "worse" if difference.low > 0 else "no clear difference"
