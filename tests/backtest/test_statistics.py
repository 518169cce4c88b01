import numpy as np
import pytest
from scipy import stats

from sectorcast_train.backtest.calibration import (
    Event,
    compute_coverage,
    compute_coverage_sums,
    compute_reliability,
    compute_reliability_sums,
)
from sectorcast_train.backtest.comparison import compare_methods
from sectorcast_train.backtest.delay import score_delays
from sectorcast_train.backtest.flow import FLOW
from sectorcast_train.backtest.intervals import bootstrap_scores, estimate_interval
from sectorcast_train.backtest.locations import Shape, compute_spatial_autocorrelation
from sectorcast_train.backtest.results import Method


def build_day_sums(**errors):
    def compute_sums(error):
        error_sums = {"absolute": np.abs(error).sum(), "squared": (error**2).sum(), "relative": 0.0}
        counts = {"cases": len(error), "nonzero": len(error), "actual": len(error)}
        return counts | {"residual": error.sum()} | error_sums

    return {method: compute_sums(np.asarray(error, float)) for method, error in errors.items()}


def estimate_bias(errors_by_day):
    days = [build_day_sums(model=errors) for errors in errors_by_day]
    return estimate_interval(bootstrap_scores(days, "model", FLOW.scorer)["bias"], len(days))


def test_interval_of_a_mean_matches_students_t_over_days():
    errors = np.random.default_rng(1).normal(size=(7, 50))
    expected = stats.ttest_1samp(errors.mean(axis=1), 0).confidence_interval()
    result = estimate_bias(errors)
    assert result.value == pytest.approx(errors.mean())
    assert result.high - result.low == pytest.approx(expected.high - expected.low, rel=0.06)


def test_intervals_have_nominal_coverage_with_errors_correlated_within_days():
    rng = np.random.default_rng(2)
    weeks = [estimate_bias(3 + rng.normal(size=(7, 1)) + rng.normal(size=(7, 40))) for _ in range(300)]
    assert 0.91 < np.mean([week.low < 3 < week.high for week in weeks]) < 0.985


def test_one_day_gives_no_interval():
    result = estimate_bias([[1, 2, 6]])
    assert result.value == 3 and np.isnan(result.low) and np.isnan(result.high)


@pytest.mark.parametrize(
    ("factors", "outcome"),
    [
        ([1.02] * 8, "better"),
        ([0.98] * 8, "worse"),
        ([1.02, 0.98] * 4, "no clear difference"),
        ([1.0] * 8, "no clear difference"),
        ([2.0] * 4, "too few days"),
    ],
)
def test_the_verdict_pairs_the_days(factors, outcome):
    """The days differ far more than the two models, so an unpaired comparison would find no difference."""
    errors = np.random.default_rng(3).normal(size=(8, 30)) * np.array([1, 1, 2, 2, 4, 4, 3, 3])[:, None]
    days = [
        build_day_sums(model=e, other=e * f, poor=9 * e, fair=3 * e, stage=0 * e)
        for e, f in zip(errors, factors, strict=False)
    ]
    roles = {"model": "model", "other": "model", "poor": "baseline", "fair": "baseline", "stage": "part"}
    other, baseline = compare_methods(FLOW, days, {key: Method(key, role) for key, role in roles.items()})
    assert (other.against, other.outcome, baseline.against) == ("other", outcome, "fair")
    assert baseline.difference == pytest.approx(-2 * np.sqrt((errors[: len(days)] ** 2).mean()))


def test_delay_scores_match_their_definitions():
    rng = np.random.default_rng(4)
    forecast = rng.exponential(15, 500).round()
    actual = (forecast * rng.exponential(1, 500)).round()
    result = score_delays(actual, forecast)
    late = actual >= 15
    squared = (forecast - actual) ** 2
    pairs = forecast[late][:, None] - forecast[~late]
    assert result.auc == pytest.approx((pairs > 0).mean() + (pairs == 0).mean() / 2)
    assert result.r2 == pytest.approx(1 - squared.mean() / actual.var())
    assert result.brier_skill == pytest.approx(1 - ((forecast >= 15) != late).mean() / late.var())
    assert result.rmse_over_60 == pytest.approx(np.sqrt(squared[actual > 60].mean()))
    assert np.isnan(score_delays(np.zeros(5), np.ones(5)).auc)


def test_coverage_distinguishes_calibrated_from_low_quantiles():
    actual = np.random.default_rng(5).poisson(6, 20_000)
    calibrated, low = (compute_coverage(compute_coverage_sums(actual, stats.poisson(mean).ppf)) for mean in (6, 3))
    assert all(row.below <= row.level <= row.at_or_below for row in calibrated)
    assert all(row.at_or_below < row.level for row in low)


def test_reliability_detects_probabilities_that_are_twice_too_high():
    rng = np.random.default_rng(6)
    probability = np.append(rng.random(50_000), [1, np.nan])
    bins = compute_reliability(
        compute_reliability_sums(Event(probability, rng.random(len(probability)) < probability / 2))
    )
    assert sum(row.cases for row in bins) == 50_001
    assert [row.observed for row in bins] == pytest.approx(np.arange(0.025, 0.5, 0.05), abs=0.02)


def test_morans_i_finds_a_regional_bias_across_the_date_line_and_none_in_noise():
    rng = np.random.default_rng(7)
    east, lat, noise = rng.uniform(-1, 1, 60), rng.uniform(-1, 1, 60), rng.normal(size=60)
    shapes = [Shape((lon + 360) % 360 - 180, latitude) for lon, latitude in zip(east, lat, strict=True)]
    result = compute_spatial_autocorrelation(
        shapes, {"regional": lat + noise / 5, "noise": noise, "perfect": 0 * noise}
    )

    nearest = np.argsort(np.hypot(east[:, None] - east, lat[:, None] - lat), axis=1)[:, 1:7]
    centred = lat + noise / 5 - (lat + noise / 5).mean()
    assert result["regional"].i == pytest.approx((centred * centred[nearest].mean(axis=1)).sum() / (centred**2).sum())
    assert (result["regional"].p_value, result["perfect"].p_value) == (0.001, 1)
    assert result["noise"].p_value > 0.05
    assert compute_spatial_autocorrelation(shapes[:5], {"noise": noise[:5]}) == {}
