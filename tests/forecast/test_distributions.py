import numpy as np
import pytest

from sectorcast.forecast.delay.distribution import FROM_MIN, TO_MIN, DelayDistribution, to_survival_curve
from sectorcast.forecast.flow.count_forecast import CountForecast


def test_survival_curve_reproduces_the_sample_statistics():
    random = np.random.default_rng(0)
    sample_min = np.where(random.random(50_000) < 0.4, 0, 1 + random.exponential(30, 50_000))
    survival = to_survival_curve(sample_min).mean(axis=0, keepdims=True)
    delays = DelayDistribution(survival, survival @ (TO_MIN - FROM_MIN), np.zeros(1))
    assert delays.mean_min == pytest.approx([sample_min.mean()])
    assert (delays.p_delayed[0], delays.p_late[0]) == pytest.approx(
        [(sample_min > 0).mean(), (sample_min >= 15).mean()], abs=1e-3
    )
    assert [delays.compute_quantile_min(level)[0] for level in (0.1, 0.5, 0.9)] == pytest.approx(
        np.quantile(sample_min, [0.1, 0.5, 0.9]), abs=0.6
    )


def test_exactly_15_minutes_is_late():
    delays = DelayDistribution(to_survival_curve(np.array([0, 14.9, 15])), np.zeros(3), np.zeros(3))
    assert (delays.p_delayed.tolist(), delays.p_late.tolist()) == ([0, 1, 1], [0, 0, 1])


def test_count_quantiles_and_probabilities_match_sampling():
    forecast = CountForecast(np.array([[0.2], [7.3]]), np.array([[0.2], [1.1]]))
    samples = np.random.default_rng(0).logistic(forecast.mean, forecast.scale, (2, 100_000)).round().clip(0)
    for level in (0.1, 0.5, 0.9):
        assert forecast.compute_quantile(level)[:, 0].tolist() == np.quantile(samples, level, axis=1).tolist()
    assert forecast.compute_exceedance_probability(np.array([0, 8.5]))[:, 0] == pytest.approx(
        (samples > [[0], [8.5]]).mean(axis=1), abs=0.005
    )


def test_shift_moves_the_whole_distribution():
    survival = (
        to_survival_curve(np.random.default_rng(0).uniform(10, 50, 5000)).mean(axis=0, keepdims=True).repeat(2, axis=0)
    )
    shifted = DelayDistribution(survival, np.full(2, 30.0), np.zeros(2)).shift_by(np.array([0.0, 25]))
    assert shifted.mean_min.tolist() == [30, 55]
    assert shifted.compute_quantile_min(0.5) == pytest.approx([30, 55], abs=1.5)
    assert shifted.p_late == pytest.approx([0.875, 1], abs=0.02)
