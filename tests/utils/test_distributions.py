import numpy as np
import pytest

from sectorcast.utils.distributions import QUANTILE_LEVELS, PiecewiseCdf, interpolate_quantile, mix_quantiles


@pytest.mark.parametrize("seed", range(5))
def test_a_piecewise_cdf_matches_samples_drawn_from_it(seed):
    rng = np.random.default_rng(seed)
    # Repeated knots are point masses, and so is the probability at the first knot.
    values = np.sort(rng.integers(-20, 60, 9)).astype(float)
    mass = rng.dirichlet(np.ones(9))
    interval = rng.choice(9, 200_000, p=mass)
    samples = rng.uniform(values[np.maximum(interval - 1, 0)], values[interval])
    cdf = PiecewiseCdf(values[None], mass.cumsum()[None])

    points = np.linspace(-30.5, 70.5, 12)
    assert cdf.compute_probability(points)[0] == pytest.approx((samples <= points[:, None]).mean(axis=1), abs=0.005)
    quantiles = cdf.compute_quantiles()[0][:, None]
    assert ((samples < quantiles).mean(axis=1) < QUANTILE_LEVELS + 0.005).all()
    assert ((samples <= quantiles).mean(axis=1) > QUANTILE_LEVELS - 0.005).all()
    for threshold in (-40, 0, 17.3, 80):
        expected = np.maximum(samples - threshold, 0).mean()
        assert cdf.compute_mean_excess(np.array([threshold])) == pytest.approx([expected], abs=0.2)


def test_a_mixture_takes_each_quantile_from_the_component_that_holds_it():
    samples = np.array([QUANTILE_LEVELS, QUANTILE_LEVELS + 100, QUANTILE_LEVELS * 7])
    mixed = mix_quantiles(samples, np.array([0.8, 0.2, 1]), np.array([0, 2]))
    assert mixed[1].tolist() == samples[2].tolist()
    assert interpolate_quantile(mixed, 0.1)[0] == pytest.approx(0.1 / 0.8, abs=0.03)
    assert interpolate_quantile(mixed, 0.9)[0] == pytest.approx(100.5, abs=0.03)
