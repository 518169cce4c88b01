"""The multinomial logit: the exported module and the estimator of its coefficients."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import lsq_linear

from sectorcast.utils.arrays import Floats
from sectorcast_train.samples.choices import ChoiceData

MAX_NEWTON_STEPS = 50
CONVERGENCE_TOLERANCE = 1e-9


class RouteLogit(torch.nn.Module):
    coefficients: torch.Tensor

    def __init__(self, coefficients: Floats) -> None:
        """`coefficients` has shape (segments, features)."""
        super().__init__()
        self.register_buffer("coefficients", torch.tensor(coefficients, dtype=torch.float32))

    def forward(self, features: torch.Tensor, is_open: torch.Tensor, segment: torch.Tensor) -> torch.Tensor:
        """Return probabilities of shape (flights, routes), exactly zero for closed routes.

        The inputs have shapes (flights, routes, features), (flights, routes) and (flights,).
        """
        utility = (features * self.coefficients[segment].unsqueeze(1)).sum(-1)
        min_utility = torch.finfo(torch.float32).min
        return torch.softmax(torch.where(is_open, utility, min_utility), -1) * is_open


class Gaussian(NamedTuple):
    """A multivariate normal distribution of the coefficients."""

    mean: Floats
    precision: Floats

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(np.diag(np.linalg.inv(self.precision)))


def fit_logit(choices: ChoiceData, prior: Gaussian, signs: Floats) -> Gaussian:
    """Return the Laplace approximation of the posterior, found by bounded Newton steps with backtracking.

    `signs` constrains each coefficient: -1 for non-positive, 1 for non-negative, 0 for unconstrained.
    """
    if not len(choices):
        return prior
    lower = np.where(signs > 0, 0, -np.inf)
    upper = np.where(signs < 0, 0, np.inf)

    def compute_log_posterior(coefficients: Floats) -> float:
        deviation = coefficients - prior.mean
        log_likelihood = choices.compute_log_probabilities(coefficients)[choices.is_chosen].sum()
        return float(log_likelihood - deviation @ prior.precision @ deviation / 2)

    coefficients = prior.mean.clip(lower, upper)
    for _ in range(MAX_NEWTON_STEPS):
        gradient, information = choices.compute_gradient_and_information(coefficients)
        gradient -= prior.precision @ (coefficients - prior.mean)
        cholesky = np.linalg.cholesky(information + prior.precision)
        step_bounds = lower - coefficients, upper - coefficients
        step = lsq_linear(cholesky.T, np.linalg.solve(cholesky, gradient), step_bounds, "bvls").x
        log_posterior = compute_log_posterior(coefficients)
        while gradient @ step > CONVERGENCE_TOLERANCE and compute_log_posterior(coefficients + step) < log_posterior:
            step /= 2
        if gradient @ step <= CONVERGENCE_TOLERANCE:
            break
        coefficients = (coefficients + step).clip(lower, upper)
    return Gaussian(coefficients, information + prior.precision)
