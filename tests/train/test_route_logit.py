import numpy as np
import polars as pl
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from sectorcast.forecast.route_choice.features import ROUTE_FEATURES
from sectorcast.inference.onnx_session import Session
from sectorcast_train.config import RoutesConfig
from sectorcast_train.networks.route_logit import Gaussian, fit_logit
from sectorcast_train.samples.choices import ChoiceData
from sectorcast_train.samples.routes import RouteRows
from sectorcast_train.training.routes import COEFFICIENT_SIGNS, export_routes, fit_routes

TRUE_COEFFICIENTS = np.array([-1.0, 0.5, 2.0])
FLAT_PRIOR = Gaussian(np.zeros(3), np.eye(3) * 1e-9)
UNCONSTRAINED = np.zeros(3)


def simulate_choices(coefficients, route_counts, seed=0):
    """`coefficients` has shape (features,) or (flights, features)."""
    rng = np.random.default_rng(seed)
    flight_index = np.repeat(np.arange(len(route_counts)), route_counts)
    features = rng.normal(size=(len(flight_index), coefficients.shape[-1]))
    row_coefficients = np.broadcast_to(coefficients, (len(route_counts), features.shape[1]))[flight_index]
    utility = (features * row_coefficients).sum(axis=1) + rng.gumbel(size=len(flight_index))
    max_utility = np.maximum.reduceat(utility, np.cumsum(route_counts) - route_counts)
    return ChoiceData(route_counts, features, utility == max_utility[flight_index])


def test_two_routes_agree_with_logistic_regression():
    choices = simulate_choices(TRUE_COEFFICIENTS, np.full(2000, 2))
    oracle = LogisticRegression(alpha=1e-9, fit_intercept=False, tol=1e-10)
    oracle.fit(choices.features[::2] - choices.features[1::2], choices.is_chosen[::2])
    assert fit_logit(choices, FLAT_PRIOR, UNCONSTRAINED).mean == pytest.approx(oracle.coef_[0], abs=1e-4)


def test_optimum_and_standard_errors_agree_with_automatic_differentiation():
    choices = simulate_choices(TRUE_COEFFICIENTS, np.full(500, 5))
    posterior = fit_logit(choices, FLAT_PRIOR, UNCONSTRAINED)
    features = torch.tensor(choices.features).view(500, 5, 3)
    is_chosen = torch.tensor(choices.is_chosen).view(500, 5)

    def compute_loss(coefficients):
        return -(features @ coefficients).log_softmax(1)[is_chosen].sum()

    assert torch.autograd.functional.jacobian(compute_loss, torch.tensor(posterior.mean)).abs().max() < 1e-3
    hessian = torch.autograd.functional.hessian(compute_loss, torch.tensor(posterior.mean))
    assert posterior.standard_errors == pytest.approx(hessian.inverse().diag().sqrt().numpy(), rel=1e-5)


def test_standard_errors_are_calibrated():
    datasets = [simulate_choices(TRUE_COEFFICIENTS, 2 + np.arange(600) % 6, seed) for seed in range(40)]
    posteriors = [fit_logit(choices, FLAT_PRIOR, UNCONSTRAINED) for choices in datasets]
    z_scores = np.array([(posterior.mean - TRUE_COEFFICIENTS) / posterior.standard_errors for posterior in posteriors])
    assert abs(z_scores.mean()) < 0.3
    assert 0.8 < z_scores.std() < 1.2


def test_sign_constraint_overrides_the_data():
    posterior = fit_logit(simulate_choices(TRUE_COEFFICIENTS, np.full(500, 3)), FLAT_PRIOR, np.array([-1, -1, 1]))
    assert posterior.mean[1] == pytest.approx(0, abs=1e-12)
    assert posterior.mean[0] < -0.7


def test_similar_airlines_share_a_class_and_rare_airlines_are_pooled():
    airline = np.array(["AAA", "BBB", "CCC", "DDD"] * 1500 + ["RARE"] * 5)
    charges_index = ROUTE_FEATURES.index("charges_100eur")
    coefficients = np.tile(COEFFICIENT_SIGNS * 0.4, (len(airline), 1))
    coefficients[airline < "C", charges_index] = -2
    flights = pl.DataFrame({"airline": airline, "arrival_hour": np.random.default_rng(0).uniform(0, 24, len(airline))})
    rows = RouteRows(simulate_choices(coefficients, np.full(len(airline), 3)), flights)
    model = fit_routes(rows, RoutesConfig(airline_classes=2))
    segments = model.segments.get_indices(pl.Series(["AAA", "BBB", "CCC", "RARE"]), np.full(4, 9.0))
    cost_sensitive, also_cost_sensitive, cost_insensitive, pooled = segments
    assert cost_sensitive == also_cost_sensitive
    assert (np.diff(model.coefficients[[cost_sensitive, pooled, cost_insensitive], charges_index]) > 0.2).all()


def test_onnx_is_stable_for_large_utilities_and_zero_for_closed_routes():
    features = np.array([[1000, 999, 2000], [-999, -1000, 0], [1, 2, 3]], np.float32)[..., None] * [1, 0]
    is_open = np.array([[True, True, False], [True, True, False], [False] * 3])
    inputs = {"features": features.astype(np.float32), "is_open": is_open, "segment": np.zeros(3, np.int64)}
    (probabilities,) = Session(export_routes(np.ones((2, 2)))).run(inputs)
    assert probabilities[:2, :2] == pytest.approx(np.array([[0.7311, 0.2689]] * 2), abs=1e-4)
    assert not probabilities[~is_open].any()
